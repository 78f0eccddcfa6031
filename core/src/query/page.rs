//! Fills one page: takes rows in order, and fetches the base items of those that need them.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{
    Cursor, Machine, Query, QueryError,
    machine::Asker,
    merge::{Merge, Row},
    overlay::{Overlay, read_items},
    plan::Plan,
    span::Position,
};
use crate::{
    EntryKey, Index, IndexId, Item, Value,
    catalog::{Catalog, Phase},
    entry::{FETCH, SHARE},
    key::{self, PK},
    limits::{BATCH_READS, PAGE_BYTES},
};

/// How long a refusal stands before the catalog is read again. A flood of them must not hold up other indexes.
pub const REFUSAL_TIME: std::time::Duration = std::time::Duration::from_millis(250);
/// The most base items that one page fetches, which bounds its memory.
const FETCHED_ITEMS: usize = 4 * BATCH_READS;
/// Entries that hold only keys may stand for the largest items, so only this many are fetched at first.
const FIRST_FETCH: usize = 3;
/// What rows are taken to weigh until some have been read.
const FIRST_ROW_BYTES: usize = 4096;

/// One page of results. It can be short, even empty, and still have a cursor.
#[derive(Debug)]
pub struct Page {
    /// The entries in order, without the `xgsi_` attributes.
    pub items: Vec<Item>,
    /// Where the next page starts; `None` after the last.
    pub cursor: Option<Cursor>,
    /// The generation that answered.
    pub index: Arc<Index>,
    pub(super) places: Vec<Place>,
    /// The partition keys that were read, for each term.
    pub(crate) partitions: Vec<Vec<Vec<Value>>>,
}

/// Where an item of a page came from.
#[derive(Debug)]
pub(super) struct Place {
    pub position: Position,
    term: usize,
    /// What its entry adds to the totals.
    pub share: Option<Value>,
}

impl Page {
    /// The items as your own type.
    pub fn items_as<T: DeserializeOwned>(&mut self) -> Result<Vec<T>, QueryError> {
        Ok(self.items.drain(..).map(Item::deserialize_as).collect::<Result<_, _>>()?)
    }

    /// The sort key of each item, which a computed key is not stored on.
    pub fn sort_keys(&self) -> Vec<Vec<Value>> {
        self.places.iter().map(|place| sort_key(&self.index, &place.position)).collect()
    }

    /// The partition key that each item was found under.
    pub(crate) fn partition_keys(&self) -> Vec<Vec<Value>> {
        self.places.iter().map(|place| self.partitions[place.term][0].clone()).collect()
    }
}

fn sort_key(index: &Index, position: &Position) -> Vec<Value> {
    key::decode_sort(&position.exact(), index.definition.sort_parts()).unwrap_or_default()
}

/// The generation of one of `table`'s indexes that is to answer the query.
pub fn served(catalog: &Catalog, table: &str, query: &Query) -> Result<Arc<Index>, QueryError> {
    let name = &query.index;
    let mut live = catalog.current(name).ok_or_else(|| QueryError::unknown_index(table, name, catalog))?;
    match query.generation {
        None if catalog.indexes[name].active.is_none() => return Err(QueryError::Building(name.clone())),
        None => {}
        Some(generation) => {
            let id = IndexId { index: name.clone(), generation };
            let whole = catalog.live.get(&id).filter(|live| live.generation.phase == Phase::Ready);
            let lacking = format!("index {name} has no whole generation {generation}; see `xgsi status`");
            live = whole.ok_or(QueryError::Invalid(lacking))?;
        }
    }
    match live.generation.stale {
        Some(stale) if !query.allow_stale => Err(QueryError::Stale(name.clone(), stale.cause)),
        _ => Ok(live.index.clone()),
    }
}

/// The `Query` requests that a page starts with, one for each shard of each partition.
pub fn first_requests(index: &Index, query: &Query) -> Result<Vec<serde_json::Value>, QueryError> {
    let plan = Plan::new(index, query)?;
    Ok(Merge::new(&Asker::default(), &plan)
        .requests(page_limit(&plan, query).or(merged_rows(&plan, FIRST_ROW_BYTES)))
        .1)
}

fn page_limit(plan: &Plan, query: &Query) -> Option<usize> {
    query.limit.into_iter().chain(plan.fetches.then_some(FETCHED_ITEMS)).min()
}

/// How many rows of this size to ask for, where several requests share one page. Each could bring a whole page.
fn merged_rows(plan: &Plan, row_bytes: usize) -> Option<usize> {
    (plan.terms.len() > 1 || plan.index.definition.shards > 1).then(|| (PAGE_BYTES * 2 / 3 / row_bytes).max(1))
}

/// Makes the machine for each page. Clones share what they learn of how many rows fill one.
#[derive(Clone, Default)]
pub struct Pager {
    /// For an index whose last page was filled by large items, how many rows that took.
    short_pages: Arc<Mutex<BTreeMap<IndexId, usize>>>,
    /// The mean size of the rows of each index's last page.
    row_bytes: Arc<Mutex<BTreeMap<IndexId, usize>>>,
}

impl Pager {
    /// One page: up to the query's limit, or about 1 MB.
    pub fn page(&self, index: Arc<Index>, query: Query) -> Machine<Page> {
        let pager = self.clone();
        Machine::new(async move |asker| pager.fill(&asker, index, &query).await)
    }

