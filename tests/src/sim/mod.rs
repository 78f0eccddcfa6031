//! A deterministic simulation: the real processor on a virtual clock, over [`crate::cloud`].
//!
//! Everything random comes from one seed, and Tokio's paused clock jumps to the next timer, so a
//! seed replays exactly and a simulated day costs no time.

mod bouts;
mod deployment;
mod lag;
mod mishap;
mod network;
mod seed;
mod storm;
mod world;

pub use self::{
    deployment::{Deployment, Mode},
    network::{AGES, Call, Fate, Weather},
    seed::{Outcome, run_seed},
    world::{OPTIONS, World},
};

/// Runs a test on a virtual clock.
pub fn simulate<T>(test: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    tokio::task::LocalSet::new().block_on(&runtime.expect("a runtime"), test)
}
