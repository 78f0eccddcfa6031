//! Write, note, recheck. `docs/consistency.md` gives the rules, and the race that each prevents.

mod damage;
mod memory;
mod read;
mod recheck;
mod slices;
mod stream;
mod write;

use xgsi_shared::{Index, Item, diff::Write};

pub use self::read::Drift;
pub(crate) use self::{
    damage::{UNREADABLE_RECORDS, Unreadable},
    memory::{Renoted, Replays, Troubles, Unsent},
    read::{Claim, Verdict},
    slices::slices,
    write::{Task, write_units},
};
use crate::message::Note;

/// What one row should be.
pub(crate) struct Target<'a> {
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
