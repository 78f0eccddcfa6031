//! Parses key templates.

use winnow::{
    Parser,
    combinator::{alt, opt, preceded, repeat},
    token::none_of,
};

use super::{
    Spelling, SyntaxError, Template,
    filter::{Fallback, Filter},
    filter_parser::filter,
    path::path,
    placeholder::Placeholder,
    syntax::{Hint, Parsed, expect, parse_all, refuse, spaces},
    template::Piece,
};
use crate::{Scalar, limits::FILTERS};

const NAME: Hint = ("an attribute name is expected here", "write {name}; put an unusual name in double quotes");
const TYPE: Hint = ("a key's type is S, N or B", "write it like {price:N}");
const UNCLOSED: Hint =
    ("the placeholder should end here", "close it with }; put a name with other characters in double quotes");
const NEEDS_NUMBER: Hint = ("this filter takes a number", "put |number before it, or remove the type");
const NEEDS_STRING: Hint = ("this filter takes a string", "remove the filter, or the type before it");
const OTHER_FALLBACK: Hint = (
    "this fallback has another type than the value that it stands in for",
    "write or:'text' for text, or:0 for a number",
);
const LATE_KEYS: Hint = ("keys takes the map itself", "put it first, with no type: {prices|keys}");
const MISPLACED_DESC: Hint = (
    "desc reverses a whole part of the sort key",
    "put it last, in a sort part with no other text: sort = [\"{status}\", \"{at|desc}\"]",
);
const TOO_MANY: Hint = ("this placeholder has more than 16 filters", "remove some");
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
        let mut infers_type = false;
        let placeholder = placeholder.map(|(placeholder, is_inferred)| {
            infers_type |= is_inferred;
            Piece::Placeholder(placeholder)
        });
        let piece = alt((literal.map(Piece::Literal), placeholder));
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
        let template = Self { source: Spelling(text.to_owned()), pieces, infers_type };
        let reversals = template.filter_names().filter(|name| *name == Filter::Descending.name()).count();
        if reversals > usize::from(half == KeyHalf::Sort && template.is_descending()) {
            return whole(MISPLACED_DESC);
        }
        Ok(template)
    }
}

/// A placeholder, and whether it is a number by its filters alone.
fn placeholder(input: &mut &str) -> Parsed<(Placeholder, bool)> {
    let path = preceded(('{', spaces), expect(path, NAME)).parse_next(input)?;
    let kind = alt(('S'.value(Scalar::S), 'N'.value(Scalar::N), 'B'.value(Scalar::B)));
    let declared = opt(preceded((spaces, ':', spaces), expect(kind, TYPE))).parse_next(input)?;
    let mut filters = Vec::new();
    while opt((spaces, '|', spaces)).parse_next(input)?.is_some() {
        filters.push((*input, filter(input)?));
    }
    let first_takes = filters.iter().find_map(|(_, filter)| filter.types()).map(|(takes, _)| takes);
    let asserted = declared.or(first_takes).unwrap_or(Scalar::S);
    let mut placeholder = Placeholder { path, asserted, filters: Vec::new() };
    for (start, mut filter) in filters {
        let (given, count) = (placeholder.kind(), placeholder.filters.len());
        let unfit = filter.types().map(|(takes, _)| takes).filter(|takes| *takes != given);
        match (&mut filter, unfit) {
            _ if count == FILTERS => return refuse(input, start, TOO_MANY),
            (Filter::Keys, _) if count > 0 || declared.is_some() => return refuse(input, start, LATE_KEYS),
            (Filter::Or(_), Some(_)) => return refuse(input, start, OTHER_FALLBACK),
            (_, Some(Scalar::N)) => return refuse(input, start, NEEDS_NUMBER),
            (_, Some(_)) => return refuse(input, start, NEEDS_STRING),
            (Filter::Or(Fallback::Attribute(_, kind)), None) => *kind = given,
            _ => {}
        }
        placeholder.filters.push(filter);
    }
    (spaces, expect('}', UNCLOSED)).parse_next(input)?;
    Ok((placeholder, declared.is_none() && asserted == Scalar::N))
}
