//! Parses conditions: the `WHERE` syntax of DynamoDB's PartiQL, and its API's expressions.

use std::sync::Arc;

use winnow::{
    Parser,
    ascii::{Caseless, digit0, digit1},
    combinator::{alt, delimited, not, opt, preceded, separated},
    error::ErrMode,
    token::{one_of, take_while},
};

use super::{
    Bindings, Condition, Path, Spelling, SyntaxError,
    condition::{Operand, Relation, Test},
    path::{is_bare, path},
    syntax::{Failure, Hint, Parsed, expect, parse_all, quoted, refuse, spaces},
};
use crate::{
    Number, Value,
    limits::{EXPRESSION_NESTING, NESTING},
};

const OPERAND: Hint = (
    "an attribute or a value is expected here",
    "put text in straight single quotes, and unusual names in double quotes",
);
const OPERATOR: Hint = (
    "an operator is expected here",
    "use = <> < <= > >= IN, BETWEEN, IS MISSING or IS NULL; the functions are begins_with, contains, attribute_type and size",
);
const BRACKET: Hint = ("a closing bracket is expected here", "add it, or join the conditions with AND or OR");
const ARGUMENTS: Hint = ("this function takes two arguments", "write it like begins_with(SK, 'ORDER#')");
const TYPE: Hint = ("this is not a type", "use 'S', 'N', 'B', 'BOOL', 'NULL', 'L', 'M', 'SS', 'NS' or 'BS'");
const LEFTOVER: Hint = ("the condition should end here", "join conditions with AND or OR");
const TYPES: [&str; 10] = ["S", "N", "B", "BOOL", "NULL", "L", "M", "SS", "NS", "BS"];

#[derive(Clone, Copy)]
struct Scope<'a> {
    depth: usize,
    /// What `#name` and `:value` stand for, in an API expression.
    bindings: Option<&'a Bindings>,
    /// Whether a path may have `[]`, as one that names a key's placeholder does.
    takes_lists: bool,
}

impl Condition {
    /// Parses a `when`.
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        Self::parse_with(text, None, false)
    }

    pub(super) fn parse_with(text: &str, bindings: Option<&Bindings>, takes_lists: bool) -> Result<Self, SyntaxError> {
        let scope = Scope { depth: 0, bindings, takes_lists };
        let whole = |input: &mut &str| (|input: &mut &str| any(input, scope), spaces).parse_next(input);
        let (test, ()) = parse_all(text, whole, LEFTOVER)?;
        Ok(Self { source: Spelling(text.trim().to_owned()), test })
    }
}

fn keyword<'a>(word: &'static str) -> impl Parser<&'a str, (), ErrMode<Failure>> {
    (spaces, Caseless(word), not(one_of(is_bare))).void()
}

fn symbol<'a>(text: &'static str) -> impl Parser<&'a str, (), ErrMode<Failure>> {
    (spaces, text).void()
}

fn joined(mut tests: Vec<Test>, join: fn(Vec<Test>) -> Test) -> Test {
    if tests.len() == 1 { tests.remove(0) } else { join(tests) }
}

fn negated_if(negate: bool, test: Test) -> Test {
    if negate { Test::Not(Box::new(test)) } else { test }
}

fn any(input: &mut &str, scope: Scope) -> Parsed<Test> {
    let all = |input: &mut &str| {
        let clause = (|input: &mut &str| unary(input, scope))
            .with_taken()
            .map(|(test, text): (Test, &str)| Test::Clause(Spelling(text.to_owned()), Box::new(test)));
        separated(1.., clause, keyword("AND")).map(|tests| joined(tests, Test::All)).parse_next(input)
    };
    separated(1.., all, keyword("OR")).map(|tests| joined(tests, Test::Any)).parse_next(input)
}

fn unary(input: &mut &str, scope: Scope) -> Parsed<Test> {
    let inner = Scope { depth: scope.depth + 1, ..scope };
    if scope.bindings.is_some() && scope.depth > EXPRESSION_NESTING {
        return refuse(input, input, ("this is nested more than 300 levels deep", "flatten the condition"));
    }
    if scope.bindings.is_none() && scope.depth > NESTING {
        return refuse(input, input, ("this is nested more than 32 levels deep", "flatten the condition"));
    }
    alt((
        preceded(keyword("NOT"), |input: &mut &str| unary(input, inner)).map(|test| negated_if(true, test)),
        delimited(symbol("("), |input: &mut &str| any(input, inner), expect(symbol(")"), BRACKET)),
        |input: &mut &str| existence(input, scope),
        |input: &mut &str| function(input, scope),
        |input: &mut &str| comparison(input, scope),
    ))
    .parse_next(input)
}

fn existence(input: &mut &str, scope: Scope) -> Parsed<Test> {
    let name = alt((keyword("attribute_exists").value(true), keyword("attribute_not_exists").value(false)));
    let subject = delimited(symbol("("), |input: &mut &str| operand(input, scope), expect(symbol(")"), BRACKET));
    (name, subject).map(|(exists, subject)| negated_if(exists, Test::Missing(subject))).parse_next(input)
}

fn function(input: &mut &str, scope: Scope) -> Parsed<Test> {
    let operand = |input: &mut &str| operand(input, scope);
    let name = alt((
        keyword("begins_with").value(Some(Relation::BeginsWith)),
        keyword("contains").value(Some(Relation::Contains)),
        keyword("attribute_type").value(None),
    ));
    let (relation, (), subject, ()) = (name, symbol("("), operand, expect(symbol(","), ARGUMENTS)).parse_next(input)?;
    let test = match relation {
        Some(relation) => Test::Related(subject, relation, operand(input)?),
        None => {
            let tag = operand.verify_map(|tag| match tag {
                Operand::Literal(tag) => tag.as_str().filter(|tag| TYPES.contains(tag)).map(str::to_owned),
                _ => None,
            });
            Test::HasType(subject, preceded(spaces, expect(tag, TYPE)).parse_next(input)?)
        }
    };
    expect(symbol(")"), BRACKET).parse_next(input)?;
    Ok(test)
}

