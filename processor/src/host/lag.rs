//! Brings the watermark up to date when no record does: by a survey on Lambda, and from its own reading in a runner.

use std::time::Duration;

use xgsi_core::{
    catalog::{Catalog, Source, Watermark},
    fault::Fault,
};
use xgsi_shared::internal::Deadline;

use super::processor::Processor;
use crate::{
    aws::{Record, log_fault},
    health::{Deliveries, Sighting},
    maintain::{Batch, notes_of},
};

/// How long a runner that has just started is given to read to the stream's end.
const CATCH_UP_TIME: Duration = Duration::from_secs(3);

impl Processor {
    /// Stores what this process can find out, and gives the watermark. If it `is_urgent`, someone is waiting for it.
    pub(super) async fn update_watermark(&self, is_urgent: bool, cutoff: Deadline) -> Result<Watermark, Fault> {
        let catalog = self.store.catalog.refresh().await?;
        if let (Some(survey), Some(source)) = (&self.survey, &catalog.source)
            && let Some(stream) = source.stream.as_deref().filter(|_| self.reporter.reads(source))
        {
            let (watermark, now) = (source.watermark(), self.store.now());
            let read_at = source.read_at.max(self.reporter.read_at.get());
            let will_be_passed = !is_urgent && !catalog.is_behind(read_at, now) || watermark.stream.holds.outlast(now);
            let check = async |records: &[Record]| self.make_sure_of(&catalog, source, records, cutoff).await;
            let deliveries = Deliveries {
                stream,
                watermark: watermark.stream.through,
                // A delivery goes unreported for a window, by a clock that may be half a window behind the stream's.
                unsure: (read_at, read_at.max(source.read_at + catalog.longest_window() * 3 / 2)),
                check: (!will_be_passed).then_some(check),
            };
            if let Some(Sighting { through, waiting }) = survey.run(&deliveries, cutoff).await? {
                let front = &mut self.activity.report.borrow_mut().stream;
                front.through = front.through.max(through);
                self.reporter.waiting.set(Some(waiting));
            }
        }
        Ok(self.reporter.report(&catalog, true).await)
    }

    /// Rechecks the keys of records that another sandbox may have applied, and not yet reported.
    async fn make_sure_of(&self, catalog: &Catalog, source: &Source, records: &[Record], cutoff: Deadline) -> bool {
        let recheck = async {
            let batch = Batch::new(&self.store.control, &source.key_schema, records).await?;
            let Some(notes) = notes_of(catalog, &batch).filter(|_| batch.lost.is_empty()) else { return Ok(false) };
            Box::pin(self.rechecker.recheck(&Vec::from_iter(&notes), std::future::ready(false), cutoff))
                .await
                .map(|()| true)
        };
        recheck.await.inspect_err(|fault| log_fault("check the newest records", fault)).unwrap_or(false)
    }

    /// Whether the stream is behind, as far as can be found out now.
    pub(super) async fn is_behind(&self, cutoff: Deadline) -> bool {
        let Ok(catalog) = self.store.catalog.get().await else { return true };
        let is_behind = |watermark: Watermark| catalog.is_behind(watermark.stream.through, self.store.now());
        let patience = self.store.clock().after(CATCH_UP_TIME).min(cutoff);
        while is_behind(self.reporter.report(&catalog, false).await) {
            if self.survey.is_some() {
                return self.update_watermark(false, cutoff).await.map_or(true, is_behind);
            }
            // Only a runner that has yet to read anything is about to know better.
            if self.activity.report.borrow().stream.through > catalog.watermark().stream.through
                || self.store.clock().has_passed(patience)
            {
                return true;
            }
            tokio::time::sleep(CATCH_UP_TIME / 10).await;
        }
        false
    }
}
