//! The control table: versioned JSON rows, with compare-and-swap. `docs/formats.md` lists the rows.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use xgsi_core::{
    Item,
    control::{Body, FORMAT, Stored, partition_request},
    fault::{Allow, Fault, FaultKind},
    key::{PK, SK},
    names::control_table,
    rows::Rows,
    to_json,
};

use super::Api;

/// One base table's control table. All reads are consistent.
#[derive(Clone)]
pub struct Control {
    /// DynamoDB.
    pub api: Api,
    /// The base table's name.
    pub base: Arc<str>,
    /// The control table's name.
    pub table: Arc<str>,
}

fn key(partition: &str, name: &str) -> Item {
    Item::from_iter([(PK, partition), (SK, name)])
}

impl Control {
    /// The control table of `base`, which need not exist yet.
    pub fn new(api: Api, base: &str) -> Self {
        Self { api, base: base.into(), table: control_table(base).into() }
    }

    /// One row.
    pub async fn get<T: Body>(&self, partition: &str, name: &str) -> Result<Option<Stored<T>>, Fault> {
        #[derive(Deserialize)]
        struct Answer {
            #[serde(rename = "Item")]
            row: Option<Item>,
        }
        let request = json!({"TableName": self.table, "Key": key(partition, name), "ConsistentRead": true});
        self.api.call::<Answer>("GetItem", &request).await?.row.as_ref().map(Stored::parse).transpose()
    }

    /// A `Query` request for one page of a partition, for the caller to add to.
    pub fn query(&self, partition: &str, after: Option<&Item>) -> serde_json::Value {
        partition_request(&self.table, partition, after)
    }

    /// Every raw row of a partition; none if the table does not exist.
    pub async fn rows(&self, partition: &str) -> Result<Vec<Item>, Fault> {
        let (mut rows, mut after) = (Vec::new(), None);
        loop {
            let page = self.api.call::<Rows>("Query", &self.query(partition, after.as_ref())).await;
            let page = page.allow(FaultKind::Missing)?.unwrap_or_default();
            rows.extend(page.items);
            after = page.last_evaluated_key;
            if after.is_none() {
                return Ok(rows);
            }
        }
    }

    /// Every row of a partition.
    pub async fn list<T: Body>(&self, partition: &str) -> Result<Vec<Stored<T>>, Fault> {
        self.rows(partition).await?.iter().map(Stored::parse).collect()
    }

    fn put_request(&self, partition: &str, name: &str, body: &impl Body) -> (serde_json::Value, String) {
        let revision = format!("{:016x}", self.api.clock.random());
        let mut row: Item = key(partition, name).into_iter().chain(body.summary()).collect();
        row.insert("format", FORMAT);
        row.insert("revision", revision.as_str());
        row.insert("body", to_json(body));
        (json!({"TableName": self.table, "Item": row}), revision)
    }

    /// Writes a row, whatever was there.
    pub async fn put(&self, partition: &str, name: &str, body: &impl Body) -> Result<(), Fault> {
        self.api.run("PutItem", &self.put_request(partition, name, body).0).await
    }

    /// Writes a row if it is still at the revision `read`, or still absent for `None`.
    /// Gives the new revision, or `None` if someone else wrote first.
    pub async fn swap(
        &self,
        partition: &str,
        name: &str,
        read: Option<&str>,
        body: &impl Body,
    ) -> Result<Option<String>, Fault> {
        let (mut request, revision) = self.put_request(partition, name, body);
        // The row may already be ours, from an attempt whose answer was lost.
        request["ExpressionAttributeValues"] = json!({":new": {"S": revision}});
        request["ExpressionAttributeNames"] = json!({"#revision": "revision"});
        request["ConditionExpression"] = match read {
            Some(read) => {
                request["ExpressionAttributeValues"][":read"] = json!({"S": read});
                json!("#revision = :read OR #revision = :new")
            }
            None => json!("attribute_not_exists(#revision) OR #revision = :new"),
        };
        Ok(self.api.run("PutItem", &request).await.allow(FaultKind::Conflict)?.map(|()| revision))
    }

    /// Changes a row atomically, and gives what it then holds. `change` gives `None` to leave the
    /// row alone. It may be called again, even on its own result, so it must be idempotent.
    pub async fn update<T: Body + Clone>(
        &self,
        partition: &str,
        name: &str,
        mut change: impl FnMut(Option<T>) -> Option<T>,
    ) -> Result<Option<T>, Fault> {
        loop {
            let (revision, old) = self.get::<T>(partition, name).await?.map(|row| (row.revision, row.body)).unzip();
            let Some(new) = change(old.clone()) else { return Ok(old) };
            if self.swap(partition, name, revision.as_deref(), &new).await?.is_some() {
                return Ok(Some(new));
            }
        }
    }

    /// Removes a row, if it is there.
    pub async fn delete(&self, partition: &str, name: &str) -> Result<(), Fault> {
        self.api.run("DeleteItem", &json!({"TableName": self.table, "Key": key(partition, name)})).await
    }

    /// Removes a row, unless it has been written since it was at `revision`.
    pub async fn delete_unchanged(&self, partition: &str, name: &str, revision: &str) -> Result<(), Fault> {
        let request = json!({
            "TableName": self.table,
            "Key": key(partition, name),
            "ConditionExpression": "#revision = :read",
            "ExpressionAttributeNames": {"#revision": "revision"},
            "ExpressionAttributeValues": {":read": {"S": revision}},
        });
        self.api.run("DeleteItem", &request).await.allow(FaultKind::Conflict).map(drop)
    }

    /// Removes every row of a partition.
    pub async fn empty(&self, partition: &str) -> Result<(), Fault> {
        let mut request = self.query(partition, None);
        request["Limit"] = json!(100);
        loop {
            let page: Rows = self.api.call("Query", &request).await?;
            let mut deletes = Vec::new();
            for row in &page.items {
                deletes.push(self.delete(partition, row.text(SK).unwrap_or_default()));
            }
            futures::future::try_join_all(deletes).await?;
            if page.last_evaluated_key.is_none() {
                return Ok(());
            }
        }
    }
}
