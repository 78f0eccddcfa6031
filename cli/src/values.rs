//! Attribute values as people type and read them.

use std::collections::BTreeMap;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Serialize, Serializer, ser::Error};
use serde_json::value::RawValue;
use xgsi_core::{Item, KeySchema, Scalar, Value, printable};

use crate::{failure::Usage, output::json};

/// Serializes as plain JSON: numbers with every digit, binary as base64, and sets as arrays.
pub struct Plain<'a>(pub &'a Value);

/// Serializes as a plain JSON object.
pub struct PlainItem<'a>(pub &'a Item);

impl Serialize for Plain<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::S(text) => serializer.serialize_str(text),
            Value::N(number) => {
                let digits = number.plain().ok_or_else(|| S::Error::custom(xgsi_core::InvalidNumber))?;
                RawValue::from_string(digits).map_err(S::Error::custom)?.serialize(serializer)
            }
            Value::B(bytes) => serializer.serialize_str(&BASE64_STANDARD.encode(bytes)),
            Value::Bool(flag) => serializer.serialize_bool(*flag),
            Value::Null => serializer.serialize_none(),
            Value::M(map) => PlainItem(map).serialize(serializer),
            list => serializer.collect_seq(list.members().unwrap_or_default().iter().map(Plain)),
        }
    }
}

impl Serialize for PlainItem<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, Plain(value))))
    }
}

/// A value as text for one line.
pub fn show(value: &Value) -> String {
    match value {
        Value::S(text) => printable(text),
        Value::B(bytes) => BASE64_STANDARD.encode(bytes),
        other => json(&Plain(other)),
    }
}

/// The parts of a key as text for one line.
pub fn show_parts(parts: &[Value]) -> String {
    parts.iter().map(show).collect::<Vec<_>>().join(" / ")
}

/// A base key as `xgsi inspect --key` takes it.
pub fn show_key(key: &Item) -> String {
    json(&PlainItem(key))
}

/// Reads typed-in text as a key value of the given type.
pub fn parse(text: &str, kind: Scalar) -> Result<Value, Usage> {
    let refuse =
        |problem: &str| Usage(format!("`{}` is {problem}, and this part of the key has type {kind}", printable(text)));
    match kind {
        Scalar::S => Ok(text.into()),
        Scalar::N => text.trim().parse().map(Value::N).map_err(|error| refuse(&error.to_string())),
        Scalar::B => BASE64_STANDARD.decode(text.trim()).map(Value::B).map_err(|_| refuse("not base64")),
    }
}

/// Reads a base key whose values are each in plain JSON or in DynamoDB JSON.
pub fn parse_key(text: &str, schema: &KeySchema) -> Result<Item, Usage> {
    let example = json(&schema.names().map(|name| (name, "...")).collect::<BTreeMap<_, _>>());
    let refuse = |problem: String| Usage(format!("the item's key {problem}; write it like '{example}'"));
    let not_json = |error: serde_json::Error| refuse(format!("is not a key in JSON ({error})"));
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(text).map_err(not_json)?;
    let mut key = Item::default();
    for attribute in &schema.0 {
        let raw = fields.get(&attribute.name).ok_or_else(|| refuse(format!("lacks {}", json(&attribute.name))))?.get();
        let value = match raw.as_bytes()[0] {
            b'{' => serde_json::from_str(raw).map_err(not_json)?,
            b'"' => parse(&serde_json::from_str::<String>(raw).map_err(not_json)?, attribute.kind)?,
            _ => parse(raw, attribute.kind)?,
        };
        key.insert(&attribute.name, value);
    }
    Ok(key)
}
