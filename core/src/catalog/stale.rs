//! Why an index may have missed changes.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why changes may have been lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "`Display` explains each")]
pub enum Cause {
    TableReplaced,
    StreamReplaced,
    RecordsTrimmed,
    RecordsDiscarded,
    RecordsUnread,
    NoProcessor,
    NotesExpired,
    DeadLetters,
    ControlReplaced,
    DerivedReplaced,
    RecordsUnreadable,
    ProcessorTooOld,
}

impl fmt::Display for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::TableReplaced => "the table was deleted and made again",
            Self::StreamReplaced => "the table's stream was turned off or replaced",
            Self::RecordsTrimmed => "stream records were trimmed before they were read",
            Self::RecordsDiscarded => "Lambda discarded stream records",
            Self::RecordsUnread => "stream records lay unread for a day",
            Self::NoProcessor => "no processor ran for a day",
            Self::NotesExpired => "the work queue lay unread until its messages expired",
            Self::DeadLetters => "messages on the work queue could not be processed",
            Self::ControlReplaced => "the control table was lost and restored",
            Self::DerivedReplaced => "its own table was deleted, made again or restored",
            Self::RecordsUnreadable => "stream records could not be read",
            Self::ProcessorTooOld => "a processor that ran was too old to read its definition",
        })
    }
}

/// A finding that changes may have been lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredStale", into = "StoredStale")]
pub struct Stale {
    /// Why.
    pub cause: Cause,
    /// New with each finding, so that a repair clears only the one that it began after.
    pub mark: u64,
}

/// The first release refuses a whole catalog for a cause that it does not know, so `cause` is always one of its own.
#[derive(Serialize, Deserialize)]
struct StoredStale {
    cause: Cause,
    mark: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    exactly: Option<serde_json::Value>,
}

impl From<Stale> for StoredStale {
    fn from(Stale { cause, mark }: Stale) -> Self {
        let nearest = match cause {
            Cause::ControlReplaced | Cause::DerivedReplaced => Cause::TableReplaced,
            Cause::RecordsUnreadable | Cause::ProcessorTooOld => Cause::RecordsDiscarded,
            first => first,
        };
        Self { cause: nearest, mark, exactly: (nearest != cause).then(|| serde_json::json!(cause)) }
    }
}

impl From<StoredStale> for Stale {
    fn from(StoredStale { cause, mark, exactly }: StoredStale) -> Self {
        Self { cause: exactly.and_then(|exactly| serde_json::from_value(exactly).ok()).unwrap_or(cause), mark }
    }
}
