//! Compares one page with the other side, and watches what looks wrong until it proves to be.
//!
//! On a live table a row is often wrong for a moment. It counts as drift only if neither it nor its
//! item moves for longer than the protocol takes to mend it.

use std::{cell::Cell, time::Duration};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use xgsi_core::{EntryKey, Index, Item, catalog::Catalog, diff::Write, fault::Fault, time::Time};
use xgsi_shared::internal::Deadline;

use super::{
    backfill::targets,
    model::{Segment, Tally, keep_example},
    worker::{Page, Worker, out_of_time},
};
use crate::{
    aws::Pacer,
    health::heartbeats,
    maintain::{Drift, Lookup, Target, Verdict, slices},
    queue::Note,
};

/// The suspects that one process holds, over all segments.
const LOCAL_SUSPECT_BYTES: usize = 16 << 20;
/// The suspects in one checkpoint, which must fit in an item.
const STORED_SUSPECT_BYTES: usize = 60_000;
/// How long a repair may take, at least. SQS can hold a message back for 20 s.
const REPAIR_TIME: Duration = Duration::from_secs(45);

/// A row that looked wrong.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suspect {
    note: Note<'static>,
    drift: Drift,
    fingerprint: u64,
    /// The first release stored fingerprints that no other can reproduce.
    #[serde(default)]
    is_comparable: bool,
    since: Time,
    /// Whether it has been counted, and noted for repair at `since`.
    mending: bool,
}

impl Suspect {
    fn new(target: &Target, verdict: Verdict, since: Time) -> Option<Self> {
        let Verdict::Wrong(drift, fingerprint) = verdict else { return None };
        Some(Self { note: target.note().into_owned(), drift, fingerprint, is_comparable: true, since, mending: false })
    }

    fn size(&self) -> usize {
        self.note.item.size() + self.note.entry.pk.len() + self.note.entry.sk.len() + 300
    }
}

/// Suspects, each with the position of the page's row that led to it.
type Found = Vec<(usize, Suspect)>;

