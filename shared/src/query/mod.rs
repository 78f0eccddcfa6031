//! The query client.

mod cursor;
mod merge;
mod reader;
mod span;

pub use self::{
    cursor::Cursor,
    reader::{Page, Reader},
};
use crate::{Value, api::Fault, catalog::Cause, printable};

/// A condition on one part of the sort key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Range {
    /// Less than this.
    Lt(Value),
    /// At most this.
    Le(Value),
    /// Greater than this.
    Gt(Value),
    /// At least this.
    Ge(Value),
    /// From the first to the second, both included.
    Between(Value, Value),
    /// Starts with this string or these bytes.
    BeginsWith(Value),
}

/// What to read. Values are finished keys, such as `STATUS#PENDING`, of the index's declared types.
///
/// ```
/// use xgsi_shared::{Query, Range};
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

/// Why a query gave no answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum QueryError {
    /// The table has no such index.
    #[error("table {} has no xgsi index named {}; {}", printable(table), printable(index), suggest(index, known))]
    UnknownIndex {
        /// The base table.
        table: String,
        /// The name that was asked for.
        index: String,
        /// The names that there are.
        known: Vec<String>,
    },
    /// The index has no active generation.
    #[error("index {0} is still building or has no active generation; see `xgsi status`")]
    Building(String),
    /// A newer release defined the index.
    #[error("index {0} is defined in a way that this release cannot read; upgrade xgsi")]
    Unreadable(String),
    /// The index may have missed changes.
    #[error("index {0} is stale: {1}; run `xgsi verify {0} --repair`, or allow stale results")]
    Stale(String, Cause),
    /// The cursor belongs to a generation that is not the active one.
    #[error("this cursor is from generation {from}, but generation {active} is active; start the query again")]
    OtherGeneration {
        /// The cursor's generation.
        from: u32,
        /// The active generation.
        active: u32,
    },
    /// The query does not fit the index, or its cursor does not fit it.
    #[error("{0}")]
    Invalid(String),
    /// An item does not fit the type that it was read as.
    #[error("an item does not fit its type: {0}")]
    Type(#[from] serde_dynamo::Error),
    /// DynamoDB refused, or could not be reached.
    #[error(transparent)]
    Aws(#[from] Fault),
}

fn suggest(index: &str, known: &[String]) -> String {
    match crate::closest(index, known.iter().map(String::as_str)) {
        Some(near) => format!("did you mean {near}?"),
        None if known.is_empty() => "it has none yet: check the Region, or run `xgsi apply`".to_owned(),
        None => format!("it has {}", known.join(", ")),
    }
}

impl QueryError {
    /// The error for a name that the catalog lacks.
    pub fn unknown_index(table: &str, index: &str, catalog: &crate::catalog::Catalog) -> Self {
        if catalog.unreadable.iter().any(|id| id.index == index) {
            return Self::Unreadable(index.to_owned());
        }
        let known = catalog.names().map(str::to_owned).collect();
        Self::UnknownIndex { table: table.to_owned(), index: index.to_owned(), known }
    }
}

fn invalid<T>(problem: impl Into<String>) -> Result<T, QueryError> {
    Err(QueryError::Invalid(problem.into()))
}
