//! Failed calls, sorted by what the caller should do next.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, de::IgnoredAny};

use crate::printable;

/// What a failure means for the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// Too many requests; nothing was done. Try again later.
    Throttled,
    /// The request never left, as when there are no credentials.
    Unsent,
    /// A time-out, a reset or a 5xx answer: a write may have been applied, or may yet be.
    Unknown,
    /// No such table, stream, shard or queue.
    Missing,
    /// A condition failed, or the resource exists or is busy.
    Conflict,
    /// The credentials are bad, or may not do this.
    Denied,
    /// The stream no longer holds the records asked for.
    Trimmed,
    /// The shard iterator is too old.
    Expired,
    /// The request is invalid, and would be again.
    Rejected,
    /// What came back cannot be read by this release.
    Unreadable,
}

/// A failed call.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{operation} failed: {}: {}", printable(code), printable(message))]
pub struct Fault {
    /// What it means.
    pub kind: FaultKind,
    /// The AWS operation.
    pub operation: &'static str,
    /// AWS's error code. Safe to log.
    pub code: String,
    /// The explanation. It can quote an item's values, so logs take [`Fault::safe_message`].
    pub message: String,
    /// The table that the request named.
    pub table: Option<Box<str>>,
    /// AWS's id for the request, if it answered.
    pub request_id: Option<Box<str>>,
}

impl Fault {
    /// A fault that xgsi itself found.
    pub fn new(kind: FaultKind, operation: &'static str, message: impl Into<String>) -> Self {
        Self { kind, operation, code: format!("{kind:?}"), message: message.into(), table: None, request_id: None }
    }

    /// A fault from another library's error, with all of its causes.
    pub fn caused_by(kind: FaultKind, operation: &'static str, error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |error| error.source());
        Self::new(kind, operation, causes.map(ToString::to_string).dedup().join(": "))
    }

    /// The fault that an error response stands for.
    pub fn answered(operation: &'static str, status: u16, code: &str, message: &str) -> Self {
        let kind = match code {
            "ProvisionedThroughputExceededException"
            | "ThrottlingException"
            | "RequestLimitExceeded"
            | "LimitExceededException"
            | "RequestThrottled"
            | "ReplicatedWriteConflictException"
            | "TransactionConflictException" => FaultKind::Throttled,
            "ResourceNotFoundException" | "QueueDoesNotExist" | "AWS.SimpleQueueService.NonExistentQueue" => {
                FaultKind::Missing
            }
            "ConditionalCheckFailedException" | "ResourceInUseException" => FaultKind::Conflict,
            "AccessDeniedException" | "UnrecognizedClientException" | "InvalidSignatureException" => FaultKind::Denied,
            "ExpiredTokenException" | "MissingAuthenticationTokenException" => FaultKind::Denied,
            "TrimmedDataAccessException" => FaultKind::Trimmed,
            "ExpiredIteratorException" => FaultKind::Expired,
            _ => match status {
                401 | 403 => FaultKind::Denied,
                429 => FaultKind::Throttled,
                408 | 500.. => FaultKind::Unknown,
                _ => FaultKind::Rejected,
            },
        };
        Self { code: code.to_owned(), ..Self::new(kind, operation, message) }
    }

    /// The same, with the table that its request named.
    pub fn of_request(self, body: &[u8]) -> Self {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Named {
            table_name: Option<Box<str>>,
            #[serde(default)]
            request_items: BTreeMap<Box<str>, IgnoredAny>,
        }
        let named = serde_json::from_slice::<Named>(body).ok();
        Self { table: named.and_then(|it| it.table_name.or(it.request_items.into_keys().next())), ..self }
    }

    /// The message, unless it is of a kind that can quote an item: a complaint about a request's or a row's content.
    pub fn safe_message(&self) -> Option<&str> {
        (!matches!(self.kind, FaultKind::Rejected | FaultKind::Unreadable)).then_some(&self.message)
    }

    /// Whether the same request could succeed in a moment.
    pub fn is_passing(&self) -> bool {
        matches!(self.kind, FaultKind::Throttled | FaultKind::Unknown)
    }
}

/// Turns one expected kind of fault into `None`.
pub trait Allow<T> {
    /// `Ok(None)` for a fault of this kind.
    fn allow(self, kind: FaultKind) -> Result<Option<T>, Fault>;
}

impl<T> Allow<T> for Result<T, Fault> {
    fn allow(self, kind: FaultKind) -> Result<Option<T>, Fault> {
        match self {
            Err(fault) if fault.kind == kind => Ok(None),
            other => other.map(Some),
        }
    }
}
