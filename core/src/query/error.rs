//! Why a query gave no answer, with what to do about it.

use crate::{
    catalog::Cause,
    fault::{Fault, FaultKind},
    printable,
};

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
    /// Whether a cached catalog could be the cause, by being behind a switch or a drop.
    pub fn calls_for_a_new_catalog(&self) -> bool {
        matches!(self, Self::OtherGeneration { .. } | Self::Aws(Fault { kind: FaultKind::Missing, .. }))
    }

    /// The error for a name that the catalog lacks.
    pub fn unknown_index(table: &str, index: &str, catalog: &crate::catalog::Catalog) -> Self {
        if catalog.unreadable.iter().any(|id| id.index == index) {
            return Self::Unreadable(index.to_owned());
        }
        let known = catalog.names().map(str::to_owned).collect();
        Self::UnknownIndex { table: table.to_owned(), index: index.to_owned(), known }
    }
}

pub(crate) fn invalid<T>(problem: impl Into<String>) -> Result<T, QueryError> {
    Err(QueryError::Invalid(problem.into()))
}
