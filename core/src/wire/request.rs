//! From a `Query` request to a [`Query`], and from its page to the answer.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{Refusal, keys::KeyAttributes};
use crate::{
    Index, Item, Query, Value,
    definition::{Bindings, Condition, Path, Projection, Selection, SyntaxError},
    query::{Page, Total},
    to_json,
};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Request {
    table_name: String,
    index_name: Option<String>,
    key_condition_expression: Option<String>,
    filter_expression: Option<String>,
    projection_expression: Option<String>,
    expression_attribute_names: Option<BTreeMap<String, Arc<str>>>,
    expression_attribute_values: Option<BTreeMap<String, Arc<Value>>>,
    exclusive_start_key: Option<Item>,
    limit: Option<i64>,
    scan_index_forward: Option<bool>,
    select: Option<String>,
    consistent_read: Option<bool>,
    return_consumed_capacity: Option<String>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Answer {
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<Vec<Item>>,
    count: usize,
    scanned_count: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_evaluated_key: Option<Item>,
}

impl Request {
    fn unsupported(&self) -> Option<&str> {
        let others = [
            (self.index_name.is_none(), "a Query without IndexName; send that to DynamoDB itself"),
            (self.consistent_read == Some(true), "ConsistentRead, just as a native GSI does not"),
            (self.return_consumed_capacity.as_ref().is_some_and(|it| it != "NONE"), "ReturnConsumedCapacity"),
        ];
        self.others.keys().map(String::as_str).chain(others.into_iter().filter(|it| it.0).map(|it| it.1)).next()
    }

    /// Whether the answer holds items, and not only their count.
    fn wants_items(&self, projection: &Projection) -> Result<bool, Refusal> {
        match (self.select.as_deref(), &self.projection_expression) {
            (None, _) | (Some("ALL_PROJECTED_ATTRIBUTES"), None) | (Some("SPECIFIC_ATTRIBUTES"), Some(_)) => Ok(true),
            (Some("ALL_ATTRIBUTES"), None) if *projection == Projection::All => Ok(true),
            (Some("ALL_ATTRIBUTES"), None) => {
                Err(Refusal::invalid("Select is ALL_ATTRIBUTES, but the index does not project them all"))
            }
            (Some("COUNT"), None) => Ok(false),
            (Some(select), Some(_)) => {
                Err(Refusal::invalid(format!("Select cannot be {select} with a ProjectionExpression")))
            }
            (Some(select), None) => {
                Err(Refusal::invalid(format!("Select cannot be {select} without a ProjectionExpression")))
            }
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
    request: Request,
    bindings: Bindings,
    filter: Option<Condition>,
    selection: Option<Selection>,
}

impl WireQuery {
    /// Reads a request's body, which must be for `table`.
    pub fn parse(body: &[u8], table: &str) -> Result<Self, Refusal> {
        let mut request: Request =
            serde_json::from_slice(body).map_err(|error| Refusal::new("SerializationException", error.to_string()))?;
        if let Some(what) = request.unsupported() {
            return Err(Refusal::invalid(format!("xgsi serve does not support {what}")));
        }
        // A table may also be named by its ARN.
        if request.table_name.rsplit('/').next() != Some(table) {
            return Err(Refusal::new(
                "ResourceNotFoundException",
                format!("this endpoint serves only the table {table}"),
            ));
        }
        let bindings = Bindings {
            names: request.expression_attribute_names.take().unwrap_or_default(),
            values: request.expression_attribute_values.take().unwrap_or_default(),
        };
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

    /// What to read from that index.
    pub fn query(&self, index: &Index) -> Result<Query, Refusal> {
        let (request, key) = (&self.request, KeyAttributes::of(index));
        request.wants_items(&index.definition.projection)?;
        let mut query = Query::matching(&index.id.index, request.key_condition_expression.clone().unwrap_or_default());
        query.bindings = self.bindings.clone();
        query.cursor = request.exclusive_start_key.as_ref().map(|start| key.cursor(start)).transpose()?;
        query.limit = request.limit.map(|limit| limit.max(0) as usize);
        query.descending = request.scan_index_forward == Some(false);
        Ok(query)
    }

    /// Whether it asks only for a count that the index's totals can give.
    pub fn is_total(&self, index: &Index) -> bool {
        let Request { select, limit, exclusive_start_key, .. } = &self.request;
        let is_of_all = self.filter.is_none() && limit.is_none() && exclusive_start_key.is_none();
        select.as_deref() == Some("COUNT") && is_of_all && index.totals_table.is_some()
    }

    /// The body of the answer to such a request.
    pub fn answer_total(&self, total: &Total) -> String {
        let count = total.count as usize;
        to_json(&Answer { items: None, count, scanned_count: count, last_evaluated_key: None })
    }

    /// The body of the answer. The page may be from a newer generation than the query was made for.
    pub fn answer(&self, mut page: Page) -> Result<String, Refusal> {
        let (key, scanned_count) = (KeyAttributes::of(&page.index), page.items.len());
        let filtered = self.filter.iter().flat_map(Condition::paths).map(Path::attribute);
        for attribute in filtered.chain(self.selection.iter().flat_map(Selection::attributes)) {
            page.partitions.iter().flatten().try_for_each(|partition| key.check_projected(attribute, partition))?;
        }
        if key.names.is_computed {
            let keys = page.partition_keys().into_iter().zip(page.sort_keys());
            page.items.iter_mut().zip(keys).for_each(|(item, (partition, sort))| key.label(item, &partition, sort));
        }
        let mut items = page.items;
        items.retain(|item| self.filter.as_ref().is_none_or(|filter| filter.false_clause(item).is_none()));
        if let Some(selection) = &self.selection {
            items = items.into_iter().map(|item| selection.apply(item)).collect();
        }
        Ok(to_json(&Answer {
            count: items.len(),
            scanned_count,
            items: self.request.wants_items(&page.index.definition.projection)?.then_some(items),
            last_evaluated_key: page.cursor.map(|cursor| key.last_key(cursor)),
        }))
    }
}
