//! Parses one filter and its arguments.

use winnow::{
    ModalParser, Parser,
    ascii::{alpha0, dec_int, dec_uint},
    combinator::{alt, opt, preceded},
};

use super::{
    condition_parser::number,
    filter::{Fallback, Filter},
    path::path,
    syntax::{Failure, Hint, Parsed, expect, quoted, refuse, spaces},
};
use crate::{
    Number, Scalar, Value,
    limits::{PREFIX_CHARACTERS, SORT_KEY_BYTES},
};

const UNKNOWN: Hint = (
    "this is not a filter",
    "use lower, upper, fold, prefix:N, pad:N, number, floor:N, time, split:'#', words, prefixes:MIN:MAX, keys, or:VALUE or desc",
);
const LENGTH: Hint = ("this filter takes a length from 1 to 1024", "write it like prefix:10 or pad:8");
const LENGTHS: Hint = ("prefixes takes two lengths from 1 to 64, the shorter first", "write it like prefixes:2:12");
const STEP: Hint = ("floor takes a number above 0", "write it like floor:100");
const UNIT: Hint = ("time takes ms or s", "write time for ISO 8601 text, and time:ms or time:s for a number");
const SEPARATOR: Hint = ("split takes a separator, in straight single quotes", "write split:',' or split:'#':1");
const PLACE: Hint =
    ("a piece's place is a whole number", "write split:'#':0 for the first, or split:'#':-1 for the last");
const FALLBACK: Hint =
    ("or takes an attribute, a number or text that is not empty", "write or:name, or:0 or or:'none'");

fn colon(input: &mut &str) -> Parsed<()> {
    (spaces, ':', spaces).void().parse_next(input)
}

fn argument<'a, T>(input: &mut &'a str, parser: impl ModalParser<&'a str, T, Failure>, hint: Hint) -> Parsed<T> {
    expect(preceded(colon, parser), hint).parse_next(input)
}

fn optional<'a, T>(
    input: &mut &'a str,
    parser: impl ModalParser<&'a str, T, Failure>,
    hint: Hint,
) -> Parsed<Option<T>> {
    opt(preceded(colon, expect(parser, hint))).parse_next(input)
}

fn text(input: &mut &str) -> Parsed<String> {
    quoted('\'').verify(|text: &str| !text.is_empty()).parse_next(input)
}

fn step(input: &mut &str) -> Parsed<Number> {
    number.verify(|step| *step > Number::from(0)).parse_next(input)
}

/// The type of an attribute that `or` falls back on is for the caller to set.
pub(super) fn filter(input: &mut &str) -> Parsed<Filter> {
    let start = *input;
    let length = |least: usize, most: usize| dec_uint.verify(move |length: &usize| (least..=most).contains(length));
    Ok(match alpha0.parse_next(input)? {
        "lower" => Filter::Lower,
        "upper" => Filter::Upper,
        "fold" => Filter::Fold,
        "number" => Filter::Number,
        "words" => Filter::Words,
        "keys" => Filter::Keys,
        "desc" => Filter::Descending,
        "prefix" => Filter::Prefix(argument(input, length(1, SORT_KEY_BYTES), LENGTH)?),
        "pad" => Filter::Pad(argument(input, length(1, SORT_KEY_BYTES), LENGTH)?),
        "floor" => Filter::Floor(argument(input, step, STEP)?),
        "time" => Filter::Time(optional(input, alt(("ms".value(1), "s".value(1000))), UNIT)?),
        "prefixes" => {
            let shortest = argument(input, length(1, PREFIX_CHARACTERS), LENGTHS)?;
            Filter::Prefixes(shortest, argument(input, length(shortest, PREFIX_CHARACTERS), LENGTHS)?)
        }
        "split" => match (argument(input, text, SEPARATOR)?, optional(input, dec_int, PLACE)?) {
            (separator, Some(place)) => Filter::Piece(separator, place),
            (separator, None) => Filter::Split(separator),
        },
        "or" => {
            let constant = alt((text.map(Value::from), number.map(Value::N))).map(Fallback::Constant);
            let attribute = path.map(|path| Fallback::Attribute(path, Scalar::S));
            Filter::Or(argument(input, alt((constant, attribute)), FALLBACK)?)
        }
        _ => return refuse(input, start, UNKNOWN),
    })
}
