//! One entity's rule: which items it takes, and the key values it gives them.

use std::borrow::Cow;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Condition, KeyHalf, NoKey, Path, SyntaxError, Template};
use crate::{
    Item, Value,
    limits::{PARTITION_KEY_BYTES, SORT_KEY_BYTES},
};

/// How one kind of item is keyed. Rules are equal when they give the same keys, whatever their names.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "RuleText", try_from = "RuleText")]
pub struct Rule {
    /// The entity's name; `None` in an index that has just one rule.
    pub name: Option<String>,
    /// Which items the rule takes.
    pub when: Option<Condition>,
    /// The parts of the partition key.
    pub partition: Vec<Template>,
    /// The parts of the sort key.
    pub sort: Vec<Template>,
    list: Option<Path>,
}

/// The values of one key: its partition parts, then its sort parts.
pub type KeyValues<'a> = SmallVec<Cow<'a, Value>, 2>;

impl Rule {
    pub(super) fn new(
        name: Option<String>,
        when: Option<Condition>,
        partition: Vec<Template>,
        sort: Vec<Template>,
    ) -> Result<Self, SyntaxError> {
        let lists = partition.iter().chain(&sort).flat_map(Template::paths).filter_map(Path::list);
        let list = lists.dedup().at_most_one().map_err(|_| SyntaxError {
            offset: 0,
            problem: "[] goes through two different lists",
            fix: "keep [] on one list; for the other, add an entity rule or an index",
        })?;
        Ok(Self { name, when, partition, sort, list })
    }

    /// The partition parts, then the sort parts.
    pub fn parts(&self) -> impl Iterator<Item = &Template> {
        self.partition.iter().chain(&self.sort)
    }

    /// Whether `[]` can give an item several keys.
    pub fn is_multi_valued(&self) -> bool {
        self.list.is_some()
    }

    /// The key for the item, or for each member under `[]`; or why there is none.
    pub fn keys<'s, 'a>(&'s self, item: &'a Item) -> impl Iterator<Item = Result<KeyValues<'a>, NoKey<'s>>> {
        let (whole, members) = match self.members(item) {
            Ok(Some(members)) => (None, members),
            Ok(None) => (Some(self.key(item, None)), &[][..]),
            Err(reason) => (Some(Err(reason)), &[][..]),
        };
        whole.into_iter().chain(members.iter().map(move |member| self.key(item, Some(member))))
    }

    fn members<'a>(&self, item: &'a Item) -> Result<Option<&'a [Value]>, NoKey<'_>> {
        if let Some(clause) = self.when.as_ref().and_then(|when| when.false_clause(item)) {
            return Err(NoKey::Unmatched(clause));
        }
        let Some(list) = &self.list else { return Ok(None) };
        let value = list.resolve(item, None).filter(|value| **value != Value::Null).ok_or(NoKey::Absent(list))?;
        match value.members() {
            Some([]) => Err(NoKey::Absent(list)),
            Some(members) => Ok(Some(members)),
            None => Err(NoKey::Violation(format!("`{list}` has type {}, not a list or set", value.tag()))),
        }
    }

    fn key<'a>(&self, item: &'a Item, member: Option<&'a Value>) -> Result<KeyValues<'a>, NoKey<'_>> {
        // An item that lacks one key attribute is not this rule's business, whatever its others hold.
        let unless_absent = |reason| {
            let is_absent = |path: &&Path| path.resolve(item, member).is_none_or(|value| *value == Value::Null);
            self.parts().flat_map(Template::paths).find(is_absent).map_or(reason, NoKey::Absent)
        };
        let mut values = KeyValues::new();
        for (templates, limit) in [(&self.partition, PARTITION_KEY_BYTES), (&self.sort, SORT_KEY_BYTES)] {
            for template in templates {
                let value = template.evaluate(item, member).map_err(unless_absent)?;
                if value.size() > limit {
                    let reason = format!("`{}` is longer than {limit} bytes", template.source());
                    return Err(unless_absent(NoKey::Violation(reason)));
                }
                values.push(value);
            }
        }
        Ok(values)
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        (&self.when, &self.partition, &self.sort) == (&other.when, &other.partition, &other.sort)
    }
}

/// A rule as the catalog stores it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleText {
    name: Option<String>,
    when: Option<String>,
    partition: Vec<String>,
    sort: Vec<String>,
}

impl From<Rule> for RuleText {
    fn from(rule: Rule) -> Self {
        let texts = |parts: Vec<Template>| parts.into_iter().map(|part| part.source.0).collect();
        let when = rule.when.map(|when| when.source.0);
        Self { name: rule.name, when, partition: texts(rule.partition), sort: texts(rule.sort) }
    }
}

impl TryFrom<RuleText> for Rule {
    type Error = SyntaxError;

    fn try_from(text: RuleText) -> Result<Self, SyntaxError> {
        let parts = |parts: &[String], half| parts.iter().map(|part| Template::parse(part, half)).try_collect();
        let when = text.when.as_deref().map(Condition::parse).transpose()?;
        Self::new(text.name, when, parts(&text.partition, KeyHalf::Partition)?, parts(&text.sort, KeyHalf::Sort)?)
    }
}
