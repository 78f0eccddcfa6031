//! Stretches of the sort key, and the `Query` requests that read them from a derived table.

use std::borrow::Cow;

use compact_str::CompactString;
use serde_json::json;

use super::{QueryError, invalid};
use crate::{
    Item, Scalar, Value,
    definition::{Definition, Relation},
    entry::ORDER,
    key::{self, ESCAPE, PAST_HASH, PK, SK},
    limits::SORT_KEY_BYTES,
};

/// An entry's place in its index.
#[derive(Clone, Debug)]
pub(crate) struct Position {
    pub sk: CompactString,
    /// The whole encoded sort value, if `sk` holds only its start.
    order: Option<CompactString>,
}

impl Position {
    /// Takes the place out of a stored row.
    pub fn take(row: &mut Item) -> Self {
        let mut take = |name| if let Some(Value::S(text)) = row.remove(name) { Some(text) } else { None };
        Self { sk: take(SK).unwrap_or_default(), order: take(ORDER) }
    }

    pub fn new((sk, order): (String, Option<String>)) -> Self {
        Self { sk: sk.into(), order: order.map(Into::into) }
    }

    /// Text whose order is the index's exact order, and which starts with the encoded sort value.
    pub fn exact(&self) -> Cow<'_, str> {
        self.order.as_ref().map_or(Cow::Borrowed(&self.sk), |order| format!("{order}{}", self.sk).into())
    }

    /// Entries with one run are stored together, but in no useful order.
    pub fn run(&self) -> Option<&str> {
        key::kept_start(self.order.as_ref()?)
    }
}

/// A stretch of encoded sort values. No entry ever lies exactly on a bound, since each part ends with a terminator.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Span {
    pub lower: Option<String>,
    pub upper: Option<String>,
}