fn comparison(input: &mut &str, scope: Scope) -> Parsed<Test> {
    let operand = |input: &mut &str| operand(input, scope);
    let left = operand(input)?;
    let related = |relation, right| Test::Related(left.clone(), relation, right);
    let negation = || opt(keyword("NOT")).map(|not| not.is_some());

    let state = alt((
        keyword("MISSING").value(Test::Missing(left.clone())),
        keyword("NULL").value(Test::HasType(left.clone(), "NULL".to_owned())),
    ));
    let is = preceded(keyword("IS"), (negation(), expect(state, ("IS takes MISSING or NULL", "write IS NOT MISSING"))));

    let and = expect(keyword("AND"), ("BETWEEN takes two values", "write BETWEEN 1 AND 9"));
    let between = (keyword("BETWEEN"), operand, and, operand).map(|((), low, (), high)| {
        Test::All(vec![related(Relation::GreaterOrEqual, low), related(Relation::LessOrEqual, high)])
    });

    let list =
        |open, close| delimited(symbol(open), separated(1.., operand, symbol(",")), expect(symbol(close), BRACKET));
    let options = expect(alt((list("[", "]"), list("(", ")"))), ("IN takes a list", "write IN ['A', 'B']"));
    let among = preceded(keyword("IN"), options).map(|options: Vec<Operand>| {
        Test::Any(options.into_iter().map(|option| related(Relation::Equal, option)).collect())
    });

    if input.trim_start().starts_with("==") {
        return refuse(input, input.trim_start(), ("== is not an operator", "write ="));
    }
    let operator = alt((
        alt(("<>", "!=")).value((true, Relation::Equal)),
        "<=".value((false, Relation::LessOrEqual)),
        ">=".value((false, Relation::GreaterOrEqual)),
        "<".value((false, Relation::Less)),
        ">".value((false, Relation::Greater)),
        "=".value((false, Relation::Equal)),
    ));
    let binary = (operator, operand).map(|((negate, relation), right)| (negate, related(relation, right)));

    let rest = alt((is, (negation(), alt((between, among))), binary));
    preceded(spaces, expect(rest, OPERATOR)).map(|(negate, test)| negated_if(negate, test)).parse_next(input)
}

fn operand(input: &mut &str, scope: Scope) -> Parsed<Operand> {
    let single_path = |input: &mut &str| match scope.takes_lists {
        true => bound_path(input, scope.bindings),
        false => single_path(input, scope.bindings),
    };
    let literal = alt((
        quoted('\'').map(Value::from),
        number.map(Value::N),
        keyword("TRUE").value(Value::Bool(true)),
        keyword("FALSE").value(Value::Bool(false)),
        keyword("NULL").value(Value::Null),
    ));
    let literal = alt((|input: &mut &str| bound_value(input, scope.bindings), literal.map(Arc::new)));
    let size = delimited((keyword("size"), symbol("("), spaces), single_path, expect(symbol(")"), BRACKET));
    let operand = alt((literal.map(Operand::Literal), size.map(Operand::Size), single_path.map(Operand::Path)));
    preceded(spaces, expect(operand, OPERAND)).parse_next(input)
}

pub(super) fn number(input: &mut &str) -> Parsed<Number> {
    let start = *input;
    let sign = || opt(one_of(['+', '-']));
    let digits = alt(((digit1, opt(('.', digit0))).void(), ('.', digit1).void()));
    let text = (sign(), digits, opt((one_of(['e', 'E']), sign(), digit1))).take().parse_next(input)?;
    // `2024-06-01` would otherwise be taken for an attribute's name, and never match.
    if input.starts_with(is_bare) {
        return refuse(input, start, ("this is not a number", "put text in single quotes, or a name in double quotes"));
    }
    match text.parse() {
        Ok(number) => Ok(number),
        Err(_) => refuse(input, start, ("DynamoDB cannot hold this number", "use at most 38 digits")),
    }
}

fn bound_value(input: &mut &str, bindings: Option<&Bindings>) -> Parsed<Arc<Value>> {
    let start = *input;
    let name = (':', take_while(1.., is_bare)).take().parse_next(input)?;
    match bindings.map(|bindings| bindings.values.get(name)) {
        Some(Some(value)) => Ok(value.clone()),
        Some(None) => refuse(
            input,
            start,
            (
                "this value is not defined",
                "write the value itself, or give it in ExpressionAttributeValues or with Query::bind",
            ),
        ),
        None => refuse(input, start, ("a condition here has no :placeholders", "write the value itself, like 'PAID'")),
    }
}

pub(super) fn single_path(input: &mut &str, bindings: Option<&Bindings>) -> Parsed<Path> {
    let start = *input;
    let path = bound_path(input, bindings)?;
    if path.has_list() {
        return refuse(input, start, ("[] works only in keys", "test for a member with contains(tags, 'x')"));
    }
    Ok(path)
}

fn bound_path(input: &mut &str, bindings: Option<&Bindings>) -> Parsed<Path> {
    let start = *input;
    let mut path = path(input)?;
    match bindings.map_or(Some(()), |bindings| path.bind(&bindings.names)) {
        Some(()) => Ok(path),
        None => refuse(input, start, ("this name is not defined", "add it to ExpressionAttributeNames")),
    }
}
