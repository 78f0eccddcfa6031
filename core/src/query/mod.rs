//! Queries, as state machines that ask for requests and are given their answers.
//!
//! The Rust reader, the command line and `serve` each bring their own I/O to the same machine. Pages follow the
//! index's exact order, and following their cursors gives each entry once, whatever the shards and page sizes.

mod cursor;
mod error;
mod machine;
mod merge;
mod page;
mod span;

use self::error::invalid;
pub use self::{
    cursor::Cursor,
    error::QueryError,
    machine::{Machine, Next, Request},
    page::{Page, Pager, first_requests, served},
};
use crate::{Range, Value};

/// What to read. Values are finished keys, such as `STATUS#PENDING`, of the index's declared types.
///
/// ```
/// use xgsi_core::{Query, Range};
///
/// let dearest = Query::new("ByTag", "garden").equal("eu").range(Range::Ge(100.into())).descending().limit(10);
/// assert_eq!(dearest.limit, Some(10));
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Query {
    /// The index's name.
    pub index: String,
    /// Every part of the partition key.
    pub partition: Vec<Value>,
    /// The leading parts of the sort key.
    pub equal: Vec<Value>,
    /// A condition on the part after those.
    pub range: Option<Range>,
    /// Highest sort key first.
    pub descending: bool,
    /// The most entries to give.
    pub limit: Option<usize>,
    /// Where an earlier page ended.
    pub cursor: Option<Cursor>,
    /// Give whole base items, and leave out any that no longer yields its entry.
    pub fetch: bool,
    /// Answer even if the index may have missed changes.
    pub allow_stale: bool,
}

impl Query {
    /// Everything under one partition key, in ascending order.
    pub fn new(index: impl Into<String>, partition: impl Into<Value>) -> Self {
        Self { index: index.into(), partition: vec![partition.into()], ..Self::default() }
    }

    /// Adds the next part of a partition key that has several.
    pub fn partition(mut self, part: impl Into<Value>) -> Self {
        self.partition.push(part.into());
        self
    }

    /// Binds the next part of the sort key.
    pub fn equal(mut self, part: impl Into<Value>) -> Self {
        self.equal.push(part.into());
        self
    }

    /// Sets [`Query::range`](#structfield.range).
    pub fn range(self, range: Range) -> Self {
        Self { range: Some(range), ..self }
    }

    /// Reverses the order.
    pub fn descending(self) -> Self {
        Self { descending: true, ..self }
    }

    /// Gives at most this many entries.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Goes on from an earlier page's cursor.
    pub fn after(self, cursor: impl Into<Option<Cursor>>) -> Self {
        Self { cursor: cursor.into(), ..self }
    }

    /// Gives whole base items.
    pub fn fetch(self) -> Self {
        Self { fetch: true, ..self }
    }

    /// Accepts a stale index.
    pub fn allow_stale(self) -> Self {
        Self { allow_stale: true, ..self }
    }
}
