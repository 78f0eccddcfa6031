//! `when` conditions, and whether they hold for an item. The logic is two-valued, as DynamoDB's is.

use std::{borrow::Cow, cmp::Ordering, sync::Arc};

use super::{Path, Spelling};
use crate::{Item, Value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Operand {
    /// Shared, since a request can name one large value many times.
    Literal(Arc<Value>),
    Path(Path),
    Size(Path),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relation {
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    BeginsWith,
    Contains,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Test {
    All(Vec<Test>),
    Any(Vec<Test>),
    Not(Box<Test>),
    Related(Operand, Relation, Operand),
    Missing(Operand),
    HasType(Operand, String),
    /// A test with the text that it came from, to explain a mismatch with.
    Clause(Spelling, Box<Test>),
}

/// A parsed `when`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub(super) source: Spelling,
    pub(super) test: Test,
}

impl Operand {
    fn value<'a>(&'a self, item: &'a Item) -> Option<Cow<'a, Value>> {
        match self {
            Self::Literal(value) => Some(Cow::Borrowed(value)),
            Self::Path(path) => path.resolve(item, None).map(Cow::Borrowed),
            Self::Size(path) => {
                let size = match path.resolve(item, None)? {
                    Value::S(text) => text.encode_utf16().count(),
                    Value::B(bytes) => bytes.len(),
                    Value::M(map) => map.len(),
                    other => other.members()?.len(),
                };
                Some(Cow::Owned(Value::from(size as i64)))
            }
        }
    }
}

impl Relation {
    pub fn holds(self, left: &Value, right: &Value) -> bool {
        let ordered = |wanted: fn(Ordering) -> bool| left.compare(right).is_some_and(wanted);
        match (self, left, right) {
            (Self::Equal, ..) => left == right,
            (Self::Less, ..) => ordered(Ordering::is_lt),
            (Self::LessOrEqual, ..) => ordered(Ordering::is_le),
            (Self::Greater, ..) => ordered(Ordering::is_gt),
            (Self::GreaterOrEqual, ..) => ordered(Ordering::is_ge),
            (Self::BeginsWith, Value::S(text), Value::S(start)) => text.starts_with(start.as_str()),
            (Self::BeginsWith, Value::B(bytes), Value::B(start)) => bytes.starts_with(start),
            (Self::BeginsWith, ..) => false,
            (Self::Contains, Value::S(text), Value::S(part)) => text.contains(part.as_str()),
            (Self::Contains, Value::B(bytes), Value::B(part)) => memchr::memmem::find(bytes, part).is_some(),
            (Self::Contains, ..) => left.members().is_some_and(|members| members.contains(right)),
        }
    }
}

impl Test {
    fn holds(&self, item: &Item) -> bool {
        match self {
            Self::All(tests) => tests.iter().all(|test| test.holds(item)),
            Self::Any(tests) => tests.iter().any(|test| test.holds(item)),
            Self::Not(test) => !test.holds(item),
            Self::Related(left, relation, right) => {
                left.value(item).zip(right.value(item)).is_some_and(|(left, right)| relation.holds(&left, &right))
            }
            Self::Missing(operand) => operand.value(item).is_none(),
            Self::HasType(operand, tag) => operand.value(item).is_some_and(|value| value.tag() == tag),
            Self::Clause(_, test) => test.holds(item),
        }
    }

    fn nonsense(&self) -> Option<&'static str> {
        use {Operand::Literal, Relation::*};
        match self {
            // Only BETWEEN joins comparisons that are not clauses of their own.
            Self::All(tests)
                if let [Self::Related(_, _, Literal(low)), Self::Related(_, _, Literal(high))] = &tests[..]
                    && !LessOrEqual.holds(low, high) =>
            {
                Some("BETWEEN takes two strings, numbers or binary values of one type, the lower first")
            }
            Self::All(tests) | Self::Any(tests) => tests.iter().find_map(Self::nonsense),
            Self::Not(test) | Self::Clause(_, test) => test.nonsense(),
            Self::Missing(Literal(_) | Operand::Size(_)) => Some("only an attribute can exist or be missing"),
            Self::Related(left, relation, right) => {
                [left, right].into_iter().find_map(|operand| match (relation, operand) {
                    (BeginsWith, Literal(value)) if !matches!(**value, Value::S(_) | Value::B(_)) => {
                        Some("begins_with takes a string or a binary value")
                    }
                    (BeginsWith, Operand::Size(_)) => Some("begins_with takes a string or a binary value"),
                    (Less | LessOrEqual | Greater | GreaterOrEqual, Literal(value)) if value.scalar().is_none() => {
                        Some("only strings, numbers and binary values have an order")
                    }
                    (_, Literal(value)) if value.as_number().is_some_and(|it| it.exact().is_none()) => {
                        Some("a number is not one that DynamoDB can hold")
                    }
                    _ => None,
                })
            }
            Self::Missing(_) | Self::HasType(..) => None,
        }
    }

    fn operands(&self) -> Vec<&Operand> {
        match self {
            Self::All(tests) | Self::Any(tests) => tests.iter().flat_map(Self::operands).collect(),
            Self::Not(test) | Self::Clause(_, test) => test.operands(),
            Self::Related(left, _, right) => vec![left, right],
            Self::Missing(operand) | Self::HasType(operand, _) => vec![operand],
        }
    }
}

impl Condition {
    /// The condition as it was written.
    pub fn source(&self) -> &str {
        &self.source.0
    }

    /// `None` if the condition holds; otherwise the text of the part that makes it false.
    pub fn false_clause(&self, item: &Item) -> Option<&str> {
        let tests = if let Test::All(tests) = &self.test { tests } else { std::slice::from_ref(&self.test) };
        Some(match tests.iter().find(|test| !test.holds(item))? {
            Test::Clause(source, _) => source.0.trim(),
            _ => self.source(),
        })
    }

    /// Why DynamoDB would refuse it as meaningless, if it would.
    pub(crate) fn nonsense(&self) -> Option<&'static str> {
        self.test.nonsense()
    }

    /// The paths that it reads.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.test.operands().into_iter().filter_map(|operand| match operand {
            Operand::Path(path) | Operand::Size(path) => Some(path),
            Operand::Literal(_) => None,
        })
    }
}
