//! Which parts of the definition language a release can read.
//!
//! The command line that publishes a definition may be newer than the processor that must keep it up.
//! Processors therefore say what they can read, and nothing is served that they cannot.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Definition, Rule, Template};

/// What the first release reads. It says nothing of its features, so silence means these.
const FIRST: [&str; 5] = ["lower", "number", "pad", "prefix", "upper"];
/// What later releases read too.
const LATER: [&str; 12] = [
    Features::CHANGING_SETTLE,
    TOTALS,
    "desc",
    "floor",
    "fold",
    "keys",
    "or",
    "prefixes",
    "split",
    "time",
    "words",
    INFERRED,
];
const TOTALS: &str = "count";
const INFERRED: &str = "a number without :N";

/// The names of filters, and of settings that not every release has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Features(BTreeSet<String>);

impl Default for Features {
    /// Those of the first release.
    fn default() -> Self {
        Self(FIRST.map(str::to_owned).into())
    }
}

impl Features {
    /// That of keeping the guarantee while `settle` changes.
    pub const CHANGING_SETTLE: &str = "a changed settle";

    /// Whether the feature is among these.
    pub fn has(&self, feature: &str) -> bool {
        self.0.contains(feature)
    }

    /// Those of this release.
    pub fn known() -> Self {
        Self(FIRST.into_iter().chain(LATER).map(str::to_owned).collect())
    }

    /// A feature that the definition uses, and that is not among these.
    pub fn lacking(&self, definition: &Definition) -> Option<&'static str> {
        let parts = || definition.rules.iter().flat_map(Rule::parts);
        let inferred = parts().any(|part| part.infers_type).then_some(INFERRED);
        let mut used =
            parts().flat_map(Template::filter_names).chain(inferred).chain(definition.totals.as_ref().map(|_| TOTALS));
        used.find(|feature| !self.0.contains(*feature))
    }
}
