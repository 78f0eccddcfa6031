//! The work queue: SQS where there is one, and otherwise rows in the control table.

use std::time::Duration;

use backon::BackoffBuilder;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::json;
use xgsi_shared::{
    Item,
    api::{Allow, Fault, FaultKind, Rows},
    catalog::Catalog,
    control::Body,
    definition::LONGEST_SETTLE,
    key::{PK, SK},
};

use crate::{
    Processor, Role,
    message::{self, Note, pack},
};

/// The control table's partition for queued messages. Rows sort by the time they fall due.
pub(crate) const QUEUE: &str = "queue";
/// Messages in one `SendMessageBatch`. Four full ones fit the 256 KiB that older queues allow.
const BATCH_MESSAGES: usize = 4;
const CONCURRENT_SENDS: usize = 16;
const DUE_ROWS: usize = 25;

/// A message as a control row's body.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Queued(pub Box<serde_json::value::RawValue>);

impl Body for Queued {}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct SendBatch<'a> {
    queue_url: &'a str,
    entries: &'a [SendEntry<'a>],
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct SendEntry<'a> {
    id: String,
    message_body: &'a str,
    delay_seconds: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct SendResult {
    failed: Vec<SendFailure>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct SendFailure {
    id: String,
    code: String,
    sender_fault: bool,
}

impl Processor {
    /// The SQS queue that this process sends to, if any.
    pub(crate) fn queue_url<'a>(&'a self, catalog: &'a Catalog) -> Option<&'a str> {
        match &self.role {
            Role::Lambda { queue, .. } => queue.as_deref(),
            Role::Runner => None,
            Role::Operator => catalog.source.as_ref()?.queue.as_deref(),
        }
    }

    /// Makes the notes durable. None falls due before `delay` has passed.
    pub(crate) async fn note<'a>(
        &self,
        catalog: &Catalog,
        notes: impl IntoIterator<Item = Note<'a>>,
        delay: Duration,
    ) -> Result<(), Fault> {
        self.send(catalog, &pack(notes), delay).await
    }

    /// Wakes the Lambda, if there is one.
    pub(crate) async fn ping(&self, catalog: &Catalog) -> Result<(), Fault> {
        match self.queue_url(catalog) {
            Some(_) => self.send(catalog, &[message::ping()], Duration::ZERO).await,
            None => Ok(()),
        }
    }

    /// Makes every message durable, or fails, in which case some may still be delivered.
    pub(crate) async fn send(&self, catalog: &Catalog, bodies: &[String], delay: Duration) -> Result<(), Fault> {
        let delay = delay.min(LONGEST_SETTLE);
        if let Some(url) = self.queue_url(catalog) {
            let sends = stream::iter(bodies.chunks(BATCH_MESSAGES)).map(|bodies| self.send_to_sqs(url, bodies, delay));
            match sends.buffer_unordered(CONCURRENT_SENDS).try_collect().await {
                // The recorded queue went with its stack. Whichever processor comes next drains the table.
                Err(fault) if fault.kind == FaultKind::Missing && self.role == Role::Operator => {}
                result => return result,
            }
        }
        let puts = stream::iter(bodies).map(async |body| {
            let name = format!("{:013}#{:016x}", (self.now() + delay).0, self.clock().random());
            let body = serde_json::from_str(body).expect("messages are JSON");
            self.control.put(QUEUE, &name, &Queued(body)).await
        });
        puts.buffer_unordered(CONCURRENT_SENDS).try_collect().await
    }

    async fn send_to_sqs(&self, queue_url: &str, bodies: &[String], delay: Duration) -> Result<(), Fault> {
        let delay_seconds = delay.as_millis().div_ceil(1000) as u64;
        let mut entries = Vec::new();
        for (id, message_body) in bodies.iter().enumerate() {
            entries.push(SendEntry { id: id.to_string(), message_body, delay_seconds });
        }
        let mut pauses = self.services.sqs.backoff().with_max_times(3).build();
        loop {
            let request = SendBatch { queue_url, entries: &entries };
            let SendResult { failed } = self.services.sqs.call("SendMessageBatch", &request).await?;
            let Some(first) = failed.first() else { return Ok(()) };
            entries.retain(|entry| failed.iter().any(|failure| failure.id == entry.id));
            match pauses.next().filter(|_| !first.sender_fault) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => {
                    let status = if first.sender_fault { 400 } else { 500 };
                    return Err(Fault::answered("SendMessageBatch", status, &first.code, "a message was refused"));
                }
            }
        }
    }

    /// The next rows of the control table's queue that are due.
    pub(crate) async fn due_rows(&self, after: Option<&Item>) -> Result<Rows, Fault> {
        let mut request = self.control.query(QUEUE, after);
        request["KeyConditionExpression"] = json!(format!("{PK} = :pk AND {SK} < :now"));
        request["ExpressionAttributeValues"][":now"] = json!({"S": format!("{:013}$", self.now().0)});
        request["Limit"] = json!(DUE_ROWS);
        Ok(self.control.api.call("Query", &request).await.allow(FaultKind::Missing)?.unwrap_or_default())
    }
}
