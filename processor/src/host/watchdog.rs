//! A Lambda's scheduled round, which looks for what no event would report.

use std::cell::RefCell;

use xgsi_core::{
    catalog::{Catalog, Cause, Source},
    fault::Fault,
};
use xgsi_shared::internal::Deadline;

use super::processor::Processor;
use crate::{
    admin::Observer,
    aws::Streams,
    health::{forget_dead_processes, unread_since},
    queue::Message,
    times::{RETENTION, SIGN_SLACK},
};

pub(super) struct Watchdog {
    streams: Streams,
    /// The dead-letter queue's URL.
    dead_letters: Option<String>,
    /// Iterators at the stream's ends, as of the last round.
    watched: RefCell<Vec<String>>,
}

impl Watchdog {
    pub fn new(streams: Streams, dead_letters: Option<String>) -> Self {
        Self { streams, dead_letters, watched: RefCell::default() }
    }

    /// The scheduled round of a Lambda. Every check runs, even if one before it fails.
    pub async fn run_round(&self, processor: &Processor, cutoff: Deadline) -> Result<(), Fault> {
        let checked = processor.losses.check().await.map(drop);
        let catalog = processor.store.catalog.get().await?;
        processor.reporter.beat(&catalog).await;
        let results = [
            checked,
            processor.writer.note_uncertain().await,
            self.drain_dead_letters(processor, cutoff).await,
            self.check_unread(processor, &catalog).await,
            processor.queue.ping(&catalog).await,
            processor.jobs.revive(&catalog).await,
            processor.drain_rows(cutoff).await,
            Self::report_standing(processor).await,
        ];
        results.into_iter().collect::<Result<(), Fault>>()?;
        processor.activity.table(|counts| counts.watchdog_runs += 1);
        Ok(())
    }

    /// A mapping that is disabled, or set on another stream, discards nothing and so reports nothing.
    /// While no records arrive, the watchdog looks at the stream itself, to tell that from an idle table.
    async fn check_unread(&self, processor: &Processor, catalog: &Catalog) -> Result<(), Fault> {
        let Some(source @ Source { stream: Some(stream), .. }) = &catalog.source else { return Ok(()) };
        let (read_until, lost_until) = (source.read_at + SIGN_SLACK, processor.store.now() - RETENTION);
        let (watched, unread_since) = (self.watched.take(), unread_since(source));
        if unread_since.is_none() && read_until < processor.store.now() {
            let ends = self.streams.open_ends(stream).await?;
            self.watched.replace(ends);
            if let Some(at) = self.streams.first_record_after(watched, read_until).await {
                processor.losses.change_source(|source| source.unread_at = Some(at)).await?;
            }
        }
        if unread_since.is_some_and(|since| since < lost_until)
            || read_until < lost_until && self.streams.has_record_between(stream, read_until, lost_until).await?
        {
            processor.losses.mark_stale(Cause::RecordsUnread, Some(lost_until)).await?;
        }
        Ok(())
    }

    async fn drain_dead_letters(&self, processor: &Processor, cutoff: Deadline) -> Result<(), Fault> {
        let Some(url) = &self.dead_letters else { return Ok(()) };
        while !processor.store.clock().has_passed(cutoff) {
            let messages = processor.queue.receive_dead_letters(url).await?;
            if messages.is_empty() {
                break;
            }
            // A lost ping costs nothing, and a lost turn is revived.
            if !messages.iter().all(|it| matches!(Message::parse(&it.body), Some(Message::Ping | Message::Turn(_)))) {
                processor.losses.mark_stale(Cause::DeadLetters, None).await?;
            }
            processor.activity.table(|counts| counts.dead_letters += messages.len() as u64);
            processor.queue.delete_dead_letters(url, &messages).await?;
        }
        Ok(())
    }

    /// Reports what stays true while nothing happens, so that alarms do not clear by themselves.
    async fn report_standing(processor: &Processor) -> Result<(), Fault> {
        let status = Observer { store: processor.store.clone(), jobs: processor.jobs.clone() }.status(1).await?;
        for generation in &status.generations {
            processor.activity.count(&generation.id, |counts| {
                counts.stale = counts.stale.max(Some(generation.stale.is_some()));
                counts.lag_ms = counts.lag_ms.max(Some(generation.lag_ms));
                counts.violations += generation.violations;
            });
        }
        processor.activity.table(|counts| counts.unreadable_records += status.unreadable_records);
        forget_dead_processes(&processor.store).await
    }
}
