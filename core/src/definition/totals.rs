//! What an index adds up: `count`, `sum` and `bucket`.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use winnow::{
    Parser,
    combinator::{alt, delimited},
};

use super::{
    Filter, Path, SyntaxError,
    condition_parser::single_path,
    filter_parser::filter,
    syntax::{Hint, expect, parse_all, spaces},
};
use crate::{Item, Number, Scalar, Value};

const BUCKET: Hint = ("this is not a kind of bucket", "write \"prefix:10\", \"floor:100\" or \"value\"");

/// The totals that an index keeps for each key. All of them count their entries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "TotalsText", try_from = "TotalsText")]
pub struct Totals {
    /// The numbers that are added up, in order of their spelling.
    pub sum: Vec<Path>,
    /// How the first sort part divides a key's totals.
    pub bucket: Option<Bucket>,
}

/// Which values of the first sort part are totalled together.
#[derive(Clone, Debug, PartialEq)]
pub enum Bucket {
    /// Equal ones.
    Value,
    /// Those that start with the same characters, this many.
    Prefix(usize),
    /// Those between two multiples of this.
    Floor(Number),
}

impl Totals {
    pub(super) fn new(sum: Vec<Path>, bucket: Option<Bucket>) -> Self {
        Self { sum: sum.into_iter().sorted_by_key(Path::to_string).dedup().collect(), bucket }
    }

    pub(super) fn summand(text: &str) -> Result<Path, SyntaxError> {
        let hint = ("a sum takes the path of a number", "write it like \"total\" or \"price.net\", with no braces");
        let path = expect(|input: &mut &str| single_path(input, None), hint);
        parse_all(text, delimited(spaces, path, spaces), hint)
    }

    /// What each of the item's entries adds, as they store it, and why a summand adds nothing if that is wrong.
    pub(crate) fn share(&self, item: &Item) -> (String, Option<String>) {
        let (mut share, mut violation) = (String::from("1"), None);
        for path in &self.sum {
            let value = path.resolve(item, None).filter(|value| **value != Value::Null);
            let amount = value.and_then(Value::as_number).and_then(Number::plain);
            if let (Some(value), None) = (value, &amount) {
                violation
                    .get_or_insert(format!("`{path}` has type {}, not N, so it adds nothing to its sum", value.tag()));
            }
            share.extend([" ", amount.as_deref().unwrap_or("0")]);
        }
        (share, violation)
    }
}

impl Bucket {
    pub(super) fn parse(text: &str) -> Result<Self, SyntaxError> {
        let by_filter = filter.verify_map(|filter| match filter {
            Filter::Prefix(length) => Some(Self::Prefix(length)),
            Filter::Floor(step) => Some(Self::Floor(step)),
            _ => None,
        });
        let bucket = delimited(spaces, alt(("value".value(Self::Value), by_filter)), spaces);
        parse_all(text, expect(bucket, BUCKET), BUCKET).map_err(|_| SyntaxError {
            offset: 0,
            problem: BUCKET.0,
            fix: BUCKET.1,
        })
    }

    /// The type that the first sort part must have, unless any will do.
    pub(super) fn takes(&self) -> Option<Scalar> {
        match self {
            Self::Value => None,
            Self::Prefix(_) => Some(Scalar::S),
            Self::Floor(_) => Some(Scalar::N),
        }
    }
}

/// Totals as the catalog stores them.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct TotalsText {
    sum: Vec<String>,
    bucket: Option<String>,
}

impl From<Totals> for TotalsText {
    fn from(Totals { sum, bucket }: Totals) -> Self {
        let bucket = bucket.map(|bucket| match bucket {
            Bucket::Value => "value".to_owned(),
            Bucket::Prefix(length) => format!("prefix:{length}"),
            Bucket::Floor(step) => format!("floor:{}", step.as_str()),
        });
        Self { sum: sum.iter().map(Path::to_string).collect(), bucket }
    }
}

impl TryFrom<TotalsText> for Totals {
    type Error = SyntaxError;

    fn try_from(text: TotalsText) -> Result<Self, SyntaxError> {
        let sum = text.sum.iter().map(|path| Self::summand(path)).try_collect()?;
        Ok(Self { sum, bucket: text.bucket.as_deref().map(Bucket::parse).transpose()? })
    }
}
