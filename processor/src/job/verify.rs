//! Watches the rows that look wrong until they prove to be, and writes nothing.
//!
//! On a live table a row is often wrong for a moment. It counts as drift only if neither it nor its
//! item moves for longer than the protocol takes to mend it.

use std::{cell::Cell, time::Duration};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use xgsi_core::{EntryKey, catalog::Catalog, fault::Fault, time::Time};
use xgsi_shared::internal::Deadline;

use super::{
    backfill::targets,
    find::{Wrong, count_rows},
    model::{Job, Segment, Tally},
    repair::mend,
    worker::{Page, Worker},
};
use crate::{
    aws::Store,
    health::heartbeats,
    maintain::{Drift, Lookup, slices},
    queue::Note,
};

/// The suspects that one process holds, over all segments.
const LOCAL_SUSPECT_BYTES: usize = 16 << 20;
/// The suspects in one checkpoint, which must fit in an item.
const STORED_SUSPECT_BYTES: usize = 60_000;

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
    /// Whether a repair of the first release, which also watched rows, has counted it.
    mending: bool,
}

impl Suspect {
    fn new(Wrong { target, drift, fingerprint, .. }: &Wrong, since: Time) -> Self {
        let (note, drift, fingerprint) = (target.note().into_owned(), *drift, *fingerprint);
        Self { note, drift, fingerprint, is_comparable: true, since, mending: false }
    }

    fn size(&self) -> usize {
        self.note.item.size() + self.note.entry.pk.len() + self.note.entry.sk.len() + 300
    }
}

fn room(job: &Job, segment: &Segment) -> usize {
    let capacity = if job.on_lambda { STORED_SUSPECT_BYTES } else { LOCAL_SUSPECT_BYTES / job.width as usize / 2 };
    capacity.saturating_sub(segment.suspects.iter().map(Suspect::size).sum())
}

/// Whether the scan must wait for suspects to be cleared or counted.
pub(super) fn is_full(job: &Job, segment: &Segment) -> bool {
    !segment.suspects.is_empty() && room(job, segment) < STORED_SUSPECT_BYTES / 4
}

/// Takes the page's wrong rows as suspects, and cuts the page where there is room for no more.
pub(super) async fn verify(
    worker: &Worker<'_>,
    catalog: &Catalog,
    number: u32,
    page: &mut Page,
    segment: &mut Segment,
    cutoff: Deadline,
) -> Result<(), Fault> {
    let (mut found, mut room, mut overflow) = (Vec::new(), room(worker.job, segment), None);
    let is_new = |note: &Note| {
        let last = segment.watched_up_to.as_ref();
        last.is_none_or(|last| note.item != last.item || (&note.index, &note.entry) > (&last.index, &last.entry))
    };
    let take = async |wrong: Vec<Wrong>, _: &mut Tally| {
        for row in wrong.iter().filter(|row| is_new(&row.target.note())) {
            let suspect = Suspect::new(row, worker.store.now());
            if suspect.size() > room && !found.is_empty() {
                overflow = Some(row.position);
                return Ok(false);
            }
            room = room.saturating_sub(suspect.size());
            found.push((row.position, suspect));
        }
        Ok(true)
    };
    worker.find_wrong(catalog, number, page, cutoff, take).await?;
    segment.watched_up_to = None;
    if let Some(position) = overflow {
        match position {
            // One item has more suspects than there is room for, so its page is read again for the rest.
            0 => segment.watched_up_to = found.last().map(|(_, suspect)| suspect.note.clone()),
            _ => found.retain(|(other, _)| *other < position),
        }
        cut_before(worker, catalog, number, page, position);
    }
    if segment.suspects.is_empty() {
        segment.next_look = worker.store.now() + Duration::from_millis(250);
    }
    segment.suspects.extend(found.into_iter().map(|(_, suspect)| suspect));
    Ok(())
}

