//! Marks indexes `stale`, and keeps the catalog's record of the base table from which losses show.

use xgsi_shared::{
    IndexId,
    api::{Allow, Fault, FaultKind, Table},
    catalog::{Catalog, Cause, Generation, INDEXES, Lineage, SOURCE, Source, Stale},
    clock::Time,
    definition::Features,
};

use crate::{
    Processor, Role,
    heartbeat::{Heartbeat, PROCESSORS, stream_label},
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
        self.mark_where(cause, |_, it| newest.is_none_or(|newest| newest + CLOCK_MARGIN >= it.published_at)).await
    }

    /// Marks the generations that `is_affected` picks, and saves any change that it makes to them.
    pub(crate) async fn mark_where(
        &self,
        cause: Cause,
        is_affected: impl Fn(&IndexId, &mut Generation) -> bool,
    ) -> Result<(), Fault> {
        let (catalog, mark) = (self.catalog.refresh().await?, self.clock().random());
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
                self.control.update(INDEXES, name, change).await?;
                tracing::error!(index = name, %cause, "changes may have been lost");
            }
        }
        self.catalog.refresh().await.map(drop)
    }

    /// Marks the generations that this process would have to keep up, and cannot read.
    pub(crate) async fn mark_unreadable(&self, catalog: &Catalog) -> Result<(), Fault> {
        if catalog.unreadable.iter().filter_map(|id| catalog.generation(id)).all(|it| it.stale.is_some()) {
            return Ok(());
        }
        self.mark_where(Cause::ProcessorTooOld, |id, _| catalog.unreadable.contains(id)).await
    }

    /// Marks the generations that a processor with these features, which ran at this time, passed over.
    async fn mark_passed_over(&self, features: &Features, at: Time) -> Result<bool, Fault> {
        let catalog = self.catalog.get().await?;
        let was_passed_over = |id: &IndexId| {
            let live = catalog.live.get(id);
            live.is_some_and(|it| it.generation.published_at <= at && features.lacking(&it.index.definition).is_some())
        };
        if !catalog.live.keys().any(was_passed_over) {
            return Ok(false);
        }
        self.mark_where(Cause::ProcessorTooOld, |id, _| was_passed_over(id)).await.map(|()| true)
    }

    /// An older processor that ran for only a moment leaves its heartbeat, and no other trace.
    async fn check_releases(&self, catalog: &Catalog) -> Result<(), Fault> {
        for row in self.control.list::<Heartbeat>(PROCESSORS).await? {
            if self.mark_passed_over(&row.body.features, row.body.at).await? {
                self.control.delete_unchanged(PROCESSORS, &row.name, &row.revision).await?;
            }
        }
        self.mark_unreadable(catalog).await
    }

    /// Marks first and records second, so that a crash between the two only marks twice.
    pub(crate) async fn lose(&self, cause: Cause, record: impl Fn(&mut Source)) -> Result<(), Fault> {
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
        self.mark_passed_over(&source.features, Time(u64::MAX)).await?;
        let (now, read_at, queue_at) = {
            let pulse = self.pulse.lock();
            (self.now(), pulse.read_at, pulse.queue_at)
        };
        self.change_source(|source| {
            source.features = Features::known();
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

    /// Compares every table with what the catalog remembers of it. Gives the base table, if it exists.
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
        self.check_own_tables(&catalog, source).await?;
        if self.role != Role::Operator {
            self.check_releases(&catalog).await?;
        }
        self.check_silence(source).await.map(|()| table)
    }
}
