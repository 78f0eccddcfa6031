//! The entries that are totalled together: those of one `xgsi_pk` and one bucket.
//!
//! A group's slots have `xgsi_sk`s that lie among those of its entries, so one span reads either table.

use crate::{
    EntryKey, Index, Item, Number, Value,
    definition::{Bucket, Filter, Relation},
    key::{self, END},
    limits::{BUCKETED_PART_BYTES, SORT_KEY_BYTES},
    query::span::{Span, Start},
};

/// One key's bucket, in one shard.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Group {
    /// `xgsi_pk`, in both tables.
    pub pk: String,
    /// The bucket's value as a sort part. Empty in an index without buckets.
    pub(crate) bucket: String,
}

fn bucket_kind(index: &Index) -> Option<&Bucket> {
    index.definition.totals.as_ref()?.bucket.as_ref()
}

fn first_part(index: &Index, sk: &str) -> Option<Value> {
    let encoded = sk.split_once(END).filter(|(part, _)| part.len() <= BUCKETED_PART_BYTES)?.0;
    key::decode_sort(encoded, index.definition.sort_parts().get(..1)?)?.pop()
}

fn next_floor(floor: &Value, step: &Number) -> Option<Value> {
    Number::from_exact(&(floor.as_number()?.exact()? + step.exact()?)).map(Value::N)
}

impl Group {
    /// The group of an entry, or of a slot. `None` if no entry can have this key.
    pub fn of(index: &Index, key: &EntryKey) -> Option<Self> {
        match bucket_kind(index) {
            _ if key.violation => None,
            Some(_) => Self::holding(index, &key.pk, &first_part(index, &key.sk)?),
            None => Some(Self { pk: key.pk.clone(), bucket: String::new() }),
        }
    }

    /// That of a row of either table.
    pub fn of_row(index: &Index, row: &Item) -> Option<Self> {
        Self::of(index, &EntryKey::of(row, false)?)
    }

    /// The group of entries whose first sort part has this value.
    pub(crate) fn holding(index: &Index, pk: &str, first: &Value) -> Option<Self> {
        let value = match bucket_kind(index) {
            None => return Some(Self { pk: pk.to_owned(), bucket: String::new() }),
            Some(Bucket::Value) => first.clone(),
            Some(Bucket::Prefix(length)) => Filter::Prefix(*length).apply(first).ok()??,
            Some(Bucket::Floor(step)) => {
                Some(Value::N(first.as_number()?.floor(step)?)).filter(|floor| next_floor(floor, step).is_some())?
            }
        };
        Some(Self { pk: pk.to_owned(), bucket: key::encode_sort([&value], index.definition.sort_parts())? })
    }

    /// The value that names its bucket.
    pub fn bucket(&self, index: &Index) -> Option<Value> {
        first_part(index, &self.bucket)
    }

    pub(crate) fn span(&self, index: &Index) -> Span {
        let tests = match (bucket_kind(index), self.bucket(index)) {
            (Some(Bucket::Prefix(length)), Some(Value::S(text))) if text.chars().count() == *length => {
                vec![(Relation::BeginsWith, Value::S(text))]
            }
            (Some(Bucket::Floor(step)), Some(floor)) => {
                let next = next_floor(&floor, step).map(|next| (Relation::Less, next));
                next.into_iter().chain([(Relation::GreaterOrEqual, floor)]).collect()
            }
            _ => return Span::starting_with(&self.bucket),
        };
        Span::new(&index.definition, &[], &tests).unwrap_or_else(|_| Span::starting_with(&self.bucket))
    }

    pub(super) fn slot_key(&self, slot: u8) -> EntryKey {
        EntryKey { violation: false, pk: self.pk.clone(), sk: format!("{}{slot:02}", self.bucket) }
    }

    /// A key that comes after all of its rows, and before any other group's.
    pub fn end(&self, index: &Index) -> Item {
        let last = || char::MAX.to_string().repeat(SORT_KEY_BYTES / char::MAX.len_utf8());
        EntryKey { violation: false, pk: self.pk.clone(), sk: self.span(index).upper.unwrap_or_else(last) }.to_item()
    }

    /// A consistent `Query` for its rows in one of the index's tables, after the row with the key `after`.
    pub fn request(&self, index: &Index, table: &str, after: Option<&Item>, limit: Option<usize>) -> serde_json::Value {
        let start = after.and_then(|key| key.text(key::SK)).map_or(Start::Edge, Start::After);
        let mut request = self.span(index).request(table, &self.pk, false, start, limit);
        (request["ConsistentRead"], request["ReturnConsumedCapacity"]) = (true.into(), "TOTAL".into());
        request
    }
}
