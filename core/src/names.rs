//! The names of generations, and of the tables that xgsi makes.

use serde::{Deserialize, Serialize};

/// One generation of one index.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct IndexId {
    /// The index's name.
    pub index: String,
    /// Counts from 1 and is never reused.
    pub generation: u32,
}

impl std::fmt::Display for IndexId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}.{}", self.index, self.generation)
    }
}

impl IndexId {
    /// The control table's partition that lists this generation's violations.
    pub fn violations_partition(&self) -> String {
        format!("violation#{self}")
    }
}

/// Whether a request's `TableName`, which may be an ARN, names this table.
pub fn is_named_by(table: &str, name: &str) -> bool {
    name.rsplit('/').next() == Some(table)
}

/// The name of a base table's control table.
pub fn control_table(table: &str) -> String {
    format!("{table}.xgsi")
}

/// The name of a generation's derived table.
pub fn derived_table(table: &str, index: &str, generation: u32) -> String {
    format!("{table}.xgsi.{index}.{generation}")
}

const TOTALS_SUFFIX: &str = ".totals";

/// The name of the table that holds a derived table's totals.
pub fn totals_table(derived: &str) -> String {
    format!("{derived}{TOTALS_SUFFIX}")
}

/// The names of the tables that a generation has: its derived table, and one for totals if it keeps any.
pub fn own_tables(table: &str, id: &IndexId) -> [String; 2] {
    let derived = derived_table(table, &id.index, id.generation);
    [derived.clone(), totals_table(&derived)]
}

/// The generation of `table` whose derived table or totals table would have this name.
pub fn generation_named(table: &str, name: &str) -> Option<IndexId> {
    let name = name.strip_suffix(TOTALS_SUFFIX).unwrap_or(name);
    let (index, number) = name.strip_prefix(&control_table(table))?.strip_prefix('.')?.split_once('.')?;
    let id = IndexId { index: index.to_owned(), generation: number.parse().ok()? };
    (derived_table(table, index, id.generation) == name).then_some(id)
}
