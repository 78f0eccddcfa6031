//! Counts and sums of what a query would give.
//!
//! Whole buckets come from the totals table, and entries are read only where a range ends inside one. A query that
//! no buckets add up to, or one on an index without totals, is added up from its pages.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;

use super::{
    Machine, Pager, Query, QueryError, Request, invalid,
    machine::Asker,
    plan::{Plan, Term},
    span::{Position, Span, Start},
};
use crate::{
    EntryKey, Index, Item, Number, Value,
    definition::Rule,
    key::SK,
    totals::{Amounts, Group},
};

/// How often totals are read before those that are being folded count as damaged.
const READINGS: usize = 8;

/// The count and sums of some entries.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Total {
    /// The value that names their bucket, if they were asked for by bucket.
    pub bucket: Option<Value>,
    /// How many there are.
    pub count: u64,
    /// Each of the index's sums, by its path. They are exact, and may have more digits than DynamoDB holds.
    pub sum: BTreeMap<String, Number>,
}

/// By the bucket as it is encoded, which is the index's order.
#[derive(Default)]
struct Buckets(BTreeMap<String, Amounts>);

impl Buckets {
    fn add(&mut self, group: Option<Group>, more: Amounts) {
        if let Some(amounts) = group.map(|group| self.0.entry(group.bucket).or_default()) {
            *amounts = std::mem::take(amounts) + more;
        }
    }
}

/// One total; or with `by_bucket`, one for each bucket that has entries, in the query's order.
pub fn total(index: Arc<Index>, query: Query, by_bucket: bool) -> Machine<Vec<Total>> {
    Machine::new(async move |asker| {
        let totals = index.definition.totals.as_ref();
        if by_bucket && totals.is_none_or(|totals| totals.bucket.is_none()) {
            return invalid(format!(
                "index {} has no buckets; add `count` and `bucket` to its definition",
                query.index
            ));
        }
        if query.limit.is_some() || query.cursor.is_some() || query.fetch {
            return invalid("a total is of all that a query matches, so it takes no limit, cursor or fetch");
        }
        let plan = Plan::new(&index, &query)?;
        let buckets = match totals {
            Some(_) if adds_up(&plan) && query.fresh.is_empty() => from_totals(&asker, &plan).await?,
            _ => from_pages(&asker, &index, query.clone()).await?,
        };
        let finish = |bucket: Option<String>, amounts: Amounts| {
            let sums = totals.iter().flat_map(|totals| &totals.sum).enumerate();
            Ok::<_, QueryError>(Total {
                bucket: bucket.and_then(|bucket| Group { pk: String::new(), bucket }.bucket(&index)),
                count: amounts.count().try_into().map_err(|_| damaged(&index))?,
                sum: sums.map(|(at, path)| (path.to_string(), amounts.sum(at))).collect(),
            })
        };
        if !by_bucket {
            return Ok(vec![finish(None, buckets.0.into_values().sum())?]);
        }
        let filled = buckets.0.into_iter().filter(|(_, amounts)| amounts.count() != 0);
        let mut each: Vec<Total> = filled.map(|(bucket, amounts)| finish(Some(bucket), amounts)).try_collect()?;
        if query.descending {
            each.reverse();
        }
        Ok(each)
    })
}

fn damaged(index: &Index) -> QueryError {
    let name = &index.id.index;
    QueryError::Invalid(format!(
        "the totals of index {name} do not add up; try again, then run `xgsi verify {name} --repair`"
    ))
}

/// Whether the answer is every entry of every term, with no item in two.
fn adds_up(plan: &Plan) -> bool {
    let rules = &plan.index.definition.rules;
    let are_apart = |[one, other]: [&Term; 2]| {
        let giving =
            rules.iter().filter(|rule| one.partitions.iter().chain(&other.partitions).any(|it| rule.could_give(it)));
        let has_one_partition = giving.at_most_one().is_ok_and(|rule| !rule.is_some_and(Rule::is_multi_valued));
        one.span.clone().and(other.span.clone()).is_empty() || one.partitions != other.partitions && has_one_partition
    };
    !plan.has_checks()
        && plan.terms.iter().all(|term| term.partitions.len() == 1)
        && plan.terms.iter().array_combinations().all(are_apart)
}

