//! Jobs that scan the table: build, rescan, verify, and the fill of a native GSI.
//!
//! A job is cut into segments, and `Worker::step` takes one segment one page further. `local`
//! drives that in this process, and `remote` drives it from messages on the work queue.
//!
//! A checkpoint moves only past pages that are wholly done, and any page may be done twice. So a job can be killed at
//! any point, or run twice at once, and still cover every item.

mod audit;
mod backfill;
mod conclude;
mod find;
mod heal;
mod local;
mod model;
mod native;
mod remote;
mod repair;
mod verify;
mod worker;

use std::rc::Rc;

use xgsi_core::{IndexId, control::Stored, fault::Fault, table::Table, time::Time};

use self::model::{Rates, Segment};
pub use self::{
    model::{Findings, Job, Progress, Tally, Work},
    native::{Need, check_replication, native_attributes, native_need},
    worker::out_of_time,
};
use crate::{
    Error,
    aws::{Rate, Store},
    maintain::{UNREADABLE_RECORDS, Unreadable, Writer},
    queue::Queue,
    refuse,
};

/// The control table's partition with one row for each job.
const JOBS: &str = "job";
/// Enough that writes in scan order are spread over several partitions.
const MIN_WIDTH: u64 = 16;
const MAX_WIDTH: u64 = 256;
const SEGMENT_BYTES: u64 = 2 << 30;
/// The most unreadable records that one repair takes off the list, which keeps its row small.
const CLEARED_EXAMPLES: usize = 1000;

/// How to run a job. A rate that is not given gets a default that leaves the table room.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub max_reads: Option<Rate>,
    pub max_writes: Option<Rate>,
    pub on_lambda: bool,
    /// Segments in the scan, in place of a number that suits the table's size.
    pub segments: Option<u32>,
}

impl Options {
    /// A quarter of a table's capacity where that is set, and otherwise a small part of what a new
    /// on-demand table serves. Derived tables start at 4,000 writes a second, and get half.
    pub fn rates(&self, table: &Table, work: &Work, derived_writes: Option<f64>) -> Rates {
        let [reads, _] = table.capacity();
        let writes = match work {
            Work::IntoGsi { attributes, .. } => table.write_capacity_for(attributes).map_or(500.0, |units| units / 4.0),
            _ => derived_writes.unwrap_or(4000.0) / 2.0,
        };
        Rates {
            reads: self.max_reads.unwrap_or(Rate(Some(reads.map_or(2000.0, |units| units / 4.0).max(1.0)))),
            writes: self.max_writes.unwrap_or(Rate(Some(writes.max(1.0)))),
        }
    }
}

/// Opens, runs and concludes the jobs of one table.
pub struct Jobs {
    store: Store,
    queue: Queue,
    writer: Rc<Writer>,
}

impl Jobs {
    pub fn new(store: &Store, queue: &Queue, writer: &Rc<Writer>) -> Self {
        Self { store: store.clone(), queue: queue.clone(), writer: writer.clone() }
    }

    /// Every job in the control table, finished ones included.
    pub async fn list(&self) -> Result<Vec<Job>, Fault> {
        // One that a newer release opened is that release's business.
        Ok(self.store.control.rows(JOBS).await?.iter().filter_map(|row| Some(Stored::parse(row).ok()?.body)).collect())
    }

    /// Starts a job, or takes up the unfinished one that does the same. Nothing runs yet: pass it
    /// to [`Jobs::run`], or to [`Jobs::dispatch`].
    pub async fn open(&self, table: &Table, work: Work, indexes: Vec<IndexId>, options: Options) -> Result<Job, Error> {
        let catalog = self.store.catalog.refresh().await?;
        if options.on_lambda && !self.queue.reaches_a_processor(&catalog) {
            return refuse(
                "no Lambda with a work queue has reported for this table; deploy one and wait a minute, or leave out `--on lambda`",
            );
        }
        let live = Vec::from_iter(indexes.iter().filter_map(|id| catalog.live.get(id)));
        let derived_writes = match live.first() {
            Some(live) => {
                let derived = self.store.control.api.describe(&live.index.table).await?;
                derived.capacity()[1].or(derived.warm_capacity()[1])
            }
            None => None,
        };
        let width = (table.table_size_bytes / SEGMENT_BYTES).clamp(MIN_WIDTH, MAX_WIDTH) as u32;
        let unreadable = match work.is_repair() {
            true => self.store.control.list::<Unreadable>(UNREADABLE_RECORDS).await?,
            false => Vec::new(),
        };
        let new = Job {
            name: Job::name_for(&work, &indexes),
            run: self.store.clock().random(),
            width: options.segments.unwrap_or(width),
            rates: options.rates(table, &work, derived_writes),
            on_lambda: options.on_lambda,
            opened_at: self.store.now(),
            // By then every cached catalog by which these generations are not kept up has expired.
            start_at: if matches!(work, Work::Build { .. })
                || work.is_repair() && live.iter().any(|it| it.generation.stale.is_some())
            {
                self.store.now() + catalog.longest_window()
            } else {
                Time(0)
            },
            began_stale: indexes.iter().map(|id| catalog.live.get(id)?.generation.stale).collect(),
            began_unreadable: unreadable
                .into_iter()
                .take(CLEARED_EXAMPLES)
                .map(|row| (row.name, row.revision))
                .collect(),
            audited: match work {
                Work::Verify { sample: None, .. } => {
                    live.iter().filter(|it| it.index.totals_table.is_some()).map(|it| it.index.id.clone()).collect()
                }
                _ => Vec::new(),
            },
            expected_items: table.item_count,
            paused: None,
            result: None,
            work,
            indexes,
        };
        if !new.is_durable() {
            return Ok(new);
        }
        let can_go_on = |old: &Job| {
            old.result.is_none()
                && old.began_stale == new.began_stale
                && live.iter().all(|it| old.has_seen(&it.generation))
        };
        let take_up = |old: Option<Job>| {
            Some(match old.filter(can_go_on) {
                Some(old) => Job {
                    run: old.run,
                    width: old.width,
                    start_at: old.start_at,
                    began_unreadable: old.began_unreadable,
                    ..new.clone()
                },
                None => new.clone(),
            })
        };
        Ok(self.store.control.update(JOBS, &new.name, take_up).await?.unwrap_or(new))
    }

    /// The job's row as it is now; `None` if another run has replaced it.
    async fn reload(&self, name: &str, run: u64) -> Result<Option<Job>, Fault> {
        Ok(self.store.control.get::<Job>(JOBS, name).await?.map(|row| row.body).filter(|job| job.run == run))
    }

    async fn change_job(&self, job: &Job, change: impl Fn(&mut Job)) -> Result<(), Fault> {
        let change = |stored: Option<Job>| {
            let mut stored = stored.filter(|stored| stored.run == job.run && stored.result.is_none())?;
            change(&mut stored);
            Some(stored)
        };
        self.store.control.update(JOBS, &job.name, change).await.map(drop)
    }

    /// How far a job's checkpoints have come.
    pub async fn progress(&self, job: &Job) -> Result<Progress, Fault> {
        let rows = self.store.control.list::<Segment>(&job.partition()).await?;
        Ok(Progress::of(job, rows.iter().map(|row| &row.body)))
    }
}
