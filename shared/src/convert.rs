//! Hands items over to the SDK's and `serde_dynamo`'s types.

use std::collections::HashMap;

use aws_sdk_dynamodb::types::AttributeValue as SdkValue;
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
    /// let item = xgsi_shared::Item::from_iter([("total", 2800)]);
    /// assert_eq!(item.deserialize_as::<Order>()?.total, 2800);
    /// # Ok::<(), serde_dynamo::Error>(())
    /// ```
    pub fn deserialize_as<T: DeserializeOwned>(self) -> Result<T, serde_dynamo::Error> {
        serde_dynamo::from_item(attributes::<AttributeValue>(self))
    }
}

impl From<Item> for HashMap<String, SdkValue> {
    fn from(item: Item) -> Self {
        attributes(item)
    }
}

fn attributes<V: From<Value>>(item: Item) -> HashMap<String, V> {
    item.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

fn into_text(member: Value) -> Option<String> {
    match member {
        Value::S(text) => Some(text.into()),
        Value::N(number) => Some(number.to_string()),
        _ => None,
    }
}

fn into_bytes<B: From<Vec<u8>>>(member: Value) -> Option<B> {
    if let Value::B(bytes) = member { Some(bytes.into()) } else { None }
}

/// The two target enums have the same variants and no trait in common.
macro_rules! convert_to {
    ($target:ty) => {
        impl From<Value> for $target {
            fn from(value: Value) -> Self {
                match value {
                    Value::S(text) => Self::S(text.into()),
                    Value::N(number) => Self::N(number.to_string()),
                    Value::B(bytes) => Self::B(bytes.into()),
                    Value::Bool(flag) => Self::Bool(flag),
                    Value::Null => Self::Null(true),
                    Value::L(members) => Self::L(members.into_iter().map(Self::from).collect()),
                    Value::M(map) => Self::M(attributes(map)),
                    Value::Set(Scalar::S, members) => Self::Ss(members.into_iter().filter_map(into_text).collect()),
                    Value::Set(Scalar::N, members) => Self::Ns(members.into_iter().filter_map(into_text).collect()),
                    Value::Set(Scalar::B, members) => Self::Bs(members.into_iter().filter_map(into_bytes).collect()),
                }
            }
        }
    };
}

convert_to!(SdkValue);
convert_to!(AttributeValue);
