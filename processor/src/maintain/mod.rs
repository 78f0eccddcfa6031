//! Keeps entries equal to what their items yield: write, note, recheck. Start at `stream.rs`.
//!
//! Writes are unconditional, so an old one can overtake a newer one. Two things make that safe. No write starts after
//! its window has closed; and each write that could be overtaken has a durable note, which falls due after every such
//! write has landed. `docs/consistency.md` gives each rule, and the race that it prevents.

mod activity;
mod batch;
mod compare;
mod memory;
mod recheck;
mod slices;
mod stream;
mod write;

use xgsi_core::{Index, Item, diff::Write};

pub use self::{
    activity::{Activity, TableCounts},
    batch::{Batch, UNREADABLE_RECORDS, Unreadable},
    compare::{BaseItems, Comparer, Drift, Lookup, Verdict},
    recheck::Rechecker,
    slices::slices,
    stream::{Applier, notes_of},
    write::{PendingWrite, Writer, read_units, write_units},
};
use crate::queue::Note;

/// What one row should be.
pub struct Target<'a> {
    pub index: &'a Index,
    /// The base item or its key. Empty if the row names no item that could have made it.
    pub item: &'a Item,
    pub write: Write<'a>,
}

impl Target<'_> {
    pub fn table(&self) -> &str {
        self.index.table_for(self.write.key())
    }

    pub fn note(&self) -> Note<'_> {
        Note::new(self.index, self.item, self.write.key())
    }
}
