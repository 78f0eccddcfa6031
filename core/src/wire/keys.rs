//! An index's key as the attributes that a native GSI would have.

use crate::{Cursor, Index, IndexId, Item, QueryError, Value, definition::KeyNames};

/// Goes with computed keys, since another generation may compute them otherwise. Items have it too, for clients
/// that make their own `ExclusiveStartKey`.
const GENERATION: &str = "xgsi_generation";

pub struct KeyAttributes<'a> {
    index: &'a Index,
    pub names: KeyNames,
}

impl<'a> KeyAttributes<'a> {
    pub fn of(index: &'a Index) -> Self {
        Self { index, names: KeyNames::of(&index.definition) }
    }

    /// Refuses an attribute that entries lack though their items may have it, since any test of it would be wrong.
    pub fn check_projected(&self, attribute: &str, partition: &[Value]) -> Result<(), QueryError> {
        let is_key =
            self.names.all().any(|name| name == attribute) || self.names.is_computed && attribute == GENERATION;
        match is_key || self.index.always_projects(attribute, partition) {
            true => Ok(()),
            false => Err(QueryError::Invalid(format!(
                "index {} does not project the attribute {attribute}; add it to the index's projection",
                self.index.id.index
            ))),
        }
    }

    /// Adds the key's parts to an item, under their names.
    pub fn label(&self, item: &mut Item, partition: &[Value], sort: Vec<Value>) {
        let values = partition.iter().cloned().chain(sort);
        self.names.all().zip(values).for_each(|(name, value)| item.insert(name, value));
        if self.names.is_computed {
            item.insert(GENERATION, i64::from(self.index.id.generation));
        }
    }

    pub fn last_key(&self, Cursor { partition, sort, mut key, .. }: Cursor) -> Item {
        self.label(&mut key, &partition, sort);
        key
    }

    pub fn cursor(&self, start: &Item) -> Result<Cursor, QueryError> {
        let cursor = || {
            let values = |names: &[String]| names.iter().map(|name| start.get(name).cloned()).collect::<Option<_>>();
            let generation = match start.get(GENERATION) {
                Some(Value::N(number)) => number.as_str().parse().ok()?,
                _ => self.index.id.generation,
            };
            let index = IndexId { generation, ..self.index.id.clone() };
            Some(Cursor {
                index,
                partition: values(&self.names.partition)?,
                sort: values(&self.names.sort)?,
                key: self.index.key_schema.key(start),
            })
        };
        cursor().ok_or_else(|| {
            QueryError::Invalid("ExclusiveStartKey lacks a key attribute; pass LastEvaluatedKey back unchanged".into())
        })
    }
}
