//! Keeps xgsi's indexes: the write, note, recheck protocol, and everything that runs it.
//!
//! All I/O goes through [`Services`], three narrow transports and a clock, so the same code runs in
//! Lambda, in the command line and in the simulator. `docs/architecture.md` is the tour.
//!
//! Futures here are not `Send`, and dropping a call stops all of its requests.

mod bulk;
mod follow;
pub mod function;
pub mod heartbeat;
mod inbox;
pub mod job;
pub mod lambda;
pub mod lifecycle;
pub mod message;
pub mod metrics;
mod own_tables;
mod pacer;
mod processor;
mod protocol;
mod queue;
pub mod record;
mod services;
mod staleness;
mod times;
mod watchdog;

use xgsi_shared::api::Fault;

pub use self::{
    processor::{DEFAULT_BASE_READS, Processor, Role},
    protocol::Drift,
    services::{Services, behavior_version},
};

/// Why an operator's request was not carried out.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// AWS refused, or could not be reached.
    #[error(transparent)]
    Aws(#[from] Fault),
    /// xgsi will not do this. The text gives the cause and the remedy.
    #[error("{0}")]
    Refused(String),
}

fn refuse<T>(reason: impl Into<String>) -> Result<T, Error> {
    Err(Error::Refused(reason.into()))
}

/// Logs a fault by its code alone, since its message can quote an item.
fn log_fault(doing: &'static str, fault: &Fault) {
    tracing::warn!(operation = fault.operation, code = fault.code, kind = ?fault.kind, "could not {doing}");
}
