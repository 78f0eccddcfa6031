//! Finds out when changes may have been lost, and marks indexes `stale`.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use xgsi_shared::{
    api::{Allow, Fault, FaultKind, Table},
    catalog::{Catalog, Cause, INDEXES, Lineage, SOURCE, Source, Stale},
    clock::{Deadline, Time},
};

use crate::{
    Processor, Role,
    heartbeat::{Heartbeat, PROCESSORS, TOUCH_INTERVAL, stream_label},
    message::{self, Message},
};

/// How often the templates run a Lambda's watchdog.
pub(crate) const SCHEDULE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
/// Streams keep records for 24 hours. A record this old counts as lost.
pub(crate) const RETENTION: Duration = Duration::from_secs(23 * 3600);
/// The templates keep messages for 14 days.
const QUEUE_RETENTION: Duration = Duration::from_secs(13 * 24 * 3600);
/// More than any two clocks can differ while AWS still accepts their signatures.
pub(crate) const CLOCK_MARGIN: Duration = Duration::from_secs(20 * 60);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Received {
    messages: Vec<DeadLetter>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DeadLetter {
    receipt_handle: String,
    body: String,
}

impl Processor {
    /// Marks every generation that could have needed what was lost. `newest` is the time of the
    /// newest lost change, where that is known: a generation's own scan covers those before it.
    pub(crate) async fn mark_stale(&self, cause: Cause, newest: Option<Time>) -> Result<(), Fault> {
        let (catalog, mark) = (self.catalog.refresh().await?, self.clock().random());
        for name in catalog.names() {
            let change = |lineage: Option<Lineage>| {
                let mut lineage = lineage?;
                for generation in lineage.generations.values_mut().filter(|generation| generation.is_live()) {
                    if newest.is_none_or(|newest| newest + CLOCK_MARGIN >= generation.published_at) {
                        generation.stale =
                            Some(Stale { cause: generation.stale.map_or(cause, |first| first.cause), mark });
                    }
                }
                Some(lineage)
            };
            self.control.update(INDEXES, name, change).await?;
        }
        tracing::error!(%cause, "changes may have been lost");
        self.catalog.refresh().await.map(drop)
    }

    /// Marks first and records second, so that a crash between the two only marks twice.
    async fn lose(&self, cause: Cause, record: impl Fn(&mut Source)) -> Result<(), Fault> {
        self.mark_stale(cause, None).await?;
        self.change_source(record).await?;
        self.catalog.refresh().await.map(drop)
    }

    async fn change_source(&self, change: impl Fn(&mut Source)) -> Result<(), Fault> {
        let change = |source: Option<Source>| {
            let mut source = source?;
            change(&mut source);
            Some(source)
        };
        self.control.update(INDEXES, SOURCE, change).await.map(drop)
    }

    /// Looks for too long a silence. It must run before anything renews the signs of life.
    async fn check_silence(&self, source: &Source) -> Result<(), Fault> {
        let now = self.now();
        if now.since(source.alive_at) > RETENTION {
            self.lose(Cause::NoProcessor, |source| (source.alive_at, source.read_at) = (now, now)).await?;
        }
        // A runner that has taken over from a Lambda will never see what is left in its queue.
        let limit = if self.role == Role::Runner { HOUR } else { QUEUE_RETENTION };
        if source.queue.is_some() && now.since(source.queue_at) > limit {
            self.lose(Cause::NotesExpired, |source| source.queue = None).await?;
        }
        Ok(())
    }

    /// Renews the catalog's signs of life, and records this process's queue.
    pub(crate) async fn touch_source(&self, source: &Source) -> Result<(), Fault> {
        self.check_silence(source).await?;
        let (now, read_at, queue_at) = {
            let pulse = self.pulse.lock();
            (self.now(), pulse.read_at, pulse.queue_at)
        };
        self.change_source(|source| {
            source.alive_at = source.alive_at.max(now);
            source.read_at = source.read_at.max(read_at);
            source.queue_at = source.queue_at.max(queue_at);
            if let Role::Lambda { queue: Some(url), .. } = &self.role
                && source.queue.as_ref() != Some(url)
            {
                (source.queue, source.queue_at) = (Some(url.clone()), now);
            }
        })
        .await
    }

    /// Compares the base table with what the catalog remembers of it. Gives the table, if it exists.
    pub async fn check_source(&self) -> Result<Option<Table>, Fault> {
        let catalog = self.catalog.refresh().await?;
        let table = self.control.api.describe(&self.control.base).await.allow(FaultKind::Missing)?;
        let Some(source) = &catalog.source else { return Ok(table) };
        let id = table.as_ref().map_or("", |table| &table.table_id);
        let stream = table.as_ref().and_then(Table::usable_stream);
        if id != source.table_id || stream.map(stream_label) != source.stream.as_deref().map(stream_label) {
            let cause = if id == source.table_id { Cause::StreamReplaced } else { Cause::TableReplaced };
            let record = |source: &mut Source| {
                (source.table_id, source.stream, source.read_at) =
                    (id.to_owned(), stream.map(str::to_owned), self.now());
                source.key_schema = table.as_ref().map_or(source.key_schema.clone(), Table::key);
            };
            self.lose(cause, record).await?;
        }
        self.check_silence(source).await.map(|()| table)
    }

    /// The scheduled round of a Lambda. Every check runs, even if one before it fails.
    pub async fn patrol(&self, cutoff: Deadline) -> Result<(), Fault> {
        let checked = self.check_source().await.map(drop);
        let catalog = self.catalog.get().await?;
        self.beat(&catalog).await;
        let results = [
            checked,
            self.drain_dead_letters(cutoff).await,
            self.check_unread(&catalog).await,
            self.ping(&catalog).await,
            self.revive_jobs(&catalog).await,
            self.drain_rows(cutoff).await,
            self.report_standing().await,
        ];
        results.into_iter().collect::<Result<(), Fault>>()?;
        self.metrics.table(|counts| counts.watchdog_runs += 1);
        Ok(())
    }

    /// Wakes the Lambda, if there is one.
    pub(crate) async fn ping(&self, catalog: &Catalog) -> Result<(), Fault> {
        match self.queue_url(catalog) {
            Some(_) => self.send(catalog, &[message::ping()], Duration::ZERO).await,
            None => Ok(()),
        }
    }

    /// A mapping that is disabled, or set on another stream, discards nothing and so reports nothing.
    async fn check_unread(&self, catalog: &Catalog) -> Result<(), Fault> {
        let Some(Source { stream: Some(stream), read_at, .. }) = &catalog.source else { return Ok(()) };
        let (read_until, lost_until) = (*read_at + TOUCH_INTERVAL * 2 + catalog.window(), self.now() - RETENTION);
        if read_until < lost_until && self.has_record_between(stream, read_until, lost_until).await? {
            self.mark_stale(Cause::RecordsUnread, Some(lost_until)).await?;
        }
        Ok(())
    }

    async fn drain_dead_letters(&self, cutoff: Deadline) -> Result<(), Fault> {
        let Role::Lambda { dead_letters: Some(url), .. } = &self.role else { return Ok(()) };
        while !self.clock().left(cutoff).is_zero() {
            let request = json!({"QueueUrl": url, "MaxNumberOfMessages": 10, "WaitTimeSeconds": 1});
            let Received { messages } = self.services.sqs.call("ReceiveMessage", &request).await?;
            if messages.is_empty() {
                break;
            }
            // A lost ping costs nothing, and a lost turn is revived.
            if !messages.iter().all(|it| matches!(Message::parse(&it.body), Some(Message::Ping | Message::Turn(_)))) {
                self.mark_stale(Cause::DeadLetters, None).await?;
            }
            self.metrics.table(|counts| counts.dead_letters += messages.len() as u64);
            let entries = messages
                .iter()
                .enumerate()
                .map(|(id, it)| json!({"Id": id.to_string(), "ReceiptHandle": it.receipt_handle}));
            self.services
                .sqs
                .run("DeleteMessageBatch", &json!({"QueueUrl": url, "Entries": Vec::from_iter(entries)}))
                .await?;
        }
        Ok(())
    }

    /// Reports what stays true while nothing happens, so that alarms do not clear by themselves.
    async fn report_standing(&self) -> Result<(), Fault> {
        let status = self.status(1).await?;
        for generation in &status.generations {
            self.metrics.count(&generation.id, |counts| {
                counts.stale = counts.stale.max(Some(generation.stale.is_some()));
                counts.lag_ms = counts.lag_ms.max(Some(generation.lag_ms));
                counts.violations += generation.violations;
            });
        }
        self.metrics.table(|counts| counts.unreadable_records += status.unreadable_records);
        self.forget_dead_processes().await
    }

    pub(crate) async fn forget_dead_processes(&self) -> Result<(), Fault> {
        let rows = self.control.list::<Heartbeat>(PROCESSORS).await?;
        for row in rows.iter().filter(|row| self.now().since(row.body.at) > HOUR / 2).take(100) {
            self.control.delete(PROCESSORS, &row.name).await?;
        }
        Ok(())
    }
}
