//! Runs a job while showing how far it has come: a bar on a terminal, and plain lines elsewhere.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::Result;
use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressStyle};
use xgsi_core::time::Time;
use xgsi_processor::{
    admin::Operator,
    job::{Job, Progress, Tally, Work},
};
use xgsi_shared::internal::{Clock, SystemClock};

use crate::output::{count, note};

const LINE_INTERVAL: Duration = Duration::from_secs(5);
const BAR_STEPS: f64 = 1000.0;

/// How much of a job is done, from 0 to 1. DynamoDB's count of items can be hours old.
pub fn fraction(progress: &Progress, expected_items: u64) -> f64 {
    let by_segments = f64::from(progress.segments_done) / f64::from(progress.segments.max(1));
    let by_items = if expected_items == 0 { 0.0 } else { progress.tally.items as f64 / expected_items as f64 };
    by_segments.max(by_items.min(0.99))
}

struct Display {
    bar: ProgressBar,
    /// When the count first moved, and what it was. A resumed job starts part of the way in.
    start: Cell<Option<(Instant, u64)>>,
    printed_at: Cell<Instant>,
    settle: Duration,
}

impl Display {
    fn new(settle: Duration) -> Result<Self> {
        let bar = ProgressBar::new(BAR_STEPS as u64).with_style(ProgressStyle::with_template("{bar:24} {wide_msg}")?);
        Ok(Self { bar, settle, start: Cell::default(), printed_at: Cell::new(Instant::now()) })
    }

    fn describe(&self, job: &Job, progress: &Progress) -> String {
        let (items, done) = (progress.tally.items, fraction(progress, job.expected_items));
        self.start.set(self.start.get().or((items > 0).then(|| (Instant::now(), items))));
        let rate = self
            .start
            .get()
            .map_or(0.0, |(at, first)| items.saturating_sub(first) as f64 / at.elapsed().as_secs_f64().max(0.1));
        let seconds_until = |time: Time| time.since(SystemClock.now()).as_secs_f64().ceil();
        let (to_start, to_settle) = (seconds_until(job.start_at), seconds_until(progress.touched_at + self.settle));
        let outlook = match job.work {
            _ if to_start > 0.0 => format!("waiting {to_start} s for every processor to learn of it"),
            Work::Build { .. } if progress.is_scanned() && to_settle > 0.0 => {
                format!("waiting {to_settle} s for the last writes to settle")
            }
            Work::Build { .. } if progress.is_scanned() => "waiting for a processor to catch up".to_owned(),
            _ if progress.suspects > 0 => {
                format!("watching {}", count(progress.suspects as u64, "suspect entry", "suspect entries"))
            }
            _ if items == 0 => "starting".to_owned(),
            _ => match Duration::try_from_secs_f64(items as f64 * (1.0 - done) / done / rate) {
                Ok(left) => format!("{} a second, about {} left", HumanCount(rate as u64), HumanDuration(left)),
                Err(_) => format!("{} a second", HumanCount(rate as u64)),
            },
        };
        format!("{}: {:.0}%, {} items, {outlook}", job.work.name(), done * 100.0, HumanCount(items))
    }

    fn update(&self, job: &Job, progress: &Progress) {
        let text = self.describe(job, progress);
        if !self.bar.is_hidden() {
            self.bar.set_position((fraction(progress, job.expected_items) * BAR_STEPS) as u64);
            self.bar.set_message(text);
        } else if self.printed_at.get().elapsed() >= LINE_INTERVAL {
            self.printed_at.set(Instant::now());
            note(&text);
        }
    }
}

/// Runs the job where it was opened to run. Gives `None` if it is left running on Lambda.
pub async fn carry_out(operator: &Operator, job: &Job, no_wait: bool) -> Result<Option<Tally>> {
    if job.on_lambda {
        operator.jobs.dispatch(job).await?;
        if no_wait {
            note("The job is running on Lambda; `xgsi status` shows how far it has come.");
            return Ok(None);
        }
    }
    note(&format!("Scanning with at most {} read and {} write units a second.", job.rates.reads, job.rates.writes));
    let display = Display::new(operator.store.catalog.get().await?.settle())?;
    let report = |job: &Job, progress: &Progress| display.update(job, progress);
    let tally =
        if job.on_lambda { operator.jobs.watch(job, &report).await } else { operator.jobs.run(job, &report).await };
    display.bar.finish_and_clear();
    Ok(Some(tally?))
}
