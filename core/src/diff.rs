//! From an item's run of changes to the writes that an index needs.
//!
//! Each key is written once, with what the last image leaves there, so that a batch can send its writes in any order.

use itertools::{EitherOrBoth, Itertools};
use serde::{Serialize, Serializer, ser::SerializeMap};
use smallvec::SmallVec;

use crate::{
    Entry, EntryKey, Index, Item, ItemId,
    json::Text,
    key::{PK, SK},
};

/// A put or a delete. It serializes as a member of a `BatchWriteItem` request.
#[derive(Clone, Debug, Serialize)]
pub enum Write<'a> {
    /// Store this entry.
    #[serde(rename = "PutRequest")]
    Put {
        /// The entry.
        #[serde(rename = "Item")]
        entry: Entry<'a>,
    },
    /// Remove the row with this key.
    #[serde(rename = "DeleteRequest")]
    Delete {
        /// The key.
        #[serde(rename = "Key", serialize_with = "serialize_key")]
        key: EntryKey,
    },
}

fn serialize_key<S: Serializer>(key: &EntryKey, serializer: S) -> Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(Some(2))?;
    map.serialize_entry(PK, &Text::S(&key.pk))?;
    map.serialize_entry(SK, &Text::S(&key.sk))?;
    map.end()
}

impl<'a> Write<'a> {
    /// What belongs at `key`, given all that the item yields in order of key.
    pub fn at(key: &EntryKey, entries: &[Entry<'a>]) -> Self {
        match entries.binary_search_by(|entry| entry.key.cmp(key)) {
            Ok(at) => Self::Put { entry: entries[at].clone() },
            Err(_) => Self::Delete { key: key.clone() },
        }
    }

    /// The row that it touches.
    pub fn key(&self) -> &EntryKey {
        match self {
            Self::Put { entry } => &entry.key,
            Self::Delete { key } => key,
        }
    }

    /// The row that it touches, by value.
    pub fn into_key(self) -> EntryKey {
        match self {
            Self::Put { entry } => entry.key,
            Self::Delete { key } => key,
        }
    }

    /// What its row adds to the totals afterwards.
    pub fn share(&self) -> Option<&str> {
        if let Self::Put { entry } = self { entry.share() } else { None }
    }

    /// Bytes that it sends.
    pub fn size(&self) -> usize {
        match self {
            Self::Put { entry } => entry.size,
            Self::Delete { key } => key.pk.len() + key.sk.len(),
        }
    }

    /// Whether the row, or its absence, is already what this write would leave.
    pub fn agrees_with(&self, stored: Option<&Item>) -> bool {
        match (self, stored) {
            (Self::Put { entry }, Some(row)) => entry.matches(row),
            (Self::Delete { .. }, None) => true,
            _ => false,
        }
    }
}

/// The write for one key that a run of records touches.
#[derive(Debug)]
pub struct KeyChange<'a> {
    /// What the run's last image leaves at the key.
    pub write: Write<'a>,
    /// Whether an old image yields the key, so that an older write could overtake this one.
    pub supersedes: bool,
    /// What the entry at the key added to the totals before the run.
    pub replaced_share: Option<Box<str>>,
}

/// An item before and after one write. `None` where it did not exist.
pub type Images<'a> = (Option<&'a Item>, Option<&'a Item>);

/// One write for each key that any record changes, even if the run ends where it began.
pub fn diff<'a>(index: &'a Index, id: &ItemId, run: impl IntoIterator<Item = Images<'a>>) -> Vec<KeyChange<'a>> {
    let entries = |image: Option<&'a Item>| image.map(|item| index.entries(item, id)).unwrap_or_default();
    let mut touched: Vec<Touched> = Vec::new();
    for (old, new) in run {
        let step = compare(entries(old), entries(new));
        touched = if touched.is_empty() { step } else { follow(touched, step) };
    }
    debug_assert!(touched.is_sorted_by(|one, two| one.change.write.key() < two.change.write.key()));
    touched.into_iter().filter(|key| key.changed).map(|key| key.change).collect()
}

struct Touched<'a> {
    change: KeyChange<'a>,
    changed: bool,
}

fn compare<'a>(old: Vec<Entry<'a>>, new: Vec<Entry<'a>>) -> Vec<Touched<'a>> {
    // Entries of one rule hold the same attributes, so a large item is compared once, not once for each.
    let mut verdicts = SmallVec::<_, 1>::new();
    let mut differ = |old: &Entry, new: &Entry| {
        let rules = old.rules().zip(new.rules());
        if let Some((_, verdict)) = verdicts.iter().find(|(known, _)| Some(*known) == rules) {
            return *verdict;
        }
        let verdict = !old.holds_same_as(new);
        verdicts.extend(rules.map(|rules| (rules, verdict)));
        verdict
    };
    let touched = |pair: EitherOrBoth<Entry<'a>>| {
        let replaced_share = pair.as_ref().left().and_then(Entry::share).map(Box::from);
        let (changed, supersedes, write) = match pair {
            EitherOrBoth::Left(old) => (true, true, Write::Delete { key: old.key }),
            EitherOrBoth::Right(entry) => (true, false, Write::Put { entry }),
            EitherOrBoth::Both(old, entry) => (differ(&old, &entry), true, Write::Put { entry }),
        };
        Touched { change: KeyChange { write, supersedes, replaced_share }, changed }
    };
    old.into_iter().merge_join_by(new, |old, new| old.key.cmp(&new.key)).map(touched).collect()
}

fn follow<'a>(earlier: Vec<Touched<'a>>, later: Vec<Touched<'a>>) -> Vec<Touched<'a>> {
    let pairs = earlier.into_iter().merge_join_by(later, |one, two| one.change.write.key().cmp(two.change.write.key()));
    let merge = |earlier: Touched<'a>, mut later: Touched<'a>| {
        later.changed |= earlier.changed;
        later.change.supersedes |= earlier.change.supersedes;
        later.change.replaced_share = earlier.change.replaced_share;
        later
    };
    pairs.map(|pair| pair.reduce(merge)).collect()
}