/// Where a request begins, in the direction of reading.
#[derive(Clone, Copy)]
pub(crate) enum Start<'a> {
    /// At the span's own end.
    Edge,
    /// After the row with this `xgsi_sk`.
    After(&'a str),
    /// At the row with this `xgsi_sk`, or where it would be.
    At(&'a str),
}

pub(super) fn check(values: &[Value], types: &[Scalar], half: &str, limit: usize) -> Result<(), QueryError> {
    if values.len() > types.len() {
        return invalid(format!("the index's {half} key has {} part(s), but {} were given", types.len(), values.len()));
    }
    for (at, (value, kind)) in values.iter().zip(types).enumerate() {
        let problem = match value {
            _ if value.scalar() != Some(*kind) => format!("must have type {kind}, not {}", value.tag()),
            Value::N(number) if number.sortable().is_none() => "is not a number that DynamoDB can hold".to_owned(),
            _ if value.size() == 0 => "is empty".to_owned(),
            _ if value.size() > limit => format!("is longer than {limit} bytes"),
            _ => continue,
        };
        return invalid(format!("part {} of the {half} key {problem}", at + 1));
    }
    Ok(())
}

/// The least text that sorts after everything that starts with `prefix`.
pub(super) fn past(prefix: &str) -> Option<String> {
    let (at, next) = prefix.char_indices().rev().find_map(|(at, last)| Some((at, (last..=char::MAX).nth(1)?)))?;
    Some(format!("{}{next}", &prefix[..at]))
}

impl Span {
    /// The sort values that start with the parts `equal`, and whose next part passes every test.
    pub fn new(definition: &Definition, equal: &[Value], tests: &[(Relation, Value)]) -> Result<Self, QueryError> {
        let (parts, types) = (definition.sort_parts(), definition.sort_types());
        check(equal, &types, "sort", SORT_KEY_BYTES)?;
        let prefix = key::encode_sort(equal, parts).unwrap_or_default();
        let mut span = Self::starting_with(&prefix);
        for (relation, value) in tests {
            check(&[equal, std::slice::from_ref(value)].concat(), &types, "sort", SORT_KEY_BYTES)?;
            let part = &parts[equal.len()];
            let mut before = prefix.clone();
            key::push_sort_part(&mut before, value, part);
            let after = format!("{before}{ESCAPE}");
            let relation = relation.mirrored().filter(|_| part.is_descending()).unwrap_or(*relation);
            span = span.and(match relation {
                Relation::Less => Self { lower: None, upper: Some(before) },
                Relation::LessOrEqual => Self { lower: None, upper: Some(after) },
                Relation::Greater => Self { lower: Some(after), upper: None },
                Relation::GreaterOrEqual => Self { lower: Some(before), upper: None },
                _ if value.scalar() == Some(Scalar::N) => return invalid("begins-with does not apply to a number"),
                _ if part.is_descending() => Self::starting_with(before.trim_end_matches(key::REVERSED_END)),
                _ => Self::starting_with(&before),
            });
        }
        let with = |relation| tests.iter().filter(move |test| test.0 == relation).map(|test| &test.1);
        let is_above_a_high = |low| with(Relation::LessOrEqual).any(|high| Relation::Greater.holds(low, high));
        match with(Relation::GreaterOrEqual).any(is_above_a_high) {
            true => {
                invalid("the first value of a between is greater than the second, or the bounds of a range are swapped")
            }
            false => Ok(span),
        }
    }

    pub fn starting_with(prefix: &str) -> Self {
        Self { lower: (!prefix.is_empty()).then(|| prefix.to_owned()), upper: past(prefix) }
    }

    /// What both cover.
    pub fn and(self, other: Self) -> Self {
        Self { lower: self.lower.max(other.lower), upper: self.upper.into_iter().chain(other.upper).min() }
    }

    pub fn is_empty(&self) -> bool {
        self.lower.as_ref().zip(self.upper.as_ref()).is_some_and(|(lower, upper)| lower >= upper)
    }

    pub fn starts_after(&self, exact: &str) -> bool {
        self.lower.as_deref().is_some_and(|lower| exact <= lower)
    }

    pub fn ends_before(&self, exact: &str) -> bool {
        self.upper.as_deref().is_some_and(|upper| upper <= exact)
    }

    /// Whether it has the entry. Requests can cover more, where sort values are long.
    pub fn holds(&self, position: &Position) -> bool {
        let exact = position.exact();
        !self.starts_after(&exact) && !self.ends_before(&exact)
    }

    /// The request for the next rows under one `xgsi_pk`.
    pub fn request(
        &self,
        table: &str,
        partition: &str,
        descending: bool,
        start: Start,
        limit: Option<usize>,
    ) -> serde_json::Value {
        let mut lower = self.lower.as_deref().map(|bound| key::kept_start(bound).unwrap_or(bound).to_owned());
        let mut upper = self.upper.as_deref().map(|bound| key::kept_start(bound).map_or(bound.to_owned(), past_run));
        if let Start::At(sk) = start {
            *(if descending { &mut upper } else { &mut lower }) = Some(sk.to_owned());
        }
        let mut values = Item::from_iter([(":pk", partition)]);
        lower.iter().for_each(|lower| values.insert(":lower", lower.as_str()));
        upper.iter().for_each(|upper| values.insert(":upper", upper.as_str()));
        let range = match (lower, upper) {
            (Some(_), Some(_)) => format!(" AND {SK} BETWEEN :lower AND :upper"),
            (Some(_), None) => format!(" AND {SK} >= :lower"),
            (None, Some(_)) => format!(" AND {SK} <= :upper"),
            (None, None) => String::new(),
        };
        let mut request = json!({
            "TableName": table,
            "KeyConditionExpression": format!("{PK} = :pk{range}"),
            "ExpressionAttributeValues": values,
            "ScanIndexForward": !descending,
        });
        if let Start::After(sk) = start {
            request["ExclusiveStartKey"] = json!(Item::from_iter([(PK, partition), (SK, sk)]));
        }
        if let Some(limit) = limit {
            request["Limit"] = json!(limit);
        }
        request
    }
}

/// Text that sorts after every `xgsi_sk` of the run.
pub(super) fn past_run(run: &str) -> String {
    format!("{run}{PAST_HASH}")
}
