//! Reads items from JSON as people have it: plain or DynamoDB's, one after another, in a list, or from a scan or export.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::value::RawValue;
use xgsi_core::{Item, Value, limits::NESTING};

const WRAPPER_FIELDS: &str =
    "Item Items Count ScannedCount ConsumedCapacity LastEvaluatedKey NextToken $metadata ResponseMetadata";

type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// The error says where the text went wrong.
pub fn parse(text: &str) -> Result<Vec<Item>, String> {
    let mut items = Vec::new();
    for json in serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter::<&RawValue>() {
        for json in unwrap(json.map_err(|error| format!("this is not JSON: {error}"))?) {
            items.push(item(json).map_err(|problem| format!("item {} {problem}", items.len() + 1))?);
        }
    }
    Ok(items)
}

/// A list, a scan's `Items` and an export's `Item` stand for what they hold.
fn unwrap(json: &RawValue) -> Vec<&RawValue> {
    let fields: Fields = serde_json::from_str(json.get()).unwrap_or_default();
    let is_wrapper = fields.keys().all(|name| WRAPPER_FIELDS.split(' ').any(|known| known == name));
    let inner = fields.get("Items").or(fields.get("Item")).filter(|_| is_wrapper).map_or(json, |inner| inner);
    serde_json::from_str(inner.get()).unwrap_or_else(|_| vec![inner])
}

/// Every item has a key, which in plain JSON is no object, so none can be read both ways.
fn item(json: &RawValue) -> Result<Item, String> {
    let fields: Fields = serde_json::from_str(json.get()).map_err(|_| "is not a JSON object")?;
    match fields.values().all(|value| value.get().starts_with('{')) {
        true => serde_json::from_str(json.get()).map_err(|error| format!("is not DynamoDB's JSON: {error}")),
        false if fields.values().all(|value| value.get().starts_with(['{', '['])) => {
            Err("has no attribute that could be its key; give the items themselves, or a scan's output".into())
        }
        false => attributes(fields, 1),
    }
}

fn attributes(fields: Fields, depth: usize) -> Result<Item, String> {
    fields.into_iter().map(|(name, json)| Ok((name, plain(json, depth)?))).collect()
}

/// Numbers keep every digit.
fn plain(json: &RawValue, depth: usize) -> Result<Value, String> {
    let (text, unreadable) = (json.get(), |error: serde_json::Error| format!("cannot be read: {error}"));
    Ok(match text.as_bytes()[0] {
        _ if depth > NESTING => return Err("is nested more than 32 levels deep".into()),
        b'{' => Value::M(attributes(serde_json::from_str(text).map_err(unreadable)?, depth + 1)?),
        b'[' => {
            let members: Vec<&RawValue> = serde_json::from_str(text).map_err(unreadable)?;
            Value::L(members.into_iter().map(|member| plain(member, depth + 1)).try_collect()?)
        }
        b'"' => serde_json::from_str::<String>(text).map_err(unreadable)?.into(),
        b't' | b'f' => Value::Bool(text == "true"),
        b'n' => Value::Null,
        _ => Value::N(text.parse().map_err(|error| format!("has a number that is {error}"))?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_form_gives_the_same_items() {
        let plain = r#"{"id": "é", "n": 0.30000000000000000004, "m": {"l": [true, null]}}"#;
        let typed = r#"{"id":{"S":"é"},"n":{"N":"0.30000000000000000004"},"m":{"M":{"l":{"L":[{"BOOL":true},{"NULL":true}]}}}}"#;
        let expected = vec![serde_json::from_str::<Item>(typed).unwrap(); 2];
        for text in [
            format!("{plain}\n{typed}"),
            format!("\u{feff}{plain}\r\n\r\n{plain}\r\n"),
            format!("[\n{plain},\n{plain}\n]"),
            format!(r#"{{"Items": [{typed}, {typed}], "Count": 2, "$metadata": {{}}}}"#),
            format!("{{\"Item\": {typed}}}\n{{\"Item\": {typed}}}"),
        ] {
            assert_eq!(parse(&text).as_ref(), Ok(&expected), "{text}");
        }
    }

    #[test]
    fn a_mistake_is_placed() {
        assert!(parse("{\"id\": 1}\n{'id': 2}").unwrap_err().contains("line 2"));
        assert_eq!(parse("{\"id\": 1}\n7").unwrap_err(), "item 2 is not a JSON object");
        assert!(parse(r#"{"Shop": [{"PutRequest": {}}]}"#).unwrap_err().contains("could be its key"));
        assert!(parse(r#"{"id": {"X": "1"}}"#).unwrap_err().contains("item 1 is not DynamoDB's JSON"));
    }
}
