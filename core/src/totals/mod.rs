//! Counts and sums for each key, and the requests that keep them.
//!
//! One invariant holds after every request: a [`Group`]'s slots add up to the shares of its stored entries. An entry
//! is written only on the condition that it holds the share that the writer expects, and the same transaction moves a
//! slot by the difference. So a replayed, late or repeated write cannot count twice, and totals converge as entries do.

mod amounts;
mod fold;
mod group;
mod transaction;

pub use self::{
    amounts::Amounts,
    fold::{Slot, fold, mend},
    group::Group,
    transaction::{Change, Stamp, Transaction},
};
