//! Keeps entries equal to what their items yield: write, note, recheck. Start at `stream.rs`.
//!
//! No write is conditional on its age, so an old one can overtake a newer one. Two things make that safe. No write starts after
//! its window has closed; and each write that could be overtaken has a durable note, which falls due after every such
//! write has landed. `docs/consistency.md` gives each rule, and the race that it prevents.

mod activity;
mod batch;
mod compare;
mod counted;
mod memory;
mod plain;
mod recheck;
mod slices;
mod stream;
mod totals;
mod write;

use xgsi_core::{Index, Item, Value, diff::Write};

pub use self::{
    activity::{Activity, TableCounts},
    batch::{Batch, UNREADABLE_RECORDS, Unreadable},
    compare::{BaseItems, Comparer, Drift, Lookup, Verdict},
    recheck::Rechecker,
    slices::slices,
    stream::{Applier, notes_of},
    totals::TotalsTable,
    write::{FEW_NOTES, PendingWrite, Writer, read_units, write_units},
};
use crate::queue::Note;

/// What one row should be.
pub struct Target<'a> {
    pub index: &'a Index,
    /// The base item or its key. Empty if the row names no item that could have made it.
    pub item: &'a Item,
    pub write: Write<'a>,
    pub held: Held,
}

/// What a stored entry is taken to add to the totals. A wrong guess costs one more request, and nothing else.
#[derive(Clone)]
pub enum Held {
    /// It is worth reading first.
    Unknown,
    Share(Option<Value>),
}

impl<'a> Target<'a> {
    pub fn new(index: &'a Index, item: &'a Item, write: Write<'a>) -> Self {
        Self { index, item, write, held: Held::Unknown }
    }

    /// Whether its write must keep totals.
    pub fn is_counted(&self) -> bool {
        self.index.totals_table.is_some() && !self.write.key().violation
    }

    pub fn table(&self) -> &str {
        self.index.table_for(self.write.key())
    }

    pub fn note(&self) -> Note<'_> {
        Note::new(self.index, self.item, self.write.key())
    }
}
