//! Stream records, as both Lambda events and `GetRecords` spell them.

use std::borrow::Cow;

use compact_str::CompactString;
use serde::Deserialize;
use serde_json::value::RawValue;
use xgsi_core::{Item, time::Time};

/// A sequence number as a value, 18 digits to a part. Its 40 digits overflow any one integer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sequence([u64; 3]);

impl Sequence {
    fn parse(text: &str) -> Option<Self> {
        let (mut parts, mut chunks) = ([0; 3], text.as_bytes().rchunks(18));
        for (part, digits) in parts.iter_mut().rev().zip(&mut chunks) {
            *part = str::from_utf8(digits).ok()?.parse().ok()?;
        }
        (!text.is_empty() && chunks.next().is_none()).then_some(Self(parts))
    }
}

/// One change to one item.
#[derive(Debug)]
pub struct Change {
    pub key: Item,
    pub old: Option<Item>,
    pub new: Option<Item>,
}

/// What is known of a change whose record cannot be read whole.
#[derive(Debug)]
pub struct Damage {
    pub reason: &'static str,
    pub key: Option<Item>,
    /// The item before the change, or its absence; `None` if neither is known.
    pub old: Option<Option<Item>>,
}

/// One record.
#[derive(Debug, Deserialize)]
#[serde(from = "Outer<'de, Item>")]
pub struct Record {
    /// The sequence number as it was given; empty if there was none.
    pub number: CompactString,
    pub sequence: Option<Sequence>,
    /// When the change was made, rounded down to the second.
    pub at: Option<Time>,
    /// The table that its ARN names.
    table: Option<CompactString>,
    /// The change, or what is left of it.
    pub change: Result<Change, Damage>,
}

#[derive(Deserialize)]
struct Outer<'a, Image> {
    #[serde(rename = "eventName", default, borrow)]
    name: Cow<'a, str>,
    #[serde(rename = "eventSourceARN", default, borrow)]
    source: Cow<'a, str>,
    dynamodb: Inner<Image>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Inner<Image> {
    #[serde(default)]
    sequence_number: CompactString,
    approximate_creation_date_time: Option<serde_json::Value>,
    keys: Option<Image>,
    old_image: Option<Image>,
    new_image: Option<Image>,
}

impl Record {
    /// Never fails, so that a bad record spares the others.
    pub fn parse(json: &str) -> Self {
        serde_json::from_str(json).unwrap_or_else(|_| Self::salvage(json))
    }

    /// Reads each image by itself. One that cannot be read counts as lacking.
    fn salvage(json: &str) -> Self {
        let Ok(Outer::<&RawValue> { name, source, dynamodb: inner }) = serde_json::from_str(json) else {
            let change = Err(Damage { reason: "it is not a stream record", key: None, old: None });
            return Self { number: CompactString::default(), sequence: None, at: None, table: None, change };
        };
        let Inner { sequence_number, approximate_creation_date_time, keys, old_image, new_image } = inner;
        let [keys, old_image, new_image] =
            [keys, old_image, new_image].map(|image| serde_json::from_str::<Item>(image?.get()).ok());
        // Without a name, a lacking image would pass for an insert's or a delete's.
        let name = if name.is_empty() { "MODIFY".into() } else { name };
        let dynamodb = Inner { sequence_number, approximate_creation_date_time, keys, old_image, new_image };
        Self::from(Outer { name, source, dynamodb })
    }

    /// Whether its ARN names some other table.
    pub fn is_foreign_to(&self, table: &str) -> bool {
        self.table.as_ref().is_some_and(|name| name != table)
    }
}

impl From<Outer<'_, Item>> for Record {
    fn from(Outer { name, source, dynamodb: whole }: Outer<Item>) -> Self {
        // No item is empty, but some tools write an absent image that way.
        let [old, new] = [whole.old_image, whole.new_image].map(|image| image.filter(|item| !item.is_empty()));
        let lacks_image = matches!(
            (&*name, &old, &new),
            ("MODIFY" | "REMOVE", None, _) | ("MODIFY" | "INSERT", _, None) | (_, None, None)
        );
        let change = match whole.keys {
            Some(key) if !lacks_image => Ok(Change { key, old, new }),
            None => Err(Damage { reason: "its key is not in DynamoDB JSON", key: None, old: None }),
            key => {
                let reason = "it lacks an image in DynamoDB JSON; the stream must be NEW_AND_OLD_IMAGES";
                Err(Damage { reason, key, old: (old.is_some() || name == "INSERT").then_some(old) })
            }
        };
        let seconds = whole.approximate_creation_date_time.and_then(|time| time.as_f64()).filter(|time| *time >= 1.0);
        Self {
            sequence: Sequence::parse(&whole.sequence_number),
            number: whole.sequence_number,
            at: seconds.map(|seconds| Time((seconds * 1000.0) as u64)),
            table: source.split('/').nth(1).map(Into::into),
            change,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time_of(field: &str) -> Option<Time> {
        let json = format!(r#"{{"dynamodb":{{{field}"Keys":{{"id":{{"S":"a"}}}},"NewImage":{{"id":{{"S":"a"}}}}}}}}"#);
        let record = Record::parse(&json);
        assert!(record.change.is_ok());
        record.at
    }

    #[test]
    fn a_time_may_be_whole_fractional_or_absent() {
        assert_eq!(time_of(r#""ApproximateCreationDateTime":1700000000,"#), Some(Time(1_700_000_000_000)));
        assert_eq!(time_of(r#""ApproximateCreationDateTime":1700000000.0,"#), Some(Time(1_700_000_000_000)));
        assert_eq!(time_of(r#""ApproximateCreationDateTime":1.7000000005E9,"#), Some(Time(1_700_000_000_500)));
        for absent in ["", r#""ApproximateCreationDateTime":null,"#, r#""ApproximateCreationDateTime":0,"#] {
            assert_eq!(time_of(absent), None);
        }
    }

    #[test]
    fn sequence_numbers_compare_by_value() {
        let ascending = ["9", "0010", &"9".repeat(21), &format!("1{}", "0".repeat(39)), &"9".repeat(40)];
        assert!(ascending.map(|text| Sequence::parse(text).unwrap()).is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn a_bad_record_keeps_its_number() {
        let record = Record::parse(r#"{"dynamodb":{"SequenceNumber":"7","Keys":{"id":{"X":1}}}}"#);
        assert!(record.change.is_err());
        assert_eq!(record.number, "7");
    }
}
