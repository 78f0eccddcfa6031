//! Hands items over to `serde_dynamo`'s types, and through those to the SDK's.

use std::collections::HashMap;

use serde::de::DeserializeOwned;
use serde_dynamo::AttributeValue;

use crate::{Item, Scalar, Value};

impl Item {
    /// Reads the item as your own type, through `serde_dynamo`.
    ///
    /// ```
    /// #[derive(serde::Deserialize)]
    /// struct Order { total: u32 }
    ///
    /// let item = xgsi_core::Item::from_iter([("total", 2800)]);
    /// assert_eq!(item.deserialize_as::<Order>()?.total, 2800);
    /// # Ok::<(), serde_dynamo::Error>(())
    /// ```
    pub fn deserialize_as<T: DeserializeOwned>(self) -> Result<T, serde_dynamo::Error> {
        serde_dynamo::from_item(HashMap::<String, AttributeValue>::from(self))
    }
}

impl<V: From<AttributeValue>> From<Item> for HashMap<String, V> {
    fn from(item: Item) -> Self {
        item.into_iter().map(|(name, value)| (name.into(), AttributeValue::from(value).into())).collect()
    }
}

fn into_text(member: Value) -> Option<String> {
    match member {
        Value::S(text) => Some(text.into()),
        Value::N(number) => Some(number.to_string()),
        _ => None,
    }
}

fn into_bytes(member: Value) -> Option<Vec<u8>> {
    if let Value::B(bytes) = member { Some(bytes) } else { None }
}

impl From<Value> for AttributeValue {
    fn from(value: Value) -> Self {
        match value {
            Value::S(text) => Self::S(text.into()),
            Value::N(number) => Self::N(number.to_string()),
            Value::B(bytes) => Self::B(bytes),
            Value::Bool(flag) => Self::Bool(flag),
            Value::Null => Self::Null(true),
            Value::L(members) => Self::L(members.into_iter().map(Self::from).collect()),
            Value::M(map) => Self::M(map.into()),
            Value::Set(Scalar::S, members) => Self::Ss(members.into_iter().filter_map(into_text).collect()),
            Value::Set(Scalar::N, members) => Self::Ns(members.into_iter().filter_map(into_text).collect()),
            Value::Set(Scalar::B, members) => Self::Bs(members.into_iter().filter_map(into_bytes).collect()),
        }
    }
}
