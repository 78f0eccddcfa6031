//! Consistent reads of base items and of rows, and the comparison of the two.

use std::{collections::BTreeMap, time::Duration};

use foldhash::HashMap;
use futures::{StreamExt, stream};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use xgsi_core::{
    Entry, EntryKey, Index, Item, ItemId,
    catalog::Catalog,
    diff::Write,
    fault::{Fault, FaultKind},
    key::digest,
    limits::BATCH_READS,
    to_json,
};
use xgsi_shared::internal::Deadline;

use super::Target;
use crate::{
    aws::{Pacer, Store},
    queue::Note,
};

/// How long a read is retried without progress.
const BUDGET: Duration = Duration::from_secs(1);
/// Enough for a page of a scan in one round trip.
const CONCURRENT_READS: usize = 10;

static NO_ITEM: Item = Item::EMPTY;

/// A row to look into, and the item that it belongs to.
pub struct Lookup<'a> {
    pub index: &'a Index,
    /// `None` if the row names no item that could have made it.
    pub id: Option<ItemId>,
    /// The item's key.
    pub item: &'a Item,
    pub key: &'a EntryKey,
}

impl<'a> Lookup<'a> {
    pub fn new(index: &'a Index, item: &'a Item, key: &'a EntryKey) -> Self {
        let id = index.key_schema.id(item).filter(|id| id.owns(&key.sk));
        Self { index, item: if id.is_some() { item } else { &NO_ITEM }, id, key }
    }

    /// `None` if the note's generation is no longer kept up.
    pub fn of(catalog: &'a Catalog, note: &'a Note) -> Option<Self> {
        let live = catalog.live.get(&note.index).filter(|live| catalog.can_maintain(live))?;
        Some(Self::new(&live.index, &note.item, &note.entry))
    }
}

/// Base items as they were read. An item that is not listed was not read, and is not known to be absent.
#[derive(Default)]
pub struct BaseItems {
    items: HashMap<ItemId, Option<Item>>,
    pub units: f64,
    pub fault: Option<Fault>,
}

impl BaseItems {
    /// Every row that the lookup's item yields.
    pub fn rows_of<'a>(&'a self, lookup: &Lookup<'a>) -> impl Iterator<Item = Target<'a>> {
        let (index, item) = (lookup.index, lookup.item);
        let entries = lookup.id.as_ref().and_then(|id| Some(index.entries(self.items.get(id)?.as_ref()?, id)));
        entries.into_iter().flatten().map(move |entry| Target::new(index, item, Write::Put { entry }))
    }

    /// What each lookup's row should be; `None` where its item was not read.
    /// An item's lookups on one index should be adjacent, so that its entries are derived once.
    pub fn targets<'a>(&'a self, lookups: &[Lookup<'a>]) -> Vec<Option<Target<'a>>> {
        let mut targets = Vec::with_capacity(lookups.len());
        for group in lookups.chunk_by(|one, two| std::ptr::eq(one.index, two.index) && one.id == two.id) {
            let entries: Option<Vec<Entry>> = match &group[0].id {
                Some(id) => {
                    self.items.get(id).map(|item| item.iter().flat_map(|it| group[0].index.entries(it, id)).collect())
                }
                None => Some(Vec::new()),
            };
            targets.extend(
                group.iter().map(|lookup| {
                    Some(Target::new(lookup.index, lookup.item, Write::at(lookup.key, entries.as_ref()?)))
                }),
            );
        }
        targets
    }
}

/// How a row is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Drift {
    /// It should exist, and does not.
    Missing,
    /// It exists, and should not.
    Dangling,
    /// It holds the wrong attributes.
    Different,
}

impl Drift {
    pub fn name(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Dangling => "dangling",
            Self::Different => "different",
        }
    }
}

/// A row beside what it should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Agrees,
    /// The number is a fingerprint of both sides: it stays the same while neither moves, in every release.
    Wrong(Drift, u64),
}

impl Verdict {
    pub fn of(target: &Target, row: Option<&Item>) -> Self {
        // A row that has gained a rightful owner is that owner's business.
        let is_adopted = |row: &Item| Lookup::new(target.index, row, target.write.key()).id.is_some();
        if target.write.agrees_with(row) || target.item.is_empty() && row.is_some_and(is_adopted) {
            return Self::Agrees;
        }
        let drift = match (&target.write, row) {
            (Write::Delete { .. }, _) => Drift::Dangling,
            (Write::Put { .. }, None) => Drift::Missing,
            (Write::Put { .. }, Some(_)) => Drift::Different,
        };
        Self::Wrong(drift, digest(&to_json(&(&target.write, row))))
    }
}

