//! One entity's rule: which items it takes, and the key values it gives them.

use std::borrow::Cow;

use itertools::{Either, Itertools};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{
    Condition, KeyHalf, NoKey, Path, SyntaxError, Template,
    placeholder::{Placeholder, Subject},
};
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
    /// The filters that give several values, for each member of `list` if there is one.
    fan: Option<Placeholder>,
}

/// The values of one key: its partition parts, then its sort parts.
pub type KeyValues<'a> = SmallVec<Cow<'a, Value>, 2>;

impl Rule {
    pub(crate) fn new(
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
        let fans = partition.iter().chain(&sort).flat_map(Template::placeholders).filter_map(Placeholder::fan);
        let is_apart = |fan: &Placeholder| list.is_some() && !fan.path.has_list();
        let fan =
            fans.dedup().at_most_one().ok().filter(|fan| !fan.as_ref().is_some_and(is_apart)).ok_or(SyntaxError {
                offset: 0,
                problem: "two different things here give several values, and their entries would multiply",
                fix: "keep one of [], split, words, prefixes and keys; for the other, add an entity rule or an index",
            })?;
        Ok(Self { name, when, partition, sort, list, fan })
    }

    /// The partition parts, then the sort parts.
    pub fn parts(&self) -> impl Iterator<Item = &Template> {
        self.partition.iter().chain(&self.sort)
    }

    pub(crate) fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        self.parts().flat_map(Template::placeholders)
    }

    /// Whether some item could have this partition key, going by the text around the placeholders.
    pub(crate) fn could_give(&self, partition: &[Value]) -> bool {
        self.partition.iter().zip(partition).all(|(part, value)| part.could_give(value))
    }

    /// Whether it can give an item several keys.
    pub fn is_multi_valued(&self) -> bool {
        self.list.is_some() || self.fan.is_some()
    }

    /// Whether it can give an item several sort keys.
    pub(crate) fn has_multi_valued_sort(&self) -> bool {
        self.sort.iter().flat_map(Template::placeholders).any(Placeholder::is_multi_valued)
    }

    /// The key for the item, or for each of several values; or why there is none.
    pub fn keys<'s, 'a>(&'s self, item: &'a Item) -> impl Iterator<Item = Result<KeyValues<'a>, NoKey<'s>>> {
        self.subjects(item).flat_map(move |subject| match (subject, &self.fan) {
            (Err(reason), _) => Either::Left(std::iter::once(Err(reason))),
            (Ok(subject), None) => Either::Left(std::iter::once(self.key(subject, None))),
            (Ok(subject), Some(fan)) => match fan.values(subject) {
                Err(reason) => Either::Left(std::iter::once(Err(self.unless_sparse(subject, None, reason)))),
                Ok(values) => {
                    let fanned = values.into_iter().map(Some).pad_using(1, |_| None);
                    Either::Right(fanned.map(move |value| self.key(subject, value.as_ref())))
                }
            },
        })
    }

    /// The item with each member under `[]`. With no member it comes once, since `or` may stand in for one.
    fn subjects<'s, 'a>(&'s self, item: &'a Item) -> impl Iterator<Item = Result<Subject<'a>, NoKey<'s>>> {
        let (whole, members) = match self.members(item) {
            Ok([]) => (Some(Ok(Subject { item, member: None })), &[][..]),
            Ok(members) => (None, members),
            Err(reason) => (Some(Err(reason)), &[][..]),
        };
        whole.into_iter().chain(members.iter().map(move |member| Ok(Subject { item, member: Some(member) })))
    }

    fn members<'a>(&self, item: &'a Item) -> Result<&'a [Value], NoKey<'_>> {
        if let Some(clause) = self.when.as_ref().and_then(|when| when.false_clause(item)) {
            return Err(NoKey::Unmatched(clause));
        }
        let Some(list) = &self.list else { return Ok(&[]) };
        let Some(value) = (Subject { item, member: None }).get(list) else { return Ok(&[]) };
        value.members().ok_or_else(|| NoKey::Violation(format!("`{list}` has type {}, not a list or set", value.tag())))
    }

    /// An item that lacks one key attribute is not this rule's business, whatever its others hold.
    fn unless_sparse<'s>(&'s self, subject: Subject, fanned: Option<&Value>, reason: NoKey<'s>) -> NoKey<'s> {
        let judged = self.placeholders().filter(|placeholder| fanned.is_some() || !placeholder.has_fan());
        let mut reasons = judged.filter_map(|placeholder| placeholder.evaluate(subject, fanned).err());
        match (reasons.find(|reason| !matches!(reason, NoKey::Violation(_))).unwrap_or(reason), &self.list) {
            (NoKey::Absent(_), Some(list)) if subject.member.is_none() => NoKey::Absent(list),
            (reason, _) => reason,
        }
    }

    fn key<'a>(&self, subject: Subject<'a>, fanned: Option<&Value>) -> Result<KeyValues<'a>, NoKey<'_>> {
        let unless_sparse = |reason| self.unless_sparse(subject, fanned, reason);
        let mut values = KeyValues::new();
        for (templates, limit) in [(&self.partition, PARTITION_KEY_BYTES), (&self.sort, SORT_KEY_BYTES)] {
            for template in templates {
                let value = template.evaluate(subject, fanned).map_err(unless_sparse)?;
                if value.size() > limit {
                    let reason = format!("`{}` is longer than {limit} bytes", template.source());
                    return Err(unless_sparse(NoKey::Violation(reason)));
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