    pub(super) async fn fill(&self, asker: &Asker, index: Arc<Index>, query: &Query) -> Result<Page, QueryError> {
        let plan = Plan::new(&index, query)?;
        let limit = page_limit(&plan, query);
        let expected = self.short_pages.lock().remove(&index.id);
        let (mut merge, mut draft) = (Overlay::new(asker, &plan, &query.fresh).await?, Draft::default());
        let (mut taken, mut row_bytes, mut fetch_size) = (0, 0_usize, FIRST_FETCH);
        let usual_bytes = self.row_bytes.lock().get(&index.id).copied().or(limit.is_none().then_some(FIRST_ROW_BYTES));
        loop {
            // The more rows the checks have turned down, the more they are likely to.
            let wanted = limit.map(|limit| (limit - draft.len()).max(taken - draft.len()));
            let fitting = row_bytes.checked_div(taken).or(usual_bytes).and_then(|bytes| merged_rows(&plan, bytes));
            let wanted = wanted.into_iter().chain(expected.map(|rows| rows.max(taken))).chain(fitting).min();
            let Some(row) = merge.next(wanted).await? else { break };
            (taken, row_bytes) = (taken + 1, row_bytes + row.position.sk.len() + row.item.size());
            draft.push(row);
            // Rows that were paid for are handed over, unless they stand for large items.
            if row_bytes >= PAGE_BYTES / 2 && merge.must_read()
                || row_bytes >= PAGE_BYTES
                || plan.fetches && taken == FETCHED_ITEMS
            {
                break;
            }
            if Some(draft.len()) == limit {
                draft.complete(asker, &plan, query).await;
                if Some(draft.len()) == limit || !plan.has_checks() || draft.fetched_bytes >= PAGE_BYTES {
                    break;
                }
            }
            if draft.keys_only == fetch_size {
                draft.complete(asker, &plan, query).await;
                fetch_size = BATCH_READS.min(fetch_size * 4);
                if draft.fetched_bytes >= PAGE_BYTES {
                    self.short_pages.lock().insert(index.id.clone(), taken);
                    break;
                }
            }
        }
        draft.complete(asker, &plan, query).await;
        self.row_bytes.lock().extend(row_bytes.checked_div(taken).map(|mean| (index.id.clone(), mean)));
        let (places, items): (Vec<_>, Vec<_>) = draft.results.into_iter().unzip();
        debug_assert!(limit.is_none_or(|limit| items.len() <= limit));
        let cursor = draft.cursor.filter(|_| !merge.is_finished());
        let partitions = plan.terms.into_iter().map(|term| term.partitions).collect();
        Ok(Page { items, cursor, index, places, partitions })
    }
}

/// A page in the making.
#[derive(Default)]
struct Draft {
    /// Rows as they are stored.
    pending: Vec<Row>,
    /// How many of those hold only keys.
    keys_only: usize,
    results: Vec<(Place, Item)>,
    fetched_bytes: usize,
    /// At the last row that was completed, whether or not it gave a result.
    cursor: Option<Cursor>,
}

impl Draft {
    /// How many results it has if every pending row gives one.
    fn len(&self) -> usize {
        self.results.len() + self.pending.len()
    }

    fn push(&mut self, row: Row) {
        self.keys_only += usize::from(row.item.get(FETCH).is_some());
        self.pending.push(row);
    }

    /// Turns the pending rows into results, reading the base table for those that need it.
    async fn complete(&mut self, asker: &Asker, plan: &Plan<'_>, query: &Query) {
        let (index, schema, Some(last)) = (plan.index, &plan.index.key_schema, self.pending.last()) else { return };
        let partition = plan.terms[last.terms.trailing_zeros() as usize].partitions[0].clone();
        let (sort, key) = (sort_key(index, &last.position), schema.key(&last.item));
        self.cursor = Some(Cursor { index: index.id.clone(), partition, sort, key });

        let needs_base = |row: &Item| plan.fetches || row.get(FETCH).is_some();
        let wanted = self.pending.iter().map(|row| &row.item).filter(|row| needs_base(row));
        let base =
            read_items(asker, plan, wanted.filter_map(|row| Some((schema.id(row)?, schema.key(row)))).collect()).await;
        self.fetched_bytes += base.values().map(Item::size).sum::<usize>();

        let finish = |Row { position, item: mut row, terms }| {
            row.remove(PK)?;
            let share = index.totals_table.as_ref().and_then(|_| row.remove(SHARE));
            if !needs_base(&row) {
                let term = plan.accepts(terms, &position, &row, false)?;
                return Some((Place { position, term, share }, row));
            }
            let (id, item) = base.get_key_value(&schema.id(&row)?)?;
            let term = plan.accepts(terms, &position, item, true)?;
            let pk = plan.terms[term].keys_in(index.shard(id)).next()?;
            let key = EntryKey { violation: false, pk, sk: position.sk.to_string() };
            Some((
                Place { position, term, share },
                if query.fetch { item.clone() } else { index.projected(item, id, &key)? },
            ))
        };
        self.results.extend(self.pending.drain(..).filter_map(finish));
        self.keys_only = 0;
    }
}
