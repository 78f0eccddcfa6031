//! Finds the wrong rows of one page, in either direction. `verify` watches them, and `repair` mends them.

use std::{
    cell::{Cell, RefCell},
    hash::{BuildHasher, Hash},
};

use foldhash::fast::RandomState;
use itertools::Itertools;
use xgsi_core::{EntryKey, Index, catalog::Catalog, diff::Write, fault::Fault};
use xgsi_shared::internal::Deadline;

use super::{
    backfill::targets,
    model::Tally,
    worker::{PAGE_ITEMS, Page, Worker, out_of_time},
};
use crate::{
    aws::Pacer,
    maintain::{BaseItems, Drift, Lookup, Target, Verdict, slices},
};

/// The most rows that a worker remembers, in about 40 MB.
const CONFIRMED_ROWS: usize = 3_500_000;

/// Rows that an item was seen to yield, and groups of totals that were checked, by a hash. A later scan passes them.
#[derive(Default)]
pub(super) struct Confirmed {
    hashes: RefCell<foldhash::HashSet<u64>>,
    hasher: RandomState,
}

impl Confirmed {
    pub fn add<'a>(&self, rows: impl Iterator<Item = (&'a Index, impl Hash)>) {
        let mut hashes = self.hashes.borrow_mut();
        let room = CONFIRMED_ROWS.saturating_sub(hashes.len());
        hashes.extend(rows.take(room).map(|(index, key)| self.hasher.hash_one((&index.id, key))));
    }

    pub fn has(&self, index: &Index, key: impl Hash) -> bool {
        self.hashes.borrow().contains(&self.hasher.hash_one((&index.id, key)))
    }
}

/// A row that is not what it should be.
pub(super) struct Wrong<'a> {
    /// That of the page's row which led to it.
    pub position: usize,
    pub target: Target<'a>,
    pub drift: Drift,
    pub fingerprint: u64,
}

impl<'a> Wrong<'a> {
    pub fn new(position: usize, target: Target<'a>, verdict: Verdict) -> Option<Self> {
        let Verdict::Wrong(drift, fingerprint) = verdict else { return None };
        Some(Self { position, target, drift, fingerprint })
    }
}

/// Adds rows that items yield to a tally.
pub(super) fn count_rows(tally: &mut Tally, targets: &[Target]) {
    for (id, targets) in targets.iter().into_group_map_by(|target| &target.index.id) {
        let violations = targets.iter().filter(|target| target.write.key().violation).count();
        tally.findings.entry(id.to_string()).or_default().violations += violations as u64;
        tally.entries += (targets.len() - violations) as u64;
    }
}

impl Worker<'_> {
    /// Hands the page's wrong rows to `act`, in order and a slice at a time, for as long as it asks for more.
    /// The page is cut to the rows that were covered.
    pub(super) async fn find_wrong(
        &self,
        catalog: &Catalog,
        number: u32,
        page: &mut Page,
        cutoff: Deadline,
        mut act: impl AsyncFnMut(Vec<Wrong>, &mut Tally) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        if let Some((id, part)) = self.backward(number) {
            let Some(live) = catalog.live.get(id) else { return Ok(()) };
            return self.find_dangling(&live.index, part.is_none(), page, cutoff, act).await;
        }
        let (indexes, taken, mut position) = (self.indexes(catalog), Cell::new(0), 0);
        for slice in slices(targets(&indexes, &page.rows, &taken), |target| target.write.key()) {
            let verdicts = self.judge_all(&slice, &mut page.tally, cutoff).await?;
            count_rows(&mut page.tally, &slice);
            self.confirmed.add(slice.iter().map(|target| (target.index, target.write.key())));
            let wrong = slice.into_iter().zip(verdicts).filter_map(|(target, verdict)| {
                position += page.rows[position..].iter().position(|item| std::ptr::eq(item, target.item))?;
                Wrong::new(position, target, verdict)
            });
            if !act(wrong.collect(), &mut page.tally).await? {
                break;
            }
        }
        page.tally.items = taken.get() as u64;
        page.cut(taken.get(), |item| indexes[0].key_schema.key(item));
        Ok(())
    }

    /// Looks up the items of a page of rows. A row that its item yields is the other direction's to judge.
    async fn find_dangling(
        &self,
        index: &Index,
        are_violations: bool,
        page: &mut Page,
        cutoff: Deadline,
        mut act: impl AsyncFnMut(Vec<Wrong>, &mut Tally) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        let keys = page.rows.iter().enumerate().filter_map(|(at, row)| Some((at, EntryKey::of(row, are_violations)?)));
        let keys = keys.filter(|(_, key)| !self.confirmed.has(index, key)).collect_vec();
        for keys in keys.chunks(PAGE_ITEMS as usize) {
            let lookups = keys.iter().map(|(at, key)| (*at, Lookup::new(index, &page.rows[*at], key)));
            let (positions, lookups): (Vec<_>, Vec<_>) = lookups.sorted_by(|one, two| one.1.id.cmp(&two.1.id)).unzip();
            // The page has reserved these reads.
            let base = self.comparer.read_base(&lookups, &Pacer::new(None), cutoff).await;
            page.tally.read_units += base.units;
            let targets = self.targets_of(&base, &lookups)?.into_iter().zip(positions);
            let wrong = targets.filter(|(target, _)| matches!(target.write, Write::Delete { .. })).filter_map(
                |(target, at)| {
                    let verdict = Verdict::of(&target, Some(&page.rows[at]));
                    Wrong::new(at, target, verdict)
                },
            );
            if !act(wrong.sorted_by_key(|wrong| wrong.position).collect(), &mut page.tally).await? {
                break;
            }
        }
        Ok(())
    }

    /// What each lookup's row should be, unless some item was not read.
    pub(super) fn targets_of<'a>(&self, base: &'a BaseItems, lookups: &[Lookup<'a>]) -> Result<Vec<Target<'a>>, Fault> {
        base.targets(lookups).into_iter().collect::<Option<_>>().ok_or_else(|| self.held_up(base.fault.clone()))
    }

    pub(super) async fn judge_all(
        &self,
        targets: &[Target<'_>],
        tally: &mut Tally,
        cutoff: Deadline,
    ) -> Result<Vec<Verdict>, Fault> {
        let verdicts = self.comparer.judge(&targets.iter().collect_vec(), cutoff).await;
        tally.read_units += verdicts.units;
        verdicts
            .each
            .into_iter()
            .collect::<Option<_>>()
            .ok_or_else(|| self.held_up(verdicts.failed.into_values().next()))
    }

    fn held_up(&self, fault: Option<Fault>) -> Fault {
        self.reads.slow_down();
        out_of_time(fault)
    }
}
