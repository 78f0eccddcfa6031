//! The chores that both hosts do now and then, after checking the tables.

use xgsi_core::{fault::Fault, table::Table};

use super::processor::Processor;
use crate::{
    Error,
    health::{forget_dead_processes, update_read_cap},
};

impl Processor {
    /// At most `workers` of the live processes recheck at once.
    pub(super) async fn tend(&self, table: Option<&Table>, workers: usize) -> Result<(), Fault> {
        let catalog = self.store.catalog.get().await?;
        let Some((table, source)) = table.zip(catalog.source.as_ref()) else { return Ok(()) };
        update_read_cap(&self.store, table, workers).await?;
        let through = self.reporter.report(&catalog, false).await.stream.through;
        // With the stream read and caught up, whatever lost changes has stopped.
        if self.reporter.reads(source) && !catalog.is_behind(through, self.store.now()) {
            match self.jobs.heal(table).await {
                Err(Error::Aws(fault)) => return Err(fault),
                Err(Error::Refused(reason)) => tracing::warn!(reason, "could not start a repair"),
                Ok(()) => {}
            }
        }
        self.jobs.revive(&catalog).await?;
        forget_dead_processes(&self.store).await
    }
}
