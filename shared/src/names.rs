//! The names of the tables that xgsi makes.

/// The name of a base table's control table.
pub fn control_table(table: &str) -> String {
    format!("{table}.xgsi")
}

/// The name of a generation's derived table.
pub fn derived_table(table: &str, index: &str, generation: u32) -> String {
    format!("{table}.xgsi.{index}.{generation}")
}
