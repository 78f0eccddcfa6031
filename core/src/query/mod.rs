//! Queries, as state machines that ask for requests and are given their answers.
//!
//! The Rust reader, the command line and `serve` each bring their own I/O to the same machine. Pages follow the
//! index's exact order, and following their cursors gives each entry once, whatever the shards and page sizes.

mod advice;
mod bind;
mod choice;
mod cursor;
mod error;
mod machine;
mod merge;
mod narrow;
mod overlay;
mod page;
mod plan;
mod source;
pub(crate) mod span;
#[cfg(test)]
mod tests;
mod total;

pub use self::{
    cursor::Cursor,
    error::QueryError,
    machine::{Machine, Next, Request},
    page::{Page, Pager, REFUSAL_TIME, first_requests, served},
    total::{Total, total},
};
pub(crate) use self::{error::invalid, machine::Asker};
use crate::{Item, Range, Value, definition::Bindings};

/// What to read: by a condition on the items' own attributes, or by finished keys such as `STATUS#PENDING`.
///
/// ```
/// use xgsi_core::{Query, Range};
///
/// let ann = Query::matching("Lookup", "email = :email").bind(":email", "Ann@Example.com");
/// let dearest = Query::new("ByTag", "garden").equal("eu").range(Range::Ge(100.into())).descending().limit(10);
/// assert_eq!((ann.limit, dearest.limit), (None, Some(10)));
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Query {
    /// The index's name.
    pub index: String,
    /// A PartiQL condition on the items' own attributes, in place of `partition`, `equal` and `range`.
    pub condition: Option<String>,
    pub(crate) bindings: Bindings,
    /// The rule that the condition is about, where several could answer it.
    pub entity: Option<String>,
    /// A whole generation to read, in place of the active one.
    pub generation: Option<u32>,
    /// Every part of the partition key.
    pub partition: Vec<Value>,
    /// The leading parts of the sort key.
    pub equal: Vec<Value>,
    /// A condition on the part after those.
    pub range: Option<Range>,
    /// In reverse of the index's order.
    pub descending: bool,
    /// The most entries to give.
    pub limit: Option<usize>,
    /// Where an earlier page ended.
    pub cursor: Option<Cursor>,
    /// Give whole base items, and leave out any that no longer yields its entry.
    pub fetch: bool,
    /// The keys of base items that are read consistently, and whose entries then count in place of the stored ones.
    pub fresh: Vec<Item>,
    /// Answer even if the index may have missed changes.
    pub allow_stale: bool,
}

impl Query {
    /// Everything under one partition key, in ascending order.
    pub fn new(index: impl Into<String>, partition: impl Into<Value>) -> Self {
        Self { index: index.into(), partition: vec![partition.into()], ..Self::default() }
    }

    /// The items that meet a condition, whose values go through the index's own templates and filters.
    pub fn matching(index: impl Into<String>, condition: impl Into<String>) -> Self {
        Self { index: index.into(), condition: Some(condition.into()), ..Self::default() }
    }

    /// Gives a `:name` in the condition its value, which then cannot be taken for syntax.
    pub fn bind(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.bindings.values.insert(format!(":{}", name.trim_start_matches(':')), value.into().into());
        self
    }

    /// Sets [`Query::entity`](#structfield.entity).
    pub fn entity(self, name: impl Into<String>) -> Self {
        Self { entity: Some(name.into()), ..self }
    }

    /// Sets [`Query::generation`](#structfield.generation).
    pub fn generation(self, generation: u32) -> Self {
        Self { generation: Some(generation), ..self }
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

    /// Makes the answer show an item as it is now, such as one that was just written.
    pub fn fresh(mut self, key: Item) -> Self {
        self.fresh.push(key);
        self
    }

    /// Accepts a stale index.
    pub fn allow_stale(self) -> Self {
        Self { allow_stale: true, ..self }
    }
}
