//! Random scenarios. `XGSI_SEEDS=0..100000` picks others, and `XGSI_TRACE=1` prints their calls.

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use xgsi_tests::sim::run_seed;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("XGSI_SEEDS") else { return 0..300 };
    match text.split_once("..") {
        Some((start, end)) => start.parse().unwrap()..end.parse().unwrap(),
        None => text.parse().map(|seed| seed..seed + 1).unwrap(),
    }
}

#[test]
fn every_index_ends_right_or_stale_for_a_true_cause() {
    let (seeds, failed) = (seeds(), parking_lot::Mutex::new(Vec::new()));
    let (next, right, stale, calls) =
        (AtomicU64::new(seeds.start), AtomicUsize::new(0), AtomicUsize::new(0), AtomicUsize::new(0));
    let work = || {
        while let Some(seed) =
            Some(next.fetch_add(1, Relaxed)).filter(|seed| *seed < seeds.end && failed.lock().len() < 5)
        {
            match std::panic::catch_unwind(|| run_seed(seed)) {
                Ok(outcome) => {
                    right.fetch_add(outcome.right, Relaxed);
                    stale.fetch_add(outcome.stale.len(), Relaxed);
                    calls.fetch_add(outcome.calls.len(), Relaxed);
                }
                Err(_) => failed.lock().push(seed),
            }
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get()).for_each(|_| drop(scope.spawn(work)))
    });
    assert!(
        failed.lock().is_empty(),
        "failed seeds: {:?}; replay one with XGSI_SEEDS=SEED XGSI_TRACE=1",
        failed.lock()
    );
    println!(
        "seeds {seeds:?}: {calls:?} requests; {right:?} generations right without repair, {stale:?} rightly stale"
    );
    assert!(right.into_inner() >= seeds.count() / 2, "too few seeds ended with an index to check");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..20 {
        assert!(run_seed(seed).calls == run_seed(seed).calls, "seed {seed}");
    }
}
