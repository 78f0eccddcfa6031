//! What definitions make of one item, with no table.

use itertools::Itertools;
use serde::Serialize;

use crate::{
    Config, Index, IndexId, Item, KeySchema, Value,
    definition::{KeyValues, Rule},
};

/// One entry's key, or the reason why an item cannot be indexed.
#[derive(Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[allow(missing_docs, reason = "the fields are named as in the file")]
pub enum Preview {
    Entry { index: String, entity: Option<String>, partition: Vec<Value>, sort: Vec<Value> },
    Violation { index: String, violation: String },
}

/// The file's indexes, for items whose own key is not known.
pub struct Previewer(Vec<Index>);

impl Previewer {
    /// For every index in the file, in its order.
    pub fn new(config: &Config) -> Self {
        let index = |(name, definition): (&String, &_)| {
            let id = IndexId { index: name.clone(), generation: 1 };
            Index::new(&config.table, id, Clone::clone(definition), KeySchema(Vec::new()))
        };
        Self(config.indexes.iter().map(index).collect())
    }

    /// The item's entries and violations, in one index after another.
    pub fn of(&self, item: &Item) -> Vec<Preview> {
        let mut previews = Vec::new();
        for (index, id) in self.0.iter().filter_map(|index| Some((index, index.key_schema.id(item)?))) {
            let (entries, name) = (index.entries(item, &id), || index.id.index.clone());
            let keys =
                index.definition.rules.iter().flat_map(|rule| rule.keys(item).flatten().map(move |it| (rule, it)));
            let stored = |(rule, values): (&'_ Rule, KeyValues)| {
                let key = index
                    .key_of(&values, rule, &id)
                    .filter(|key| entries.binary_search_by(|it| it.key.cmp(key)).is_ok())?;
                let mut partition = values.into_iter().map(|value| value.into_owned()).collect_vec();
                let sort = partition.split_off(rule.partition.len());
                Some((key, Preview::Entry { index: name(), entity: rule.name.clone(), partition, sort }))
            };
            previews.extend(keys.filter_map(stored).unique_by(|(key, _)| key.clone()).map(|(_, preview)| preview));
            let violation = entries.last().and_then(|last| last.violation());
            previews.extend(violation.map(|reason| Preview::Violation { index: name(), violation: reason.to_owned() }));
        }
        previews
    }
}