/// Leaves the rows from `position` on to the next page, and counts only those before it.
fn cut_before(worker: &Worker, catalog: &Catalog, number: u32, page: &mut Page, position: usize) {
    if worker.backward(number).is_some() {
        return page.cut(position, |row| EntryKey::of(row, false).map(|key| key.to_item()).unwrap_or_default());
    }
    let indexes = worker.indexes(catalog);
    page.cut(position, |item| indexes[0].key_schema.key(item));
    page.tally = Tally { items: position as u64, read_units: page.tally.read_units, ..Tally::default() };
    for slice in slices(targets(&indexes, &page.rows, &Cell::default()), |target| target.write.key()) {
        count_rows(&mut page.tally, &slice);
    }
}

/// How far the stream has come, if a processor is bringing it on. A row may be waiting for any record after that.
async fn moving_front(store: &Store, catalog: &Catalog) -> Result<Option<Time>, Fault> {
    let is_alive = heartbeats(&store.control).await?.iter().any(|it| it.is_alive(catalog, store.now()));
    let is_delivering = catalog.source.as_ref().is_some_and(|source| source.unread_at.is_none());
    let watermark = catalog.watermark();
    Ok((is_alive && (is_delivering || !watermark.stream.holds.is_empty())).then_some(watermark.stream.through))
}

/// Reads every suspect again: lets go of those that moved, and counts those that have stood long enough.
pub(super) async fn look_again(
    worker: &Worker<'_>,
    catalog: &Catalog,
    segment: &mut Segment,
    cutoff: Deadline,
) -> Result<(), Fault> {
    let watched = segment.suspects.iter().filter_map(|suspect| Some((Lookup::of(catalog, &suspect.note)?, suspect)));
    let (lookups, suspects): (Vec<Lookup>, Vec<&Suspect>) =
        watched.unique_by(|(_, it)| (&it.note.index, &it.note.entry)).unzip();
    let (front, began) = (moving_front(worker.store, catalog).await?, worker.store.now());
    let base = worker.comparer.read_base(&lookups, &worker.reads, cutoff).await;
    let (targets, mut tally) = (worker.targets_of(&base, &lookups)?, Tally::default());
    let verdicts = worker.judge_all(&targets, &mut tally, cutoff).await?;
    worker.reads.correct(tally.read_units);
    tally.read_units += base.units;

    let (horizon, mut kept, mut to_mend) = (catalog.settle() + catalog.longest_window() * 2, Vec::new(), Vec::new());
    for ((suspect, target), verdict) in suspects.into_iter().zip(targets).zip(verdicts) {
        let findings = tally.findings.entry(suspect.note.index.to_string()).or_default();
        let lag = front.map_or(Duration::ZERO, |front| suspect.since.since(front));
        // It has a note of its own.
        findings.repaired += u64::from(suspect.mending && !suspect.note.entry.violation);
        match Wrong::new(0, target, verdict).filter(|_| !suspect.mending) {
            None => {}
            Some(wrong) if worker.job.work.is_repair() => to_mend.push(wrong),
            Some(wrong) if !suspect.is_comparable => kept.push(Suspect::new(&wrong, began)),
            Some(wrong) if (wrong.drift, wrong.fingerprint) != (suspect.drift, suspect.fingerprint) => {}
            Some(_) if began.since(suspect.since) >= horizon + lag => {
                findings.count(suspect.drift, &suspect.note, false)
            }
            Some(_) => kept.push(suspect.clone()),
        }
    }
    mend(worker, catalog, to_mend, &mut tally, cutoff).await?;

    // Many looks keep an item that changes back and forth from seeming to stand still.
    // With many suspects the looks cost more, and most of them are real anyway.
    let looks = (2400 / kept.len().max(1)).clamp(4, 24) as u32;
    (segment.suspects, segment.next_look) = (kept, worker.store.now() + horizon / looks);
    segment.tally.add(&tally);
    Ok(())
}
