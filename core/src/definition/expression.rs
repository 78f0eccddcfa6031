//! The expressions of DynamoDB's `Query` call, read with the same parser as `when`.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use winnow::combinator::{delimited, separated};

use super::{
    Condition, Path, SyntaxError,
    condition::{Operand, Relation, Test},
    condition_parser::single_path,
    path::Step,
    syntax::{parse_all, spaces},
};
use crate::{Item, Range, Value, limits::KEY_PARTS};

/// What a request's `#names` and `:values` stand for.
#[derive(Debug, Default)]
pub struct Bindings {
    /// `ExpressionAttributeNames`.
    pub names: BTreeMap<String, Arc<str>>,
    /// `ExpressionAttributeValues`.
    pub values: BTreeMap<String, Arc<Value>>,
}

/// What a key condition asks of one attribute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyTest {
    /// This value.
    Equal(Value),
    /// A value in this range.
    Within(Range),
}

/// The paths that a projection expression keeps.
#[derive(Debug)]
pub struct Selection(Vec<Vec<Step>>);

impl Bindings {
    /// Parses a `FilterExpression`.
    pub fn filter(&self, text: &str) -> Result<Condition, SyntaxError> {
        Condition::parse_with(text, Some(self))
    }

    /// Parses a `KeyConditionExpression` into its test for each attribute.
    pub fn key_tests(&self, text: &str) -> Result<BTreeMap<String, KeyTest>, SyntaxError> {
        let mut tests = BTreeMap::new();
        collect_key_tests(&self.filter(text)?.test, &mut tests).map(|()| tests).ok_or(SyntaxError {
            offset: 0,
            problem: "this is not a key condition",
            fix: "give each key attribute one test of = < <= > >= BETWEEN or begins_with, and join them with AND",
        })
    }

    /// Parses a `ProjectionExpression`.
    pub fn selection(&self, text: &str) -> Result<Selection, SyntaxError> {
        let path = delimited(spaces, |input: &mut &str| single_path(input, Some(self)), spaces);
        let paths: Vec<Path> =
            parse_all(text, separated(1.., path, ','), ("this is not a path", "separate paths with commas"))?;
        let steps = |path: Path| [vec![Step::Name(path.attribute)], path.steps].concat();
        Ok(Selection(paths.into_iter().map(steps).sorted().collect()))
    }
}

fn comparison(test: &Test) -> Option<(&str, Relation, Value)> {
    match test {
        Test::Related(Operand::Path(path), relation, Operand::Literal(value)) if path.is_top_level() => {
            Some((path.attribute(), *relation, Value::clone(value)))
        }
        _ => None,
    }
}

fn collect_key_tests(test: &Test, tests: &mut BTreeMap<String, KeyTest>) -> Option<()> {
    let (name, test) = match test {
        Test::Clause(_, test) => return collect_key_tests(test, tests),
        // Only BETWEEN joins comparisons that are not clauses of their own.
        Test::All(all) => match all.iter().filter_map(comparison).collect_tuple() {
            Some(((name, _, low), (_, _, high))) => (name, KeyTest::Within(Range::Between(low, high))),
            None => return all.iter().try_for_each(|test| collect_key_tests(test, tests)),
        },
        _ => match comparison(test)? {
            (name, Relation::Equal, value) => (name, KeyTest::Equal(value)),
            (name, Relation::Less, value) => (name, KeyTest::Within(Range::Lt(value))),
            (name, Relation::LessOrEqual, value) => (name, KeyTest::Within(Range::Le(value))),
            (name, Relation::Greater, value) => (name, KeyTest::Within(Range::Gt(value))),
            (name, Relation::GreaterOrEqual, value) => (name, KeyTest::Within(Range::Ge(value))),
            (name, Relation::BeginsWith, value) => (name, KeyTest::Within(Range::BeginsWith(value))),
            (_, Relation::Contains, _) => return None,
        },
    };
    (tests.len() < 2 * KEY_PARTS && tests.insert(name.to_owned(), test).is_none()).then_some(())
}

impl Selection {
    /// The top-level attributes that it reads.
    pub fn attributes(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|steps| if let Step::Name(name) = &steps[0] { Some(&**name) } else { None })
    }

    /// The selected parts of the item. A list closes up around the elements that are kept.
    pub fn apply(&self, item: Item) -> Item {
        match pick(&Value::M(item), &self.0, 0) {
            Some(Value::M(picked)) => picked,
            _ => Item::default(),
        }
    }
}

/// `paths` are sorted, and their first `depth` steps all lead to `value`.
fn pick(value: &Value, paths: &[Vec<Step>], depth: usize) -> Option<Value> {
    if paths.iter().any(|path| path.len() == depth) {
        return Some(value.clone());
    }
    let (mut fields, mut elements) = (Item::default(), Vec::new());
    for group in paths.chunk_by(|one, two| one[depth] == two[depth]) {
        let inside = |inner: Option<&Value>| pick(inner?, group, depth + 1);
        match (value, &group[0][depth]) {
            (Value::M(map), Step::Name(name)) => {
                inside(map.get(name)).into_iter().for_each(|it| fields.insert(name, it))
            }
            (Value::L(list), Step::Position(at)) => elements.extend(inside(list.get(*at))),
            _ => {}
        }
    }
    (!fields.is_empty()).then_some(Value::M(fields)).or((!elements.is_empty()).then_some(Value::L(elements)))
}
