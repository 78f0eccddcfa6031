//! A query's condition as alternatives, each of which is a list of demands that must all hold.

use itertools::Itertools;

use super::{
    Condition, Path,
    condition::{Operand, Relation, Test},
};
use crate::{Value, limits::PARTITIONS};

/// One attribute set against one value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Demand<'a> {
    pub path: &'a Path,
    pub relation: Relation,
    pub value: &'a Value,
}

const NO_KEY_ANSWERS: &str = "a key answers only = IN < <= > >= BETWEEN, begins_with and contains, \
    each between an attribute and a value, joined by AND and OR (text goes in single quotes)";
const TOO_MANY: &str = "the condition has more than 100 alternatives";

/// The error says what no key could answer.
pub(crate) fn alternatives(condition: &Condition) -> Result<Vec<Vec<Demand<'_>>>, &'static str> {
    expand(&condition.test)
}

fn expand(test: &Test) -> Result<Vec<Vec<Demand<'_>>>, &'static str> {
    let within_limit = |count: usize| if count > PARTITIONS { Err(TOO_MANY) } else { Ok(()) };
    match test {
        Test::Clause(_, test) => expand(test),
        Test::Related(Operand::Path(path), relation, Operand::Literal(value)) => {
            Ok(vec![vec![Demand { path, relation: *relation, value }]])
        }
        Test::Related(Operand::Literal(value), relation, Operand::Path(path)) => {
            Ok(vec![vec![Demand { path, relation: relation.mirrored().ok_or(NO_KEY_ANSWERS)?, value }]])
        }
        Test::Any(tests) => tests.iter().try_fold(Vec::new(), |mut any, test| {
            any.extend(expand(test)?);
            within_limit(any.len()).map(|()| any)
        }),
        Test::All(tests) => tests.iter().try_fold(vec![Vec::new()], |earlier, test| {
            let later = expand(test)?;
            within_limit(earlier.len() * later.len())?;
            Ok(earlier.iter().cartesian_product(&later).map(|(one, two)| [&one[..], two].concat()).collect())
        }),
        _ => Err(NO_KEY_ANSWERS),
    }
}

impl Relation {
    /// The same relation with its two sides swapped.
    pub fn mirrored(self) -> Option<Self> {
        match self {
            Self::Equal => Some(Self::Equal),
            Self::Less => Some(Self::Greater),
            Self::LessOrEqual => Some(Self::GreaterOrEqual),
            Self::Greater => Some(Self::Less),
            Self::GreaterOrEqual => Some(Self::LessOrEqual),
            Self::BeginsWith | Self::Contains => None,
        }
    }
}
