//! A Lambda's scheduled round, which looks for what no event would report.

use serde::Deserialize;
use serde_json::json;
use xgsi_shared::{
    api::Fault,
    catalog::{Catalog, Cause, Source},
    clock::Deadline,
};

use crate::{
    Processor, Role,
    message::Message,
    staleness::unread_since,
    times::{RETENTION, SIGN_SLACK},
};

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
    /// The scheduled round of a Lambda. Every check runs, even if one before it fails.
    pub async fn patrol(&self, cutoff: Deadline) -> Result<(), Fault> {
        let checked = self.check_source().await.map(drop);
        let catalog = self.catalog.get().await?;
        self.beat(&catalog).await;
        let results = [
            checked,
            self.note_uncertain().await,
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

    /// A mapping that is disabled, or set on another stream, discards nothing and so reports nothing.
    /// While no records arrive, the watchdog looks at the stream itself, to tell that from an idle table.
    async fn check_unread(&self, catalog: &Catalog) -> Result<(), Fault> {
        let Some(source @ Source { stream: Some(stream), .. }) = &catalog.source else { return Ok(()) };
        let (read_until, lost_until) = (source.read_at + SIGN_SLACK, self.now() - RETENTION);
        let (watched, unread_since) = (std::mem::take(&mut self.pulse.lock().watched), unread_since(source));
        if unread_since.is_none() && read_until < self.now() {
            let ends = self.open_ends(stream).await?;
            self.pulse.lock().watched = ends;
            if let Some(at) = self.first_record_after(watched, read_until).await {
                self.change_source(|source| source.unread_at = Some(at)).await?;
            }
        }
        if unread_since.is_some_and(|since| since < lost_until)
            || read_until < lost_until && self.has_record_between(stream, read_until, lost_until).await?
        {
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
}
