//! DynamoDB JSON for [`Value`] and [`Item`].

use std::fmt;

use base64::{Engine, display::Base64Display, prelude::BASE64_STANDARD};
use compact_str::CompactString;
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{DeserializeSeed, Error, MapAccess, Visitor},
    ser::SerializeMap,
};
use smallvec::SmallVec;

use crate::{Item, Number, Scalar, Value};

struct Bytes(Vec<u8>);

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = CompactString::deserialize(deserializer)?;
        BASE64_STANDARD.decode(text).map(Self).map_err(|_| D::Error::custom("a binary value is not base64"))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Tagged {
    S(CompactString),
    N(Number),
    B(Bytes),
    Bool(bool),
    Null(#[allow(dead_code, reason = "always true")] bool),
    L(Vec<Value>),
    M(Item),
    Ss(Vec<CompactString>),
    Ns(Vec<Number>),
    Bs(Vec<Bytes>),
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match Tagged::deserialize(deserializer)? {
            Tagged::S(text) => Self::S(text),
            Tagged::N(number) => Self::N(number),
            Tagged::B(bytes) => Self::B(bytes.0),
            Tagged::Bool(flag) => Self::Bool(flag),
            Tagged::Null(_) => Self::Null,
            Tagged::L(members) => Self::L(members),
            Tagged::M(map) => Self::M(map),
            Tagged::Ss(members) => Self::set(Scalar::S, members.into_iter().map(Self::S)),
            Tagged::Ns(members) => Self::set(Scalar::N, members.into_iter().map(Self::N)),
            Tagged::Bs(members) => Self::set(Scalar::B, members.into_iter().map(|bytes| Self::B(bytes.0))),
        })
    }
}

/// Reads a name straight into its slot. Moving a short string just after writing it
/// stalls the CPU, which costs a tenth of the parse.
struct NameInto<'a>(&'a mut CompactString);

impl<'de> DeserializeSeed<'de> for NameInto<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for NameInto<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an attribute's name")
    }

    fn visit_str<E: Error>(self, name: &str) -> Result<(), E> {
        self.0.push_str(name);
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Item {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Attributes;

        impl<'de> Visitor<'de> for Attributes {
            type Value = Item;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a map of attributes in DynamoDB JSON")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Item, A::Error> {
                // Gathered on the stack, so that the item is one allocation of just its size.
                let mut attributes = SmallVec::<_, 16>::new();
                loop {
                    let at = attributes.len();
                    attributes.push((CompactString::default(), Value::Null));
                    let (name, value) = &mut attributes[at];
                    if map.next_key_seed(NameInto(name))?.is_none() {
                        return Ok(Item::from_attributes(attributes.drain(..at).collect()));
                    }
                    *value = map.next_value()?;
                }
            }
        }

        deserializer.deserialize_map(Attributes)
    }
}

/// A value without its type tag.
struct Untagged<'a>(&'a Value);

impl Serialize for Untagged<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::S(text) => serializer.serialize_str(text),
            Value::N(number) => number.serialize(serializer),
            Value::B(bytes) => serializer.collect_str(&Base64Display::new(bytes, &BASE64_STANDARD)),
            Value::Bool(flag) => serializer.serialize_bool(*flag),
            Value::Null => serializer.serialize_bool(true),
            Value::L(members) => members.serialize(serializer),
            Value::M(map) => map.serialize(serializer),
            Value::Set(_, members) => serializer.collect_seq(members.iter().map(Untagged)),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(1))?;
        map.serialize_entry(self.tag(), &Untagged(self))?;
        map.end()
    }
}

impl Serialize for Item {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// Serializes as a string value without owning its text.
#[derive(Serialize)]
pub(crate) enum Text<'a> {
    S(&'a str),
}

/// Prints as JSON one of the types that have only string keys and infallible fields.
pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("xgsi's own types always serialize")
}
