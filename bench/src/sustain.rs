//! The rate that one `xgsi run` keeps up with, rechecks and all.

use std::time::{Duration, Instant};

use xgsi_shared::internal::{Clock, SystemClock};

use crate::{
    report::{GOALS, header, median, row},
    rig::Rig,
    traffic::{KINDS, Traffic},
};

/// Seconds before the first notes fall due: the default `settle`.
const SETTLE: usize = 60;
/// Seconds between a runner's looks at its queue, by which a level one varies.
const DRAIN_INTERVAL: f64 = 3.0;
/// Seconds of lag at which the run is given up, since unread records take memory.
const HOPELESS: f64 = 30.0;

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is no whole number")))
}

pub fn minutes() -> u64 {
    setting("XGSI_BENCH_MINUTES", 5) as u64
}

/// How many seconds the oldest due note has waited.
fn wait(rig: &Rig) -> f64 {
    let cloud = rig.server.cloud.lock();
    let oldest = cloud.queued_rows().into_iter().chain(cloud.queue.next_due()).min();
    oldest.map_or(0.0, |due| SystemClock.now().since(due).as_secs_f64())
}

pub async fn run() {
    let (rate, minutes) = (setting("XGSI_BENCH_RATE", 5000), minutes());
    assert!(minutes >= 2, "XGSI_BENCH_MINUTES must be at least 2, since no note is due in the first");
    header(&format!("One `xgsi run`, offered {rate} changes a second for {minutes} minutes ({KINDS})"), GOALS);
    let mut traffic = Traffic::new(100_000, rate).await;
    let _runner = traffic.rig.warm_runner().await;
    let (began, mut worst, mut waits) = (Instant::now(), 0.0_f64, Vec::new());
    while began.elapsed() < Duration::from_mins(minutes) && worst < HOPELESS {
        worst = worst.max(traffic.tick().await);
        if began.elapsed().as_secs() as usize > SETTLE + waits.len() {
            waits.push(wait(&traffic.rig));
        }
    }
    let seconds = began.elapsed().as_secs_f64();
    row("Changes a second", &[traffic.applied() as f64 / seconds, 5000.0, 20_000.0]);
    row("Worst true lag (s)", &[worst]);
    if worst >= HOPELESS {
        return println!("\nNot sustained: given up after {seconds:.0} s, for its lag.");
    }
    let third = waits.len() / 3;
    let [first, last] = [&waits[..third], &waits[third * 2..]].map(|part| median(part.iter().copied()));
    row("Wait of the oldest due note, median of the first third (s)", &[first]);
    row("The same, of the last third (s)", &[last]);
    println!("\nThe queue {}.", if last <= first + DRAIN_INTERVAL { "stayed level" } else { "grew: not sustained" });
}
