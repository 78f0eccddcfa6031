//! The work queue, which hands a message back after a delay: SQS where there is one, and otherwise control rows.
//!
//! A message whose sending succeeded comes back at least once, and never early. The protocol needs no more: not order,
//! and not exactly once.

mod message;
mod rows;
mod sqs;

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use xgsi_core::{
    catalog::Catalog,
    definition::LONGEST_SETTLE,
    fault::{Fault, FaultKind},
};
use xgsi_shared::internal::Api;

use self::message::Content;
pub use self::message::{Delivery, Message, Note, Turn};
use crate::aws::Store;

/// Messages in one `SendMessageBatch`. Four full ones fit the 256 KiB that older queues allow.
const BATCH_MESSAGES: usize = 4;
const CONCURRENT_SENDS: usize = 16;

/// Where a process sends its messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    /// To the SQS queue at this URL.
    Sqs(String),
    /// To rows in the control table.
    Rows,
    /// To the queue that a function has recorded in the catalog, or else to rows.
    Recorded,
}

/// One table's work queue.
#[derive(Clone)]
pub struct Queue {
    store: Store,
    sqs: Api,
    route: Route,
}

impl Queue {
    pub fn new(store: &Store, sqs: &Api, route: Route) -> Self {
        Self { store: store.clone(), sqs: sqs.clone(), route }
    }

    /// The SQS queue that this process sends to, if any.
    pub fn url<'a>(&'a self, catalog: &'a Catalog) -> Option<&'a str> {
        match &self.route {
            Route::Sqs(url) => Some(url),
            Route::Rows => None,
            Route::Recorded => catalog.source.as_ref()?.queue.as_deref(),
        }
    }

    /// Makes the notes durable. None falls due before `delay` has passed.
    pub async fn note<'a>(
        &self,
        catalog: &Catalog,
        notes: impl IntoIterator<Item = Note<'a>>,
        delay: Duration,
    ) -> Result<(), Fault> {
        self.send(catalog, &Content::pack(notes), delay).await
    }

    /// Whether a process that runs turns is known to read what this one sends.
    pub fn reaches_a_processor(&self, catalog: &Catalog) -> bool {
        self.route != Route::Recorded || self.url(catalog).is_some()
    }

    /// Wakes the Lambda, if there is one. If it `is_urgent`, that brings the watermark up to date.
    pub async fn ping(&self, catalog: &Catalog, is_urgent: bool) -> Result<(), Fault> {
        match self.url(catalog) {
            Some(_) => self.send(catalog, &[Content::ping(is_urgent)], Duration::ZERO).await,
            None => Ok(()),
        }
    }

    /// Makes every message durable, or fails, in which case some may still be delivered.
    pub async fn send(&self, catalog: &Catalog, contents: &[Content], delay: Duration) -> Result<(), Fault> {
        let delay = delay.min(LONGEST_SETTLE);
        let due = self.store.now() + delay;
        if let Some(url) = self.url(catalog) {
            let sends = stream::iter(contents.chunks(BATCH_MESSAGES)).map(async |contents| {
                self.send_to_sqs(url, &Vec::from_iter(contents.iter().map(|it| it.body(due))), delay).await
            });
            match sends.buffer_unordered(CONCURRENT_SENDS).try_collect().await {
                // The recorded queue went with its stack. Whichever processor comes next drains the table.
                Err(fault) if fault.kind == FaultKind::Missing && self.route == Route::Recorded => {}
                result => return result,
            }
        }
        let puts = stream::iter(contents).map(|content| self.put_row(content, delay));
        puts.buffer_unordered(CONCURRENT_SENDS).try_collect().await
    }
}
