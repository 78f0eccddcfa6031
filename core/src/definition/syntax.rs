//! What the template and condition parsers share.

use winnow::{
    ModalParser, ModalResult, Parser,
    combinator::{alt, cut_err, delimited, fail, repeat},
    error::{ContextError, ErrMode},
    token::{none_of, take_while},
};

use crate::limits::EXPRESSION_BYTES;

/// A fault in a template or condition, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}; {fix}")]
pub struct SyntaxError {
    /// Where in the text the fault is, in bytes.
    pub offset: usize,
    /// What is wrong.
    pub problem: &'static str,
    /// How to mend it.
    pub fix: &'static str,
}

/// A problem and its fix.
pub(super) type Hint = (&'static str, &'static str);
pub(super) type Failure = ContextError<Hint>;
pub(super) type Parsed<T> = ModalResult<T, Failure>;

/// Runs a parser over the whole text. `leftover` describes text that it does not consume.
pub(super) fn parse_all<'a, T>(
    text: &'a str,
    mut parser: impl ModalParser<&'a str, T, Failure>,
    leftover: Hint,
) -> Result<T, SyntaxError> {
    if text.len() > EXPRESSION_BYTES {
        return Err(SyntaxError { offset: 0, problem: "this is longer than 8,192 bytes", fix: "shorten it" });
    }
    parser.parse(text).map_err(|error| {
        let (problem, fix) = error.inner().context().next().copied().unwrap_or(leftover);
        SyntaxError { offset: error.offset(), problem, fix }
    })
}

/// Makes a parser's failure final, with this explanation.
pub(super) fn expect<'a, T>(
    parser: impl ModalParser<&'a str, T, Failure>,
    hint: Hint,
) -> impl Parser<&'a str, T, ErrMode<Failure>> {
    cut_err(parser).context(hint)
}

/// Fails for good, pointing at the start of `at`.
pub(super) fn refuse<'a, T>(input: &mut &'a str, at: &'a str, hint: Hint) -> Parsed<T> {
    *input = at;
    expect(fail, hint).parse_next(input)
}

pub(super) fn spaces(input: &mut &str) -> Parsed<()> {
    take_while(0.., char::is_whitespace).void().parse_next(input)
}

/// Text between two `quote`s, in which a doubled quote stands for one.
pub(super) fn quoted<'a>(quote: char) -> impl Parser<&'a str, String, ErrMode<Failure>> {
    let character = alt((none_of(quote), (quote, quote).value(quote)));
    delimited(quote, repeat(0.., character), expect(quote, ("this quote is never closed", "add the closing quote")))
}
