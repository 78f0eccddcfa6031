//! Notices that a processor which cannot read a definition has been given its index to keep up.

use xgsi_core::{
    IndexId,
    catalog::{Catalog, Cause},
    definition::Features,
    fault::Fault,
    time::Time,
};

use super::{
    heartbeat::{Heartbeat, PROCESSORS},
    losses::Losses,
};

impl Losses {
    /// Marks the generations that this process would have to keep up, and cannot read.
    pub async fn mark_unreadable(&self, catalog: &Catalog) -> Result<(), Fault> {
        if catalog.unreadable.iter().filter_map(|id| catalog.generation(id)).all(|it| it.stale.is_some()) {
            return Ok(());
        }
        self.mark_where(Cause::ProcessorTooOld, |id, _| catalog.unreadable.contains(id)).await
    }

    /// Marks the generations that the last processor to report could not read. The catalog is read anew: a cached one
    /// may be from before any had reported, and so before `apply` let those generations in.
    pub(super) async fn check_features(&self) -> Result<(), Fault> {
        let catalog = self.store.catalog.refresh().await?;
        let Some(source) = &catalog.source else { return Ok(()) };
        self.mark_passed_over(&catalog, &source.features, Time(u64::MAX)).await.map(drop)
    }

    /// Marks the generations that a processor with these features, which ran at this time, passed over.
    async fn mark_passed_over(&self, catalog: &Catalog, features: &Features, at: Time) -> Result<bool, Fault> {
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
    pub(super) async fn check_releases(&self, catalog: &Catalog) -> Result<(), Fault> {
        for row in self.store.control.list::<Heartbeat>(PROCESSORS).await? {
            if self.mark_passed_over(&*self.store.catalog.get().await?, &row.body.features, row.body.at).await? {
                self.store.control.delete_unchanged(PROCESSORS, &row.name, &row.revision).await?;
            }
        }
        self.mark_unreadable(catalog).await
    }
}
