//! One `{path|filters}` of a template, and the values that it gives for an item.

use std::{borrow::Cow, collections::BTreeSet};

use itertools::Itertools;

use super::{
    NoKey, Path,
    filter::{Fallback, Filter},
};
use crate::{Item, Scalar, Value, limits::ENTRIES};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Placeholder {
    pub path: Path,
    pub asserted: Scalar,
    pub filters: Vec<Filter>,
}

/// What a path is read from.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub item: &'a Item,
    /// What `[]` stands for.
    pub member: Option<&'a Value>,
}

/// A value on its way through the filters; `None` while it is missing.
type Passing<'a> = Option<Cow<'a, Value>>;

impl<'a> Subject<'a> {
    pub fn get(self, path: &Path) -> Option<&'a Value> {
        path.resolve(self.item, self.member).filter(|value| **value != Value::Null)
    }
}

impl Placeholder {
    pub fn kind(&self) -> Scalar {
        self.filters.iter().rev().find_map(Filter::types).map_or(self.asserted, |(_, gives)| gives)
    }

    /// Its own path, and those that it falls back on.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let fallbacks = self.filters.iter().filter_map(|filter| match filter {
            Filter::Or(Fallback::Attribute(path, _)) => Some(path),
            _ => None,
        });
        std::iter::once(&self.path).chain(fallbacks)
    }

    /// How many of its filters come up to and with the last that gives several values.
    fn fan_length(&self) -> usize {
        self.filters.iter().rposition(Filter::gives_several).map_or(0, |last| last + 1)
    }

    /// The start of it that gives several values. Placeholders with the same start pair by value.
    pub fn fan(&self) -> Option<Self> {
        self.has_fan().then(|| self.before(self.fan_length()))
    }

    pub fn has_fan(&self) -> bool {
        self.fan_length() > 0
    }

    /// Whether an item can have several values for it.
    pub fn is_multi_valued(&self) -> bool {
        self.has_fan() || self.paths().any(Path::has_list)
    }

    fn violation(&self, problem: impl std::fmt::Display) -> NoKey<'static> {
        NoKey::Violation(format!("`{}` {problem}", self.path))
    }

    fn read<'a>(&self, subject: Subject<'a>) -> Result<Passing<'a>, NoKey<'static>> {
        let Some(value) = subject.get(&self.path) else { return Ok(None) };
        let wanted = if let Some(Filter::Keys) = self.filters.first() { "M" } else { self.asserted.tag() };
        if value.tag() == wanted {
            return Ok(Some(Cow::Borrowed(value)));
        }
        let fix = match (value.scalar(), value.members(), self.filters.first()) {
            (Some(kind), _, None) => format!("; if that is meant, write {{{}:{kind}}}", self.path),
            (Some(kind), _, Some(Filter::Descending)) => {
                format!("; if that is meant, write {{{}:{kind}|desc}}", self.path)
            }
            (Some(Scalar::N), _, Some(Filter::Time(None))) => "; for a number, write time:ms or time:s".to_owned(),
            (_, Some(_), _) if !self.path.has_list() => format!("; for each member, write {{{}[]}}", self.path),
            _ => String::new(),
        };
        Err(self.violation(format_args!("has type {}, not {wanted}{fix}", value.tag())))
    }

    fn step<'a>(&self, filter: &Filter, value: Passing<'a>, from: Subject<'a>) -> Result<Passing<'a>, NoKey<'static>> {
        match (filter, value) {
            (Filter::Or(Fallback::Constant(constant)), None) => Ok(Some(Cow::Owned(constant.clone()))),
            (Filter::Or(Fallback::Attribute(path, kind)), None) => match from.get(path) {
                Some(value) if value.scalar() != Some(*kind) => {
                    Err(NoKey::Violation(format!("`{path}` has type {}, not {kind}", value.tag())))
                }
                value => Ok(value.map(Cow::Borrowed)),
            },
            (Filter::Or(_) | Filter::Descending, value) | (_, value @ None) => Ok(value),
            (filter, Some(value)) => Ok(filter.apply(&value).map_err(|why| self.violation(why))?.map(Cow::Owned)),
        }
    }

    /// Every value that it gives for the subject.
    pub fn values(&self, subject: Subject) -> Result<Vec<Value>, NoKey<'static>> {
        let mut values = vec![self.read(subject)?];
        for filter in &self.filters {
            if !filter.gives_several() {
                values = values.into_iter().map(|value| self.step(filter, value, subject)).try_collect()?;
                continue;
            }
            let mut distinct = BTreeSet::new();
            for text in values.iter().flatten().flat_map(|value| filter.spread(value)) {
                if distinct.insert(text) && distinct.len() > ENTRIES {
                    return Err(self.violation(format_args!("gives more than {ENTRIES} {}", filter.name())));
                }
            }
            values = distinct.into_iter().map(|text| Some(Cow::Owned(text.into()))).pad_using(1, |_| None).collect();
        }
        Ok(values.into_iter().flatten().map(Cow::into_owned).collect())
    }

    /// Every value that it gives for the item, over all the members under `[]`.
    pub fn all_values(&self, item: &Item) -> Vec<Value> {
        let whole = Subject { item, member: None };
        let members = self.paths().find_map(Path::list).and_then(|list| whole.get(&list)?.members());
        let subjects = members.unwrap_or_default().iter().map(|member| Subject { item, member: Some(member) });
        subjects.pad_using(1, |_| whole).filter_map(|subject| self.values(subject).ok()).flatten().collect()
    }

    /// What it is before the filter at this place.
    pub fn before(&self, place: usize) -> Self {
        Self { path: self.path.clone(), asserted: self.asserted, filters: self.filters[..place].to_vec() }
    }

    /// Its value in one key, where `fanned` is the value that the rule's fan stands for.
    pub fn evaluate<'a>(&self, subject: Subject<'a>, fanned: Option<&Value>) -> Result<Cow<'a, Value>, NoKey<'_>> {
        let done = self.fan_length();
        let start = if done == 0 { self.read(subject)? } else { fanned.cloned().map(Cow::Owned) };
        match self.filters[done..].iter().try_fold(start, |value, filter| self.step(filter, value, subject))? {
            Some(value) if value.size() == 0 => Err(self.violation("is empty")),
            Some(value) => Ok(value),
            None if subject.get(&self.path).is_some() => Err(NoKey::FilteredOut(&self.path)),
            None => Err(NoKey::Absent(&self.path)),
        }
    }
}
