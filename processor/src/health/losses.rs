//! Marks indexes `stale`, and keeps the catalog's record of the base table from which losses show.

use std::time::Duration;

use xgsi_core::{
    IndexId,
    catalog::{Cause, Generation, INDEXES, Lineage, SOURCE, Source, Stale},
    fault::{Allow, Fault, FaultKind},
    limits::RETENTION,
    table::Table,
    time::Time,
};

use super::heartbeat::{Host, stream_label};
use crate::{
    aws::Store,
    times::{CLOCK_MARGIN, QUEUE_RETENTION},
};

/// A function pings its queue every minute, so one that is silent for this long has been replaced.
const HAND_OVER_TIME: Duration = Duration::from_secs(600);

/// Finds out that changes may have been lost, and marks the indexes that needed them.
#[derive(Clone)]
pub struct Losses {
    pub store: Store,
    /// `None` for a command, which keeps no index up.
    pub host: Option<Host>,
}

impl Losses {
    /// Marks every generation that could have needed what was lost. `newest` is the time of the
    /// newest lost change, where that is known: a generation's own scan covers those before it.
    pub async fn mark_stale(&self, cause: Cause, newest: Option<Time>) -> Result<(), Fault> {
        self.mark_where(cause, |_, it| newest.is_none_or(|newest| newest + CLOCK_MARGIN >= it.published_at)).await
    }

    /// Marks the generations that `is_affected` picks, and saves any change that it makes to them.
    pub async fn mark_where(
        &self,
        cause: Cause,
        is_affected: impl Fn(&IndexId, &mut Generation) -> bool,
    ) -> Result<(), Fault> {
        let (catalog, mark) = (self.store.catalog.refresh().await?, self.store.clock().random());
        for (name, known) in &catalog.indexes {
            let change = |lineage: Option<Lineage>| {
                let (mut lineage, mut is_changed) = (lineage?, false);
                for (number, generation) in lineage.generations.iter_mut().filter(|(_, it)| it.is_live()) {
                    if is_affected(&IndexId { index: name.clone(), generation: *number }, generation) {
                        let cause = generation.stale.map_or(cause, |first| first.cause);
                        (generation.stale, is_changed) = (Some(Stale { cause, mark }), true);
                    }
                }
                is_changed.then_some(lineage)
            };
            if change(Some(known.clone())).is_some() {
                self.store.control.update(INDEXES, name, change).await?;
                tracing::error!(index = name, %cause, "changes may have been lost");
            }
        }
        self.store.catalog.refresh().await.map(drop)
    }

    /// Marks first and records second, so that a crash between the two only marks twice.
    pub async fn lose(&self, cause: Cause, record: impl Fn(&mut Source)) -> Result<(), Fault> {
        self.mark_stale(cause, None).await?;
        self.change_source(record).await?;
        self.store.catalog.refresh().await.map(drop)
    }

    pub async fn change_source(&self, change: impl Fn(&mut Source)) -> Result<(), Fault> {
        let change = |source: Option<Source>| {
            let mut source = source?;
            change(&mut source);
            Some(source)
        };
        self.store.control.update(INDEXES, SOURCE, change).await.map(drop)
    }

    /// Looks for work that has waited until it may be gone. It must run before anything moves the watermark.
    pub(super) async fn check_silence(&self, source: &Source) -> Result<(), Fault> {
        let now = self.store.now();
        if source.has_outrun_stream(now) {
            let cause =
                if now.since(source.alive_at) < RETENTION / 2 { Cause::RecordsUnread } else { Cause::NoProcessor };
            let write_off = |source: &mut Source| {
                let mut watermark = source.watermark();
                watermark.written_off = now;
                (source.watermark, source.alive_at) = (Some(watermark), now);
            };
            self.lose(cause, write_off).await?;
        }
        if source.queue.is_none() {
            return Ok(());
        }
        let (silence, forget_queue) = (now.since(source.queue_at), |source: &mut Source| source.queue = None);
        // A runner never sees what a function left on its queue, but it notes again every record that the stream holds.
        let is_runner = self.host == Some(Host::Runner);
        let oldest_left = source.watermark().owed.values().fold(source.queue_at, |time, holds| holds.earliest(time));
        if silence > QUEUE_RETENTION || is_runner && now.since(oldest_left) > RETENTION {
            self.lose(Cause::NotesExpired, forget_queue).await?;
        } else if is_runner && silence > HAND_OVER_TIME {
            self.change_source(forget_queue).await?;
        }
        Ok(())
    }

    /// Acts on Lambda's report of records that it gave up on. A new mapping reports those that are too old for it,
    /// though they were applied long ago.
    pub async fn check_discarded(&self, newest: Option<Time>, was_retried: bool) -> Result<(), Fault> {
        let catalog = self.store.catalog.refresh().await?;
        if catalog.source.is_none() {
            return self.record_drop(&catalog).await;
        }
        let applied_until = catalog.watermark().delivered_through() - catalog.longest_window() * 2;
        if was_retried || newest.is_none_or(|newest| newest >= applied_until) {
            self.mark_stale(Cause::RecordsDiscarded, newest).await?;
            // They will never be delivered, so no survey must wait for them.
            let newest = newest.unwrap_or(self.store.now());
            self.change_source(|source| source.read_at = source.read_at.max(newest)).await?;
        }
        Ok(())
    }

    /// Compares every table with what the catalog remembers of it. Gives the base table, if it exists.
    pub async fn check(&self) -> Result<Option<Table>, Fault> {
        let catalog = self.store.catalog.refresh().await?;
        let table = self.store.control.api.describe(&self.store.control.base).await.allow(FaultKind::Missing)?;
        let Some(source) = &catalog.source else { return Ok(table) };
        let id = table.as_ref().map_or("", |table| &table.table_id);
        let stream = table.as_ref().and_then(Table::usable_stream);
        if id != source.table_id || stream.map(stream_label) != source.stream.as_deref().map(stream_label) {
            let cause = if id == source.table_id { Cause::StreamReplaced } else { Cause::TableReplaced };
            let record = |source: &mut Source| {
                (source.table_id, source.stream, source.unread_at) = (id.to_owned(), stream.map(str::to_owned), None);
                source.key_schema = table.as_ref().map_or(source.key_schema.clone(), Table::key);
            };
            self.lose(cause, record).await?;
        }
        self.check_own_tables(&catalog, source).await?;
        if self.host.is_some() {
            self.check_releases(&catalog).await?;
        }
        self.check_silence(source).await.map(|()| table)
    }
}