impl Worker<'_> {
    fn room(&self, segment: &Segment) -> usize {
        let capacity =
            if self.job.on_lambda { STORED_SUSPECT_BYTES } else { LOCAL_SUSPECT_BYTES / self.job.width as usize / 2 };
        capacity.saturating_sub(segment.suspects.iter().map(Suspect::size).sum())
    }

    /// Whether the scan must wait for suspects to be cleared or counted.
    pub fn is_full(&self, segment: &Segment) -> bool {
        !segment.suspects.is_empty() && self.room(segment) < STORED_SUSPECT_BYTES / 4
    }

    pub async fn verify(
        &self,
        catalog: &Catalog,
        number: u32,
        page: &mut Page,
        segment: &mut Segment,
        cutoff: Deadline,
    ) -> Result<(), Fault> {
        let indexes = self.indexes(catalog);
        let backward =
            self.backward(number).and_then(|(id, part)| Some((&*catalog.live.get(id)?.index, part.is_none())));
        let (mut found, mut taken) = match backward {
            Some((index, violations)) => (self.find_dangling(index, violations, page, cutoff).await?, page.rows.len()),
            None => self.find_missing(&indexes, page, segment, cutoff).await?,
        };
        segment.watched_up_to = None;
        let mut room = self.room(segment);
        let fitting = found
            .iter()
            .take_while(|(_, it)| room.checked_sub(it.size()).map(|left| room = left).is_some())
            .count()
            .max(1);
        match found.get(fitting) {
            // One item has more suspects than there is room for, so its page is read again for the rest.
            Some((0, _)) => {
                found.truncate(fitting);
                (segment.watched_up_to, taken) = (found.last().map(|(_, suspect)| suspect.note.clone()), 0);
            }
            Some(&(at, _)) => {
                found.retain(|(other, _)| *other < at);
                taken = at;
            }
            None => {}
        }
        if segment.suspects.is_empty() {
            segment.next_look = self.store.now() + Duration::from_millis(250);
        }
        segment.suspects.extend(found.into_iter().map(|(_, suspect)| suspect));
        if backward.is_some() {
            page.cut(taken, |row| EntryKey::of(row, false).map(|key| key.to_item()).unwrap_or_default());
        } else {
            page.cut(taken, |item| indexes[0].key_schema.key(item));
            page.tally.items = taken as u64;
            for target in targets(&indexes, &page.rows, &Cell::default()) {
                let findings = page.tally.findings.entry(target.index.id.to_string()).or_default();
                *(if target.write.key().violation { &mut findings.violations } else { &mut page.tally.entries }) += 1;
            }
        }
        Ok(())
    }

    /// Looks up the rows that a page of items yields. Also gives the number of items covered.
    async fn find_missing(
        &self,
        indexes: &[&Index],
        page: &mut Page,
        segment: &Segment,
        cutoff: Deadline,
    ) -> Result<(Found, usize), Fault> {
        let is_new = |target: &Target| {
            segment.watched_up_to.as_ref().is_none_or(|last| {
                target.note().item != last.item || (&target.index.id, target.write.key()) > (&last.index, &last.entry)
            })
        };
        let (taken, mut found, mut at) = (Cell::new(0), Found::new(), 0);
        for slice in slices(targets(indexes, &page.rows, &taken).filter(is_new), |target| target.write.key()) {
            let verdicts = self.judge_all(&slice, &mut page.tally, cutoff).await?;
            found.extend(slice.iter().zip(verdicts).filter_map(|(target, verdict)| {
                at += page.rows[at..].iter().position(|item| std::ptr::eq(item, target.item))?;
                Some((at, Suspect::new(target, verdict, self.store.now())?))
            }));
            // The page will be cut before the rest.
            if found.iter().skip(1).map(|(_, suspect)| suspect.size()).sum::<usize>() > self.room(segment) {
                break;
            }
        }
        Ok((found, taken.get()))
    }

    /// Looks up the items of a page of rows. A row that its item yields is the other direction's to judge.
    async fn find_dangling(
        &self,
        index: &Index,
        violations: bool,
        page: &mut Page,
        cutoff: Deadline,
    ) -> Result<Found, Fault> {
        let keys = page.rows.iter().filter_map(|row| EntryKey::of(row, violations)).collect_vec();
        let mut lookups =
            page.rows.iter().zip(&keys).map(|(row, key)| Lookup::new(index, row, key)).enumerate().collect_vec();
        lookups.sort_by(|(_, one), (_, two)| one.id.cmp(&two.id));
        let (positions, lookups): (Vec<usize>, Vec<Lookup>) = lookups.into_iter().unzip();
        // The page has reserved these reads.
        let base = self.comparer.read_base(&lookups, &Pacer::new(None), cutoff).await;
        page.tally.read_units += base.units;
        let targets: Vec<Target> = base
            .targets(&lookups)
            .into_iter()
            .collect::<Option<_>>()
            .ok_or_else(|| self.held_up(base.fault.clone()))?;
        let unwanted = targets.iter().zip(positions).filter(|(target, _)| matches!(target.write, Write::Delete { .. }));
        let suspect = |target, row: &Item| Suspect::new(target, Verdict::of(target, Some(row)), self.store.now());
        Ok(unwanted
            .filter_map(|(target, at)| Some((at, suspect(target, &page.rows[at])?)))
            .sorted_by_key(|(at, _)| *at)
            .collect())
    }

    async fn judge_all(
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

    /// Reads every suspect again: lets go of those that moved, and counts those that have stood long enough.
    pub async fn look_again(&self, catalog: &Catalog, segment: &mut Segment, cutoff: Deadline) -> Result<(), Fault> {
        let watched =
            segment.suspects.iter().filter_map(|suspect| Some((Lookup::of(catalog, &suspect.note)?, suspect)));
        let (lookups, suspects): (Vec<Lookup>, Vec<&Suspect>) =
            watched.unique_by(|(_, it)| (&it.note.index, &it.note.entry)).unzip();
        let (heartbeats, began) = (heartbeats(&self.store.control).await?, self.store.now());
        let base = self.comparer.read_base(&lookups, &self.reads, cutoff).await;
        let targets: Vec<Target> = base
            .targets(&lookups)
            .into_iter()
            .collect::<Option<_>>()
            .ok_or_else(|| self.held_up(base.fault.clone()))?;
        let mut tally = Tally::default();
        let verdicts = self.judge_all(&targets, &mut tally, cutoff).await?;
        self.reads.correct(tally.read_units);
        tally.read_units += base.units;

        let lag = heartbeats
            .iter()
            .filter(|it| it.is_recent(catalog, began))
            .map(|it| Duration::from_millis(it.lag_ms))
            .max();
        let horizon = catalog.settle() + catalog.window() + lag.unwrap_or_default();
        let repair = self.job.work.is_repair();
        let (mut kept, mut to_mend) = (Vec::new(), Vec::new());
        for (suspect, verdict) in suspects.into_iter().zip(verdicts) {
            let findings = tally.findings.entry(suspect.note.index.to_string()).or_default();
            let (has_moved, waited) =
                (verdict != Verdict::Wrong(suspect.drift, suspect.fingerprint), began.since(suspect.since));
            let is_violation = suspect.note.entry.violation;
            match suspect.mending {
                _ if !suspect.is_comparable
                    && let Verdict::Wrong(drift, fingerprint) = verdict =>
                {
                    kept.push(Suspect { drift, fingerprint, is_comparable: true, since: began, ..suspect.clone() });
                }
                true if has_moved => findings.repaired += u64::from(!is_violation),
                true if waited > horizon.max(REPAIR_TIME) => findings.misreported_violations += u64::from(is_violation),
                false if has_moved => {}
                false if waited >= horizon => {
                    *match suspect.drift {
                        _ if is_violation => &mut findings.misreported_violations,
                        Drift::Missing => &mut findings.missing,
                        Drift::Dangling => &mut findings.dangling,
                        Drift::Different => &mut findings.different,
                    } += u64::from(!(is_violation && repair));
                    keep_example(&mut findings.examples, [(suspect.drift, suspect.note.item.clone().into_owned())]);
                    to_mend.extend(repair.then(|| Suspect { mending: true, since: began, ..suspect.clone() }));
                }
                _ => kept.push(suspect.clone()),
            }
        }
        self.queue.note(catalog, to_mend.iter().map(|suspect| suspect.note.clone()), Duration::ZERO).await?;
        kept.append(&mut to_mend);

        // Many looks keep an item that changes back and forth from seeming to stand still.
        // With many suspects the looks cost more, and most of them are real anyway.
        let looks = (2400 / kept.len().max(1)).clamp(4, 24) as u32;
        let youngest_repair =
            kept.iter().filter(|suspect| suspect.mending).map(|suspect| began.since(suspect.since)).min();
        let pause = youngest_repair.map_or(horizon, |waited| waited.max(Duration::from_secs(1))).min(horizon / looks);
        (segment.suspects, segment.next_look) = (kept, self.store.now() + pause);
        segment.tally.add(&tally);
        Ok(())
    }
}
