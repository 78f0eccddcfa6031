//! Checks totals against the stored entries, and in a repair mends them.
//!
//! xgsi's own writes move both alike, so a difference stays the same however long ago it came about. No read sees
//! both tables at one instant: a group's entries count only if its slots had the same stamps before and after.

use std::{cell::Cell, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use xgsi_core::{
    EntryKey, Index, Item,
    catalog::Catalog,
    fault::{Fault, FaultKind},
    rows::Rows,
    time::Time,
    totals::{Amounts, Group, Slot},
};
use xgsi_shared::internal::Deadline;

use super::{
    model::Side,
    worker::{Page, Worker},
};
use crate::maintain::TotalsTable;

/// Looks at a group before it counts as too busy to check.
const LOOKS: usize = 5;
const PAUSE: Duration = Duration::from_millis(100);
const CONCURRENT_GROUPS: usize = 16;

enum Outcome {
    Right,
    Wrong { is_mended: bool },
    Unchecked,
}

/// What a page has shown of a group.
enum Seen {
    /// All its entries, which add up to this.
    Entries(Amounts),
    /// Some of its rows.
    Part,
}

struct Auditor<'a> {
    worker: &'a Worker<'a>,
    catalog: &'a Catalog,
    totals: TotalsTable<'a>,
    /// A write that was sent before this had landed when the page was read.
    settled: Time,
    cutoff: Deadline,
    units: Cell<f64>,
}

/// Checks the groups that a page of one of the index's tables has rows of.
pub(super) async fn audit(
    worker: &Worker<'_>,
    catalog: &Catalog,
    index: &Index,
    side: Side,
    page: &mut Page,
    cutoff: Deadline,
) -> Result<(), Fault> {
    let rows = page.rows.iter().filter_map(|row| Some((Group::of_row(index, row)?, Amounts::of_entry(row))));
    let by_group = rows.chunk_by(|(group, _)| group.clone());
    let seen = |amounts| if side == Side::Entries { Seen::Entries(amounts) } else { Seen::Part };
    let mut groups = by_group.into_iter().map(|(group, rows)| (group, seen(rows.map(|row| row.1).sum()))).collect_vec();
    // The last group may go on, so it is read by itself, and the next page starts after it.
    if let (Some(next), Some((group, seen))) = (&mut page.next, groups.last_mut())
        && Group::of_row(index, next).as_ref() == Some(group)
    {
        (*next, *seen) = (group.end(index), Seen::Part);
    }
    groups.retain(|(group, _)| side == Side::Entries || !worker.confirmed.has(index, group));

    let (totals, settled) = (TotalsTable { store: worker.store, index }, page.read_at - catalog.settle());
    if side == Side::Totals && worker.job.work.is_repair() {
        let keys = page.rows.iter().filter_map(|row| EntryKey::of(row, false));
        for key in keys.filter(|key| Group::of(index, key).is_none()) {
            totals.discard(&key).await?;
        }
    }
    let auditor = Auditor { worker, catalog, totals, settled, cutoff, units: Cell::default() };
    let checks = stream::iter(&groups).map(|(group, seen)| auditor.check(group, seen, side));
    let outcomes: Vec<Outcome> = checks.buffered(CONCURRENT_GROUPS).try_collect().await?;
    let findings = page.tally.findings.entry(index.id.to_string()).or_default();
    for outcome in outcomes {
        findings.wrong_totals += u64::from(matches!(outcome, Outcome::Wrong { .. }));
        findings.repaired_totals += u64::from(matches!(outcome, Outcome::Wrong { is_mended: true }));
        findings.unchecked_totals += u64::from(matches!(outcome, Outcome::Unchecked));
    }
    if side == Side::Entries {
        worker.confirmed.add(groups.iter().map(|(group, _)| (index, group)));
    }
    page.tally.read_units += auditor.units.get();
    // They were paced as they were read.
    worker.reads.correct(-auditor.units.get());
    Ok(())
}

