//! What a query reads: a union of terms, each a span of the entries that some partitions have in common.
//!
//! Finished keys give one term with one partition. A condition gives a term for each of its alternatives.

use itertools::Itertools;

use super::{
    Cursor, Query, QueryError,
    bind::Keys,
    choice::{Choice, choose},
    invalid,
    narrow::Check,
    span::{Position, Span, check},
};
use crate::{
    Index, Item, ItemId, Range, Value,
    definition::{Relation, Rule},
    key,
    limits::{PARTITION_KEY_BYTES, PARTITIONS},
};

#[derive(Debug, PartialEq)]
pub(super) struct Term {
    /// The parts of each partition key.
    pub partitions: Vec<Vec<Value>>,
    pub span: Span,
    /// The values of the first sort part at which the span ends.
    pub ends: Vec<Value>,
    checks: Vec<Check>,
}

/// Some of a plan's terms, as a bit for each.
pub(super) type Terms = u128;

const _: () = assert!(PARTITIONS <= Terms::BITS as usize);

pub(super) struct Plan<'a> {
    pub index: &'a Index,
    pub terms: Vec<Term>,
    pub descending: bool,
    /// Where the cursor is.
    pub after: Option<Position>,
    /// Whether every row's base item is read.
    pub fetches: bool,
    owners: Vec<Rule>,
    keeps_first: bool,
}

fn finished_keys(query: &Query) -> Keys {
    let tests = match query.range.clone() {
        None => vec![],
        Some(Range::Lt(value)) => vec![(Relation::Less, value)],
        Some(Range::Le(value)) => vec![(Relation::LessOrEqual, value)],
        Some(Range::Gt(value)) => vec![(Relation::Greater, value)],
        Some(Range::Ge(value)) => vec![(Relation::GreaterOrEqual, value)],
        Some(Range::Between(low, high)) => vec![(Relation::GreaterOrEqual, low), (Relation::LessOrEqual, high)],
        Some(Range::BeginsWith(value)) => vec![(Relation::BeginsWith, value)],
    };
    Keys { partitions: vec![query.partition.clone()], equal: query.equal.clone(), tests, checks: Vec::new() }
}

impl Term {
    /// `None` if no entry can be in it.
    fn new(index: &Index, keys: Keys) -> Result<Option<Self>, QueryError> {
        let types = index.definition.partition_types();
        for partition in &keys.partitions {
            if partition.len() < types.len() {
                let (parts, given) = (types.len(), partition.len());
                return invalid(format!("the index's partition key has {parts} part(s), but {given} were given"));
            }
            check(partition, &types, "partition", PARTITION_KEY_BYTES)?;
        }
        let span = Span::new(&index.definition, &keys.equal, &keys.tests)?;
        let is_empty = span.is_empty() || keys.partitions.is_empty();
        let ends = match keys.equal.into_iter().next() {
            Some(first) => vec![first],
            None => keys.tests.into_iter().map(|(_, value)| value).collect(),
        };
        Ok((!is_empty).then_some(Self { partitions: keys.partitions, span, ends, checks: keys.checks }))
    }

    /// `xgsi_pk` of each of its partitions.
    pub fn keys_in(&self, shard: Option<u32>) -> impl Iterator<Item = String> {
        self.partitions.iter().filter_map(move |parts| key::partition_key(parts.iter(), shard))
    }
}

impl<'a> Plan<'a> {
    pub fn new(index: &'a Index, query: &Query) -> Result<Self, QueryError> {
        let has_keys = !query.partition.is_empty() || !query.equal.is_empty() || query.range.is_some();
        let choice = match &query.condition {
            Some(_) if has_keys => return invalid("give a condition or finished keys, not both"),
            Some(condition) => choose(index, query, condition)?,
            None if query.entity.is_some() => {
                return invalid("an entity goes with a condition, not with finished keys");
            }
            None => Choice { keys: vec![finished_keys(query)], ..Choice::default() },
        };
        if choice.keys.iter().map(|keys| keys.partitions.len()).sum::<usize>() > PARTITIONS {
            return invalid(format!("the condition reads more than {PARTITIONS} partitions"));
        }
        let mut terms = Vec::new();
        for keys in choice.keys {
            let term = Term::new(index, keys)?.filter(|term| !terms.contains(term));
            terms.extend(term);
        }
        if query.limit == Some(0) {
            return invalid("the limit must be at least 1");
        }
        let (owners, keeps_first, fetches) = (choice.owners, choice.keeps_first, query.fetch || choice.needs_base);
        let mut plan = Self { index, terms, descending: query.descending, after: None, fetches, owners, keeps_first };
        plan.after = query.cursor.as_ref().map(|cursor| plan.place(cursor)).transpose()?;
        Ok(plan)
    }

