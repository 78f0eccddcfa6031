//! What a job is, and what it has done so far.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use xgsi_core::{
    IndexId, Item,
    catalog::{Blueprint, Catalog, Generation, Stale},
    control::Body,
    fault::{Fault, FaultKind},
    key::hash,
    time::Time,
    to_json,
};

use super::verify::Suspect;
use crate::{aws::Rate, maintain::Drift, queue::Note};

/// Examples kept of each kind of finding.
const EXAMPLES: usize = 5;

/// What a job may use, over all its workers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rates {
    pub reads: Rate,
    pub writes: Rate,
}

/// What a job does with each page.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// Fills new generations, and then makes them ready.
    Build { activate: bool },
    /// Writes the entries of ready generations again.
    Rescan,
    /// Compares in both directions, all items or about `sample` of them.
    Verify { repair: bool, sample: Option<u64> },
    /// Writes one definition's keys onto the base items, as these attributes.
    IntoGsi { blueprint: Blueprint, attributes: Vec<String> },
}

impl Work {
    pub fn is_repair(&self) -> bool {
        matches!(self, Self::Verify { repair: true, .. })
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Build { .. } => "build",
            Self::Rescan => "rescan",
            Self::Verify { repair: false, .. } => "verify",
            Self::Verify { repair: true, .. } => "repair",
            Self::IntoGsi { .. } => "into-gsi",
        }
    }
}

/// Which of its two tables a check of an index's totals starts from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Entries,
    Totals,
}

/// One scan of the table, cut into segments.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// The same for the same work, so that running a command again finds its job.
    pub name: String,
    /// Tells this job's segments and messages from those of an earlier job of the same name.
    pub run: u64,
    pub work: Work,
    pub indexes: Vec<IndexId>,
    /// Those of them whose totals are checked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub audited: Vec<IndexId>,
    /// Segments in the scan of each table.
    pub width: u32,
    pub rates: Rates,
    /// Whether its segments travel on the work queue, for a processor to run.
    pub on_lambda: bool,
    pub opened_at: Time,
    /// No page is read before this.
    pub start_at: Time,
    /// Each index's staleness when the job began.
    pub began_stale: Vec<Option<Stale>>,
    /// The name and revision of each unreadable record that was listed by then.
    #[serde(default)]
    pub began_unreadable: Vec<(String, String)>,
    /// DynamoDB's rough count of the table's items.
    pub expected_items: u64,
    /// Why it is paused, if it is.
    pub paused: Option<String>,
    /// Set when it has ended.
    pub result: Option<Tally>,
}

impl Job {
    pub fn name_for(work: &Work, indexes: &[IndexId]) -> String {
        let distinct = if let Work::Build { .. } = work { &Work::Rescan } else { work };
        format!("{}-{}", work.name(), &hash(&to_json(&(distinct, indexes)))[..12])
    }

    /// Whether its scan came after the generation was published. A restore of the control table can free a
    /// generation's number and leave an earlier build's checkpoints.
    pub(super) fn has_seen(&self, generation: &Generation) -> bool {
        !matches!(self.work, Work::Build { .. }) || generation.published_at <= self.start_at
    }

    /// Fails if a newer release defined one of its generations, which must not pass for scanned.
    pub fn check_readable(&self, catalog: &Catalog) -> Result<(), Fault> {
        match self.indexes.iter().find(|id| catalog.unreadable.contains(id)) {
            Some(id) => Err(Fault::new(FaultKind::Unreadable, "A job", format!("this release cannot read {id}"))),
            None => Ok(()),
        }
    }

    /// Where each stage's segments end. Verify also reads each index's derived table and its violations. Then it checks
    /// totals from either side, which it can only once its own writes have stopped.
    fn stage_ends(&self) -> [u32; 3] {
        let backward = if let Work::Verify { .. } = self.work { self.indexes.len() as u32 } else { 0 };
        [0, 1, 2].map(|stage| self.width + backward * (self.width + 1) + stage * self.audited.len() as u32 * self.width)
    }

    pub fn segments(&self) -> u32 {
        self.stage_ends()[2]
    }

    /// The segments below this number may run once `done` are done.
    pub(super) fn open_segments(&self, done: u32) -> u32 {
        self.stage_ends().into_iter().find(|end| done < *end).unwrap_or(done)
    }

    /// For a segment that checks totals: their generation, the table that it scans, and which segment of that.
    pub(super) fn audit(&self, number: u32) -> Option<(&IndexId, Side, u32)> {
        let [start, middle, _] = self.stage_ends();
        let (side, number) =
            if number < middle { (Side::Entries, number.checked_sub(start)?) } else { (Side::Totals, number - middle) };
        Some((self.audited.get((number / self.width) as usize)?, side, number % self.width))
    }

    /// A local verify that mends nothing keeps its state in memory, so that it needs no right to write.
    pub fn is_durable(&self) -> bool {
        self.on_lambda || !matches!(self.work, Work::Verify { repair: false, .. })
    }

    pub fn partition(&self) -> String {
        format!("segment#{}#{:016x}", self.name, self.run)
    }
}

