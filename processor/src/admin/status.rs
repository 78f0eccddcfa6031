//! The state of every index, and what to do next.

use std::rc::Rc;

use futures::future::try_join_all;
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;
use xgsi_core::{
    IndexId,
    catalog::{Catalog, Cause, Live, State, Watermark},
    entry::VIOLATION,
    fault::{Allow, Fault, FaultKind},
    rows::Rows,
    time::Time,
};

use super::{estimate::Violation, leftovers::Leftover, trouble::trouble};
use crate::{
    aws::Store,
    health::heartbeats,
    job::{Jobs, Progress, Tally},
    maintain::UNREADABLE_RECORDS,
    times::SIGN_SLACK,
};

const EXAMPLES: usize = 3;

#[derive(Debug, Serialize)]
pub struct Status {
    pub table: String,
    pub settle_seconds: u64,
    /// Processes that are reading the table's stream.
    pub processors: usize,
    /// The earliest of the indexes' watermarks.
    pub caught_up_at: Time,
    /// How long the oldest due message has waited on the work queue.
    pub backlog_ms: u64,
    #[serde(rename = "indexes")]
    pub generations: Vec<GenerationStatus>,
    pub jobs: Vec<JobStatus>,
    /// Examples listed of stream records that could not be read.
    pub unreadable_records: u64,
    /// Derived tables that nothing keeps up.
    pub leftovers: Vec<Leftover>,
    /// What is wrong, each with its remedy.
    pub trouble: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct GenerationStatus {
    #[serde(flatten)]
    pub id: IndexId,
    pub state: State,
    pub stale: Option<Cause>,
    pub table: String,
    /// Its watermark: every change before this has reached it.
    pub applied_through: Time,
    /// The age of that.
    pub lag_ms: u64,
    /// Whether writes that were given up are waiting on the queue.
    pub repairs_queued: bool,
    /// Counted up to the limit that was asked for.
    pub violations: u64,
    pub violation_examples: Vec<Violation>,
}

#[derive(Debug, Serialize)]
pub struct JobStatus {
    pub kind: &'static str,
    pub indexes: Vec<IndexId>,
    pub on_lambda: bool,
    pub paused: Option<String>,
    pub expected_items: u64,
    pub progress: Progress,
    /// For a verify on Lambda that has ended.
    pub result: Option<Tally>,
}

/// Finds the state of every index.
pub struct Observer {
    pub store: Store,
    pub jobs: Rc<Jobs>,
}

impl Observer {
    /// Reads it all, and counts each generation's violations up to `violation_limit`. Writes nothing.
    pub async fn status(&self, violation_limit: usize) -> Result<Status, Fault> {
        let (catalog, heartbeats) = (self.store.catalog.refresh().await?, heartbeats(&self.store.control).await?);
        let (watermark, now) = (catalog.watermark(), self.store.now());
        let alive = heartbeats.iter().filter(|it| it.is_alive(&catalog, now)).collect_vec();
        let generations =
            catalog.live.values().map(|live| self.generation_status(&catalog, live, &watermark, now, violation_limit));
        let generations = try_join_all(generations).await?;
        // An empty queue is heard from only once a minute.
        let waited = now.since(watermark.queue.through);
        let has_backlog = !watermark.queue.holds.is_empty() || waited > SIGN_SLACK && !catalog.live.is_empty();
        let mut status = Status {
            table: self.store.control.base.to_string(),
            settle_seconds: catalog.settle().as_secs(),
            processors: alive
                .iter()
                .filter(|it| catalog.source.as_ref().is_some_and(|source| it.reads(source)))
                .count(),
            caught_up_at: generations.iter().map(|it| it.applied_through).fold(watermark.stream.through, Time::min),
            backlog_ms: if has_backlog { waited.as_millis() as u64 } else { 0 },
            generations,
            jobs: self.job_statuses(&catalog).await?,
            unreadable_records: self.store.control.rows(UNREADABLE_RECORDS).await?.len() as u64,
            leftovers: Vec::new(),
            trouble: Vec::new(),
        };
        status.trouble = trouble(&status, &catalog, &alive, now);
        Ok(status)
    }

    async fn generation_status(
        &self,
        catalog: &Catalog,
        live: &Live,
        watermark: &Watermark,
        now: Time,
        limit: usize,
    ) -> Result<GenerationStatus, Fault> {
        let index = &live.index;
        let mut request = self.store.control.query(&index.id.violations_partition(), None);
        request["Limit"] = json!(limit);
        let rows: Rows =
            self.store.control.api.call("Query", &request).await.allow(FaultKind::Missing)?.unwrap_or_default();
        let example = |row| Violation {
            key: index.key_schema.key(row),
            reason: row.text(VIOLATION).unwrap_or_default().to_owned(),
        };
        let applied_through = watermark.applied_through(&index.id.index);
        Ok(GenerationStatus {
            id: index.id.clone(),
            state: catalog.state(&index.id),
            stale: live.generation.stale.map(|stale| stale.cause),
            table: index.table.clone(),
            applied_through,
            lag_ms: now.since(applied_through).as_millis() as u64,
            repairs_queued: watermark.owed.contains_key(&index.id.index),
            violations: rows.items.len() as u64,
            violation_examples: rows.items.iter().take(EXAMPLES).map(example).collect(),
        })
    }

    async fn job_statuses(&self, catalog: &Catalog) -> Result<Vec<JobStatus>, Fault> {
        let mut statuses = Vec::new();
        for job in self.jobs.list().await? {
            let is_relevant = job.indexes.is_empty() || job.indexes.iter().any(|id| catalog.live.contains_key(id));
            let is_news = job.result.as_ref().is_none_or(|result| !result.findings.is_empty());
            if is_relevant && is_news {
                statuses.push(JobStatus {
                    kind: job.work.name(),
                    progress: self.jobs.progress(&job).await?,
                    indexes: job.indexes,
                    on_lambda: job.on_lambda,
                    paused: job.paused,
                    expected_items: job.expected_items,
                    result: job.result,
                });
            }
        }
        Ok(statuses)
    }
}
