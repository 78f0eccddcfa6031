//! Finds an index's active generation and reads pages from it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{Stream, TryStreamExt, future::join_all, stream};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{
    Cursor, Query, QueryError,
    merge::{Merge, Row},
    span::{Position, Span},
};
use crate::{
    EntryKey, Index, IndexId, Item, Value,
    api::{Api, FaultKind, PATIENCE, sdk},
    catalog::{Catalog, CatalogCache},
    control::Control,
    entry::FETCH,
    key::{self, PK},
    limits::{BATCH_READS, PAGE_BYTES},
};

/// The most base items that one page fetches, which bounds its memory.
const FETCHED_ITEMS: usize = 4 * BATCH_READS;
/// Entries that hold only keys may stand for the largest items, so only this many are fetched at first.
const FIRST_FETCH: usize = 3;

/// How long a refusal stands before the catalog is read again. A flood of them must not hold up other indexes.
const REFUSAL_TIME: Duration = Duration::from_millis(250);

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

/// Queries the indexes of one table. Make one and clone it: clones share a cached catalog.
#[derive(Clone)]
pub struct Reader {
    control: Control,
    catalog: Arc<CatalogCache>,
    /// For an index whose last page was filled by large items, how many rows that took.
    short_pages: Arc<Mutex<BTreeMap<IndexId, usize>>>,
}

impl Reader {
    /// Reads the indexes of `table`, with the endpoint, Region and credentials of `client`.
    pub fn new(client: &aws_sdk_dynamodb::Client, table: &str) -> Self {
        Self::over(sdk::dynamo(client.config().to_builder()), table)
    }

    /// Reads the indexes of `table` through any [`Api`].
    pub fn over(api: Api, table: &str) -> Self {
        let control = Control::new(api, table);
        Self { catalog: Arc::new(CatalogCache::new(control.clone())), control, short_pages: Arc::default() }
    }

    /// The active generation of an index.
    pub async fn index(&self, name: &str, allow_stale: bool) -> Result<Arc<Index>, QueryError> {
        let active = |catalog: &Catalog| {
            let live =
                catalog.current(name).ok_or_else(|| QueryError::unknown_index(&self.control.base, name, catalog))?;
            match live.generation.stale {
                _ if catalog.indexes[name].active.is_none() => Err(QueryError::Building(name.to_owned())),
                Some(stale) if !allow_stale => Err(QueryError::Stale(name.to_owned(), stale.cause)),
                _ => Ok(live.index.clone()),
            }
        };
        let is_due = |catalog: &Catalog| self.control.api.clock.now().since(catalog.read_at) > REFUSAL_TIME;
        active(&*self.catalog.get_unless(|catalog| is_due(catalog) && active(catalog).is_err()).await?)
    }

    /// One page: up to the query's limit, or about 1 MB.
    pub async fn page(&self, query: &Query) -> Result<Page, QueryError> {
        let index = self.index(&query.index, query.allow_stale).await?;
        match self.read(index, query).await {
            // The cached catalog may be behind a switch, or a drop.
            Err(QueryError::OtherGeneration { .. }) => {}
            Err(QueryError::Aws(fault)) if fault.kind == FaultKind::Missing => {}
            result => return result,
        }
        self.catalog.refresh().await?;
        self.read(self.index(&query.index, query.allow_stale).await?, query).await
    }

