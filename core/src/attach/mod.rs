//! All that the Node and Python packages do, but for their I/O.
//!
//! A binding hands over the JSON of its SDK's `Query`, sends the requests that a [`Call`] asks for through that SDK,
//! and gives the SDK the answer as if DynamoDB had sent it.

mod link;
mod written;

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

pub use self::link::{Reply, Sending};
use self::{link::Link, written::Written};
use crate::{
    Config, Index, Item, Query, QueryError, Value,
    catalog::Catalog,
    names::is_named_by,
    preview::Previewer,
    query::{Machine, Next, Pager, REFUSAL_TIME, served, total},
    time::Time,
    to_json,
    wire::{Refusal, WireQuery},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Options {
    allow_stale: bool,
    read_your_writes: bool,
    indexes: BTreeMap<String, IndexOptions>,
}

/// What a `Query` request cannot say.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct IndexOptions {
    generation: Option<u32>,
    entity: Option<String>,
    fetch: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct TotalRequest {
    r#where: String,
    values: BTreeMap<String, Value>,
    entity: Option<String>,
    by_bucket: bool,
}

/// How a call ends.
#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// The request is not ours, and goes to DynamoDB as it is.
    Pass,
    /// The HTTP status and the body to give the SDK.
    Answer(u16, String),
    /// The SDK's error for a request is to be raised again: the one that has this many failed requests before it.
    Raise(usize),
}

/// One call in progress.
pub struct Call(Machine<Outcome, Sending, Reply>);

impl Call {
    /// Takes the replies to the last requests, and none at first.
    pub fn advance(&mut self, replies: Vec<Reply>) -> Next<Outcome, Sending> {
        self.0.advance(replies).unwrap_or_else(|error| Next::Done(refused(error.into())))
    }
}

fn refused(refusal: Refusal) -> Outcome {
    Outcome::Answer(refusal.status, refusal.body())
}

/// One table's indexes, for one client.
pub struct Attachment {
    table: String,
    options: Options,
    catalog: Mutex<Option<Arc<Catalog>>>,
    pager: Pager,
    written: Mutex<Written>,
}

impl Attachment {
    /// `options` is JSON. The error says what is wrong with it.
    pub fn new(table: &str, options: &str) -> Result<Arc<Self>, String> {
        let options = serde_json::from_str(options).map_err(|error| format!("bad options for xgsi: {error}"))?;
        let (catalog, pager, written) = Default::default();
        if table.contains([':', '/']) {
            return Err("xgsi attaches to a table by its name, in the client's own account and Region".into());
        }
        Ok(Arc::new(Self { table: table.to_owned(), options, catalog, pager, written }))
    }

    /// Whether a `Query` may be ours. A name that the catalog lacks cannot be served until `settle` has passed.
    pub fn may_answer(&self, table: &str, index: &str, now: Time) -> bool {
        let lacks_it = |catalog: &Catalog| is_younger(catalog, catalog.window() * 4, now) && !lists(catalog, index);
        is_named_by(&self.table, table) && !self.catalog.lock().as_deref().is_some_and(lacks_it)
    }

    /// Starts the answer to a `Query` on `index` with this body.
    pub fn query(self: &Arc<Self>, index: &str, body: String, now: Time) -> Call {
        let (this, mut start) = (self.clone(), self.start(index));
        Call(Machine::new(async move |asker| {
            let mut link = Link::new(asker, &this.table);
            let catalog = match this.catalog_for(&mut link, &start, now).await {
                Ok(catalog) if !lists(&catalog, &start.index) || is_elsewhere(&catalog, &body) => {
                    return Ok(Outcome::Pass);
                }
                Ok(catalog) => catalog,
                Err(error) => return Ok(link.try_native(body, error).await),
            };
            if catalog.indexes[&start.index].active.is_none()
                && let Err(error) = served(&catalog, &this.table, &start)
            {
                return Ok(link.try_native(body, error).await);
            }
            let request = match WireQuery::parse(body.as_bytes(), &this.table) {
                Ok(request) => Arc::new(request),
                Err(refusal) => return Ok(refused(refusal)),
            };
            start.fresh = this.written.lock().unapplied(&catalog, &start.index);
            let begin = |index| request.clone().answer(index, this.pager.clone(), start.clone());
            let answer = this.answer(&mut link, &catalog, &start, now, begin).await;
            Ok(link.outcome(answer))
        }))
    }