/// One segment's checkpoint.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Segment {
    /// The last key whose page is finished.
    pub(super) cursor: Option<Item>,
    pub(super) scanned: bool,
    pub(super) rows: u64,
    pub(super) tally: Tally,
    pub(super) suspects: Vec<Suspect>,
    /// The last suspect taken from an item that has more, while the scan stands at that item.
    pub(super) watched_up_to: Option<Note<'static>>,
    pub(super) next_look: Time,
    pub(super) touched_at: Time,
    /// On Lambda: the latest turn taken, until when it is held, and how many in a row did nothing.
    pub(super) turn: u64,
    pub(super) held_until: Time,
    pub(super) idle_turns: u32,
    /// On Lambda: the read and write rates that throttling has left it with.
    pub(super) slowed_to: [Option<f64>; 2],
}

impl Segment {
    pub fn is_done(&self) -> bool {
        self.scanned && self.suspects.is_empty()
    }
}

impl Body for Job {}
impl Body for Segment {}

/// What verify found in one generation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    pub missing: u64,
    pub dangling: u64,
    pub different: u64,
    /// How many of all those were mended.
    pub repaired: u64,
    /// Rows in the list of violations that were wrong, and are not mended.
    pub misreported_violations: u64,
    /// Items that cannot be indexed.
    pub violations: u64,
    /// Buckets, or keys without buckets, whose totals are not those of their entries; and how many were mended.
    #[serde(default)]
    pub wrong_totals: u64,
    #[serde(default)]
    pub repaired_totals: u64,
    /// Those that never held still for as long as it took to read their entries.
    #[serde(default)]
    pub unchecked_totals: u64,
    /// Some of the base keys concerned.
    pub examples: Vec<(Drift, Item)>,
}

impl Findings {
    /// Rows that are still wrong.
    pub fn left(&self) -> u64 {
        self.missing + self.dangling + self.different + self.misreported_violations + self.wrong_totals
            - self.repaired
            - self.repaired_totals
    }

    /// Counts a wrong row. A violation's row counts only while it is wrong.
    pub(super) fn count(&mut self, drift: Drift, note: &Note, is_repaired: bool) {
        keep_example(&mut self.examples, std::iter::once_with(|| (drift, note.item.clone().into_owned())));
        if note.entry.violation {
            return self.misreported_violations += u64::from(!is_repaired);
        }
        self.repaired += u64::from(is_repaired);
        *match drift {
            Drift::Missing => &mut self.missing,
            Drift::Dangling => &mut self.dangling,
            Drift::Different => &mut self.different,
        } += 1;
    }
}

/// What a job, or part of one, has done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// Base items read.
    pub items: u64,
    /// Entries written or checked; or, into a native GSI, items updated.
    pub entries: u64,
    pub violations: u64,
    /// Into a native GSI: some of their base keys, each with its reason.
    pub violation_examples: Vec<(Item, String)>,
    /// Items whose native keys already differ, and some of their base keys.
    pub conflicts: u64,
    pub conflict_examples: Vec<Item>,
    pub read_units: f64,
    pub write_units: f64,
    /// By generation, such as `Lookup.1`.
    pub findings: BTreeMap<String, Findings>,
}

pub fn keep_example<T>(examples: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    examples.extend(more.into_iter().take(EXAMPLES.saturating_sub(examples.len())));
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        self.items += other.items;
        self.entries += other.entries;
        self.violations += other.violations;
        self.conflicts += other.conflicts;
        self.read_units += other.read_units;
        self.write_units += other.write_units;
        keep_example(&mut self.violation_examples, other.violation_examples.iter().cloned());
        keep_example(&mut self.conflict_examples, other.conflict_examples.iter().cloned());
        for (index, more) in &other.findings {
            let findings = self.findings.entry(index.clone()).or_default();
            findings.missing += more.missing;
            findings.dangling += more.dangling;
            findings.different += more.different;
            findings.repaired += more.repaired;
            findings.misreported_violations += more.misreported_violations;
            findings.violations += more.violations;
            findings.wrong_totals += more.wrong_totals;
            findings.repaired_totals += more.repaired_totals;
            findings.unchecked_totals += more.unchecked_totals;
            keep_example(&mut findings.examples, more.examples.iter().cloned());
        }
    }
}

/// How far a job has come.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Progress {
    pub tally: Tally,
    pub segments_done: u32,
    pub segments: u32,
    /// Rows that verify is still watching.
    pub suspects: usize,
    /// When a segment last moved.
    pub touched_at: Time,
}

impl Progress {
    pub fn of<'a>(job: &Job, segments: impl IntoIterator<Item = &'a Segment>) -> Self {
        let mut progress = Self { segments: job.segments(), ..Self::default() };
        for segment in segments {
            progress.tally.add(&segment.tally);
            progress.segments_done += u32::from(segment.is_done());
            progress.suspects += segment.suspects.len();
            progress.touched_at = progress.touched_at.max(segment.touched_at);
        }
        progress
    }

    /// Whether every segment is done.
    pub fn is_scanned(&self) -> bool {
        self.segments_done == self.segments
    }
}
