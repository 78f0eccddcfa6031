//! Runs a job in this process.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;
use xgsi_shared::api::Fault;

use super::{
    Job, Progress, Segment, Tally, Work,
    conclude::{Conclusion, NO_PROCESSOR},
    worker::Worker,
};
use crate::{Error, Processor, log_fault, refuse};

/// Pages in hand at once. The segments take turns, so that writes do not follow one partition.
const PAGES_IN_FLIGHT: usize = 6;
const STEP_TIME: Duration = Duration::from_secs(120);
const REPORT_INTERVAL: Duration = Duration::from_millis(200);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Passing faults in a row that a segment bears before the job stops, to be resumed later.
const FAILURES: u32 = 30;

/// Each segment as last saved.
type Board = RefCell<BTreeMap<u32, Segment>>;

impl Processor {
    /// Runs a job to its end from its checkpoints. `report` is called several times a second.
    pub async fn run_job(&self, job: &Job, report: &dyn Fn(&Job, &Progress)) -> Result<Tally, Error> {
        let (worker, turns, board) = (Worker::new(self, job, 1), Semaphore::new(PAGES_IN_FLIGHT), Board::default());
        let progress = || Progress::of(job, board.borrow().values());
        let segments = stream::iter(0..job.segments()).map(|number| self.run_segment(&worker, number, &turns, &board));
        // Only so many segments are open at once, since each may hold suspects.
        let scan = segments.buffer_unordered(job.width as usize * 2 + 1).try_collect::<()>();
        let attend = async {
            loop {
                report(job, &progress());
                tokio::time::sleep(REPORT_INTERVAL).await;
            }
        };
        // A repair must not depend on a processor that may be the very thing that is broken.
        let drain = async {
            loop {
                tokio::time::sleep(POLL_INTERVAL).await;
                if matches!(job.work, Work::Verify { repair: true, .. }) {
                    self.drain_rows(self.clock().after(STEP_TIME))
                        .await
                        .unwrap_or_else(|fault| log_fault("drain the queue", &fault));
                }
            }
        };
        futures::select_biased! { scanned = scan.fuse() => scanned?, () = attend.fuse() => {}, () = drain.fuse() => {} }
        let progress = progress();
        report(job, &progress);
        if !progress.is_scanned() {
            // Another process finished this job first, or took it over.
            return self.watch_job(job, report).await;
        }
        let mut first_miss = None;
        loop {
            match self.conclude(job, &progress).await? {
                Conclusion::Done => return Ok(progress.tally),
                Conclusion::NotBefore(time) => self.sleep_until(time).await,
                Conclusion::NoProcessor(patience)
                    if self.now().since(*first_miss.get_or_insert(self.now())) > patience =>
                {
                    return refuse(NO_PROCESSOR);
                }
                Conclusion::NoProcessor(_) => tokio::time::sleep(POLL_INTERVAL * 2).await,
            }
        }
    }

    async fn run_segment(
        &self,
        worker: &Worker<'_>,
        number: u32,
        turns: &Semaphore,
        board: &Board,
    ) -> Result<(), Fault> {
        let ((mut segment, mut revision), mut failures) = (worker.load(number).await?, 0);
        loop {
            board.borrow_mut().insert(number, segment.clone());
            if segment.is_done() {
                return Ok(());
            }
            let turn = turns.acquire().await;
            let stepped = worker.step(number, &mut segment, self.clock().after(STEP_TIME)).await;
            drop(turn);
            match stepped {
                Ok(Some(time)) => self.sleep_until(time).await,
                Ok(None) if worker.save(number, &segment, &mut revision).await? => failures = 0,
                Ok(None) => match self.reload(&worker.job.name, worker.job.run).await? {
                    Some(Job { result: None, .. }) => (segment, revision) = worker.load(number).await?,
                    _ => return Ok(()),
                },
                // One more try for any fault, since a generation may just have been dropped.
                Err(fault) if failures == 0 || fault.is_passing() && failures < FAILURES => {
                    failures += 1;
                    tokio::time::sleep(POLL_INTERVAL * failures).await;
                    self.catalog.refresh().await?;
                }
                Err(fault) => return Err(fault),
            }
        }
    }

    /// Waits for a job that others are running.
    pub async fn watch_job(&self, job: &Job, report: &dyn Fn(&Job, &Progress)) -> Result<Tally, Error> {
        loop {
            let progress = self.progress(job).await?;
            match self.reload(&job.name, job.run).await? {
                Some(Job { result: Some(tally), .. }) => {
                    return self.catalog.refresh().await.map(|_| tally).map_err(Error::from);
                }
                Some(Job { paused: Some(reason), .. }) => {
                    return refuse(format!("the job is paused: {reason}; `xgsi resume` goes on"));
                }
                Some(_) => report(job, &progress),
                None => return refuse("another command has started this job afresh; see `xgsi status`"),
            }
            tokio::time::sleep(POLL_INTERVAL * 2).await;
        }
    }
}
