//! Gives the core's queries a cached catalog, and sends their requests.

use std::sync::Arc;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;
use xgsi_core::{
    Index, Query, QueryError,
    catalog::Catalog,
    fault::Fault,
    query::{Machine, Next, Page, Pager, REFUSAL_TIME, Request, Total, first_requests, served, total},
    rows::{Capacity, Rows},
    wire::WireQuery,
};

use crate::internal::{Api, CatalogCache, Control, PATIENCE, sdk};

/// The most requests that one page has under way: all the shards of one key.
const AT_ONCE: usize = xgsi_core::limits::SHARDS as usize;

/// Queries the indexes of one table. Make one and clone it: clones share a cached catalog.
#[derive(Clone)]
pub struct Reader {
    control: Control,
    catalog: Arc<CatalogCache>,
    pager: Pager,
}

impl Reader {
    /// Reads the indexes of `table`, with the endpoint, Region and credentials of `client`.
    pub fn new(client: &aws_sdk_dynamodb::Client, table: &str) -> Self {
        Self::over(sdk::dynamo(client.config().to_builder()), table)
    }

    /// Reads the indexes of `table` through any transport.
    #[doc(hidden)]
    pub fn over(api: Api, table: &str) -> Self {
        let control = Control::new(api, table);
        Self { catalog: Arc::new(CatalogCache::new(control.clone())), control, pager: Pager::default() }
    }

    /// The active generation of an index.
    pub async fn index(&self, name: &str, allow_stale: bool) -> Result<Arc<Index>, QueryError> {
        let mut query = Query::default();
        (query.index, query.allow_stale) = (name.to_owned(), allow_stale);
        self.index_for(&query).await
    }

    /// The generation that would answer a query.
    pub async fn index_for(&self, query: &Query) -> Result<Arc<Index>, QueryError> {
        let active = |catalog: &Catalog| served(catalog, &self.control.base, query);
        let is_due = |catalog: &Catalog| self.control.api.clock.now().since(catalog.read_at) > REFUSAL_TIME;
        active(&*self.catalog.get_unless(|catalog| is_due(catalog) && active(catalog).is_err()).await?)
    }

    /// One page: up to the query's limit, or about 1 MB.
    pub async fn page(&self, query: &Query) -> Result<Page, QueryError> {
        self.answer(query, |index| self.pager.page(index, query.clone())).await
    }

    /// The count and sums of all that the query matches. An index without totals has its entries counted.
    pub async fn total(&self, query: &Query) -> Result<Total, QueryError> {
        Ok(self.answer(query, |index| total(index, query.clone(), false)).await?.remove(0))
    }

    /// The same for each bucket that has such entries, in the query's order.
    pub async fn totals_by_bucket(&self, query: &Query) -> Result<Vec<Total>, QueryError> {
        self.answer(query, |index| total(index, query.clone(), true)).await
    }

    /// The body of the answer to DynamoDB's own `Query`.
    #[doc(hidden)]
    pub async fn answer_wire(&self, request: WireQuery, allow_stale: bool) -> Result<String, QueryError> {
        let (mut start, request) = (Query::default(), Arc::new(request));
        (start.index, start.allow_stale) = (request.index_name().to_owned(), allow_stale);
        self.answer(&start, |index| request.clone().answer(index, self.pager.clone(), start.clone())).await
    }

    async fn answer<T>(&self, query: &Query, start: impl Fn(Arc<Index>) -> Machine<T>) -> Result<T, QueryError> {
        match self.drive(start(self.index_for(query).await?)).await {
            Err(error) if error.calls_for_a_new_catalog() => {}
            result => return result,
        }
        self.catalog.refresh().await?;
        self.drive(start(self.index_for(query).await?)).await
    }

    /// Page after page, until the query's limit or the end. All come from the generation that gave
    /// the first, so a switch meanwhile does no harm.
    pub fn pages(&self, query: Query) -> impl Stream<Item = Result<Page, QueryError>> + Send + '_ {
        stream::try_unfold(Some((query, None)), move |state: Option<(Query, Option<Arc<Index>>)>| async move {
            let Some((mut query, pinned)) = state else { return Ok(None) };
            let page = match pinned {
                Some(index) => self.drive(self.pager.page(index, query.clone())).await?,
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

    /// The `Query` requests that a page starts with, one for each shard of each partition.
    pub async fn explain(&self, query: &Query) -> Result<Vec<serde_json::Value>, QueryError> {
        first_requests(&*self.index_for(query).await?, query)
    }

    async fn drive<T>(&self, mut machine: Machine<T>) -> Result<T, QueryError> {
        let mut answers = Vec::new();
        loop {
            match machine.advance(answers)? {
                Next::Ask(requests) => {
                    answers = stream::iter(requests).map(|it| self.send(it)).buffered(AT_ONCE).try_collect().await?;
                }
                Next::Done(result) => return Ok(result),
            }
        }
    }

    async fn send(&self, request: Request) -> Result<Rows, Fault> {
        match request {
            Request::Query(body) => self.control.api.call("Query", &body).await,
            Request::Get(keys) => {
                let fetched = self.control.api.get_many(&self.control.base, keys, PATIENCE).await;
                Ok(Rows {
                    consumed_capacity: Capacity { units: fetched.units },
                    items: fetched.all()?,
                    ..Rows::default()
                })
            }
        }
    }
}
