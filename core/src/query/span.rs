//! From a query's conditions to `Query` requests on a derived table.

use std::borrow::Cow;

use compact_str::CompactString;
use serde_json::json;

use super::{Cursor, Query, QueryError, invalid};
use crate::{
    Index, Item, Range, Scalar, Value,
    entry::ORDER,
    key::{self, ESCAPE, PAST_HASH, PK, SK},
    limits::{PARTITION_KEY_BYTES, SORT_KEY_BYTES},
};

/// An entry's place in its index.
#[derive(Clone, Debug)]
pub(super) struct Position {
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

    /// Text whose order is the index's exact order, and which starts with the encoded sort value.
    pub fn exact(&self) -> Cow<'_, str> {
        self.order.as_ref().map_or(Cow::Borrowed(&self.sk), |order| format!("{order}{}", self.sk).into())
    }

    /// Entries with one run are stored together, but in no useful order.
    pub fn run(&self) -> Option<&str> {
        key::kept_start(self.order.as_ref()?)
    }
}

/// The part of an index that a query reads.
pub(super) struct Span {
    table: String,
    /// `xgsi_pk` for each shard.
    pub partitions: Vec<String>,
    /// No entry ever lies exactly on a bound, since each part of a key ends with a terminator.
    lower: Option<String>,
    upper: Option<String>,
    after: Option<Position>,
    pub descending: bool,
}

