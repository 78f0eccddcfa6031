//! Runs a job from the work queue: each segment is a chain of short turns.

use std::time::Duration;

use xgsi_core::{catalog::Catalog, fault::Fault};
use xgsi_shared::internal::Deadline;

use super::{
    Jobs,
    conclude::{Conclusion, NO_PROCESSOR},
    model::{Job, Progress, Segment},
    worker::Worker,
};
use crate::{
    aws::{Pacer, log_fault},
    queue::Turn,
};

/// Short, since notes wait behind turns for the queue's few workers.
const TURN_TIME: Duration = Duration::from_secs(10);
/// How long a turn is held against duplicates. A message that comes back after a crash comes later than this.
const HOLD_TIME: Duration = Duration::from_secs(60);
/// A chain that fails this many turns in a row pauses its job. This bounds runaway chains, for
/// which Lambda's own loop detection is turned off.
const IDLE_TURNS: u32 = 20;
/// The watchdog restarts a chain that has been silent for this long past its hold.
const SILENCE: Duration = Duration::from_secs(600);

impl Jobs {
    /// Sends a turn for each unfinished segment. Any earlier chain for the segment ends at its next step.
    pub async fn dispatch(&self, job: &Job) -> Result<(), Fault> {
        self.restart_chains(&*self.store.catalog.get().await?, job, |_| true).await
    }

    /// Pauses the jobs on Lambda, or resumes them. Gives those that it changed.
    pub async fn set_paused(&self, paused: bool) -> Result<Vec<Job>, Fault> {
        let mut jobs = self.list().await?;
        jobs.retain(|job| job.on_lambda && job.result.is_none() && job.paused.is_some() != paused);
        for job in &jobs {
            self.change_job(job, |job| job.paused = paused.then(|| "`xgsi pause` was run".to_owned())).await?;
            if !paused {
                self.dispatch(job).await?;
            }
        }
        Ok(jobs)
    }

    pub async fn revive(&self, catalog: &Catalog) -> Result<(), Fault> {
        for job in self.list().await?.iter().filter(|job| job.on_lambda && job.result.is_none() && job.paused.is_none())
        {
            let is_silent = |segment: &Segment| {
                self.store.now().since(segment.held_until.max(job.opened_at)) > SILENCE + catalog.settle()
            };
            self.restart_chains(catalog, job, is_silent).await?;
        }
        Ok(())
    }

    async fn restart_chains(
        &self,
        catalog: &Catalog,
        job: &Job,
        wanted: impl Fn(&Segment) -> bool,
    ) -> Result<(), Fault> {
        let rows = self.store.control.list::<Segment>(&job.partition()).await?;
        let (fresh, mut turns) = (Segment::default(), Vec::new());
        let turn = |segment, number| Turn { job: job.name.clone(), run: job.run, segment, number }.content();
        for number in 0..job.segments() {
            let segment = rows.iter().find(|row| row.name == number.to_string()).map_or(&fresh, |row| &row.body);
            if !segment.is_done() && wanted(segment) {
                turns.push(turn(Some(number), segment.turn + 1));
            }
        }
        let segments = || rows.iter().map(|row| &row.body);
        if Progress::of(job, segments()).is_scanned() && segments().all(&wanted) {
            turns.push(turn(None, 0));
        }
        self.queue.send(catalog, &turns, job.start_at.since(self.store.now())).await
    }

    /// On success the turn is spent: its successor is sent, or its chain has ended.
    pub async fn take_turn(&self, turn: &Turn, cutoff: Deadline) -> Result<(), Fault> {
        let job = self.reload(&turn.job, turn.run).await?;
        let Some(job) = job.filter(|job| job.on_lambda && job.result.is_none() && job.paused.is_none()) else {
            return Ok(());
        };
        let catalog = self.store.catalog.get().await?;
        let mut progress = self.progress(&job).await?;
        if let Some(number) = turn.segment.filter(|number| *number < job.segments()) {
            // Shares are of the stage's unfinished segments, which only get fewer, so they never add up to more than the whole.
            let worker = Worker::new(self, &job, job.open_segments(progress.segments_done) - progress.segments_done);
            worker.segments_done.set(progress.segments_done);
            if !self.work_turn(&catalog, &worker, turn, number, cutoff).await? {
                return Ok(());
            }
            progress = self.progress(&job).await?;
        }
        if !progress.is_scanned() {
            return Ok(());
        }
        let again = |number| [Turn { segment: None, number, ..turn.clone() }.content()];
        match self.conclude(&job, &progress).await? {
            Conclusion::Done => Ok(()),
            Conclusion::NotBefore(time) => self.queue.send(&catalog, &again(0), time.since(self.store.now())).await,
            Conclusion::Behind(_) => self.queue.send(&catalog, &again(0), TURN_TIME).await,
            Conclusion::NoProcessor(_) if turn.segment.is_some() || turn.number < 3 => {
                self.queue.send(&catalog, &again(turn.segment.map_or(turn.number + 1, |_| 0)), TURN_TIME).await
            }
            Conclusion::NoProcessor(_) => self.change_job(&job, |job| job.paused = Some(NO_PROCESSOR.to_owned())).await,
        }
    }

    /// Works on a segment for one turn. Gives whether the segment is done.
    async fn work_turn(
        &self,
        catalog: &Catalog,
        worker: &Worker<'_>,
        turn: &Turn,
        number: u32,
        cutoff: Deadline,
    ) -> Result<bool, Fault> {
        let (mut segment, mut revision) = worker.load(number).await?;
        let is_duplicate =
            turn.number < segment.turn || turn.number == segment.turn && self.store.now() < segment.held_until;
        if segment.is_done() || is_duplicate {
            return Ok(segment.is_done());
        }
        (segment.turn, segment.held_until) = (turn.number, self.store.now() + HOLD_TIME);
        segment.idle_turns += 1;
        if segment.idle_turns > IDLE_TURNS {
            segment.idle_turns = 0;
            let reason = "a segment failed 20 times in a row; the function's log has the cause";
            self.change_job(worker.job, |job| job.paused = Some(reason.to_owned())).await?;
            return worker.save(number, &segment, &mut revision).await.map(|_| false);
        }
        let (end, mut delay) = (self.store.clock().after(TURN_TIME).min(cutoff), Duration::ZERO);
        let debt = || worker.reads.debt().max(worker.writes.debt());
        let pacers = [&worker.reads, &worker.writes];
        pacers.iter().zip(segment.slowed_to).for_each(|(pacer, rate)| pacer.resume(rate));
        loop {
            segment.slowed_to = pacers.map(Pacer::slowed_to);
            if !worker.save(number, &segment, &mut revision).await? {
                return Ok(false);
            }
            if segment.is_done() {
                return Ok(true);
            }
            if !delay.is_zero() || self.store.clock().left(end) <= debt() {
                break;
            }
            match worker.step(number, &mut segment, cutoff).await {
                Ok(wait) => {
                    (segment.idle_turns, delay) = (0, wait.map_or(Duration::ZERO, |time| time.since(self.store.now())))
                }
                Err(fault) => {
                    log_fault("finish a page", &fault);
                    delay = TURN_TIME / 5 * segment.idle_turns.max(1);
                }
            }
        }
        // The next turn starts with no debt, so this one's is waited out on the queue.
        let next = Turn { number: turn.number + 1, ..turn.clone() };
        self.queue.send(catalog, &[next.content()], delay.max(debt())).await.map(|()| false)
    }
}