    /// Page after page, until the query's limit or the end. All come from the generation that gave
    /// the first, so a switch meanwhile does no harm.
    pub fn pages(&self, query: Query) -> impl Stream<Item = Result<Page, QueryError>> + Send + '_ {
        stream::try_unfold(Some((query, None)), move |state: Option<(Query, Option<Arc<Index>>)>| async move {
            let Some((mut query, pinned)) = state else { return Ok(None) };
            let page = match pinned {
                Some(index) => self.read(index, &query).await?,
                None => self.page(&query).await?,
            };
            query.cursor = page.cursor.clone();
            query.limit = query.limit.map(|limit| limit - page.items.len());
            let next = (query.cursor.is_some() && query.limit != Some(0)).then(|| (query, Some(page.index.clone())));
            Ok(Some((page, next)))
        })
    }

    /// Every result up to the query's limit, as your own type.
    pub async fn all<T: DeserializeOwned>(&self, query: &Query) -> Result<Vec<T>, QueryError> {
        let (mut all, mut pages) = (Vec::new(), std::pin::pin!(self.pages(query.clone())));
        while let Some(mut page) = pages.try_next().await? {
            all.extend(page.items_as()?);
        }
        Ok(all)
    }

    /// The `Query` requests that a page starts with, one for each shard.
    pub async fn explain(&self, query: &Query) -> Result<Vec<serde_json::Value>, QueryError> {
        let span = Span::new(&*self.index(&query.index, query.allow_stale).await?, query)?;
        Ok((0..span.partitions.len()).map(|shard| span.request(shard, None, span.share(page_limit(query)))).collect())
    }

    async fn read(&self, index: Arc<Index>, query: &Query) -> Result<Page, QueryError> {
        let span = Span::new(&index, query)?;
        let mut merge = Merge::new(&self.control.api, &span);
        let limit = page_limit(query);
        let expected = self.short_pages.lock().remove(&index.id);
        let (mut results, mut pending, mut last) = (Vec::new(), Vec::new(), None);
        let (mut taken, mut row_bytes, mut result_bytes) = (0, 0, 0);
        let (mut markers, mut fetch_size) = (0, FIRST_FETCH);
        let cursor = |(position, row): &Row| Cursor {
            index: index.id.clone(),
            partition: query.partition.clone(),
            sort: sort_key(&index, position),
            key: index.key_schema.key(row),
        };
        loop {
            let wanted = limit.map(|limit| limit - taken).into_iter().chain(expected.map(|rows| rows.max(taken))).min();
            let Some(row) = merge.next(wanted).await? else { break };
            (taken, row_bytes) = (taken + 1, row_bytes + row.0.sk.len() + row.1.size());
            markers += usize::from(row.1.get(FETCH).is_some());
            pending.push(row);
            // Rows that were paid for are handed over, unless they stand for large items.
            if row_bytes >= PAGE_BYTES / 2 && merge.must_read() || Some(taken) == limit {
                break;
            }
            if markers == fetch_size {
                last = pending.last().map(cursor);
                let fetched = self.complete(&index, std::mem::take(&mut pending), query.fetch).await?;
                result_bytes += fetched.iter().map(|(_, item)| item.size()).sum::<usize>();
                results.extend(fetched);
                (markers, fetch_size) = (0, BATCH_READS.min(fetch_size * 4));
                if result_bytes >= PAGE_BYTES {
                    self.short_pages.lock().insert(index.id.clone(), taken);
                    break;
                }
            }
        }
        let cursor = pending.last().map(cursor).or(last).filter(|_| !merge.is_finished());
        results.extend(self.complete(&index, pending, query.fetch).await?);
        let (positions, items) = results.into_iter().unzip();
        Ok(Page { items, cursor, index, positions })
    }

    /// Turns rows into results, reading the base table for those that need it.
    async fn complete(&self, index: &Index, rows: Vec<Row>, whole: bool) -> Result<Vec<Row>, QueryError> {
        let schema = &index.key_schema;
        let needs_base = |row: &Item| whole || row.get(FETCH).is_some();
        let wanted = rows.iter().filter(|(_, row)| needs_base(row));
        let wanted: BTreeMap<_, _> = wanted.filter_map(|(_, row)| Some((schema.id(row)?, schema.key(row)))).collect();
        let keys: Vec<Item> = wanted.into_values().collect();
        let mut reads = Vec::new();
        for keys in keys.chunks(BATCH_READS) {
            reads.push(self.control.api.get_many(&self.control.base, keys.to_vec(), PATIENCE));
        }
        let mut base = BTreeMap::new();
        for fetched in join_all(reads).await {
            fetched.fault.map_or(Ok(()), Err)?;
            base.extend(fetched.found.into_iter().filter_map(|item| Some((schema.id(&item)?, item))));
        }
        let finish = |(position, mut row): Row| {
            let pk = row.remove(PK)?;
            if !needs_base(&row) {
                return Some((position, row));
            }
            let (id, item) = base.get_key_value(&schema.id(&row)?)?;
            let key = EntryKey { violation: false, pk: pk.as_str()?.to_owned(), sk: position.sk.to_string() };
            let projected = index.projected(item, id, &key)?;
            Some((position, if whole { item.clone() } else { projected }))
        };
        Ok(rows.into_iter().filter_map(finish).collect())
    }
}

fn page_limit(query: &Query) -> Option<usize> {
    if query.fetch { Some(query.limit.map_or(FETCHED_ITEMS, |limit| limit.min(FETCHED_ITEMS))) } else { query.limit }
}