async fn from_pages(asker: &Asker, index: &Arc<Index>, mut query: Query) -> Result<Buckets, QueryError> {
    let (pager, mut buckets) = (Pager::default(), Buckets::default());
    loop {
        let page = pager.fill(asker, index.clone(), &query).await?;
        for place in page.places {
            let key = EntryKey { violation: false, pk: String::new(), sk: place.position.sk.into() };
            let share = place.share.as_ref().and_then(Value::as_str).or(Some("1"));
            buckets.add(Group::of(index, &key), Amounts::of_share(share));
        }
        query.cursor = page.cursor;
        if query.cursor.is_none() {
            return Ok(buckets);
        }
    }
}

/// A span of one `xgsi_pk`, in the totals table or among the entries.
struct Stretch {
    pk: String,
    span: Span,
    is_of_totals: bool,
    after: Option<String>,
}

/// The whole buckets of a term, and the parts of buckets at its ends.
fn stretches(index: &Index, term: &Term, pk: &str) -> Vec<Stretch> {
    let stretch = |span, is_of_totals| Stretch { pk: pk.to_owned(), span, is_of_totals, after: None };
    let (mut whole, mut stretches) = (Some(term.span.clone()), Vec::new());
    for bucket in term.ends.iter().filter_map(|end| Group::holding(index, pk, end)).unique().map(|it| it.span(index)) {
        let part = bucket.clone().and(term.span.clone());
        if part == bucket || part.is_empty() {
            continue;
        }
        let rest = match (bucket.lower < term.span.lower, bucket.lower, bucket.upper) {
            (true, _, upper) => upper.map(|upper| Span { lower: Some(upper), upper: None }),
            (false, lower, _) => lower.map(|lower| Span { lower: None, upper: Some(lower) }),
        };
        whole = whole.zip(rest).map(|(whole, rest)| whole.and(rest));
        stretches.push(stretch(part, false));
    }
    stretches.extend(whole.filter(|whole| !whole.is_empty()).map(|whole| stretch(whole, true)));
    stretches
}

async fn from_totals(asker: &Asker, plan: &Plan<'_>) -> Result<Buckets, QueryError> {
    let index = plan.index;
    for _ in 0..READINGS {
        let keys = plan.terms.iter().cartesian_product(index.shards());
        let keys = keys.flat_map(|(term, shard)| term.keys_in(shard).map(move |pk| (term, pk)));
        let (mut open, mut buckets) =
            (keys.flat_map(|(term, pk)| stretches(index, term, &pk)).collect_vec(), Buckets::default());
        while !open.is_empty() {
            let answers = asker.ask(open.iter().map(|stretch| stretch.request(index)).collect()).await;
            for (stretch, rows) in open.iter_mut().zip(answers) {
                rows.items.into_iter().for_each(|row| stretch.add(index, row, &mut buckets));
                stretch.after = rows.last_evaluated_key.and_then(|key| key.text(SK).map(str::to_owned));
            }
            open.retain(|stretch| stretch.after.is_some());
        }
        if buckets.0.values().all(Amounts::is_whole) {
            return Ok(buckets);
        }
    }
    Err(damaged(index))
}

impl Stretch {
    fn request(&self, index: &Index) -> Request {
        let table = index.totals_table.as_ref().filter(|_| self.is_of_totals).unwrap_or(&index.table);
        Request::Query(self.span.request(
            table,
            &self.pk,
            false,
            self.after.as_deref().map_or(Start::Edge, Start::After),
            None,
        ))
    }

    fn add(&self, index: &Index, mut row: Item, buckets: &mut Buckets) {
        let group = Group::of_row(index, &row);
        if self.is_of_totals {
            buckets.add(group, Amounts::of_slot(&row));
        } else if self.span.holds(&Position::take(&mut row)) {
            buckets.add(group, Amounts::of_entry(&row));
        }
    }
}
