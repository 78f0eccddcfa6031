//! The form of a control row. Each carries the format's number, and one with another number is never read.

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Item, Value,
    fault::{Fault, FaultKind},
    key::{PK, SK},
};

/// The version of everything that xgsi stores. Each control row, message and cursor carries it, and
/// a generation's definition row covers its derived table.
pub const FORMAT: i64 = 1;

/// A consistent `Query` for one page of a control table's partition.
pub fn partition_request(table: &str, partition: &str, after: Option<&Item>) -> serde_json::Value {
    let mut request = serde_json::json!({
        "TableName": table,
        "KeyConditionExpression": format!("{PK} = :pk"),
        "ExpressionAttributeValues": {":pk": {"S": partition}},
        "ConsistentRead": true,
    });
    if let Some(after) = after {
        request["ExclusiveStartKey"] = serde_json::json!(after);
    }
    request
}

/// The body of a control row.
pub trait Body: Serialize + DeserializeOwned {
    /// Attributes to store beside the JSON, for readers that parse none.
    fn summary(&self) -> Item {
        Item::default()
    }
}

/// A row as it was read.
#[derive(Clone, Debug)]
pub struct Stored<T> {
    /// Its sort key.
    pub name: String,
    /// Differs after every write.
    pub revision: String,
    /// Its content.
    pub body: T,
}

impl<T: DeserializeOwned> Stored<T> {
    /// Reads a raw row.
    pub fn parse(row: &Item) -> Result<Self, Fault> {
        let text = |name| row.text(name).unwrap_or_default();
        let unreadable = |problem: &str| {
            let message = format!("the control row {} / {} {problem}", text(PK), text(SK));
            Fault::new(FaultKind::Unreadable, "Reading the control table", message)
        };
        if row.get("format") != Some(&Value::from(FORMAT)) {
            return Err(unreadable("is in a format that this release does not know; upgrade xgsi"));
        }
        let body = serde_json::from_str(text("body")).map_err(|error| unreadable(&format!("is damaged: {error}")))?;
        Ok(Self { name: text(SK).to_owned(), revision: text("revision").to_owned(), body })
    }
}
