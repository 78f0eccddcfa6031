//! The catalog's rows, and the states that they put an index in.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Stale, Watermark};
use crate::{Item, KeySchema, control::Body, definition::Features, limits::RETENTION, time::Time};

/// What holds for all of a table's indexes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// Tagged onto each derived table, to prove whose it is.
    pub catalog_id: String,
    /// `settle`, in seconds.
    pub settle_seconds: u64,
    /// Whether the file has `auto_repair = false`.
    #[serde(default)]
    pub repairs_by_hand: bool,
    /// The latest change of `settle`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transition: Option<Transition>,
}

/// While `settle` changes, notes wait as the longer value asks and writes hurry as the shorter one does. That is safe
/// beside a process that goes by either.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transition {
    shortest_seconds: u64,
    longest_seconds: u64,
    until: Time,
}

/// Allows for the write of a change to be slow, and for a job's step, which keeps one catalog for up to two minutes.
const TRANSITION_SLACK: Duration = Duration::from_secs(180);

impl Settings {
    /// The shortest and the longest `settle` that any process may be going by.
    pub fn settles(&self, now: Time) -> [Duration; 2] {
        let under_way = self.transition.filter(|it| now < it.until);
        under_way
            .map_or([self.settle_seconds; 2], |it| [it.shortest_seconds, it.longest_seconds])
            .map(Duration::from_secs)
    }

    /// With another `settle`. The transition outlasts every cached catalog, and every write and note made by one.
    pub fn with_settle(self, settle: Duration, now: Time) -> Self {
        if settle.as_secs() == self.settle_seconds {
            return self;
        }
        let [shortest, longest] = self.settles(now);
        let (shortest, longest) = (shortest.min(settle), longest.max(settle));
        let until = now + longest * 2 + TRANSITION_SLACK;
        let transition = Transition { shortest_seconds: shortest.as_secs(), longest_seconds: longest.as_secs(), until };
        Self { settle_seconds: settle.as_secs(), transition: Some(transition), ..self }
    }
}

/// The base table as last seen, and signs that its changes are being read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// DynamoDB's id for the table.
    pub table_id: String,
    /// The table's key.
    pub key_schema: KeySchema,
    /// The ARN of its stream, if it has a usable one.
    pub stream: Option<String>,
    /// The URL of the SQS work queue, if the processor has one.
    pub queue: Option<String>,
    /// When a processor last ran, to within a few minutes.
    pub alive_at: Time,
    /// The time of the newest record that a processor was handed, to within a window.
    pub read_at: Time,
    /// The time of a record that the last survey found waiting in the stream.
    pub unread_at: Option<Time>,
    /// When a message last came through the SQS queue, to within a few minutes.
    pub queue_at: Time,
    /// DynamoDB's id for the control table. A restored copy has another.
    #[serde(default)]
    pub control_id: Option<String>,
    /// What the processor that last wrote this row can read. The first release drops the field as it writes.
    #[serde(default)]
    pub features: Features,
    /// How far the indexes have come.
    #[serde(default)]
    pub watermark: Option<Watermark>,
    /// Read units a second that each process may take from the base table for rechecks.
    #[serde(default)]
    pub read_cap: Option<u64>,
    /// When the control table was last found restored, without the notes that it had held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restored_at: Option<Time>,
}

impl Source {
    /// The watermark, or for a processor of the first release, which keeps none, the last sign of its life.
    pub fn watermark(&self) -> Watermark {
        self.watermark.clone().unwrap_or_else(|| Watermark::starting_at(self.alive_at))
    }

    /// Whether the stream may have dropped records that were never applied, since that was last marked.
    pub fn has_outrun_stream(&self, now: Time) -> bool {
        now.since(self.watermark.as_ref().map_or(self.alive_at, |it| it.stream.through.max(it.written_off))) > RETENTION
    }
}

/// How far a generation has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Kept up, but not yet whole.
    Building,
    /// Kept up, and whole.
    Ready,
    /// No longer kept up; its table may still exist.
    Dropping,
    /// Gone. The number stays taken.
    Dropped,
}

