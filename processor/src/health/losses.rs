//! Marks indexes `stale`, and keeps the catalog's record of the base table from which losses show.

use xgsi_core::{
    IndexId,
    catalog::{Cause, Generation, INDEXES, Lineage, SOURCE, Source, Stale},
    fault::{Allow, Fault, FaultKind},
    table::Table,
    time::Time,
};

use super::heartbeat::{Host, stream_label};
use crate::{
    aws::Store,
    times::{CLOCK_MARGIN, HOUR, QUEUE_RETENTION, RETENTION, SIGN_SLACK},
};

/// The time of a record that no processor has come to, if the watchdog has seen one.
pub fn unread_since(source: &Source) -> Option<Time> {
    source.unread_at.filter(|at| source.read_at + SIGN_SLACK < *at)
}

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

    /// Looks for too long a silence. It must run before anything renews the signs of life.
    pub(super) async fn check_silence(&self, source: &Source) -> Result<(), Fault> {
        let now = self.store.now();
        if now.since(source.alive_at) > RETENTION {
            self.lose(Cause::NoProcessor, |source| (source.alive_at, source.read_at) = (now, now)).await?;
        }
        // A runner that has taken over from a Lambda will never see what is left in its queue.
        let limit = if self.host == Some(Host::Runner) { HOUR } else { QUEUE_RETENTION };
        if source.queue.is_some() && now.since(source.queue_at) > limit {
            self.lose(Cause::NotesExpired, |source| source.queue = None).await?;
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
                (source.table_id, source.stream, source.read_at) =
                    (id.to_owned(), stream.map(str::to_owned), self.store.now());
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
