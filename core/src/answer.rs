//! Reads the JSON that an AWS service answers with.

use serde::de::DeserializeOwned;

use crate::fault::{Fault, FaultKind};

/// The fault never quotes the answer.
pub fn read_answer<R: DeserializeOwned>(operation: &'static str, answer: &[u8]) -> Result<R, Fault> {
    let unreadable = |problem: String| Fault::new(FaultKind::Unknown, operation, format!("bad answer: {problem}"));
    // Checking the text once is quicker than checking each string in it.
    let text = str::from_utf8(answer).map_err(|error| unreadable(error.to_string()))?;
    // The error's own text could quote an item.
    parse_answer(if text.is_empty() { "{}" } else { text })
        .map_err(|error| unreadable(format!("{:?}", error.classify())))
}

/// In AWS's JSON protocol any member that may be absent may also be `null`, which serde takes only for an `Option`.
fn parse_answer<R: DeserializeOwned>(text: &str) -> serde_json::Result<R> {
    fn drop_nulls(json: &mut serde_json::Value) {
        if let Some(members) = json.as_object_mut() {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        } else if let Some(elements) = json.as_array_mut() {
            elements.iter_mut().for_each(drop_nulls);
        }
    }
    serde_json::from_str(text).or_else(|_| {
        let mut json = serde_json::from_str(text)?;
        drop_nulls(&mut json);
        serde_json::from_value(json)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{rows::Rows, table::Table};

    #[test]
    fn null_stands_for_an_absent_member_at_any_depth() {
        let rows: Rows = parse_answer(r#"{"Items":null,"ConsumedCapacity":{"CapacityUnits":null},"Count":0}"#).unwrap();
        assert!(rows.items.is_empty());
        let text =
            r#"{"GlobalSecondaryIndexes":[{"IndexName":"It","Projection":{"NonKeyAttributes":null}}],"Replicas":null}"#;
        assert_eq!(parse_answer::<Table>(text).unwrap().global_secondary_indexes[0].index_name, "It");
        assert!(parse_answer::<Rows>(r#"{"Items":7}"#).is_err());
    }
}
