//! What a warm process remembers. Each memory is bounded, and the guarantee rests on none of them.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, Hash},
    time::Duration,
};

use foldhash::fast::FixedState;
use parking_lot::Mutex;
use xgsi_core::{EntryKey, IndexId, ItemId, fault::Fault, time::Time, totals::Group};
use xgsi_shared::internal::{Clock, Deadline};

use crate::{
    aws::{Record, Sequence},
    queue::Note,
};

/// Holds at least the last [`RECENT`] keys. Two flat maps take a third of the memory of a linked LRU cache.
struct Recent<K, V>(Mutex<[HashMap<K, V, FixedState>; 2]>);

/// Several batches, and just what a map holds before it doubles.
const RECENT: usize = 7168;

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Copy> Recent<K, V> {
    fn get(&self, key: &K) -> Option<V> {
        self.0.lock().iter().find_map(|map| map.get(key)).copied()
    }

    fn put(&self, key: K, value: V) {
        let [newer, older] = &mut *self.0.lock();
        if newer.len() == RECENT {
            older.clear();
            std::mem::swap(newer, older);
        }
        newer.insert(key, value);
    }
}

/// The latest record applied for each recent item, so that a replay shows nothing stale.
/// Items are told apart by a hash: a collision leaves one change to its recheck.
#[derive(Default)]
pub struct AppliedRecords(Recent<u64, (Time, Sequence)>);

/// Sequence numbers need not compare across shards, so they decide only within a second.
fn place(record: &Record) -> Option<(Time, Sequence)> {
    record.at.zip(record.sequence)
}

impl AppliedRecords {
    /// Whether a strictly later record has been applied for the item.
    pub fn has_later(&self, item: &ItemId, record: &Record) -> bool {
        let applied = self.0.get(&FixedState::default().hash_one(item));
        applied.zip(place(record)).is_some_and(|(applied, place)| applied > place)
    }

    pub fn remember(&self, item: &ItemId, record: &Record) {
        let item = FixedState::default().hash_one(item);
        if let Some(latest) = place(record).max(self.0.get(&item)) {
            self.0.put(item, latest);
        }
    }
}

/// Keys that a recheck has noted again, and until when that note covers a write.
/// It keeps a key that never holds still from gathering notes without end.
#[derive(Default)]
pub struct RepeatedNotes(Recent<(IndexId, EntryKey), Repeated>);

/// The window, what the note was owed, whether it was given up, and the `settle` that the window rests on.
type Repeated = (Deadline, Option<Time>, bool, Duration);

fn name(note: &Note) -> (IndexId, EntryKey) {
    (note.index.clone().into_owned(), note.entry.clone().into_owned())
}

impl RepeatedNotes {
    /// That of an earlier note for the key, if it says all that this one does.
    pub fn window(&self, note: &Note, settle: Duration) -> Option<Deadline> {
        let (window, owed_since, is_given_up, _) = self.0.get(&name(note)).filter(|earlier| earlier.3 == settle)?;
        let is_as_old = note.owed_since.is_none_or(|since| owed_since.is_some_and(|earlier| earlier <= since));
        (is_as_old && (is_given_up || !note.is_given_up())).then_some(window)
    }

    pub fn remember(&self, note: &Note, window: Deadline, settle: Duration) {
        self.0.put(name(note), (window, note.owed_since, note.is_given_up(), settle));
    }
}

/// For each group of totals that was recently contended, a value that holds until some time.
pub struct GroupMemory<V>(Recent<u64, (V, Deadline)>);

impl<V> Default for GroupMemory<V> {
    fn default() -> Self {
        Self(Recent::default())
    }
}

impl<V: Copy> GroupMemory<V> {
    pub fn get(&self, index: &IndexId, group: &Group, clock: &dyn Clock) -> Option<V> {
        let (value, until) = self.0.get(&FixedState::default().hash_one((index, group)))?;
        (!clock.has_passed(until)).then_some(value)
    }

    pub fn put(&self, index: &IndexId, group: &Group, value: V, until: Deadline) {
        self.0.put(FixedState::default().hash_one((index, group)), (value, until));
    }
}

/// Notes for writes of unknown outcome, until the queue has taken them. Work that leaves some here
/// fails, and is tried again with the same keys, which bounds them.
#[derive(Default)]
pub struct UnsentNotes(Mutex<BTreeMap<(IndexId, EntryKey), Note<'static>>>);

impl UnsentNotes {
    pub fn keep<'a>(&self, notes: impl IntoIterator<Item = Note<'a>>) {
        self.0.lock().extend(notes.into_iter().map(|note| (name(&note), note.into_owned())));
    }

    pub fn take(&self) -> Vec<Note<'static>> {
        std::mem::take(&mut *self.0.lock()).into_values().collect()
    }
}

/// Tables whose writes have just failed, so that they hold nothing else up.
#[derive(Default)]
pub struct FailingTables(Mutex<BTreeMap<String, (Fault, Deadline)>>);

impl FailingTables {
    pub fn get(&self, table: &str, clock: &dyn Clock) -> Option<Fault> {
        let tables = self.0.lock();
        tables.get(table).filter(|(_, until)| !clock.left(*until).is_zero()).map(|(fault, _)| fault.clone())
    }

    pub fn set(&self, table: &str, fault: Fault, until: Deadline) {
        self.0.lock().insert(table.to_owned(), (fault, until));
    }

    pub fn clear(&self, table: &str) {
        self.0.lock().remove(table);
    }
}