    fn place(&self, cursor: &Cursor) -> Result<Position, QueryError> {
        let index = self.index;
        if cursor.index.index == index.id.index && cursor.index.generation != index.id.generation {
            return Err(QueryError::OtherGeneration { from: cursor.index.generation, active: index.id.generation });
        }
        // Some mappers make a start key from an item's attributes, and know nothing of the filters.
        let changes_it = |rule: &Rule| rule.sort.iter().zip(&cursor.sort).any(|(part, value)| part.would_change(value));
        if index.definition.rules.iter().all(changes_it) {
            return invalid(
                "this start key has not been through the index's filters; pass back the one that the last page gave",
            );
        }
        let place = || {
            let typed = cursor.sort.iter().map(Value::scalar).eq(index.definition.sort_types().into_iter().map(Some));
            let encoded = key::encode_sort(&cursor.sort, index.definition.sort_parts())?;
            let position = Position::new(key::sort_key(encoded, &index.key_schema.id(&cursor.key)?));
            let has_it = |term: &Term| term.partitions.contains(&cursor.partition) && term.span.holds(&position);
            (typed && cursor.index == index.id && self.terms.iter().any(has_it)).then_some(position)
        };
        place().map_or_else(|| invalid("this cursor is from another query"), Ok)
    }

    /// Whether `one` is read before `other`.
    pub fn precedes(&self, one: &str, other: &str) -> bool {
        if self.descending { one > other } else { one < other }
    }

    /// Those of the terms that want an entry at this place.
    pub fn wanting(&self, terms: Terms, position: &Position) -> Terms {
        if self.after.as_ref().is_some_and(|after| !self.precedes(&after.exact(), &position.exact())) {
            return 0;
        }
        self.among(terms).filter(|(_, term)| term.span.holds(position)).fold(0, |bits, (at, _)| bits | 1 << at)
    }

    fn among(&self, terms: Terms) -> impl Iterator<Item = (usize, &Term)> {
        self.terms.iter().enumerate().filter(move |(at, _)| terms >> at & 1 == 1)
    }

    /// Whether stored entries may be left out of the answer for what their items hold.
    pub fn has_checks(&self) -> bool {
        !self.owners.is_empty() || self.terms.iter().any(|term| !term.checks.is_empty())
    }

    /// The term by which an entry that `terms` hold belongs in the answer. `item` is its row, or if `is_base` its
    /// base item, which must still give it.
    pub fn accepts(&self, terms: Terms, position: &Position, item: &Item, is_base: bool) -> Option<usize> {
        let passes = |term: &Term| term.checks.iter().all(|check| check.holds(item));
        let mut passing = self.among(terms).filter(|(_, term)| passes(term));
        if self.owners.is_empty() && !is_base {
            return passing.next().map(|(at, _)| at);
        }
        let id = self.index.key_schema.id(item)?;
        let (given, shard) = (self.keys_of(item, &id), self.index.shard(&id));
        let is_in = |term: &Term, at: &Position| {
            term.keys_in(shard).all(|pk| given.iter().any(|it| it.1.sk == at.sk && it.0 == pk))
        };
        let is_earlier_match = |other: &Position| {
            self.precedes(&other.exact(), &position.exact())
                && self.terms.iter().any(|term| term.span.holds(other) && is_in(term, other) && passes(term))
        };
        if self.keeps_first && given.iter().any(|(_, other)| is_earlier_match(other)) {
            return None;
        }
        passing.find(|(_, term)| is_in(term, position)).map(|(at, _)| at)
    }

    /// The entries that the item has under the plan's partitions.
    fn keys_of(&self, item: &Item, id: &ItemId) -> Vec<(String, Position)> {
        let read = self.terms.iter().flat_map(|term| term.keys_in(self.index.shard(id))).collect_vec();
        let rules = if self.owners.is_empty() { &self.index.definition.rules } else { &self.owners };
        let keys = rules.iter().flat_map(|rule| self.index.keys_by(rule, item, id));
        keys.filter(|(key, _)| read.contains(&key.pk))
            .map(|(key, order)| (key.pk, Position::new((key.sk, order))))
            .collect()
    }
}
