//! Reads what a `Query` request asks for, and gives the body of DynamoDB's answer.

use std::sync::Arc;

use serde::Serialize;
use serde_json::json;

use super::{WireQuery, keys::KeyAttributes};
use crate::{
    Index, Item, Query, QueryError,
    definition::{Condition, Path, Selection},
    query::{Asker, Machine, Next, Page, Pager, Request, total},
    to_json,
};

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Answer {
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<Vec<Item>>,
    count: usize,
    scanned_count: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_evaluated_key: Option<Item>,
    #[serde(skip_serializing_if = "Option::is_none")]
    consumed_capacity: Option<serde_json::Value>,
}

/// Read units, as DynamoDB reported them.
#[derive(Default)]
struct Meter {
    is_on: bool,
    index: f64,
    table: f64,
}

impl Meter {
    async fn run<T>(&mut self, asker: &Asker, mut machine: Machine<T>) -> Result<T, QueryError> {
        let mut answers = Vec::new();
        loop {
            let mut requests = match machine.advance(answers)? {
                Next::Ask(requests) => requests,
                Next::Done(result) => return Ok(result),
            };
            let mut are_of_index = Vec::new();
            for request in requests.iter_mut().filter(|_| self.is_on) {
                are_of_index.push(matches!(request, Request::Query(_)));
                if let Request::Query(body) = request {
                    body["ReturnConsumedCapacity"] = "TOTAL".into();
                }
            }
            answers = asker.ask(requests).await;
            for (answer, is_of_index) in answers.iter().zip(are_of_index) {
                *(if is_of_index { &mut self.index } else { &mut self.table }) += answer.consumed_capacity.units;
            }
        }
    }

    fn report(&self, wire: &WireQuery) -> Option<serde_json::Value> {
        let mut report = json!({"TableName": wire.request.table_name, "CapacityUnits": self.index + self.table});
        if wire.request.return_consumed_capacity.as_deref() == Some("INDEXES") {
            report["Table"] = json!({"CapacityUnits": self.table});
            report["GlobalSecondaryIndexes"] = json!({wire.index_name(): {"CapacityUnits": self.index}});
        }
        self.is_on.then_some(report)
    }
}

impl WireQuery {
    /// `start` holds what a request cannot say: the generation, the entity, whether to fetch, and the fresh items.
    pub fn answer(self: Arc<Self>, index: Arc<Index>, pager: Pager, start: Query) -> Machine<String> {
        Machine::new(async move |asker| {
            let (query, is_on) = (
                self.query(&index, start)?,
                self.request.return_consumed_capacity.as_ref().is_some_and(|it| it != "NONE"),
            );
            let mut meter = Meter { is_on, ..Meter::default() };
            let mut answer = if self.is_total(&index, &query) {
                let count = meter.run(&asker, total(index, query, false)).await?[0].count as usize;
                Answer { count, scanned_count: count, ..Answer::default() }
            } else {
                let is_fetched = query.fetch;
                self.finish(meter.run(&asker, pager.page(index, query)).await?, is_fetched)?
            };
            answer.consumed_capacity = meter.report(&self);
            Ok(to_json(&answer))
        })
    }

    /// Whether it asks only for a count that the index's totals can give.
    fn is_total(&self, index: &Index, query: &Query) -> bool {
        let is_of_all = self.filter.is_none() && query.limit.is_none() && query.cursor.is_none();
        self.is_count() && is_of_all && !query.fetch && query.fresh.is_empty() && index.totals_table.is_some()
    }

    fn finish(&self, mut page: Page, is_fetched: bool) -> Result<Answer, QueryError> {
        let (key, scanned_count) = (KeyAttributes::of(&page.index), page.items.len());
        let filtered = self.filter.iter().flat_map(Condition::paths).map(Path::attribute);
        for attribute in filtered.chain(self.selection.iter().flat_map(Selection::attributes)).filter(|_| !is_fetched) {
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
        Ok(Answer {
            count: items.len(),
            scanned_count,
            items: (!self.is_count()).then_some(items),
            last_evaluated_key: page.cursor.map(|cursor| key.last_key(cursor)),
            consumed_capacity: None,
        })
    }
}
