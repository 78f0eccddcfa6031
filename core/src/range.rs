//! Conditions on a sort key.

use crate::Value;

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
