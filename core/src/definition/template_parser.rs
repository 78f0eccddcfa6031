//! Parses key templates.

use winnow::{
    Parser,
    ascii::dec_uint,
    combinator::{alt, opt, preceded, repeat},
    token::none_of,
};

use super::{
    Spelling, SyntaxError, Template,
    path::path,
    syntax::{Hint, Parsed, expect, parse_all, refuse, spaces},
    template::{Filter, Piece, Placeholder},
};
use crate::{Scalar, limits::SORT_KEY_BYTES};

const NAME: Hint = ("an attribute name is expected here", "write {name}; put an unusual name in double quotes");
const TYPE: Hint = ("a key's type is S, N or B", "write it like {price:N}");
const FILTER: Hint = ("this is not a filter", "use lower, upper, prefix:N, pad:N or number, with N from 1 to 1024");
const UNCLOSED: Hint =
    ("the placeholder should end here", "close it with }; put a name with other characters in double quotes");
const NEEDS_NUMBER: Hint = ("pad takes a number", "declare the type, like {total:N|pad:8}, or use |number first");
const NEEDS_STRING: Hint = ("this filter takes a string", "remove the filter, or the type before it");
const BINARY_IN_TEXT: Hint =
    ("a binary value cannot be joined with text", "make it a part of its own: [\"A\", \"{id:B}\"]");
const UNPADDED: Hint = (
    "a number inside a sort string sorts as text, so 900 would come after 2800",
    "pad it, like {total:N|pad:8}, or make it a part of its own: [\"A\", \"{total:N}\"]",
);
const STRAY_BRACE: Hint = ("this } closes nothing", "write }} for a literal brace");

/// Which half of the key a template belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyHalf {
    /// Matched by equality.
    Partition,
    /// Ordered.
    Sort,
}

impl Template {
    /// Parses one part of a key.
    pub fn parse(text: &str, half: KeyHalf) -> Result<Self, SyntaxError> {
        let whole = |(problem, fix): Hint| Err(SyntaxError { offset: 0, problem, fix });
        if text.trim().is_empty() {
            return whole(("a key cannot be empty", "write a placeholder such as {name}, or constant text"));
        }
        if text.trim() != text {
            return whole(("this starts or ends with a space, which would become part of every key", "remove it"));
        }
        let literal = repeat(1.., alt((none_of(['{', '}']), "{{".value('{'), "}}".value('}'))));
        let piece = alt((literal.map(Piece::Literal), placeholder.map(Piece::Placeholder)));
        let pieces: Vec<Piece> = parse_all(text, repeat(0.., piece), STRAY_BRACE)?;
        let joins = |kind| {
            pieces.len() > 1 && pieces.iter().any(|piece| matches!(piece, Piece::Placeholder(it) if it.kind() == kind))
        };
        if joins(Scalar::B) {
            return whole(BINARY_IN_TEXT);
        }
        if half == KeyHalf::Sort && joins(Scalar::N) {
            return whole(UNPADDED);
        }
        Ok(Self { source: Spelling(text.to_owned()), pieces })
    }
}

fn placeholder(input: &mut &str) -> Parsed<Placeholder> {
    let path = preceded(('{', spaces), expect(path, NAME)).parse_next(input)?;
    let kind = alt(('S'.value(Scalar::S), 'N'.value(Scalar::N), 'B'.value(Scalar::B)));
    let asserted = opt(preceded((spaces, ':', spaces), expect(kind, TYPE))).parse_next(input)?.unwrap_or(Scalar::S);
    let mut placeholder = Placeholder { path, asserted, filters: Vec::new() };
    while opt((spaces, '|', spaces)).parse_next(input)?.is_some() {
        let start = *input;
        let filter = expect(filter, FILTER).parse_next(input)?;
        match filter.types().0 {
            takes if takes == placeholder.kind() => placeholder.filters.push(filter),
            Scalar::N => return refuse(input, start, NEEDS_NUMBER),
            _ => return refuse(input, start, NEEDS_STRING),
        }
    }
    (spaces, expect('}', UNCLOSED)).parse_next(input)?;
    Ok(placeholder)
}

fn filter(input: &mut &str) -> Parsed<Filter> {
    let length = || preceded((spaces, ':', spaces), dec_uint.verify(|n: &usize| (1..=SORT_KEY_BYTES).contains(n)));
    alt((
        preceded("prefix", length()).map(Filter::Prefix),
        preceded("pad", length()).map(Filter::Pad),
        "lower".value(Filter::Lower),
        "upper".value(Filter::Upper),
        "number".value(Filter::Number),
    ))
    .parse_next(input)
}
