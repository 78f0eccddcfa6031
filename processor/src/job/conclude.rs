//! What happens when every segment of a job is done.

use std::time::Duration;

use xgsi_core::{
    IndexId,
    catalog::{Catalog, INDEXES, Lineage, Phase},
    fault::Fault,
    time::Time,
};

use super::{
    Jobs,
    model::{Job, Progress, Work},
};
use crate::{
    health::{Heartbeat, Host, heartbeats},
    maintain::UNREADABLE_RECORDS,
    times::SCHEDULE,
};

/// How long to wait for a processor to show itself, at least. SQS can hold a ping back for 20 s.
const PATIENCE: Duration = Duration::from_secs(25);

pub enum Conclusion {
    Done,
    NotBefore(Time),
    /// The generations have had the table's changes only through this time.
    Behind(Time),
    /// No live processor has shown that it keeps these generations up. There is hope for this long.
    NoProcessor(Duration),
}

pub const NO_PROCESSOR: &str = "no processor is reading this table's stream, so the index would not be kept up; \
    deploy the Lambda or start `xgsi run`, then run `xgsi apply` again: the backfill is saved";

impl Jobs {
    /// Safe to repeat, and to run twice at once.
    pub async fn conclude(&self, job: &Job, progress: &Progress) -> Result<Conclusion, Fault> {
        let catalog = self.store.catalog.refresh().await?;
        job.check_readable(&catalog)?;
        match job.work {
            Work::Build { activate } => {
                // Until then a write from the scan, or from before it, could still land.
                let settled_at = progress.touched_at + catalog.settle();
                if self.store.now() < settled_at {
                    return Ok(Conclusion::NotBefore(settled_at));
                }
                let heartbeats = heartbeats(&self.store.control).await?;
                if !self.is_kept_up(&catalog, job, &heartbeats) {
                    self.queue.ping(&catalog, true).await?;
                    return Ok(Conclusion::NoProcessor(self.patience(&catalog, &heartbeats)));
                }
                let (watermark, wanted) =
                    (catalog.watermark(), job.indexes.iter().filter(|id| catalog.live.contains_key(id)));
                let through = wanted.map(|id| watermark.applied_through(&id.index)).min();
                if let Some(through) =
                    through.filter(|it| *it < progress.touched_at || catalog.is_behind(*it, self.store.now()))
                {
                    return Ok(Conclusion::Behind(through));
                }
                for id in &job.indexes {
                    self.store
                        .control
                        .update(INDEXES, &id.index, |lineage| make_ready(lineage?, id.generation, job, activate))
                        .await?;
                }
            }
            Work::Verify { repair: true, sample: None } => self.clear_stale(&catalog, job, progress).await?,
            _ => {}
        }
        if job.is_durable() {
            self.change_job(job, |job| job.result = Some(progress.tally.clone())).await?;
            self.store.control.empty(&job.partition()).await?;
        }
        self.store.catalog.refresh().await.map(|_| Conclusion::Done)
    }

    fn is_kept_up(&self, catalog: &Catalog, job: &Job, heartbeats: &[Heartbeat]) -> bool {
        let wanted: Vec<&IndexId> = job.indexes.iter().filter(|id| catalog.live.contains_key(id)).collect();
        let (Some(source), false) = (&catalog.source, wanted.is_empty()) else { return true };
        heartbeats.iter().any(|it| {
            it.is_alive(catalog, self.store.now()) && it.reads(source) && wanted.iter().all(|id| it.knows.contains(id))
        })
    }

    /// How long a live processor could take to show itself.
    fn patience(&self, catalog: &Catalog, heartbeats: &[Heartbeat]) -> Duration {
        match self.queue.url(catalog) {
            Some(_) => PATIENCE + catalog.window(),
            // Only its schedule wakes a Lambda that has no queue, or that has yet to learn of the first apply.
            None if heartbeats.iter().all(|it| it.host() == Host::Lambda) => SCHEDULE + PATIENCE / 2,
            None => catalog.window() * 2 + PATIENCE / 5,
        }
    }

    /// Clears the staleness that a full repair began with, where nothing is left wrong.
    async fn clear_stale(&self, catalog: &Catalog, job: &Job, progress: &Progress) -> Result<(), Fault> {
        if catalog.source.as_ref().is_none_or(|source| source.stream.is_none()) {
            return Ok(());
        }
        for (id, began_stale) in job.indexes.iter().zip(&job.began_stale) {
            let findings = progress.tally.findings.get(&id.to_string()).cloned().unwrap_or_default();
            let is_whole = findings.left() == 0;
            let clear = |lineage: Option<Lineage>| {
                let mut lineage = lineage?;
                let generation = lineage.generations.get_mut(&id.generation)?;
                let is_shown = !generation.are_totals_doubted || findings.unchecked_totals == 0;
                generation.stale.take_if(|stale| is_shown && Some(*stale) == *began_stale)?;
                generation.are_totals_doubted = false;
                Some(lineage)
            };
            if is_whole && began_stale.is_some() {
                self.store.control.update(INDEXES, &id.index, clear).await?;
            }
        }
        let covers_all = catalog.live.keys().all(|id| job.indexes.contains(id));
        if covers_all && progress.tally.findings.values().all(|findings| findings.left() == 0) {
            for (name, revision) in &job.began_unreadable {
                self.store.control.delete_unchanged(UNREADABLE_RECORDS, name, revision).await?;
            }
        }
        Ok(())
    }
}

/// A generation that went stale while it was built stays unfinished: `apply` makes a new one.
fn make_ready(mut lineage: Lineage, number: u32, job: &Job, activate: bool) -> Option<Lineage> {
    let generation = lineage
        .generations
        .get_mut(&number)
        .filter(|it| it.phase == Phase::Building && it.stale.is_none() && job.has_seen(it))?;
    generation.phase = Phase::Ready;
    // Of two builds that overlap and are both wanted, the newer definition wins, whichever ends last.
    let is_wanted = activate && !generation.is_abandoned;
    let gives_way = |active: u32| active < number || lineage.generations[&active].is_abandoned;
    if is_wanted && lineage.active.is_none_or(gives_way) {
        lineage.active = Some(number);
    }
    Some(lineage)
}
