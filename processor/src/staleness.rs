//! Marks indexes `stale`, and keeps the catalog's record of the base table from which losses show.

use xgsi_shared::{
    api::{Allow, Fault, FaultKind, Table},
    catalog::{Cause, INDEXES, Lineage, SOURCE, Source, Stale},
    clock::Time,
};

use crate::{
    Processor, Role,
    heartbeat::stream_label,
    times::{CLOCK_MARGIN, HOUR, QUEUE_RETENTION, RETENTION, SIGN_SLACK},
};

/// The time of a record that no processor has come to, if the watchdog has seen one.
pub fn unread_since(source: &Source) -> Option<Time> {
    source.unread_at.filter(|at| source.read_at + SIGN_SLACK < *at)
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

    pub(crate) async fn change_source(&self, change: impl Fn(&mut Source)) -> Result<(), Fault> {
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
}
