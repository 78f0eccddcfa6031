//! The catalog: which indexes a table has, and what state each is in.
//!
//! Processors and readers cache it for at most [`Catalog::window`], and every wait in a build rests on that bound.

mod blueprint;
mod rows;
mod stale;
mod watermark;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use crate::{
    Index, IndexId, Item,
    control::Stored,
    definition::{DEFAULT_SETTLE, SHORTEST_SETTLE},
    fault::Fault,
    key::SK,
    time::Time,
};

pub use self::{
    blueprint::Blueprint,
    rows::{Generation, Lineage, Phase, Settings, Source, State, Transition},
    stale::{Cause, Stale},
    watermark::{Front, Holds, Watermark},
};

/// The partition of [`Settings`] and [`Blueprint`]s. Processors may only read it.
pub const DEFINITIONS: &str = "definition";
/// The partition of [`Source`] and [`Lineage`]s.
pub const INDEXES: &str = "index";
/// The row that holds the [`Settings`].
pub const SETTINGS: &str = "#settings";
/// The row that holds the [`Source`].
pub const SOURCE: &str = "#source";

/// A generation that is kept up.
#[derive(Clone, Debug)]
pub struct Live {
    /// How its entries are derived.
    pub index: Arc<Index>,
    /// How far it has come.
    pub generation: Generation,
}

/// The catalog as it stood at one time. It is empty before the first `apply`.
#[derive(Debug, Default)]
pub struct Catalog {
    /// When its reading began.
    pub read_at: Time,
    /// What the first `apply` fixed.
    pub settings: Option<Settings>,
    /// The base table.
    pub source: Option<Source>,
    /// Every index that there has been.
    pub indexes: BTreeMap<String, Lineage>,
    /// The generations that are not dropped, and that this release can read.
    pub live: BTreeMap<IndexId, Live>,
    /// Those that it cannot, since a newer one defined them.
    pub unreadable: BTreeSet<IndexId>,
}

impl Catalog {
    /// The catalog of `table`, from the rows of its two partitions.
    pub fn from_rows(table: &str, definitions: &[Item], states: &[Item], read_at: Time) -> Result<Self, Fault> {
        let definition = |name: &str| definitions.iter().find(|row| row.text(SK) == Some(name));
        let (source, lineages): (Vec<_>, Vec<_>) = states.iter().partition(|row| row.text(SK) == Some(SOURCE));
        let mut catalog = Self {
            read_at,
            settings: definition(SETTINGS).map(Stored::parse).transpose()?.map(|row| row.body),
            source: source.first().copied().map(Stored::parse).transpose()?.map(|row| row.body),
            ..Self::default()
        };
        for row in lineages {
            let Stored { name, body: mut lineage, .. } = Stored::<Lineage>::parse(row)?;
            for (number, generation) in lineage.generations.iter_mut().filter(|(_, it)| it.is_live()) {
                let id = IndexId { index: name.clone(), generation: *number };
                match definition(&id.to_string()).map(Stored::<Blueprint>::parse) {
                    Some(Ok(row)) => catalog.add(table, id, row.body, generation),
                    Some(Err(_)) => drop(catalog.unreadable.insert(id)),
                    // It was published between the two reads; this catalog counts as older than that.
                    None => {}
                }
            }
            catalog.indexes.insert(name, lineage);
        }
        Ok(catalog)
    }

    fn add(&mut self, table: &str, id: IndexId, blueprint: Blueprint, generation: &mut Generation) {
        // A processor that is too old for a definition may also be too old to mark it.
        if self.source.as_ref().is_some_and(|source| source.features.lacking(&blueprint.definition).is_some()) {
            generation.stale.get_or_insert(Stale { cause: Cause::ProcessorTooOld, mark: 0 });
        }
        // No process may be left to mark this either.
        if self.source.as_ref().is_some_and(|source| source.has_outrun_stream(self.read_at)) {
            generation.stale.get_or_insert(Stale { cause: Cause::NoProcessor, mark: 0 });
        }
        let index = Arc::new(Index::new(table, id.clone(), blueprint.definition, blueprint.key_schema));
        self.live.insert(id, Live { index, generation: generation.clone() });
    }

    /// One generation's row, dropped or not.
    pub fn generation(&self, id: &IndexId) -> Option<&Generation> {
        self.indexes.get(&id.index)?.generations.get(&id.generation)
    }

    /// When a write is double-checked.
    pub fn settle(&self) -> Duration {
        self.settings.as_ref().map_or(DEFAULT_SETTLE, |settings| settings.settles(self.read_at)[1])
    }

    /// How long after its source a write may be sent, and how long a catalog may be cached.
    pub fn window(&self) -> Duration {
        self.settings.as_ref().map_or(SHORTEST_SETTLE, |settings| settings.settles(self.read_at)[0]) / 4
    }

    /// The same for other processes, which is longer only while `settle` changes.
    pub fn longest_window(&self) -> Duration {
        self.settings.as_ref().map_or(self.window(), |_| self.settle() / 4)
    }

    /// How far the indexes have come. Every statement about lag starts here.
    pub fn watermark(&self) -> Watermark {
        self.source.as_ref().map(Source::watermark).unwrap_or_default()
    }

    /// Whether work that is done through this time counts as behind. A watermark is stored once a window, records'
    /// times are rounded down, and polling takes a moment.
    pub fn is_behind(&self, through: Time, now: Time) -> bool {
        now.since(through) > self.longest_window() + Duration::from_secs(3)
    }

    /// The state of one generation.
    pub fn state(&self, id: &IndexId) -> State {
        self.indexes.get(&id.index).map_or(State::Dropped, |lineage| lineage.state(id.generation))
    }

    /// Whether it shows the generation as kept up or as dropped. If not, the generation may be newer than this catalog.
    pub fn has_heard_of(&self, id: &IndexId) -> bool {
        self.live.contains_key(id)
            || self.unreadable.contains(id)
            || self.generation(id).is_some_and(|it| !it.is_live())
    }

    /// The generation that stands for an index: the active one, or else the newest.
    pub fn current(&self, name: &str) -> Option<&Live> {
        self.live.get(&IndexId { index: name.to_owned(), generation: self.indexes.get(name)?.current()? })
    }

    /// The generations to keep up.
    pub fn maintained(&self) -> impl Iterator<Item = &Live> {
        self.live.values().filter(|live| self.can_maintain(live))
    }

    /// Whether the generation has a table, and was made for the key that the base table has now.
    pub fn can_maintain(&self, live: &Live) -> bool {
        live.generation.has_table() && self.source.as_ref().is_some_and(|it| it.key_schema == live.index.key_schema)
    }

    /// The names of the indexes that are not dropped.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.indexes.iter().filter(|(_, lineage)| lineage.current().is_some()).map(|(name, _)| name.as_str())
    }
}
