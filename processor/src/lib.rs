//! Keeps xgsi's indexes: the write, note, recheck protocol, and everything that runs it.
//!
//! The modules below are in order, and each uses only those before it. `docs/architecture.md` is the tour.
//!
//! All I/O and time come from [`aws::Services`], so the same code runs in Lambda, in the command line and in the
//! simulator. Futures here are not `Send`, and dropping a call stops all of its requests.

mod times;

pub mod aws;

pub mod queue;

pub mod maintain;

pub mod health;

pub mod job;

pub mod admin;

pub mod host;

use xgsi_core::fault::Fault;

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

pub(crate) fn refuse<T>(reason: impl Into<String>) -> Result<T, Error> {
    Err(Error::Refused(reason.into()))
}
