//! Starts the repair of stale indexes once the cause is gone, so that no person need.

use std::time::Duration;

use itertools::Itertools;
use xgsi_core::{catalog::Live, definition::LONGEST_SETTLE, table::Table};

use super::{Jobs, Options, model::Work};
use crate::Error;

/// A job that a command began, and that has not moved for this long, is taken over.
const ABANDONED: Duration = Duration::from_secs(600);
/// In units of `settle`: the least time between two repairs of one index, for a cause that keeps coming back.
const REST: u32 = 10;

impl Jobs {
    /// The caller has seen that it reads the table's present stream, and is not behind.
    pub async fn heal(&self, table: &Table) -> Result<(), Error> {
        let catalog = self.store.catalog.get().await?;
        let is_wanted = |live: &&Live| live.generation.stale.is_some() && live.generation.is_repairable();
        let mut stale = catalog.maintained().filter(is_wanted).collect_vec();
        if stale.is_empty() || catalog.settings.as_ref().is_none_or(|settings| settings.repairs_by_hand) {
            return Ok(());
        }
        // A write of unknown outcome may yet land, and the note that would have caught it went with the old table.
        let restored_at = catalog.source.as_ref().and_then(|source| source.restored_at);
        if restored_at.is_some_and(|at| self.store.now().since(at) < LONGEST_SETTLE) {
            return Ok(());
        }
        for job in self.list().await?.iter().filter(|job| job.work == FULL_REPAIR) {
            let now = self.store.now();
            let is_resting = now.since(job.opened_at) < catalog.settle() * REST;
            let is_running = job.result.is_none()
                && (job.on_lambda || now.since(self.progress(job).await?.touched_at.max(job.opened_at)) < ABANDONED);
            for (id, mark) in job.indexes.iter().zip(&job.began_stale) {
                stale.retain(|live| {
                    live.index.id != *id || !(is_resting || is_running && live.generation.stale == *mark)
                });
            }
        }
        if !stale.is_empty() {
            let indexes = stale.iter().map(|live| live.index.id.clone()).collect_vec();
            tracing::warn!(indexes = indexes.iter().join(", "), "starting a repair");
            let job = self.open(table, FULL_REPAIR, indexes, Options { on_lambda: true, ..Options::default() }).await?;
            self.dispatch(&job).await?;
        }
        Ok(())
    }
}

const FULL_REPAIR: Work = Work::Verify { repair: true, sample: None };
