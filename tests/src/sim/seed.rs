//! What a seed plays: a storm, a series of bouts, or a spell of lag.

use fastrand::Rng;
use xgsi_core::catalog::Cause;

use super::{Call, Mode, World, bouts, lag, simulate, storm};

/// What a seed that passed went through.
pub struct Outcome {
    pub calls: Vec<Call>,
    /// Generations that were found equal to the oracle before any repair.
    pub right: usize,
    pub stale: Vec<Cause>,
}

fn print(call: &Call) {
    eprintln!("{} {} {} {:?} {}", call.at, call.caller, call.operation, call.fate, call.text());
}

/// Prints what happened in a world, if its seed fails and `XGSI_TRACE` is set.
struct Trace<'a>(&'a World);

impl Drop for Trace<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() && std::env::var_os("XGSI_TRACE").is_some() {
            self.0.take_calls().iter().for_each(print);
            for shard in &self.0.state().cloud.stream.shards {
                shard.records.iter().for_each(|(at, record)| eprintln!("{} application {record}", at.0));
            }
        }
    }
}

/// Panics if the seed finds a fault.
pub fn run_seed(seed: u64) -> Outcome {
    simulate(async {
        let rng = &mut Rng::with_seed(!seed);
        let others = [Mode::Runners(1), Mode::Runners(2), Mode::LambdaWithoutQueue];
        let mode = others.get(rng.usize(..12)).copied().unwrap_or(Mode::Lambda);
        let is_bouts = mode == Mode::Lambda && rng.u8(..3) == 0;
        let settles: &[u64] = match mode {
            Mode::Lambda if is_bouts => &[4, 8],
            Mode::Lambda => &[4, 8, 60],
            _ => &[4],
        };
        let mut world = World::new(seed, settles[rng.usize(..settles.len())]);
        world.heals = rng.bool();
        // No two clocks, AWS's included, differ by more than `settle / 8`.
        let spread = world.settle.as_millis() as i64 / 8;
        let earliest = rng.i64(-spread..=0);
        world.state().skew = earliest..=earliest + spread;
        let _trace = Trace(&world);
        let outcome = if is_bouts {
            bouts::play(&world).await
        } else if rng.u8(..6) == 0 {
            lag::play(&world, mode, rng).await
        } else {
            storm::play(&world, mode, rng).await
        };
        if std::env::var_os("XGSI_TRACE").is_some() {
            outcome.calls.iter().for_each(print);
        }
        outcome
    })
}
