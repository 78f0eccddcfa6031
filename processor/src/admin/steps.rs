//! What it takes to bring the catalog in line with a definitions file. Nothing here does I/O.

use serde::Serialize;
use xgsi_core::{
    Config, KeySchema,
    catalog::{Catalog, Live, Phase, Settings},
    definition::Definition,
};

/// What `apply` does for one index.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    /// Builds its first generation.
    Create,
    /// Builds a new generation beside the present one, since these things differ.
    Change { differences: Vec<&'static str> },
    /// Goes on with a build that was started.
    Resume { generation: u32 },
    /// Switches to a generation that is already whole.
    Activate { generation: u32 },
    /// Nothing; readers were switched back from the generation that has this definition.
    RolledBack { generation: u32 },
    /// Nothing.
    Keep { generation: u32 },
    /// Nothing; a repair is needed.
    Stale { generation: u32 },
    /// Nothing; it is not in the file, and only `drop` removes it.
    Unlisted,
}

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub index: String,
    #[serde(flatten)]
    pub action: Action,
}

impl Step {
    /// The generation that already has the file's definition.
    pub fn generation(&self) -> Option<u32> {
        match self.action {
            Action::Resume { generation }
            | Action::Activate { generation }
            | Action::RolledBack { generation }
            | Action::Keep { generation }
            | Action::Stale { generation } => Some(generation),
            Action::Create | Action::Change { .. } | Action::Unlisted => None,
        }
    }

    /// Whether it makes a new generation.
    pub fn is_new(&self) -> bool {
        matches!(self.action, Action::Create | Action::Change { .. })
    }
}

/// The generation that holds this definition or is on its way to, preferring the active one.
pub fn matching<'a>(catalog: &'a Catalog, name: &str, definition: &Definition, key: &KeySchema) -> Option<&'a Live> {
    let holds = |live: &&Live| {
        live.index.id.index == name && live.index.definition == *definition && live.index.key_schema == *key
    };
    let is_usable = |live: &&Live| live.generation.stale.is_none() || live.generation.is_repairable();
    let active = catalog.indexes.get(name)?.active;
    catalog.live.values().filter(holds).filter(is_usable).max_by_key(|live| Some(live.index.id.generation) == active)
}

fn differences(old: &Live, definition: &Definition, key: &KeySchema) -> Vec<&'static str> {
    let before = &old.index.definition;
    let all = [
        (!before.has_same_rules(definition), "keys or conditions"),
        (before.projection != definition.projection, "projection"),
        (before.shards != definition.shards, "shards"),
        (before.totals != definition.totals, "totals"),
        (before.max_entries != definition.max_entries, "max_entries"),
        (old.index.key_schema != *key, "the table's key"),
        (old.generation.stale.is_some() && old.generation.phase == Phase::Building, "its build went stale"),
        (!old.generation.has_table(), "its table is gone"),
    ];
    all.into_iter().filter(|(differs, _)| *differs).map(|(_, what)| what).collect()
}

/// A file that gives no `settle` leaves it as it is.
pub fn changed_settings(config: &Config, stored: &Settings) -> Vec<String> {
    let settle = config.settle.map(|settle| settle.as_secs()).filter(|seconds| *seconds != stored.settle_seconds);
    let settle = settle.map(|seconds| format!("settle goes from {}s to {seconds}s", stored.settle_seconds));
    let repair =
        (config.auto_repair == stored.repairs_by_hand).then(|| format!("auto_repair becomes {}", config.auto_repair));
    settle.into_iter().chain(repair).collect()
}

pub fn steps(config: &Config, catalog: &Catalog, key: &KeySchema) -> Vec<Step> {
    let action = |name: &str, definition| match (matching(catalog, name, definition, key), catalog.current(name)) {
        (None, None) => Action::Create,
        (None, Some(old)) => Action::Change { differences: differences(old, definition, key) },
        (Some(live), _) => match live.index.id.generation {
            generation if live.generation.phase == Phase::Building => Action::Resume { generation },
            generation if live.generation.stale.is_some() => Action::Stale { generation },
            generation if catalog.indexes[name].active == Some(generation) => Action::Keep { generation },
            generation if live.generation.is_rolled_back => Action::RolledBack { generation },
            generation => Action::Activate { generation },
        },
    };
    let listed =
        config.indexes.iter().map(|(name, definition)| Step { index: name.clone(), action: action(name, definition) });
    let unlisted = catalog.names().filter(|name| !config.indexes.contains_key(*name));
    listed.chain(unlisted.map(|name| Step { index: name.to_owned(), action: Action::Unlisted })).collect()
}
