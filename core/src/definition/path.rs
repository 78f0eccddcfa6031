//! Paths to attributes: `name`, `meta.region`, `lines[3]`, `tags[]`.

use std::{collections::BTreeMap, fmt, sync::Arc};

use winnow::{
    Parser,
    ascii::dec_uint,
    combinator::{alt, delimited, opt, preceded, repeat},
    token::take_while,
};

use super::syntax::{Parsed, expect, quoted, refuse};
use crate::{Item, Value, limits::NESTING};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Name(Arc<str>),
    Position(usize),
    Each,
}

/// The way from an item to one of its values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    pub(super) attribute: Arc<str>,
    pub(super) steps: Vec<Step>,
}

impl Path {
    pub(crate) fn of(attribute: &str) -> Self {
        Self { attribute: attribute.into(), steps: Vec::new() }
    }

    /// The top-level attribute that the path starts from.
    pub fn attribute(&self) -> &str {
        &self.attribute
    }

    /// Whether the path ends at its top-level attribute.
    pub fn is_top_level(&self) -> bool {
        self.steps.is_empty()
    }

    /// Replaces each `#name`. Gives `None` if one is not defined.
    pub(super) fn bind(&mut self, names: &BTreeMap<String, Arc<str>>) -> Option<()> {
        let fields =
            self.steps.iter_mut().filter_map(|step| if let Step::Name(name) = step { Some(name) } else { None });
        for name in fields.chain([&mut self.attribute]).filter(|name| name.starts_with('#')) {
            *name = names.get(&**name)?.clone();
        }
        Some(())
    }

    fn each_at(&self) -> Option<usize> {
        self.steps.iter().position(|step| *step == Step::Each)
    }

    pub(crate) fn has_list(&self) -> bool {
        self.each_at().is_some()
    }

    /// Whether the two are the same but for `[]`, which a query may leave out.
    pub(crate) fn names_same_as(&self, other: &Self) -> bool {
        let is_named = |step: &&Step| **step != Step::Each;
        self.attribute == other.attribute && self.steps.iter().filter(is_named).eq(other.steps.iter().filter(is_named))
    }

    /// The path of the list or set that `[]` goes through.
    pub(super) fn list(&self) -> Option<Self> {
        Some(Self { attribute: self.attribute.clone(), steps: self.steps[..self.each_at()?].to_vec() })
    }

    /// The value here, where `member` is what `[]` stands for.
    pub(super) fn resolve<'a>(&self, item: &'a Item, member: Option<&'a Value>) -> Option<&'a Value> {
        let (start, steps) = match self.each_at() {
            Some(at) => (member?, &self.steps[at + 1..]),
            None => (item.get(&self.attribute)?, &self.steps[..]),
        };
        steps.iter().try_fold(start, |value, step| match (value, step) {
            (Value::M(map), Step::Name(name)) => map.get(name),
            (Value::L(list), Step::Position(at)) => list.get(*at),
            _ => None,
        })
    }
}

/// Letters of any script count, and so do combining accents. Typographic quotes and invisible characters do not.
pub(super) fn is_bare(character: char) -> bool {
    character.is_alphanumeric() || "_-#".contains(character) || is_combining_accent(character)
}

pub(super) fn is_combining_accent(character: char) -> bool {
    ('\u{300}'..='\u{36f}').contains(&character)
}

/// An attribute's name as a template or condition must spell it.
pub fn spell_name(name: &str) -> String {
    if name.chars().all(is_bare) { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

fn name(input: &mut &str) -> Parsed<Arc<str>> {
    alt((quoted('"').verify(|name: &str| !name.is_empty()), take_while(1.., is_bare).map(str::to_owned)))
        .map(Arc::from)
        .parse_next(input)
}

pub(super) fn path(input: &mut &str) -> Parsed<Path> {
    let start = *input;
    let attribute = name(input)?;
    let field = preceded('.', expect(name, ("a name must follow the dot", "write it like meta.region")));
    let position = delimited(
        '[',
        opt(dec_uint).map(|at| at.map_or(Step::Each, Step::Position)),
        expect(']', ("this bracket is not closed", "write [3] for one element, or [] for each")),
    );
    let steps: Vec<Step> = repeat(0.., alt((field.map(Step::Name), position))).parse_next(input)?;
    if steps.len() > NESTING {
        return refuse(input, start, ("this path is deeper than any item can be", "use at most 32 steps"));
    }
    if steps.iter().filter(|step| **step == Step::Each).count() > 1 {
        return refuse(
            input,
            start,
            ("[] goes through two different lists", "keep one [], and pick from the other with [0]"),
        );
    }
    Ok(Path { attribute, steps })
}

impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&spell_name(&self.attribute))?;
        self.steps.iter().try_for_each(|step| match step {
            Step::Name(name) => write!(formatter, ".{}", spell_name(name)),
            Step::Position(at) => write!(formatter, "[{at}]"),
            Step::Each => formatter.write_str("[]"),
        })
    }
}