/// One generation's progress.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Generation {
    /// Its derived table.
    pub table: String,
    /// How far it has come.
    pub phase: Phase,
    /// When it entered the catalog.
    pub published_at: Time,
    /// Set while it may have missed changes.
    pub stale: Option<Stale>,
    /// DynamoDB's ids for its tables as last seen, with a space between them, or [`Generation::NO_TABLE`].
    #[serde(default)]
    pub table_id: Option<String>,
    /// Whether the file that was last applied has another definition, so that its build must not activate it.
    #[serde(default)]
    pub is_abandoned: bool,
    /// Whether one of its two tables was replaced, so that its totals need not be those of its entries.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub are_totals_doubted: bool,
    /// Whether a person switched readers back from it, which `apply` must not undo unasked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_rolled_back: bool,
}

impl Generation {
    /// Stands for the id of a table that was found to be deleted.
    pub const NO_TABLE: &str = "none";

    /// Whether a repair could make it right. One that missed changes as it was built, or has no table, needs a successor.
    pub fn is_repairable(&self) -> bool {
        self.phase == Phase::Ready && self.has_table()
    }

    /// Whether its table was there when it was last looked for.
    pub fn has_table(&self) -> bool {
        self.table_id.as_deref() != Some(Self::NO_TABLE)
    }

    /// Whether processors keep it up.
    pub fn is_live(&self) -> bool {
        matches!(self.phase, Phase::Building | Phase::Ready)
    }
}

/// A generation's state, as users see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Kept up, and not yet served.
    Building,
    /// Served.
    Active,
    /// Kept up, and not served.
    Retired,
    /// May have missed changes.
    Stale,
    /// Being removed, or gone.
    Dropped,
}

impl State {
    /// The word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Building => "building",
            Self::Active => "active",
            Self::Retired => "retired",
            Self::Stale => "stale",
            Self::Dropped => "dropped",
        }
    }
}

/// Every generation that an index has had. One row holds them all, so a switch is atomic.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lineage {
    /// By number.
    pub generations: BTreeMap<u32, Generation>,
    /// The one that readers use.
    pub active: Option<u32>,
}

impl Lineage {
    /// The state of one generation.
    pub fn state(&self, number: u32) -> State {
        match self.generations.get(&number).filter(|generation| generation.is_live()) {
            None => State::Dropped,
            Some(Generation { stale: Some(_), .. }) => State::Stale,
            Some(Generation { phase: Phase::Building, .. }) => State::Building,
            Some(_) if self.active == Some(number) => State::Active,
            Some(_) => State::Retired,
        }
    }

    /// The generations that are kept up, oldest first.
    pub fn live(&self) -> impl DoubleEndedIterator<Item = (u32, &Generation)> {
        self.generations.iter().filter(|(_, it)| it.is_live()).map(|(number, it)| (*number, it))
    }

    /// Records that the file has this generation's definition, and no other's. Tells whether that is news.
    pub fn want(&mut self, wanted: u32) -> bool {
        let before = self.clone();
        for (number, generation) in &mut self.generations {
            generation.is_abandoned = *number != wanted;
            generation.is_rolled_back &= *number == wanted;
        }
        *self != before
    }

    /// The generation that stands for the index: the active one, or else the newest.
    pub fn current(&self) -> Option<u32> {
        self.active.or_else(|| Some(self.live().next_back()?.0))
    }
}

impl Body for Lineage {
    fn summary(&self) -> Item {
        let current = self.current();
        let mut summary = Item::from_iter([("state", current.map_or(State::Dropped, |it| self.state(it)).name())]);
        if let Some((number, generation)) = self.active.and_then(|number| self.generations.get_key_value(&number)) {
            summary.insert("generation", i64::from(*number));
            summary.insert("table", generation.table.as_str());
        }
        summary
    }
}

impl Body for Settings {}
impl Body for Source {}
