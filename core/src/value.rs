//! Items and attribute values.
//!
//! These stand in for the SDK's types on every path: they parse and print DynamoDB's JSON with
//! few allocations, and they are canonical (names and set members are sorted), so `==` means what
//! it means to DynamoDB.

use std::{cmp::Ordering, fmt};

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::Number;

/// One attribute value. It serializes as DynamoDB JSON, such as `{"S":"text"}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// A string.
    S(CompactString),
    /// A number.
    N(Number),
    /// Bytes.
    B(Vec<u8>),
    /// True or false.
    Bool(bool),
    /// The `NULL` type.
    Null,
    /// A list.
    L(Vec<Value>),
    /// A map.
    M(Item),
    /// A set, whose members are sorted and all of the given type.
    Set(Scalar, Box<[Value]>),
}

/// The types that a key or a set member can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scalar {
    /// String.
    S,
    /// Number.
    N,
    /// Binary.
    B,
}

impl Scalar {
    /// DynamoDB's name for the type.
    pub fn tag(self) -> &'static str {
        match self {
            Self::S => "S",
            Self::N => "N",
            Self::B => "B",
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.tag())
    }
}

impl Value {
    pub(crate) fn set(kind: Scalar, members: impl IntoIterator<Item = Value>) -> Self {
        let mut members: Box<[Value]> = members.into_iter().collect();
        members.sort_unstable_by(|left, right| left.compare(right).unwrap_or(Ordering::Equal));
        Self::Set(kind, members)
    }

    /// DynamoDB's name for this value's type.
    pub fn tag(&self) -> &'static str {
        match self {
            Self::S(_) => "S",
            Self::N(_) => "N",
            Self::B(_) => "B",
            Self::Bool(_) => "BOOL",
            Self::Null => "NULL",
            Self::L(_) => "L",
            Self::M(_) => "M",
            Self::Set(Scalar::S, _) => "SS",
            Self::Set(Scalar::N, _) => "NS",
            Self::Set(Scalar::B, _) => "BS",
        }
    }

    /// The type, if a key can have it.
    pub fn scalar(&self) -> Option<Scalar> {
        match self {
            Self::S(_) => Some(Scalar::S),
            Self::N(_) => Some(Scalar::N),
            Self::B(_) => Some(Scalar::B),
            _ => None,
        }
    }

    /// The text of a string.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::S(text) => Some(text),
            _ => None,
        }
    }

    /// The number, if it is one.
    pub fn as_number(&self) -> Option<&Number> {
        if let Self::N(number) = self { Some(number) } else { None }
    }

    /// The members of a list or set.
    pub fn members(&self) -> Option<&[Value]> {
        match self {
            Self::L(members) => Some(members),
            Self::Set(_, members) => Some(members),
            _ => None,
        }
    }

    /// DynamoDB's order, which exists only between two strings, two numbers or two binaries.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::S(left), Self::S(right)) => Some(left.cmp(right)),
            (Self::N(left), Self::N(right)) => Some(left.cmp(right)),
            (Self::B(left), Self::B(right)) => Some(left.cmp(right)),
            _ => None,
        }
    }

    /// Bytes as DynamoDB counts them. A number may be counted a byte or two high, never low.
    pub fn size(&self) -> usize {
        match self {
            Self::S(text) => text.len(),
            Self::N(number) => number.size(),
            Self::B(bytes) => bytes.len(),
            Self::Bool(_) | Self::Null => 1,
            Self::L(members) => 3 + members.len() + members.iter().map(Self::size).sum::<usize>(),
            Self::M(map) => 3 + map.len() + map.size(),
            Self::Set(_, members) => members.iter().map(Self::size).sum(),
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::S(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::S(text.into())
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Self {
        Self::N(number)
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::N(number.into())
    }
}

impl From<Vec<u8>> for Value {
    fn from(bytes: Vec<u8>) -> Self {
        Self::B(bytes)
    }
}

/// An item, or a map inside one. It serializes as DynamoDB JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Item(Vec<(CompactString, Value)>);

impl Item {
    /// No attributes.
    pub const EMPTY: Self = Self(Vec::new());

    pub(crate) fn from_attributes(mut attributes: Vec<(CompactString, Value)>) -> Self {
        // Most names differ in their first byte, which is quicker to see than a call to `memcmp`.
        attributes.sort_by(|left, right| left.0.bytes().cmp(right.0.bytes()));
        attributes.dedup_by(|left, right| left.0 == right.0);
        Self(attributes)
    }

    fn position(&self, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(other, _)| other.as_str().cmp(name))
    }

    /// The value of one attribute.
    pub fn get(&self, name: &str) -> Option<&Value> {
        // Among a few names, lengths rule out most without a comparison.
        if self.0.len() <= 16 {
            return self.iter().find(|(other, _)| *other == name).map(|(_, value)| value);
        }
        self.position(name).ok().map(|at| &self.0[at].1)
    }

    /// The text of one attribute, if it is a string.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str()
    }

    /// Sets one attribute.
    pub fn insert(&mut self, name: &str, value: impl Into<Value>) {
        match self.position(name) {
            Ok(at) => self.0[at].1 = value.into(),
            Err(at) => self.0.insert(at, (name.into(), value.into())),
        }
    }

    /// Takes those of another item's attributes that it lacks.
    pub(crate) fn fill_from(&mut self, other: &Self) {
        for (name, value) in other.iter() {
            if self.get(name).is_none() {
                self.insert(name, value.clone());
            }
        }
    }

    /// Takes one attribute out.
    pub fn remove(&mut self, name: &str) -> Option<Value> {
        self.position(name).ok().map(|at| self.0.remove(at).1)
    }

    /// The attributes, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> + Clone {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// The number of attributes.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no attributes.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Bytes as DynamoDB counts them; see [`Value::size`].
    pub fn size(&self) -> usize {
        self.iter().map(|(name, value)| name.len() + value.size()).sum()
    }
}

impl<Name: Into<CompactString>, V: Into<Value>> FromIterator<(Name, V)> for Item {
    fn from_iter<I: IntoIterator<Item = (Name, V)>>(attributes: I) -> Self {
        Self::from_attributes(attributes.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl IntoIterator for Item {
    type Item = (CompactString, Value);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
