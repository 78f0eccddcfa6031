//! A generation's definition row, stored so that no release can misread it.
//!
//! This release refuses what it does not know. The first one ignores an unknown field, and fails on every index for
//! an unknown filter. So a definition that it cannot read is nested in a stand-in that it can: no rules, for a table
//! with no key. It neither keeps that up nor activates it, and goes on with the others.

use serde::{Deserialize, Serialize};

use crate::{
    KeySchema,
    control::Body,
    definition::{Definition, Features, Projection},
};

/// What one generation holds. The row never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredBlueprint", into = "StoredBlueprint")]
pub struct Blueprint {
    /// The index's definition.
    pub definition: Definition,
    /// The base table's key when the generation was made.
    pub key_schema: KeySchema,
}

impl Body for Blueprint {}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredBlueprint {
    definition: Definition,
    key_schema: KeySchema,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    nested: Option<Box<StoredBlueprint>>,
}

impl StoredBlueprint {
    fn safe_for(oldest: &Features, Blueprint { definition, key_schema }: Blueprint) -> Self {
        let plain = Self { definition, key_schema, nested: None };
        if oldest.lacking(&plain.definition).is_none() {
            return plain;
        }
        let definition =
            Definition { rules: Vec::new(), projection: Projection::KeysOnly, shards: 1, max_entries: 1, totals: None };
        Self { definition, key_schema: KeySchema(Vec::new()), nested: Some(Box::new(plain)) }
    }
}

impl From<Blueprint> for StoredBlueprint {
    fn from(blueprint: Blueprint) -> Self {
        Self::safe_for(&Features::default(), blueprint)
    }
}

impl From<StoredBlueprint> for Blueprint {
    fn from(stored: StoredBlueprint) -> Self {
        match stored.nested {
            Some(nested) => Self::from(*nested),
            None => Self { definition: stored.definition, key_schema: stored.key_schema },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_definition_that_the_oldest_release_cannot_read_is_nested_in_one_that_it_will_not_use() {
        let row = json!({
            "definition": {
                "rules": [{"name": null, "when": null, "partition": ["{a|lower}"], "sort": []}],
                "projection": "all", "shards": 1, "max_entries": 9,
            },
            "key_schema": [{"name": "id", "type": "S"}],
        });
        let blueprint: Blueprint = serde_json::from_value(row.clone()).unwrap();
        assert_eq!(json!(blueprint), row);

        let without_filters = serde_json::from_str("[]").unwrap();
        let stored = json!(StoredBlueprint::safe_for(&without_filters, blueprint.clone()));
        let stand_in = json!({"rules": [], "projection": "keys_only", "shards": 1, "max_entries": 1});
        assert_eq!(stored, json!({"definition": stand_in, "key_schema": [], "nested": row}));
        assert_eq!(serde_json::from_value::<Blueprint>(stored).unwrap(), blueprint);
    }
}
