//! Key templates such as `EMAIL#{email|lower}`, and the values they give for an item.

use std::borrow::Cow;

use compact_str::CompactString;

use super::{
    Path, Spelling,
    filter::Filter,
    placeholder::{Placeholder, Subject},
};
use crate::{Scalar, Value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Piece {
    Literal(String),
    Placeholder(Placeholder),
}

/// One part of a key.
#[derive(Clone, Debug, Eq)]
pub struct Template {
    pub(super) source: Spelling,
    pub(crate) pieces: Vec<Piece>,
    /// Whether some placeholder is a number only by its filters, which the first release cannot read.
    pub(super) infers_type: bool,
}

impl PartialEq for Template {
    fn eq(&self, other: &Self) -> bool {
        self.pieces == other.pieces
    }
}

/// Why a rule gives no key. The text never holds an item's values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoKey<'a> {
    /// The `when` is false, because of this clause.
    Unmatched(&'a str),
    /// This attribute is missing, `NULL` or an empty list: the index is sparse.
    Absent(&'a Path),
    /// This attribute has no such piece, or no word.
    FilteredOut(&'a Path),
    /// The item should be indexed and cannot be.
    Violation(String),
}

impl std::fmt::Display for NoKey<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Unmatched(clause) => write!(formatter, "`{clause}` is false"),
            Self::Absent(path) => write!(formatter, "`{path}` has no value"),
            Self::FilteredOut(path) => write!(formatter, "the filters leave nothing of `{path}`"),
            Self::Violation(reason) => formatter.write_str(reason),
        }
    }
}

impl Template {
    /// The template that gives one attribute as it is.
    pub(crate) fn of_attribute(name: &str, asserted: Scalar) -> Self {
        let pieces = vec![Piece::Placeholder(Placeholder { path: Path::of(name), asserted, filters: Vec::new() })];
        Self { source: Spelling(String::new()), pieces, infers_type: false }
    }

    /// The template as it was written.
    pub fn source(&self) -> &str {
        &self.source.0
    }

    /// The type of the values that it gives.
    pub fn kind(&self) -> Scalar {
        self.lone().map_or(Scalar::S, Placeholder::kind)
    }

    /// Whether it sorts from the highest value down.
    pub fn is_descending(&self) -> bool {
        self.lone().is_some_and(|lone| lone.filters.last() == Some(&Filter::Descending))
    }

    pub(crate) fn lone(&self) -> Option<&Placeholder> {
        match &self.pieces[..] {
            [Piece::Placeholder(placeholder)] => Some(placeholder),
            _ => None,
        }
    }

    /// The attribute's name, if the template is one top-level attribute unchanged, as a native GSI's key is.
    pub fn attribute(&self) -> Option<&str> {
        let is_unchanged = |lone: &&Placeholder| lone.filters.iter().all(|filter| *filter == Filter::Descending);
        self.lone().filter(is_unchanged).filter(|lone| lone.path.is_top_level()).map(|lone| lone.path.attribute())
    }

    pub(crate) fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Placeholder(placeholder) => Some(placeholder),
            Piece::Literal(_) => None,
        })
    }

    /// The paths of its placeholders.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.placeholders().flat_map(Placeholder::paths)
    }

    pub(super) fn filter_names(&self) -> impl Iterator<Item = &'static str> {
        self.placeholders().flat_map(|placeholder| &placeholder.filters).map(Filter::name)
    }

    /// The text that all its values start with.
    pub(crate) fn constant_start(&self) -> &str {
        if let Some(Piece::Literal(start)) = self.pieces.first() { start } else { "" }
    }

    /// Whether some item could give this value, going by the text that the template starts and ends with.
    pub(crate) fn could_give(&self, value: &Value) -> bool {
        let text = value.as_str().unwrap_or_default();
        match &self.pieces[..] {
            [Piece::Literal(whole)] => text == whole,
            [Piece::Literal(start), ..] if !text.starts_with(start) => false,
            [.., Piece::Literal(end)] => text.ends_with(end),
            _ => true,
        }
    }

    /// Whether its last filter would change this value, which is then none of its own.
    pub(crate) fn would_change(&self, value: &Value) -> bool {
        let filters = self.lone().filter(|_| value.as_str().is_some()).map_or(&[][..], |lone| &lone.filters);
        match filters.iter().rfind(|filter| **filter != Filter::Descending) {
            Some(last @ (Filter::Lower | Filter::Upper | Filter::Fold | Filter::Prefix(_) | Filter::Time(None))) => {
                last.apply(value).ok().flatten().as_ref() != Some(value)
            }
            _ => false,
        }
    }

    pub(super) fn evaluate<'a>(
        &self,
        subject: Subject<'a>,
        fanned: Option<&Value>,
    ) -> Result<Cow<'a, Value>, NoKey<'_>> {
        if let Some(lone) = self.lone() {
            return lone.evaluate(subject, fanned);
        }
        let mut text = CompactString::default();
        for piece in &self.pieces {
            match piece {
                Piece::Literal(literal) => text.push_str(literal),
                Piece::Placeholder(placeholder) => join(&mut text, &*placeholder.evaluate(subject, fanned)?)
                    .ok_or_else(|| NoKey::Violation(format!("`{}` is not a valid number", placeholder.path)))?,
            }
        }
        Ok(Cow::Owned(Value::S(text)))
    }
}

/// Adds a placeholder's value to the text of a template. Binary values are refused when it is parsed.
pub(crate) fn join(text: &mut CompactString, value: &Value) -> Option<()> {
    match value {
        Value::N(number) => text.push_str(&number.plain()?),
        other => text.push_str(other.as_str()?),
    }
    Some(())
}
