//! Failed calls, sorted by what the caller should do next.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, de::IgnoredAny};

use crate::{Item, printable};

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
    /// For a conditional request that was turned down, one for each of its writes.
    pub reasons: Box<[Reason]>,
}

/// Why one write of a conditional request was not made.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Reason {
    code: Option<Box<str>>,
    /// The stored row, if its condition failed and it exists.
    pub item: Option<Item>,
}

impl Reason {
    /// Whether its condition failed.
    pub fn is_unmet(&self) -> bool {
        self.code.as_deref() == Some("ConditionalCheckFailed")
    }

    /// Whether another request was writing its row.
    pub fn is_contended(&self) -> bool {
        self.code.as_deref() == Some("TransactionConflict")
    }

    /// Whether its row's table or partition had no capacity left.
    pub fn is_throttled(&self) -> bool {
        matches!(
            self.code.as_deref(),
            Some("ThrottlingError" | "ProvisionedThroughputExceeded" | "RequestLimitExceeded")
        )
    }
}

/// Leaves the row out, since faults end up in logs.
impl std::fmt::Debug for Reason {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.code.fmt(formatter)
    }
}

impl Fault {
    /// A fault that xgsi itself found.
    pub fn new(kind: FaultKind, operation: &'static str, message: impl Into<String>) -> Self {
        Self {
            kind,
            operation,
            code: format!("{kind:?}"),
            message: message.into(),
            table: None,
            request_id: None,
            reasons: Box::default(),
        }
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

    /// The same, with what the body of the error response says of each write.
    pub fn with_reasons(self, body: &[u8]) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "PascalCase")]
        struct Body {
            cancellation_reasons: Option<Box<[Reason]>>,
            item: Option<Item>,
        }
        let body = || serde_json::from_slice::<Body>(body).unwrap_or_default();
        let lone = |code: &str, item| Box::from([Reason { code: Some(code.into()), item }]);
        let reasons = match self.code.as_str() {
            "ConditionalCheckFailedException" => {
                return Self { reasons: lone("ConditionalCheckFailed", body().item), ..self };
            }
            "TransactionConflictException" => return Self { reasons: lone("TransactionConflict", None), ..self },
            "TransactionCanceledException" => body().cancellation_reasons.unwrap_or_default(),
            _ => return self,
        };
        let kind = if reasons.iter().any(|reason| reason.is_unmet() || reason.is_contended()) {
            FaultKind::Conflict
        } else if reasons.is_empty() || reasons.iter().any(Reason::is_throttled) {
            FaultKind::Throttled
        } else {
            FaultKind::Rejected
        };
        Self { kind, reasons, ..self }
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