/// The verdict on each target; `None` where its row could not be read.
#[derive(Default)]
pub struct Verdicts {
    pub each: Vec<Option<Verdict>>,
    pub units: f64,
    /// The tables that could not be read in full, and why.
    pub failed: BTreeMap<String, Fault>,
}

/// Reads both sides. It writes nothing.
#[derive(Clone)]
pub struct Comparer {
    pub store: Store,
}

impl Comparer {
    /// Reads the lookups' items, as fast as `pacer` allows. What cannot start before `deadline` is left unread.
    pub async fn read_base(&self, lookups: &[Lookup<'_>], pacer: &Pacer, deadline: Deadline) -> BaseItems {
        let Some(schema) = lookups.first().map(|lookup| &lookup.index.key_schema) else { return BaseItems::default() };
        let wanted = lookups.iter().filter_map(|lookup| Some((lookup.id.as_ref()?, lookup.item)));
        let wanted = wanted.unique_by(|(id, _)| *id).collect_vec();
        let mut base = BaseItems::default();
        let reads = stream::iter(wanted.chunks(BATCH_READS)).map(async |chunk| {
            let patience = self.store.clock().left(deadline);
            if patience.is_zero() || !pacer.take(chunk.len() as f64, patience).await {
                return None;
            }
            let keys = chunk.iter().map(|(_, item)| schema.key(item)).collect();
            let fetched = self.store.control.api.get_many(&self.store.control.base, keys, BUDGET).await;
            pacer.correct(fetched.units - chunk.len() as f64);
            if fetched.fault.as_ref().is_some_and(|fault| fault.kind == FaultKind::Throttled) {
                pacer.slow_down();
            }
            Some((chunk, fetched))
        });
        let mut reads = std::pin::pin!(reads.buffer_unordered(CONCURRENT_READS));
        while let Some(read) = reads.next().await {
            let Some((chunk, fetched)) = read else { continue };
            base.items.extend(chunk.iter().map(|(id, _)| ((*id).clone(), None)));
            base.items.extend(fetched.found.into_iter().filter_map(|item| Some((schema.id(&item)?, Some(item)))));
            for id in fetched.unread.iter().filter_map(|key| schema.id(key)) {
                base.items.remove(&id);
            }
            base.units += fetched.units;
            base.fault = base.fault.or(fetched.fault);
        }
        base
    }

    /// Reads the targets' rows, whose keys must be distinct, and judges each as it arrives.
    pub async fn judge(&self, targets: &[&Target<'_>], deadline: Deadline) -> Verdicts {
        let mut tables: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        targets.iter().enumerate().for_each(|(at, target)| tables.entry(target.table()).or_default().push(at));
        let chunks =
            tables.iter().flat_map(|(table, members)| members.chunks(BATCH_READS).map(move |chunk| (*table, chunk)));
        let reads = stream::iter(chunks).map(async |(table, chunk)| {
            if self.store.clock().has_passed(deadline) {
                return None;
            }
            let keys = chunk.iter().map(|at| targets[*at].write.key().to_item()).collect();
            Some((table, chunk, self.store.control.api.get_many(table, keys, BUDGET).await))
        });
        let mut verdicts = Verdicts { each: vec![None; targets.len()], ..Verdicts::default() };
        let mut reads = std::pin::pin!(reads.buffer_unordered(CONCURRENT_READS));
        while let Some(read) = reads.next().await {
            let Some((table, chunk, fetched)) = read else { continue };
            let found = fetched.found.iter().map(|row| (EntryKey::parts(row), Some(row)));
            let rows: HashMap<_, _> =
                found.chain(fetched.unread.iter().map(|key| (EntryKey::parts(key), None))).collect();
            for &at in chunk {
                let key = targets[at].write.key();
                verdicts.each[at] = match rows.get(&Some((key.pk.as_str(), key.sk.as_str()))) {
                    Some(None) => None,
                    row => Some(Verdict::of(targets[at], row.copied().flatten())),
                };
            }
            verdicts.units += fetched.units;
            verdicts.failed.extend(fetched.fault.map(|fault| (table.to_owned(), fault)));
        }
        verdicts
    }
}
