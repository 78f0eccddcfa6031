//! Runs a job in this process.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use futures::{StreamExt, stream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use xgsi_core::{fault::Fault, time::Time};

use super::{
    Jobs,
    conclude::{Conclusion, NO_PROCESSOR},
    model::{Job, Progress, Segment, Tally},
    worker::Worker,
};
use crate::{Error, refuse, times::pause};

/// Pages in hand at once. The segments take turns, so that writes do not follow one partition.
const PAGES_IN_FLIGHT: usize = 6;
const STEP_TIME: Duration = Duration::from_secs(120);
/// How long a build waits for a watermark that stands still. A write that was given up is tried again sooner.
const STANDSTILL: Duration = Duration::from_secs(20 * 60);
const REPORT_INTERVAL: Duration = Duration::from_millis(200);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Passing faults in a row that a segment bears before the job stops, to be resumed later.
const FAILURES: u32 = 30;

/// What the segments of one run share.
struct LocalRun<'a> {
    worker: Worker<'a>,
    turns: Semaphore,
    /// Shared by the base table's segments until they are scanned. An index's wait for it, and so look up less.
    base_scan: tokio::sync::RwLock<()>,
    /// Each segment as last saved.
    board: RefCell<BTreeMap<u32, Segment>>,
    /// Ends the run between steps. A step that is dropped could not note its writes of unknown outcome.
    stop: CancellationToken,
}

impl Jobs {
    /// Runs a job to its end from its checkpoints. `report` is called several times a second.
    pub async fn run(&self, job: &Job, report: &dyn Fn(&Job, &Progress)) -> Result<Tally, Error> {
        let (base_scan, board, stop) = Default::default();
        let run = LocalRun {
            worker: Worker::new(self, job, 1),
            turns: Semaphore::new(PAGES_IN_FLIGHT),
            base_scan,
            board,
            stop,
        };
        let progress = || Progress::of(job, run.board.borrow().values());
        let scan = async {
            let _ends_the_run = run.stop.drop_guard_ref();
            let segments = stream::iter(0..job.segments())
                .map(async |number| self.run_segment(&run, number).await.inspect_err(|_| run.stop.cancel()));
            // Only so many segments are open at once, since each may hold suspects.
            segments.buffer_unordered(job.width as usize * 2 + 1).fold(Ok(()), async |all, one| all.and(one)).await
        };
        let attend = async {
            report(job, &progress());
            while pause(&run.stop, REPORT_INTERVAL).await {
                report(job, &progress());
            }
        };
        futures::join!(scan, attend).0.and(self.writer.note_uncertain().await)?;
        let progress = progress();
        report(job, &progress);
        if !progress.is_scanned() {
            // Another process finished this job first, or took it over.
            return self.watch(job, report).await;
        }
        let is_over = CancellationToken::new();
        let conclude = async { (self.conclude_in_time(job, &progress).await, is_over.cancel()).0 };
        let attend = async {
            while pause(&is_over, POLL_INTERVAL * 2).await {
                report(job, &progress);
            }
        };
        futures::join!(conclude, attend).0.map(|()| progress.tally)
    }

    /// Waits for what the conclusion needs, for as long as there is hope of it.
    async fn conclude_in_time(&self, job: &Job, progress: &Progress) -> Result<(), Error> {
        let (mut first_miss, mut moved) = (None, (Time(0), self.store.now()));
        loop {
            let (conclusion, now) = (self.conclude(job, progress).await?, self.store.now());
            match conclusion {
                Conclusion::Done => return Ok(()),
                Conclusion::NotBefore(time) => {
                    self.store.sleep_until(time).await;
                    continue;
                }
                Conclusion::NoProcessor(patience) if now.since(*first_miss.get_or_insert(now)) > patience => {
                    return refuse(NO_PROCESSOR);
                }
                Conclusion::NoProcessor(_) => {}
                Conclusion::Behind(through) if through <= moved.0 && now.since(moved.1) > STANDSTILL => {
                    return refuse(
                        "the index is behind the table and is not catching up, so it stays unserved; \
                         `xgsi status` gives the cause, and then run `xgsi apply` again: the backfill is saved",
                    );
                }
                Conclusion::Behind(through) => {
                    (first_miss, moved) = (None, if through > moved.0 { (through, now) } else { moved });
                    self.queue.ping(&*self.store.catalog.get().await?, true).await?;
                }
            }
            tokio::time::sleep(POLL_INTERVAL * 2).await;
        }
    }

    async fn run_segment(&self, run: &LocalRun<'_>, number: u32) -> Result<(), Fault> {
        let worker = &run.worker;
        let mut scanning = match number < worker.job.width {
            true => Some(run.base_scan.read().await),
            false => {
                drop(run.base_scan.write().await);
                None
            }
        };
        let Some(loaded) = run.stop.run_until_cancelled(worker.load(number)).await else { return Ok(()) };
        let ((mut segment, mut revision), mut failures) = (loaded?, 0);
        loop {
            run.board.borrow_mut().insert(number, segment.clone());
            scanning.take_if(|_| segment.scanned);
            if segment.is_done() {
                worker.segments_done.update(|done| done + 1);
                return Ok(());
            }
            let turn = run.turns.acquire().await;
            if run.stop.is_cancelled() {
                return Ok(());
            }
            let stepped = worker.step(number, &mut segment, self.store.clock().after(STEP_TIME)).await;
            drop(turn);
            match stepped {
                Ok(Some(time)) => drop(run.stop.run_until_cancelled(self.store.sleep_until(time)).await),
                Ok(None) if worker.save(number, &segment, &mut revision).await? => failures = 0,
                Ok(None) => match self.reload(&worker.job.name, worker.job.run).await? {
                    Some(Job { result: None, .. }) => (segment, revision) = worker.load(number).await?,
                    _ => {
                        run.stop.cancel();
                        return Ok(());
                    }
                },
                // One more try for any fault, since a generation may just have been dropped.
                Err(fault) if failures == 0 || fault.is_passing() && failures < FAILURES => {
                    failures += 1;
                    if pause(&run.stop, POLL_INTERVAL * failures).await {
                        self.store.catalog.refresh().await?;
                    }
                }
                Err(fault) => return Err(fault),
            }
        }
    }

    /// Waits for a job that others are running.
    pub async fn watch(&self, job: &Job, report: &dyn Fn(&Job, &Progress)) -> Result<Tally, Error> {
        loop {
            let progress = self.progress(job).await?;
            match self.reload(&job.name, job.run).await? {
                Some(Job { result: Some(tally), .. }) => {
                    return self.store.catalog.refresh().await.map(|_| tally).map_err(Error::from);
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