    /// Starts a total. The answer is a list, with sums and buckets in DynamoDB's JSON.
    pub fn total(self: &Arc<Self>, index: &str, request: &str, now: Time) -> Result<Call, String> {
        let request: TotalRequest = serde_json::from_str(request).map_err(|error| format!("bad total: {error}"))?;
        let (this, start) = (self.clone(), self.start(index));
        let query =
            Query { condition: Some(request.r#where), entity: request.entity.or(start.entity), fetch: false, ..start };
        let query = request.values.into_iter().fold(query, |query, (name, value)| query.bind(&name, value));
        Ok(Call(Machine::new(async move |asker| {
            let mut link = Link::new(asker, &this.table);
            let begin = |index| total(index, query.clone(), request.by_bucket);
            let totals = match this.catalog_for(&mut link, &query, now).await {
                Ok(catalog) => this.answer(&mut link, &catalog, &query, now, begin).await,
                Err(error) => Err(error),
            };
            let spell = |it: crate::Total| json!({"bucket": it.bucket, "count": it.count, "sum": it.sum});
            Ok(link.outcome(totals.map(|totals| to_json(&Vec::from_iter(totals.into_iter().map(spell))))))
        })))
    }

    /// Takes note of a write request that has just ended, however it ended.
    pub fn wrote(&self, body: &[u8], now: Time) {
        if self.options.read_your_writes {
            let catalog = self.catalog.lock().clone();
            let schema = catalog.as_ref().and_then(|catalog| catalog.source.as_ref()).map(|it| &it.key_schema);
            self.written.lock().add(&self.table, body, schema, now);
        }
    }

    fn start(&self, index: &str) -> Query {
        let IndexOptions { generation, entity, fetch } = self.options.indexes.get(index).cloned().unwrap_or_default();
        Query {
            index: index.to_owned(),
            generation,
            entity,
            fetch,
            allow_stale: self.options.allow_stale,
            ..Query::default()
        }
    }

    /// The cached catalog, unless it is too old, or refuses the query and is not brand new.
    async fn catalog_for(&self, link: &mut Link, query: &Query, now: Time) -> Result<Arc<Catalog>, QueryError> {
        let will_do = |catalog: &Arc<Catalog>| {
            is_younger(
                catalog,
                if served(catalog, &self.table, query).is_ok() { catalog.window() } else { REFUSAL_TIME },
                now,
            )
        };
        let cached = self.catalog.lock().clone().filter(will_do);
        match cached {
            Some(catalog) => Ok(catalog),
            None => self.refresh(link, now).await,
        }
    }

    async fn refresh(&self, link: &mut Link, now: Time) -> Result<Arc<Catalog>, QueryError> {
        let catalog = Arc::new(link.catalog(now).await?);
        *self.catalog.lock() = Some(catalog.clone());
        Ok(catalog)
    }

    async fn answer<T>(
        &self,
        link: &mut Link,
        catalog: &Catalog,
        query: &Query,
        now: Time,
        begin: impl Fn(Arc<Index>) -> Machine<T>,
    ) -> Result<T, QueryError> {
        match link.drive(begin(served(catalog, &self.table, query)?)).await {
            Err(error) if error.calls_for_a_new_catalog() => {}
            result => return result,
        }
        let catalog = self.refresh(link, now).await?;
        link.drive(begin(served(&catalog, &self.table, query)?)).await
    }
}

/// A clock that has gone back tells nothing of a catalog's age.
fn is_younger(catalog: &Catalog, than: std::time::Duration, now: Time) -> bool {
    catalog.read_at <= now && now.since(catalog.read_at) < than
}

/// Whether the request names, by its ARN, a table of the same name in another account or Region.
fn is_elsewhere(catalog: &Catalog, body: &str) -> bool {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Named {
        table_name: String,
    }
    let own = catalog.source.as_ref().and_then(|source| source.stream.as_ref()?.split_once("/stream/"));
    let is_other = |name: &str| name.contains('/') && own.is_none_or(|(arn, _)| arn != name);
    serde_json::from_str::<Named>(body).is_ok_and(|named| is_other(&named.table_name))
}

fn lists(catalog: &Catalog, index: &str) -> bool {
    catalog.names().any(|name| name == index)
}

/// An item's entries by the text of an `xgsi.toml`, as JSON. `item` is DynamoDB's JSON.
pub fn entries(definitions: &str, item: &str) -> Result<String, String> {
    let config = Config::parse(definitions, "xgsi.toml").map_err(|error| error.to_string())?;
    let item: Item = serde_json::from_str(item).map_err(|error| format!("this is not an item: {error}"))?;
    Ok(to_json(&Previewer::new(&config).of(&item)))
}