fn check(values: &[Value], types: &[Scalar], half: &str, limit: usize) -> Result<(), QueryError> {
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
fn past(prefix: &str) -> Option<String> {
    let (at, next) = prefix.char_indices().rev().find_map(|(at, last)| Some((at, (last..=char::MAX).nth(1)?)))?;
    Some(format!("{}{next}", &prefix[..at]))
}

fn bounds(query: &Query, types: &[Scalar]) -> Result<(String, Option<String>), QueryError> {
    check(&query.equal, types, "sort", SORT_KEY_BYTES)?;
    let prefix = key::encode_parts(&query.equal).unwrap_or_default();
    let before = |value: &Value| {
        check(&[&query.equal[..], std::slice::from_ref(value)].concat(), types, "sort", SORT_KEY_BYTES)?;
        let mut bound = prefix.clone();
        key::push_part(&mut bound, value);
        Ok::<_, QueryError>(bound)
    };
    let after = |value: &Value| before(value).map(|bound| format!("{bound}{ESCAPE}"));
    Ok(match &query.range {
        None => (prefix.clone(), past(&prefix)),
        Some(Range::Lt(value)) => (prefix.clone(), Some(before(value)?)),
        Some(Range::Le(value)) => (prefix.clone(), Some(after(value)?)),
        Some(Range::Gt(value)) => (after(value)?, past(&prefix)),
        Some(Range::Ge(value)) => (before(value)?, past(&prefix)),
        Some(Range::Between(low, high)) => match (before(low)?, after(high)?) {
            (lower, upper) if lower < upper && low.compare(high).is_some_and(|it| it.is_le()) => (lower, Some(upper)),
            _ => return invalid("the first value of a between is greater than the second"),
        },
        Some(Range::BeginsWith(Value::N(_))) => return invalid("begins-with does not apply to a number"),
        Some(Range::BeginsWith(value)) => (before(value)?, past(&before(value)?)),
    })
}

impl Span {
    pub fn new(index: &Index, query: &Query) -> Result<Self, QueryError> {
        let definition = &index.definition;
        let types = definition.partition_types();
        if query.partition.len() < types.len() {
            let given = query.partition.len();
            return invalid(format!("the index's partition key has {} part(s), but {given} were given", types.len()));
        }
        check(&query.partition, &types, "partition", PARTITION_KEY_BYTES)?;
        if query.limit == Some(0) {
            return invalid("the limit must be at least 1");
        }
        let shards = (0..definition.shards).map(|shard| (definition.shards > 1).then_some(shard));
        let (lower, upper) = bounds(query, &definition.sort_types())?;
        let mut span = Self {
            table: index.table.clone(),
            partitions: shards.filter_map(|shard| key::partition_key(query.partition.iter(), shard)).collect(),
            lower: Some(lower).filter(|lower| !lower.is_empty()),
            upper,
            after: None,
            descending: query.descending,
        };
        span.after = query.cursor.as_ref().map(|cursor| span.place(index, query, cursor)).transpose()?;
        Ok(span)
    }

    fn place(&self, index: &Index, query: &Query, cursor: &Cursor) -> Result<Position, QueryError> {
        if cursor.index.index == index.id.index && cursor.index.generation != index.id.generation {
            return Err(QueryError::OtherGeneration { from: cursor.index.generation, active: index.id.generation });
        }
        let place = || {
            let typed = cursor.sort.iter().map(Value::scalar).eq(index.definition.sort_types().into_iter().map(Some));
            let (sk, order) = key::sort_key(key::encode_parts(&cursor.sort)?, &index.key_schema.id(&cursor.key)?);
            let position = Position { sk: sk.into(), order: order.map(Into::into) };
            let belongs = typed && cursor.index == index.id && cursor.partition == query.partition;
            (belongs && self.holds(&position)).then_some(position)
        };
        place().map_or_else(|| invalid("this cursor is from another query"), Ok)
    }

    /// Whether the query asks for the entry. Requests can cover more, where sort values are long.
    pub fn holds(&self, position: &Position) -> bool {
        let exact = &*position.exact();
        self.lower.as_deref().is_none_or(|lower| lower < exact)
            && self.upper.as_deref().is_none_or(|upper| exact < upper)
            && self
                .after
                .as_ref()
                .is_none_or(|after| if self.descending { exact < &*after.exact() } else { exact > &*after.exact() })
    }

    /// The request for one shard's next rows. `start` is the last page's `LastEvaluatedKey`.
    pub fn request(&self, shard: usize, start: Option<&Item>, limit: Option<usize>) -> serde_json::Value {
        let partition = self.partitions[shard].as_str();
        let (mut lower, mut upper) = (self.lower.as_deref(), self.upper.as_deref());
        // A cursor inside a run needs the whole run again, to sort it.
        if let Some(run) = self.after.as_ref().and_then(Position::run) {
            *(if self.descending { &mut upper } else { &mut lower }) = Some(run);
        }
        let lower = lower.map(|bound| key::kept_start(bound).unwrap_or(bound));
        let upper =
            upper.map(|bound| key::kept_start(bound).map_or(bound.to_owned(), |run| format!("{run}{PAST_HASH}")));
        let mut values = Item::from_iter([(":pk", partition)]);
        lower.iter().for_each(|lower| values.insert(":lower", *lower));
        upper.iter().for_each(|upper| values.insert(":upper", upper.as_str()));
        let range = match (lower, upper) {
            (Some(_), Some(_)) => format!(" AND {SK} BETWEEN :lower AND :upper"),
            (Some(_), None) => format!(" AND {SK} >= :lower"),
            (None, Some(_)) => format!(" AND {SK} <= :upper"),
            (None, None) => String::new(),
        };
        let mut request = json!({
            "TableName": self.table,
            "KeyConditionExpression": format!("{PK} = :pk{range}"),
            "ExpressionAttributeValues": values,
            "ScanIndexForward": !self.descending,
        });
        let resume = self.after.as_ref().filter(|after| after.run().is_none());
        let resume = resume.map(|after| Item::from_iter([(PK, partition), (SK, after.sk.as_str())]));
        if let Some(start) = start.or(resume.as_ref()) {
            request["ExclusiveStartKey"] = json!(start);
        }
        if let Some(limit) = limit {
            request["Limit"] = json!(limit);
        }
        request
    }

    /// How many rows to ask each shard for when `wanted` more entries are needed. Shards are
    /// even only on average, so each is asked for more than its share.
    pub fn share(&self, wanted: Option<usize>) -> Option<usize> {
        const MERGED_PAGE: usize = 4000;
        match self.partitions.len() {
            1 => wanted.map(|wanted| wanted.min(i32::MAX as usize)),
            shards => {
                let wanted = wanted.unwrap_or(MERGED_PAGE).min(MERGED_PAGE);
                Some(wanted.min(wanted * 3 / 2 / shards + 2))
            }
        }
    }
}
