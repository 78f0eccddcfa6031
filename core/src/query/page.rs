//! Fills one page: takes rows in order, and fetches the base items of those that need them.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{
    Cursor, Machine, Query, QueryError, Request,
    machine::Asker,
    merge::{Merge, Row},
    span::{Position, Span},
};
use crate::{
    EntryKey, Index, IndexId, Item, Value,
    catalog::Catalog,
    entry::FETCH,
    key::{self, PK},
    limits::{BATCH_READS, PAGE_BYTES},
};

/// The most base items that one page fetches, which bounds its memory.
const FETCHED_ITEMS: usize = 4 * BATCH_READS;
/// Entries that hold only keys may stand for the largest items, so only this many are fetched at first.
const FIRST_FETCH: usize = 3;

/// One page of results. It can be short, even empty, and still have a cursor.
#[derive(Debug)]
pub struct Page {
    /// The entries in order, without the `xgsi_` attributes.
    pub items: Vec<Item>,
    /// Where the next page starts; `None` after the last.
    pub cursor: Option<Cursor>,
    /// The generation that answered.
    pub index: Arc<Index>,
    positions: Vec<Position>,
}

impl Page {
    /// The items as your own type.
    pub fn items_as<T: DeserializeOwned>(&mut self) -> Result<Vec<T>, QueryError> {
        Ok(self.items.drain(..).map(Item::deserialize_as).collect::<Result<_, _>>()?)
    }

    /// The sort key of each item, which a computed key is not stored on.
    pub fn sort_keys(&self) -> Vec<Vec<Value>> {
        self.positions.iter().map(|position| sort_key(&self.index, position)).collect()
    }
}

fn sort_key(index: &Index, position: &Position) -> Vec<Value> {
    key::decode_parts(&position.exact(), &index.definition.sort_types()).unwrap_or_default()
}

/// The generation of one of `table`'s indexes that readers are to use.
pub fn served(catalog: &Catalog, table: &str, name: &str, allow_stale: bool) -> Result<Arc<Index>, QueryError> {
    let live = catalog.current(name).ok_or_else(|| QueryError::unknown_index(table, name, catalog))?;
    if catalog.indexes[name].active.is_none() {
        return Err(QueryError::Building(name.to_owned()));
    }
    match live.generation.stale {
        Some(stale) if !allow_stale => Err(QueryError::Stale(name.to_owned(), stale.cause)),
        _ => Ok(live.index.clone()),
    }
}

/// The `Query` requests that a page starts with, one for each shard.
pub fn first_requests(index: &Index, query: &Query) -> Result<Vec<serde_json::Value>, QueryError> {
    let span = Span::new(index, query)?;
    Ok((0..span.partitions.len()).map(|shard| span.request(shard, None, span.share(page_limit(query)))).collect())
}

fn page_limit(query: &Query) -> Option<usize> {
    if query.fetch { Some(query.limit.map_or(FETCHED_ITEMS, |limit| limit.min(FETCHED_ITEMS))) } else { query.limit }
}

/// Makes the machine for each page. Clones share what they learn of how many rows fill one.
#[derive(Clone, Default)]
pub struct Pager {
    /// For an index whose last page was filled by large items, how many rows that took.
    short_pages: Arc<Mutex<BTreeMap<IndexId, usize>>>,
}

impl Pager {
    /// One page: up to the query's limit, or about 1 MB.
    pub fn page(&self, index: Arc<Index>, query: Query) -> Machine<Page> {
        let pager = self.clone();
        Machine::new(async move |asker| pager.fill(&asker, index, &query).await)
    }

    async fn fill(&self, asker: &Asker, index: Arc<Index>, query: &Query) -> Result<Page, QueryError> {
        let (span, limit) = (Span::new(&index, query)?, page_limit(query));
        let expected = self.short_pages.lock().remove(&index.id);
        let (mut merge, mut draft) = (Merge::new(asker, &span), Draft::default());
        let (mut taken, mut row_bytes, mut fetch_size) = (0, 0, FIRST_FETCH);
        loop {
            let wanted = limit.map(|limit| limit - taken).into_iter().chain(expected.map(|rows| rows.max(taken))).min();
            let Some(row) = merge.next(wanted).await? else { break };
            (taken, row_bytes) = (taken + 1, row_bytes + row.0.sk.len() + row.1.size());
            draft.push(row);
            // Rows that were paid for are handed over, unless they stand for large items.
            if row_bytes >= PAGE_BYTES / 2 && merge.must_read() || Some(taken) == limit {
                break;
            }
            if draft.keys_only == fetch_size {
                draft.complete(asker, &index, query).await;
                fetch_size = BATCH_READS.min(fetch_size * 4);
                if draft.fetched_bytes >= PAGE_BYTES {
                    self.short_pages.lock().insert(index.id.clone(), taken);
                    break;
                }
            }
        }
        draft.complete(asker, &index, query).await;
        let (positions, items): (Vec<_>, Vec<_>) = draft.results.into_iter().unzip();
        debug_assert!(limit.is_none_or(|limit| items.len() <= limit));
        Ok(Page { items, cursor: draft.cursor.filter(|_| !merge.is_finished()), index, positions })
    }
}

/// A page in the making.
#[derive(Default)]
struct Draft {
    /// Rows as they are stored.
    pending: Vec<Row>,
    /// How many of those hold only keys.
    keys_only: usize,
    results: Vec<Row>,
    fetched_bytes: usize,
    /// At the last row that was completed, whether or not it gave a result.
    cursor: Option<Cursor>,
}

impl Draft {
    fn push(&mut self, row: Row) {
        self.keys_only += usize::from(row.1.get(FETCH).is_some());
        self.pending.push(row);
    }

    /// Turns the pending rows into results, reading the base table for those that need it.
    async fn complete(&mut self, asker: &Asker, index: &Index, query: &Query) {
        let (schema, Some((position, last))) = (&index.key_schema, self.pending.last()) else { return };
        let (partition, sort) = (query.partition.clone(), sort_key(index, position));
        self.cursor = Some(Cursor { index: index.id.clone(), partition, sort, key: schema.key(last) });

        let needs_base = |row: &Item| query.fetch || row.get(FETCH).is_some();
        let wanted = self.pending.iter().filter(|(_, row)| needs_base(row));
        let wanted: BTreeMap<_, _> = wanted.filter_map(|(_, row)| Some((schema.id(row)?, schema.key(row)))).collect();
        let keys: Vec<Item> = wanted.into_values().collect();
        let answers = asker.ask(keys.chunks(BATCH_READS).map(|keys| Request::Get(keys.to_vec())).collect()).await;
        let items = answers.into_iter().flat_map(|answer| answer.items);
        let base: BTreeMap<_, _> = items.filter_map(|item| Some((schema.id(&item)?, item))).collect();
        self.fetched_bytes += base.values().map(Item::size).sum::<usize>();

        let finish = |(position, mut row): Row| {
            let pk = row.remove(PK)?;
            if !needs_base(&row) {
                return Some((position, row));
            }
            let (id, item) = base.get_key_value(&schema.id(&row)?)?;
            let key = EntryKey { violation: false, pk: pk.as_str()?.to_owned(), sk: position.sk.to_string() };
            let projected = index.projected(item, id, &key)?;
            Some((position, if query.fetch { item.clone() } else { projected }))
        };
        self.results.extend(self.pending.drain(..).filter_map(finish));
        self.keys_only = 0;
    }
}
