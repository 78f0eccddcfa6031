//! A Lambda's scheduled round, which looks for what no event would report.

use xgsi_core::{catalog::Cause, fault::Fault};
use xgsi_shared::internal::Deadline;

use super::processor::Processor;
use crate::{admin::Observer, queue::Message};

pub(super) struct Watchdog {
    /// The dead-letter queue's URL.
    pub dead_letters: Option<String>,
    pub queue_concurrency: usize,
}

impl Watchdog {
    /// Every check runs, even if one before it fails.
    pub async fn run_round(&self, processor: &Processor, cutoff: Deadline) -> Result<(), Fault> {
        let table = processor.losses.check().await;
        let catalog = processor.store.catalog.get().await?;
        processor.reporter.beat(&catalog).await;
        let results = [
            processor.writer.note_uncertain().await,
            self.drain_dead_letters(processor, cutoff).await,
            processor.update_watermark(false, cutoff).await.map(drop),
            async { processor.tend(table?.as_ref(), self.queue_concurrency).await }.await,
            processor.queue.ping(&catalog, false).await,
            processor.drain_rows(cutoff).await,
            Self::report_standing(processor).await,
        ];
        results.into_iter().collect::<Result<(), Fault>>()?;
        processor.activity.table(|counts| counts.watchdog_runs += 1);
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
            if !messages
                .iter()
                .all(|it| matches!(Message::parse(&it.body), Some(Message::Ping { .. } | Message::Turn(_))))
            {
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
        processor.activity.table(|counts| {
            counts.unreadable_records += status.unreadable_records;
            counts.backlog_ms = Some(status.backlog_ms);
        });
        Ok(())
    }
}
