//! The expressions of DynamoDB's `Query` call, read with the same parser as `when`.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use winnow::combinator::{delimited, separated};

use super::{
    Condition, Path, SyntaxError,
    condition_parser::single_path,
    path::Step,
    syntax::{parse_all, spaces},
};
use crate::{Item, Value};

/// What a request's `#names` and `:values` stand for.
#[derive(Clone, Debug, Default)]
pub struct Bindings {
    /// `ExpressionAttributeNames`.
    pub names: BTreeMap<String, Arc<str>>,
    /// `ExpressionAttributeValues`.
    pub values: BTreeMap<String, Arc<Value>>,
}

/// The paths that a projection expression keeps.
#[derive(Debug)]
pub struct Selection(Vec<Vec<Step>>);

impl Bindings {
    /// Parses a `FilterExpression`.
    pub fn filter(&self, text: &str) -> Result<Condition, SyntaxError> {
        let filter = Condition::parse_with(text, Some(self), false)?;
        filter
            .nonsense()
            .map_or(Ok(filter), |problem| Err(SyntaxError { offset: 0, problem, fix: "correct the value" }))
    }

    /// Parses a `KeyConditionExpression`, or the condition of a query by attribute.
    pub(crate) fn key_condition(&self, text: &str) -> Result<Condition, SyntaxError> {
        Condition::parse_with(text, Some(self), true)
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
