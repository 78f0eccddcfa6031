//! What each filter makes of one value. A filter that cannot take its value says why, and never quotes it.

use compact_str::CompactString;
use unicode_segmentation::UnicodeSegmentation;

use super::Path;
use crate::{Number, Scalar, Value, case, fold::fold, instant};

/// What stands in for a missing value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Fallback {
    Constant(Value),
    Attribute(Path, Scalar),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Filter {
    Lower,
    Upper,
    Fold,
    Prefix(usize),
    Pad(usize),
    Number,
    Floor(Number),
    /// Of text, or of a count of units that each have this many milliseconds.
    Time(Option<u32>),
    /// One piece of those between separators, counted from the end if negative.
    Piece(String, i32),
    Or(Fallback),
    Split(String),
    Words,
    Prefixes(usize, usize),
    Keys,
    Descending,
}

fn first_characters(text: &str, count: usize) -> &str {
    text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end])
}

/// Unicode's `White_Space`, spelled out so that no compiler can change it.
fn is_space(character: char) -> bool {
    matches!(character, '\t'..='\r' | '\u{2000}'..='\u{200a}')
        || " \u{85}\u{a0}\u{1680}\u{2028}\u{2029}\u{202f}\u{205f}\u{3000}".contains(character)
}

fn piece<'a>(text: &'a str, separator: &str, place: i32) -> Option<&'a str> {
    let from_start = if place < 0 { text.split(separator).count() as i64 + i64::from(place) } else { place.into() };
    text.split(separator).nth(usize::try_from(from_start).ok()?)
}

impl Filter {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Lower => "lower",
            Self::Upper => "upper",
            Self::Fold => "fold",
            Self::Prefix(_) => "prefix",
            Self::Pad(_) => "pad",
            Self::Number => "number",
            Self::Floor(_) => "floor",
            Self::Time(_) => "time",
            Self::Piece(..) | Self::Split(_) => "split",
            Self::Or(_) => "or",
            Self::Words => "words",
            Self::Prefixes(..) => "prefixes",
            Self::Keys => "keys",
            Self::Descending => "desc",
        }
    }

    /// The type that it takes and the type that it gives, unless it passes on any. `keys` takes a map for the first.
    pub fn types(&self) -> Option<(Scalar, Scalar)> {
        match self {
            Self::Or(Fallback::Attribute(..)) | Self::Descending => None,
            Self::Or(Fallback::Constant(value)) => value.scalar().map(|kind| (kind, kind)),
            Self::Pad(_) | Self::Time(Some(_)) => Some((Scalar::N, Scalar::S)),
            Self::Floor(_) => Some((Scalar::N, Scalar::N)),
            Self::Number => Some((Scalar::S, Scalar::N)),
            _ => Some((Scalar::S, Scalar::S)),
        }
    }

    /// Whether it gives any number of values, by [`Filter::spread`], and not at most one.
    pub fn gives_several(&self) -> bool {
        matches!(self, Self::Split(_) | Self::Words | Self::Prefixes(..) | Self::Keys)
    }

    /// The one value that it gives, if it gives any.
    pub fn apply(&self, value: &Value) -> Result<Option<Value>, String> {
        let text: CompactString = match (self, value) {
            (Self::Lower, Value::S(text)) => case::lower(text),
            (Self::Upper, Value::S(text)) => case::upper(text),
            (Self::Fold, Value::S(text)) => fold(text),
            (Self::Prefix(length), Value::S(text)) => first_characters(text, *length).into(),
            (Self::Piece(separator, place), Value::S(text)) => {
                return Ok(piece(text, separator, *place).map(Value::from));
            }
            (Self::Number | Self::Time(None), Value::S(text)) if text.is_empty() => return Err("is empty".into()),
            (Self::Number, Value::S(text)) => {
                return Ok(Some(Value::N(text.parse().map_err(|_| "does not hold a number")?)));
            }
            (Self::Floor(step), Value::N(number)) => {
                return Ok(Some(number.floor(step).ok_or("has a floor that DynamoDB cannot hold")?.into()));
            }
            (Self::Time(None), Value::S(text)) => {
                instant::from_text(text).ok_or("is not an ISO 8601 date or time, such as 2027-01-05T18:30:00Z")?
            }
            (Self::Time(Some(unit)), Value::N(count)) => instant::from_count(count, *unit)
                .ok_or("is not a time in the years 0 to 9999; is it in seconds (time:s) or milliseconds (time:ms)?")?,
            (Self::Pad(width), Value::N(number)) => number
                .plain()
                .filter(|plain| plain.len() <= *width && plain.bytes().all(|byte| byte.is_ascii_digit()))
                .map(|plain| format!("{plain:0>width$}").into())
                .ok_or_else(|| format!("is not a whole number from 0 with at most {width} digits"))?,
            _ => unreachable!("filter types are checked when the template is parsed"),
        };
        Ok(Some(Value::S(text)))
    }

    /// The values that it gives, if it [gives several](Filter::gives_several).
    pub fn spread<'a>(&'a self, value: &'a Value) -> Box<dyn Iterator<Item = &'a str> + 'a> {
        match (self, value) {
            (Self::Keys, Value::M(map)) => Box::new(map.iter().map(|(name, _)| name)),
            (Self::Words, Value::S(text)) => Box::new(text.unicode_words()),
            (Self::Split(separator), Value::S(text)) => {
                let pieces = text.split(separator.as_str()).map(|piece| piece.trim_matches(is_space));
                Box::new(pieces.filter(|piece| !piece.is_empty()))
            }
            (Self::Prefixes(shortest, longest), Value::S(text)) => {
                let longest = first_characters(text, *longest);
                Box::new(longest.char_indices().skip(*shortest).map(|(end, _)| &longest[..end]).chain([longest]))
            }
            _ => unreachable!("filter types are checked when the template is parsed"),
        }
    }
}
