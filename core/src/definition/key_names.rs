//! The names that an index's key would have as a native GSI's attributes.

use itertools::Itertools;

use super::{Definition, Rule, Template};
use crate::{
    Scalar,
    key::{PK, SK},
};

pub(crate) struct KeyNames {
    pub partition: Vec<String>,
    pub sort: Vec<String>,
    /// Whether any part is not simply an attribute of the items.
    pub is_computed: bool,
}

impl KeyNames {
    /// A part takes its attribute's name where every rule has that attribute alone. Otherwise it is
    /// `xgsi_pk` or `xgsi_sk`, then `xgsi_sk2` and so on.
    pub fn of(definition: &Definition) -> Self {
        let (rules, mut is_computed, mut taken) = (&definition.rules, false, Vec::new());
        let mut names = |parts: fn(&Rule) -> &[Template], stem: &str| {
            let name = |at: usize| match rules.iter().map(|rule| parts(rule)[at].attribute()).all_equal_value() {
                Ok(Some(attribute)) if !taken.contains(&attribute) => {
                    taken.push(attribute);
                    attribute.to_owned()
                }
                _ => {
                    is_computed = true;
                    if at == 0 { stem.to_owned() } else { format!("{stem}{}", at + 1) }
                }
            };
            (0..parts(&rules[0]).len()).map(name).collect_vec()
        };
        let (partition, sort) = (names(|rule| &rule.partition, PK), names(|rule| &rule.sort, SK));
        Self { partition, sort, is_computed }
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        self.partition.iter().chain(&self.sort).map(String::as_str)
    }

    /// The rule that would give each entry its key, if entries had these attributes.
    pub fn rule(&self, definition: &Definition) -> Rule {
        let parts = |names: &[String], types: Vec<Scalar>| {
            names.iter().zip(types).map(|(name, kind)| Template::of_attribute(name, kind)).collect()
        };
        let partition = parts(&self.partition, definition.partition_types());
        Rule::new(None, None, partition, parts(&self.sort, definition.sort_types()))
            .expect("no part has several values")
    }
}
