//! Key templates such as `EMAIL#{email|lower}`, and the values they give for an item.

use std::borrow::Cow;

use compact_str::CompactString;

use super::{Path, Spelling};
use crate::{Item, Scalar, Value, case};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Filter {
    Lower,
    Upper,
    Prefix(usize),
    Pad(usize),
    Number,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Placeholder {
    pub path: Path,
    pub asserted: Scalar,
    pub filters: Vec<Filter>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Piece {
    Literal(String),
    Placeholder(Placeholder),
}

/// One part of a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    pub(super) source: Spelling,
    pub(super) pieces: Vec<Piece>,
}

/// Why a rule gives no key. The text never holds an item's values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoKey<'a> {
    /// The `when` is false, because of this clause.
    Unmatched(&'a str),
    /// This attribute is missing, `NULL` or an empty list: the index is sparse.
    Absent(&'a Path),
    /// The item should be indexed and cannot be.
    Violation(String),
}

impl std::fmt::Display for NoKey<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Unmatched(clause) => write!(formatter, "`{clause}` is false"),
            Self::Absent(path) => write!(formatter, "`{path}` has no value"),
            Self::Violation(reason) => formatter.write_str(reason),
        }
    }
}

impl Filter {
    fn name(self) -> &'static str {
        match self {
            Self::Lower => "lower",
            Self::Upper => "upper",
            Self::Prefix(_) => "prefix",
            Self::Pad(_) => "pad",
            Self::Number => "number",
        }
    }

    /// The type that it takes and the type that it gives.
    pub(super) fn types(self) -> (Scalar, Scalar) {
        match self {
            Self::Lower | Self::Upper | Self::Prefix(_) => (Scalar::S, Scalar::S),
            Self::Pad(_) => (Scalar::N, Scalar::S),
            Self::Number => (Scalar::S, Scalar::N),
        }
    }

    fn apply(self, value: &Value) -> Result<Value, String> {
        match (self, value) {
            (Self::Lower, Value::S(text)) => Ok(Value::S(case::lower(text))),
            (Self::Upper, Value::S(text)) => Ok(Value::S(case::upper(text))),
            (Self::Prefix(length), Value::S(text)) => Ok(Value::S(text.chars().take(length).collect())),
            (Self::Number, Value::S(text)) => text.parse().map(Value::N).map_err(|_| "does not hold a number".into()),
            (Self::Pad(width), Value::N(number)) => number
                .plain()
                .filter(|plain| plain.len() <= width && plain.bytes().all(|byte| byte.is_ascii_digit()))
                .map(|plain| format!("{plain:0>width$}").into())
                .ok_or_else(|| format!("is not a whole number from 0 with at most {width} digits")),
            _ => unreachable!("filter types are checked when the template is parsed"),
        }
    }
}

impl Placeholder {
    pub(super) fn kind(&self) -> Scalar {
        self.filters.last().map_or(self.asserted, |filter| filter.types().1)
    }

    fn evaluate<'s, 'a>(&'s self, item: &'a Item, member: Option<&'a Value>) -> Result<Cow<'a, Value>, NoKey<'s>> {
        let violation = |problem: String| NoKey::Violation(format!("`{}` {problem}", self.path));
        let value = self.path.resolve(item, member).filter(|value| **value != Value::Null);
        let value = value.ok_or(NoKey::Absent(&self.path))?;
        if value.scalar() != Some(self.asserted) {
            let fix = match (value.scalar(), value.members()) {
                (Some(kind), _) if self.filters.is_empty() => {
                    format!("; if that is meant, write {{{}:{kind}}}", self.path)
                }
                (_, Some(_)) if self.path.list().is_none() => format!("; for each member, write {{{}[]}}", self.path),
                _ => String::new(),
            };
            return Err(violation(format!("has type {}, not {}{fix}", value.tag(), self.asserted)));
        }
        if value.size() == 0 {
            return Err(violation("is empty".into()));
        }
        self.filters
            .iter()
            .try_fold(Cow::Borrowed(value), |value, filter| filter.apply(&value).map(Cow::Owned).map_err(violation))
    }
}

impl Template {
    /// The template as it was written.
    pub fn source(&self) -> &str {
        &self.source.0
    }

    /// The type of the values that it gives.
    pub fn kind(&self) -> Scalar {
        self.lone().map_or(Scalar::S, Placeholder::kind)
    }

    fn lone(&self) -> Option<&Placeholder> {
        match &self.pieces[..] {
            [Piece::Placeholder(placeholder)] => Some(placeholder),
            _ => None,
        }
    }

    /// The attribute's name, if the template is one top-level attribute unchanged, as a native GSI's key is.
    pub fn attribute(&self) -> Option<&str> {
        self.lone().filter(|lone| lone.filters.is_empty() && lone.path.is_top_level()).map(|lone| lone.path.attribute())
    }

    fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Placeholder(placeholder) => Some(placeholder),
            Piece::Literal(_) => None,
        })
    }

    /// The paths of its placeholders.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.placeholders().map(|placeholder| &placeholder.path)
    }

    pub(super) fn filter_names(&self) -> impl Iterator<Item = &'static str> {
        self.placeholders().flat_map(|placeholder| &placeholder.filters).map(|filter| filter.name())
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

    pub(super) fn evaluate<'s, 'a>(
        &'s self,
        item: &'a Item,
        member: Option<&'a Value>,
    ) -> Result<Cow<'a, Value>, NoKey<'s>> {
        if let Some(lone) = self.lone() {
            return lone.evaluate(item, member);
        }
        let mut text = CompactString::default();
        for piece in &self.pieces {
            match piece {
                Piece::Literal(literal) => text.push_str(literal),
                Piece::Placeholder(placeholder) => {
                    match &*placeholder.evaluate(item, member)? {
                        Value::S(value) => text.push_str(value),
                        Value::N(number) => text.push_str(&number.plain().ok_or_else(|| {
                            NoKey::Violation(format!("`{}` is not a valid number", placeholder.path))
                        })?),
                        _ => unreachable!("binary values are refused in text when the template is parsed"),
                    }
                }
            }
        }
        Ok(Cow::Owned(Value::S(text)))
    }
}