impl Auditor<'_> {
    async fn check(&self, group: &Group, seen: &Seen, side: Side) -> Result<Outcome, Fault> {
        let slots = self.slots(group).await?;
        let is_quiet_since = |time| slots.iter().all(|slot| slot.is_quiet_since(time));
        let is_right = match (side, seen) {
            (_, Seen::Entries(amounts)) => is_quiet_since(self.settled) && *amounts == Slot::total(&slots),
            (Side::Entries, Seen::Part) => false,
            // Then the other side's scan has met its entries.
            (Side::Totals, Seen::Part) => {
                is_quiet_since(self.worker.job.opened_at - self.catalog.settle())
                    && !self.entries(group, None, Some(1)).await?.items.is_empty()
            }
        };
        let is_untidy = slots.len() > 1 || Slot::total(&slots).is_zero();
        let has_entries = Slot::total(&slots).count() > 0;
        let outcome = if is_right { Outcome::Right } else { self.compare(group, slots).await? };
        if self.worker.job.work.is_repair() && (is_untidy || matches!(outcome, Outcome::Wrong { .. })) {
            // Spare rows of a key that is too busy to fold are not wrong.
            match self.totals.tidy(self.catalog, group).await {
                Err(fault) if fault.kind == FaultKind::Throttled && has_entries => {}
                tidied => tidied?,
            }
        }
        Ok(outcome)
    }

    /// A read can see half of a transaction, so a difference counts only when two looks find the same.
    async fn compare(&self, group: &Group, mut before: Vec<Slot>) -> Result<Outcome, Fault> {
        let (mut suspected, mut outcome) = (None, Outcome::Unchecked);
        for _ in 0..LOOKS {
            let Some(entries) = self.add_up(group).await? else { break };
            let after = self.slots(group).await?;
            let lacking = entries - Slot::total(&after);
            if after == before && lacking.is_zero() {
                return Ok(Outcome::Right);
            }
            if after == before && suspected.replace(lacking.clone()).is_some_and(|earlier| earlier == lacking) {
                let is_repair = self.worker.job.work.is_repair();
                if !is_repair || self.totals.mend(group, &after, &lacking).await? {
                    return Ok(Outcome::Wrong { is_mended: is_repair });
                }
                outcome = Outcome::Wrong { is_mended: false };
            }
            tokio::time::sleep(PAUSE).await;
            before = self.slots(group).await?;
        }
        Ok(outcome)
    }

    /// What the group's entries add up to. `None` if there is no time to read them all.
    async fn add_up(&self, group: &Group) -> Result<Option<Amounts>, Fault> {
        let (mut amounts, mut after) = (Amounts::default(), None);
        while self.worker.store.clock().left(self.cutoff) > self.worker.reads.debt() {
            let rows = self.entries(group, after.as_ref(), None).await?;
            let is_member = |row: &&Item| Group::of_row(self.totals.index, row).as_ref() == Some(group);
            amounts = amounts + rows.items.iter().filter(is_member).map(Amounts::of_entry).sum();
            after = rows.last_evaluated_key;
            if after.is_none() {
                return Ok(Some(amounts));
            }
        }
        Ok(None)
    }

    async fn entries(&self, group: &Group, after: Option<&Item>, limit: Option<usize>) -> Result<Rows, Fault> {
        let index = self.totals.index;
        self.worker.reads.take(1.0, Duration::MAX).await;
        let rows: Rows =
            self.worker.store.control.api.call("Query", &group.request(index, &index.table, after, limit)).await?;
        self.spend(rows.consumed_capacity.units);
        Ok(rows)
    }

    async fn slots(&self, group: &Group) -> Result<Vec<Slot>, Fault> {
        self.worker.reads.take(1.0, Duration::MAX).await;
        let (slots, units) = self.totals.slots(group).await?;
        self.spend(units);
        Ok(slots)
    }

    fn spend(&self, units: f64) {
        self.worker.reads.correct(units - 1.0);
        self.units.update(|spent| spent + units);
    }
}
