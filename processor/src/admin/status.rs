//! The state of every index, and what to do next.

use std::{rc::Rc, time::Duration};

use futures::future::try_join_all;
use serde::Serialize;
use serde_json::json;
use xgsi_core::{
    IndexId,
    catalog::{Catalog, Cause, Live, State},
    entry::VIOLATION,
    fault::{Allow, Fault, FaultKind},
    rows::Rows,
    time::Time,
};

use super::{estimate::Violation, leftovers::Leftover};
use crate::{
    aws::Store,
    health::{Heartbeat, heartbeats, unread_since},
    job::{Jobs, Progress, Tally},
    maintain::UNREADABLE_RECORDS,
    times::{SCHEDULE, SIGN_SLACK},
};

/// A Lambda cannot see records that its mapping has yet to poll for.
const LAMBDA_POLL: Duration = Duration::from_secs(2);
const EXAMPLES: usize = 3;

#[derive(Debug, Serialize)]
pub struct Status {
    pub table: String,
    pub settle_seconds: u64,
    /// Processes that are reading the table's stream.
    pub processors: usize,
    /// Every change before this has reached the indexes, as far as the processors can tell.
    pub caught_up_at: Time,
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
    /// Queued repairs included.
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

fn remedy(catalog: &Catalog, live: &Live, cause: Cause) -> String {
    let name = &live.index.id.index;
    let has_stream = catalog.source.as_ref().is_some_and(|source| source.stream.is_some());
    let first = match cause {
        _ if !has_stream => "turn on the table's stream with NEW_AND_OLD_IMAGES, point the processor at it, then ",
        Cause::TableReplaced | Cause::StreamReplaced => "see that the processor reads the new stream, then ",
        Cause::ProcessorTooOld => "deploy the function or start `xgsi run` from this release, then ",
        _ => "",
    };
    if catalog.can_maintain(live) && live.generation.is_repairable() {
        format!("{first}run `xgsi verify {name} --repair`")
    } else {
        format!("{first}run `xgsi apply`, and then `xgsi drop {name} --generation {}`", live.index.id.generation)
    }
}

/// Since when the stream or the queue has had something waiting that no Lambda has taken.
fn standstills(catalog: &Catalog, now: Time) -> Vec<(Time, &'static str)> {
    let Some(source) = &catalog.source else { return Vec::new() };
    // The watchdog pings the queue every minute.
    let queue_since = source.queue.as_ref().map(|_| source.queue_at + SIGN_SLACK);
    let both = [(unread_since(source), "the stream has lain unread"), (queue_since, "the work queue has lain unread")];
    both.into_iter()
        .filter_map(|(since, what)| Some((since.filter(|since| now.since(*since) > SCHEDULE)?, what)))
        .collect()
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
        let now = self.store.now();
        let (reading, astray): (Vec<_>, Vec<_>) = heartbeats
            .iter()
            .filter(|it| it.is_alive(&catalog, now))
            .partition(|it| catalog.source.as_ref().is_some_and(|source| it.reads(source)));
        let generations =
            catalog.live.values().map(|live| self.generation_status(&catalog, live, &heartbeats, violation_limit));
        // The sandbox that answered last need not be the one that is furthest behind.
        let lags = reading.iter().filter(|it| it.is_recent(&catalog, now)).map(|it| Duration::from_millis(it.lag_ms));
        let lambda_lag = lags.max().unwrap_or_default() + LAMBDA_POLL;
        let mut status = Status {
            table: self.store.control.base.to_string(),
            settle_seconds: catalog.settle().as_secs(),
            processors: reading.len(),
            caught_up_at: reading
                .iter()
                .map(|it| it.caught_up_at.unwrap_or(it.at - lambda_lag))
                .max()
                .unwrap_or_default(),
            generations: try_join_all(generations).await?,
            jobs: self.job_statuses(&catalog).await?,
            unreadable_records: self.store.control.rows(UNREADABLE_RECORDS).await?.len() as u64,
            leftovers: Vec::new(),
            trouble: Vec::new(),
        };
        if reading.is_empty() && !catalog.live.is_empty() {
            status.trouble.push(match astray.is_empty() {
                true => "no processor is running; deploy the Lambda or start `xgsi run`".to_owned(),
                false => {
                    "no processor reads the table's present stream; deploy again with the new stream's ARN".to_owned()
                }
            });
        }
        for (since, what) in standstills(&catalog, now) {
            let waited = now.since(since);
            status.caught_up_at = status.caught_up_at.min(since);
            status.generations.iter_mut().for_each(|it| it.lag_ms = it.lag_ms.max(waited.as_millis() as u64));
            status.trouble.push(format!(
                "{what} for {} s; check that the function's mapping for it is enabled",
                waited.as_secs()
            ));
        }
        for (live, generation) in catalog.live.values().zip(&status.generations) {
            let id = &generation.id;
            let stale = generation
                .stale
                .map(|cause| format!("{id} is stale, because {cause}; {}", remedy(&catalog, live, cause)));
            let lagging = (Duration::from_millis(generation.lag_ms) > catalog.settle() * 5).then(|| {
                format!(
                    "{id} is {} s behind; check that table {} exists and has capacity",
                    generation.lag_ms / 1000,
                    generation.table
                )
            });
            let violating = (generation.violations > 0 && generation.state != State::Retired)
                .then(|| format!("{id} has items that cannot be indexed; `xgsi inspect --key KEY` explains one"));
            status.trouble.extend(stale.into_iter().chain(lagging).chain(violating));
        }
        let paused = status.jobs.iter().filter_map(|job| {
            Some(format!("a {} job is paused: {}; run `xgsi resume`", job.kind, job.paused.as_ref()?))
        });
        status.trouble.extend(paused);
        if status.unreadable_records > 0 {
            status.trouble.push("some stream records could not be read; run `xgsi verify --repair`".to_owned());
        }
        let unreadable = catalog.unreadable.iter();
        status.trouble.extend(
            unreadable.map(|id| format!("{id} is defined in a way that this release cannot read; upgrade xgsi")),
        );
        Ok(status)
    }

    async fn generation_status(
        &self,
        catalog: &Catalog,
        live: &Live,
        heartbeats: &[Heartbeat],
        limit: usize,
    ) -> Result<GenerationStatus, Fault> {
        let (index, now) = (&live.index, self.store.now());
        let mut request = self.store.control.query(&index.id.violations_partition(), None);
        request["Limit"] = json!(limit);
        let rows: Rows =
            self.store.control.api.call("Query", &request).await.allow(FaultKind::Missing)?.unwrap_or_default();
        let example = |row| Violation {
            key: index.key_schema.key(row),
            reason: row.text(VIOLATION).unwrap_or_default().to_owned(),
        };
        let lag =
            heartbeats.iter().map(|heartbeat| heartbeat.lag(catalog, &index.id.index, now)).max().unwrap_or_default();
        Ok(GenerationStatus {
            id: index.id.clone(),
            state: catalog.state(&index.id),
            stale: live.generation.stale.map(|stale| stale.cause),
            table: index.table.clone(),
            lag_ms: lag.as_millis() as u64,
            repairs_queued: heartbeats
                .iter()
                .filter_map(|it| it.behind.get(&index.id.index))
                .any(|behind| now < behind.until),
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
