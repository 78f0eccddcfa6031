//! `KeyConditions`, `QueryFilter` and `AttributesToGet`, turned into the expressions that took their place.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use serde::Deserialize;

use super::Refusal;
use crate::{Value, definition::Bindings};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Comparison {
    comparison_operator: String,
    attribute_value_list: Option<Vec<Arc<Value>>>,
}

/// By attribute.
pub type Comparisons = BTreeMap<String, Comparison>;

fn name(bindings: &mut Bindings, attribute: &str) -> String {
    let alias = format!("#n{}", bindings.names.len());
    bindings.names.insert(alias.clone(), attribute.into());
    alias
}

fn value(bindings: &mut Bindings, value: &Arc<Value>) -> String {
    let alias = format!(":v{}", bindings.values.len());
    bindings.values.insert(alias.clone(), value.clone());
    alias
}

/// `None` if there is no comparison.
pub fn condition(
    bindings: &mut Bindings,
    comparisons: &Comparisons,
    joined_by: &str,
) -> Result<Option<String>, Refusal> {
    let mut tests = Vec::new();
    for (attribute, Comparison { comparison_operator: operator, attribute_value_list: values }) in comparisons {
        let name = name(bindings, attribute);
        let values = values.iter().flatten().map(|it| value(bindings, it)).collect_vec();
        let signs = [("EQ", "="), ("NE", "<>"), ("LT", "<"), ("LE", "<="), ("GT", ">"), ("GE", ">=")];
        tests.push(match (operator.as_str(), &values[..]) {
            (_, [value]) if let Some((_, sign)) = signs.iter().find(|it| it.0 == operator) => {
                format!("{name} {sign} {value}")
            }
            ("BETWEEN", [low, high]) => format!("{name} BETWEEN {low} AND {high}"),
            ("IN", [_, ..]) => format!("{name} IN ({})", values.join(",")),
            ("BEGINS_WITH", [value]) => format!("begins_with({name}, {value})"),
            ("CONTAINS", [value]) => format!("contains({name}, {value})"),
            ("NOT_CONTAINS", [value]) => format!("(attribute_exists({name}) AND NOT contains({name}, {value}))"),
            ("NULL", []) => format!("attribute_not_exists({name})"),
            ("NOT_NULL", []) => format!("attribute_exists({name})"),
            _ => {
                return Err(Refusal::invalid(format!(
                    "there is no ComparisonOperator {operator} that takes {} value(s)",
                    values.len()
                )));
            }
        });
    }
    match joined_by {
        "AND" | "OR" => Ok((!tests.is_empty()).then(|| tests.join(&format!(" {joined_by} ")))),
        _ => Err(Refusal::invalid("ConditionalOperator must be AND or OR")),
    }
}

pub fn projection(bindings: &mut Bindings, attributes: &[String]) -> String {
    attributes.iter().map(|attribute| name(bindings, attribute)).join(",")
}
