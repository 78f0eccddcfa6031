//! The two things that run a processor: the Lambda [`Function`], and the [`Runner`] of `xgsi run`.
//!
//! A host brings records and messages, and acknowledges one only when all that it asks is written or noted. No request
//! is still running when an invocation returns, since Lambda then freezes the process.

mod bootstrap;
mod deployer;
mod event;
mod follower;
mod function;
mod inbox;
mod lag;
mod processor;
mod runner;
mod shard_reader;
mod upkeep;
mod watchdog;

pub use self::{
    bootstrap::bootstrap,
    deployer::deploy,
    event::{Event, Response},
    function::{Function, Wiring},
    runner::Runner,
};
