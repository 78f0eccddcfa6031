//! From a `Query` request to a [`Query`].

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, de::IgnoredAny};

use super::{Refusal, keys::KeyAttributes, legacy};
use crate::{
    Index, Item, Query, QueryError, Value,
    definition::{Bindings, Condition, Projection, Selection, SyntaxError},
    names::is_named_by,
    query::invalid,
};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Request {
    pub table_name: String,
    index_name: Option<String>,
    key_condition_expression: Option<String>,
    filter_expression: Option<String>,
    projection_expression: Option<String>,
    expression_attribute_names: Option<BTreeMap<String, Arc<str>>>,
    expression_attribute_values: Option<BTreeMap<String, Arc<Value>>>,
    key_conditions: Option<legacy::Comparisons>,
    query_filter: Option<legacy::Comparisons>,
    conditional_operator: Option<String>,
    attributes_to_get: Option<Vec<String>>,
    exclusive_start_key: Option<Item>,
    limit: Option<i64>,
    scan_index_forward: Option<bool>,
    select: Option<String>,
    consistent_read: Option<bool>,
    pub return_consumed_capacity: Option<String>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

impl Request {
    fn unsupported(&self) -> Option<&str> {
        let is_known = |it: &String| ["NONE", "TOTAL", "INDEXES"].contains(&it.as_str());
        let others = [
            (self.index_name.is_none(), "a Query without IndexName; send that to DynamoDB itself"),
            (self.consistent_read == Some(true), "ConsistentRead, just as a native GSI does not"),
            (!self.return_consumed_capacity.iter().all(is_known), "this value of ReturnConsumedCapacity"),
        ];
        self.others.keys().map(String::as_str).chain(others.into_iter().filter(|it| it.0).map(|it| it.1)).next()
    }

    /// What its expressions' names and values stand for. The legacy parameters become expressions on the way.
    fn take_bindings(&mut self) -> Result<Bindings, Refusal> {
        let mut bindings = Bindings {
            names: self.expression_attribute_names.take().unwrap_or_default(),
            values: self.expression_attribute_values.take().unwrap_or_default(),
        };
        let has_legacy =
            self.key_conditions.is_some() || self.query_filter.is_some() || self.attributes_to_get.is_some();
        if !has_legacy && self.conditional_operator.is_none() {
            return Ok(bindings);
        }
        if self.key_condition_expression.is_some()
            || self.filter_expression.is_some()
            || self.projection_expression.is_some()
        {
            let legacy = "KeyConditions, QueryFilter, ConditionalOperator and AttributesToGet";
            return Err(Refusal::invalid(format!("{legacy} cannot be used beside expressions")));
        }
        bindings = Bindings::default();
        let (keys, filter) =
            (self.key_conditions.take().unwrap_or_default(), self.query_filter.take().unwrap_or_default());
        self.key_condition_expression = legacy::condition(&mut bindings, &keys, "AND")?;
        self.filter_expression =
            legacy::condition(&mut bindings, &filter, self.conditional_operator.as_deref().unwrap_or("AND"))?;
        self.projection_expression =
            self.attributes_to_get.as_ref().map(|names| legacy::projection(&mut bindings, names));
        Ok(bindings)
    }

    fn check_select(&self, has_all: bool) -> Result<(), QueryError> {
        match (self.select.as_deref(), &self.projection_expression) {
            (None, _) | (Some("ALL_PROJECTED_ATTRIBUTES" | "COUNT"), None) | (Some("SPECIFIC_ATTRIBUTES"), Some(_)) => {
                Ok(())
            }
            (Some("ALL_ATTRIBUTES"), None) if has_all => Ok(()),
            (Some("ALL_ATTRIBUTES"), None) => {
                invalid("Select is ALL_ATTRIBUTES, but the index does not project them all")
            }
            (Some(select), Some(_)) => invalid(format!("Select cannot be {select} with a ProjectionExpression")),
            (Some(select), None) => invalid(format!("Select cannot be {select} without a ProjectionExpression")),
        }
    }
}

fn parse<T>(
    field: &str,
    text: Option<&str>,
    parser: impl FnOnce(&str) -> Result<T, SyntaxError>,
) -> Result<Option<T>, Refusal> {
    text.map(parser)
        .transpose()
        .map_err(|error| Refusal::invalid(format!("Invalid {field}, at byte {}: {error}", error.offset)))
}

/// A `Query` request, with its expressions parsed.
pub struct WireQuery {
    pub(super) request: Request,
    bindings: Bindings,
    pub(super) filter: Option<Condition>,
    pub(super) selection: Option<Selection>,
}

impl WireQuery {
    /// Reads a request's body, which must be for `table`.
    pub fn parse(body: &[u8], table: &str) -> Result<Self, Refusal> {
        let mut request: Request =
            serde_json::from_slice(body).map_err(|error| Refusal::new("SerializationException", error.to_string()))?;
        if let Some(what) = request.unsupported() {
            return Err(Refusal::invalid(format!("xgsi does not support {what}")));
        }
        if !is_named_by(table, &request.table_name) {
            return Err(Refusal::new(
                "ResourceNotFoundException",
                format!("this endpoint serves only the table {table}"),
            ));
        }
        let bindings = request.take_bindings()?;
        let condition = request.key_condition_expression.as_deref();
        parse("KeyConditionExpression", condition, |text| bindings.key_condition(text))?
            .ok_or_else(|| Refusal::invalid("a Query needs a KeyConditionExpression"))?;
        let filter = parse("FilterExpression", request.filter_expression.as_deref(), |text| bindings.filter(text))?;
        let selection =
            parse("ProjectionExpression", request.projection_expression.as_deref(), |text| bindings.selection(text))?;
        Ok(Self { request, bindings, filter, selection })
    }

    /// The index that it names.
    pub fn index_name(&self) -> &str {
        self.request.index_name.as_deref().unwrap_or_default()
    }

    pub(super) fn is_count(&self) -> bool {
        self.request.select.as_deref() == Some("COUNT")
    }

    /// What to read from that index.
    pub(super) fn query(&self, index: &Index, mut query: Query) -> Result<Query, QueryError> {
        let request = &self.request;
        request.check_select(query.fetch || index.definition.projection == Projection::All)?;
        (query.condition, query.bindings) = (request.key_condition_expression.clone(), self.bindings.clone());
        query.cursor =
            request.exclusive_start_key.as_ref().map(|start| KeyAttributes::of(index).cursor(start)).transpose()?;
        query.limit = request.limit.map(|limit| limit.max(0) as usize);
        query.descending = request.scan_index_forward == Some(false);
        Ok(query)
    }
}
