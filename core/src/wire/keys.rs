//! An index's key as the attributes that a native GSI would have.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::Refusal;
use crate::{
    Cursor, Index, IndexId, Item, Query, Value,
    definition::{KeyTest, Rule, Template},
    key::{PK, SK},
};

/// In a `LastEvaluatedKey` whose keys are computed, since another generation may compute them otherwise.
const GENERATION: &str = "xgsi_generation";

pub struct KeyNames<'a> {
    index: &'a Index,
    partition: Vec<String>,
    sort: Vec<String>,
    /// Whether any part is not simply an attribute of the items.
    pub is_computed: bool,
}

impl<'a> KeyNames<'a> {
    /// A part takes its attribute's name where every rule has that attribute alone. Otherwise it is
    /// `xgsi_pk` or `xgsi_sk`, then `xgsi_sk2` and so on.
    pub fn of(index: &'a Index) -> Self {
        let (rules, mut is_computed, mut taken) = (&index.definition.rules, false, Vec::new());
        let mut names = |parts: fn(&Rule) -> &[Template], stem: &str| {
            let name = |at: usize| match rules.iter().map(|rule| parts(rule)[at].attribute()).all_equal_value() {
                Ok(Some(attribute)) if !taken.contains(&attribute) => {
                    taken.push(attribute);
                    attribute.to_owned()
                }
                _ => {
                    is_computed = true;
                    if at == 0 { stem.to_owned() } else { format!("{stem}{}", at + 1) }
                }
            };
            (0..parts(&rules[0]).len()).map(name).collect_vec()
        };
        let (partition, sort) = (names(|rule| &rule.partition, PK), names(|rule| &rule.sort, SK));
        Self { index, partition, sort, is_computed }
    }

    /// The query that a key condition stands for.
    pub fn query(&self, mut tests: BTreeMap<String, KeyTest>) -> Result<Query, Refusal> {
        let refuse = |problem: String| {
            let (partition, sort) = (self.partition.join(", "), self.sort.join(", "));
            Err(Refusal::invalid(format!(
                "{problem}; this index's partition key is [{partition}] and its sort key is [{sort}]"
            )))
        };
        let mut query = Query::default();
        query.index.clone_from(&self.index.id.index);
        for name in &self.partition {
            match tests.remove(name) {
                Some(KeyTest::Equal(value)) => query.partition.push(value),
                _ => return refuse(format!("the key condition must test {name} with =")),
            }
        }
        for name in &self.sort {
            match tests.remove(name) {
                Some(KeyTest::Equal(value)) => query.equal.push(value),
                Some(KeyTest::Within(range)) => {
                    query.range = Some(range);
                    break;
                }
                None => break,
            }
        }
        match tests.keys().next() {
            Some(name) => refuse(format!("{name} is not a key attribute, or follows one that is not tested with =")),
            None => Ok(query),
        }
    }

    /// Refuses an attribute that entries lack though their items may have it, since any test of it would be wrong.
    pub fn check_projected(&self, attribute: &str, partition: &[Value]) -> Result<(), Refusal> {
        let is_key = self.partition.iter().chain(&self.sort).any(|name| name == attribute);
        match is_key || self.index.always_projects(attribute, partition) {
            true => Ok(()),
            false => Err(Refusal::invalid(format!(
                "index {} does not project the attribute {attribute}; add it to the index's projection",
                self.index.id.index
            ))),
        }
    }

    /// Adds the key's parts to an item, under their names.
    pub fn label(&self, item: &mut Item, partition: &[Value], sort: Vec<Value>) {
        let values = partition.iter().cloned().chain(sort);
        self.partition.iter().chain(&self.sort).zip(values).for_each(|(name, value)| item.insert(name, value));
    }

    pub fn last_key(&self, Cursor { index, partition, sort, mut key }: Cursor) -> Item {
        self.label(&mut key, &partition, sort);
        if self.is_computed {
            key.insert(GENERATION, i64::from(index.generation));
        }
        key
    }

    pub fn cursor(&self, start: &Item) -> Result<Cursor, Refusal> {
        let cursor = || {
            let values = |names: &[String]| names.iter().map(|name| start.get(name).cloned()).collect::<Option<_>>();
            let generation = match start.get(GENERATION) {
                Some(Value::N(number)) => number.as_str().parse().ok()?,
                _ => self.index.id.generation,
            };
            let index = IndexId { generation, ..self.index.id.clone() };
            Some(Cursor {
                index,
                partition: values(&self.partition)?,
                sort: values(&self.sort)?,
                key: self.index.key_schema.key(start),
            })
        };
        cursor().ok_or_else(|| {
            Refusal::invalid("ExclusiveStartKey lacks a key attribute; pass LastEvaluatedKey back unchanged")
        })
    }
}
