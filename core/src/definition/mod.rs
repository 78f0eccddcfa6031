//! `xgsi.toml`: what each index holds and how it is keyed.
//!
//! A definition that parses can be evaluated on any item without failing: what does not fit is a [`NoKey`].
//! Its text is what is stored, and parsing that again gives an equal definition.

mod alternatives;
mod condition;
mod condition_parser;
mod diagnostic;
mod document;
mod expression;
mod features;
mod file;
mod filter;
mod filter_parser;
mod key_names;
mod path;
mod placeholder;
mod rule;
mod syntax;
mod template;
mod template_parser;
#[cfg(test)]
mod tests;
mod totals;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    alternatives::{Demand, alternatives},
    condition::Relation,
    filter::Filter,
    key_names::KeyNames,
    placeholder::Placeholder,
    template::{Piece, join},
};
pub use self::{
    condition::Condition,
    diagnostic::DefinitionError,
    expression::{Bindings, Selection},
    features::Features,
    file::parse_settle,
    path::{Path, spell_name},
    rule::{KeyValues, Rule},
    syntax::SyntaxError,
    template::{NoKey, Template},
    template_parser::KeyHalf,
    totals::{Bucket, Totals},
};
use crate::Scalar;

/// `settle` when the file gives none.
pub const DEFAULT_SETTLE: Duration = Duration::from_secs(60);
/// The shortest `settle`.
pub const SHORTEST_SETTLE: Duration = Duration::from_secs(4);
/// The longest `settle`, which is the longest delay that SQS allows.
pub const LONGEST_SETTLE: Duration = Duration::from_secs(900);

/// A whole `xgsi.toml`.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The base table. Empty if the file leaves it to the caller.
    pub table: String,
    /// When a write is double-checked, if the file says.
    pub settle: Option<Duration>,
    /// Whether a processor repairs a stale index by itself.
    pub auto_repair: bool,
    /// Settings for the tables that xgsi creates.
    pub tables: TableSettings,
    /// The indexes, in the file's order.
    pub indexes: IndexMap<String, Definition>,
}

/// The `[tables]` section.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TableSettings {
    /// Tags to add.
    pub tags: BTreeMap<String, String>,
    /// Provisioned billing, not on-demand.
    pub provisioned: bool,
    /// Read units a second: provisioned, or the most that an on-demand table may use.
    pub read_units: Option<i64>,
    /// Write units a second, likewise.
    pub write_units: Option<i64>,
    /// Read units a second that a new derived table serves from the start.
    pub warm_read_units: Option<i64>,
    /// Write units a second, likewise.
    pub warm_write_units: Option<i64>,
    /// Whether DynamoDB refuses to delete the tables.
    pub deletion_protection: bool,
}

/// Which attributes an entry holds beside its keys.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Projection {
    /// None.
    KeysOnly,
    /// These.
    Include(BTreeSet<String>),
    /// Every one.
    All,
}

impl Projection {
    /// Whether it takes in this top-level attribute.
    pub fn holds(&self, attribute: &str) -> bool {
        match self {
            Self::All => true,
            Self::Include(names) => names.contains(attribute),
            Self::KeysOnly => false,
        }
    }
}

/// One index. Definitions are equal when they give the same entries, however they were spelled.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    /// At least one rule. All have the same number and types of parts.
    pub rules: Vec<Rule>,
    /// What entries hold.
    pub projection: Projection,
    /// How many partitions each key is spread over.
    pub shards: u32,
    /// The most entries that one item may have.
    pub max_entries: usize,
    /// What it adds up for each key, if anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub totals: Option<Totals>,
}

impl Definition {
    /// The types of the partition key's parts.
    pub fn partition_types(&self) -> Vec<Scalar> {
        self.rules.iter().take(1).flat_map(|rule| &rule.partition).map(Template::kind).collect()
    }

    /// The types of the sort key's parts.
    pub fn sort_types(&self) -> Vec<Scalar> {
        self.sort_parts().iter().map(Template::kind).collect()
    }

    /// The sort key's parts, as the first rule has them. All rules agree in their types and directions.
    pub(crate) fn sort_parts(&self) -> &[Template] {
        self.rules.first().map_or(&[], |rule| &rule.sort)
    }

    /// Whether both take the same items and give them the same keys.
    pub fn has_same_rules(&self, other: &Self) -> bool {
        let covers = |one: &Self, two: &Self| two.rules.iter().all(|rule| one.rules.contains(rule));
        covers(self, other) && covers(other, self)
    }
}

impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        self.has_same_rules(other)
            && self.totals == other.totals
            && (&self.projection, self.shards, self.max_entries) == (&other.projection, other.shards, other.max_entries)
    }
}

/// The text that something was parsed from. It takes no part in equality, so that respelling rebuilds nothing.
#[derive(Clone, Debug, Eq)]
struct Spelling(String);

impl PartialEq for Spelling {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
