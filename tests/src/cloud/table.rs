//! One table with two string keys, and its bill.

use std::{borrow::Borrow, collections::BTreeMap, ops::Bound};

use serde::{Serialize, Serializer};
use sha2::{Digest, Sha256};
use xgsi_core::Item;

/// The partition key's hash, then both keys: the order in which a scan goes.
pub type Place = (u32, String, String);

/// The same with every compiler, since stored checkpoints depend on the order of a scan.
pub fn hash(partition: &str) -> u32 {
    u32::from_be_bytes(*Sha256::digest(partition).first_chunk().expect("32 bytes"))
}

pub fn write_units(bytes: usize) -> f64 {
    bytes.div_ceil(1024).max(1) as f64
}

pub fn read_units(bytes: usize) -> f64 {
    bytes.div_ceil(4096).max(1) as f64
}

/// An item as DynamoDB sends it, with its attributes out of order.
pub struct Unsorted<I>(pub I);

impl<I: Borrow<Item>> Serialize for Unsorted<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([2, 0, 1].into_iter().flat_map(|start| self.0.borrow().iter().skip(start).step_by(3)))
    }
}

#[derive(Clone)]
pub struct Table {
    pub id: String,
    pub is_restored: bool,
    /// More of its description.
    pub settings: serde_json::Map<String, serde_json::Value>,
    pub key: [&'static str; 2],
    pub rows: BTreeMap<Place, Item>,
    pub tags: serde_json::Value,
    pub read_units: f64,
    pub write_units: f64,
    pub rows_queried: usize,
}

impl Table {
    pub fn new(id: &str, key: [&'static str; 2]) -> Self {
        let (settings, rows) = Default::default();
        Self {
            id: id.to_owned(),
            is_restored: false,
            settings,
            key,
            rows,
            tags: serde_json::json!([]),
            read_units: 0.0,
            write_units: 0.0,
            rows_queried: 0,
        }
    }

    /// `None` if DynamoDB would refuse the item or its key.
    pub fn place(&self, item: &Item) -> Option<Place> {
        let (partition, sort) = (item.text(self.key[0])?, item.text(self.key[1])?);
        let fits = (1..=2048).contains(&partition.len()) && (1..=1024).contains(&sort.len()) && item.size() <= 409_600;
        fits.then(|| (hash(partition), partition.to_owned(), sort.to_owned()))
    }

    pub fn key_of(&self, item: &Item) -> Item {
        self.key.iter().filter_map(|name| Some((*name, item.get(name)?.clone()))).collect()
    }

    /// Gives the item, and what the read cost.
    pub fn read(&mut self, key: &Item) -> (Option<Item>, f64) {
        let item = self.place(key).and_then(|place| self.rows.get(&place)).cloned();
        let units = read_units(item.as_ref().map_or(0, Item::size));
        self.read_units += units;
        (item, units)
    }

    /// Puts or deletes, and gives what was there.
    pub fn write(&mut self, key: &Item, new: Option<Item>) -> Option<Item> {
        let (place, size) = (self.place(key).expect("a valid key"), new.as_ref().map_or(0, Item::size));
        let old = match new {
            Some(new) => self.rows.insert(place, new),
            None => self.rows.remove(&place),
        };
        self.write_units += write_units(size.max(old.as_ref().map_or(0, Item::size)));
        old
    }

    fn rows_after(&self, start: Place, after: Option<&Item>) -> impl Iterator<Item = (&Place, &Item)> {
        let start = after.and_then(|key| self.place(key)).map_or(Bound::Included(start), Bound::Excluded);
        self.rows.range((start, Bound::Unbounded))
    }

    pub fn partition<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a Item> + use<'a> {
        self.between(key, Bound::Unbounded, Bound::Unbounded)
    }

    /// The rows of a partition whose sort keys lie between the bounds.
    pub fn between<'a>(
        &'a self,
        key: &str,
        lower: Bound<&str>,
        upper: Bound<&str>,
    ) -> impl DoubleEndedIterator<Item = &'a Item> + use<'a> {
        let place = |partition: &str, sort: &str| (hash(key), partition.to_owned(), sort.to_owned());
        let or_end = |bound: Bound<&str>, end: Place| match bound {
            Bound::Unbounded => Bound::Excluded(end),
            bound => bound.map(|sort| place(key, sort)),
        };
        self.rows
            .range((or_end(lower, place(key, "")), or_end(upper, place(&format!("{key}\0"), ""))))
            .map(|(_, row)| row)
    }

    pub fn segment_after<'a>(
        &'a self,
        segment: u64,
        of: u64,
        after: Option<&'a Item>,
    ) -> impl Iterator<Item = &'a Item> {
        let [start, end] = [segment, segment + 1].map(|at| (at << 32) / of);
        let rows = self.rows_after((start as u32, String::new(), String::new()), after);
        rows.take_while(move |(place, _)| u64::from(place.0) < end).map(|(_, row)| row)
    }
}
