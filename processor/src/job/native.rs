//! Fills a native GSI: writes a definition's keys onto the base items that it matches.

use std::{collections::BTreeSet, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde_json::json;
use xgsi_core::{
    Item, Value,
    catalog::Blueprint,
    definition::{Definition, NoKey, Rule, Template},
    fault::{Fault, FaultKind},
    printable,
    table::Table,
};
use xgsi_shared::internal::PATIENCE;

use super::{
    model::{Tally, keep_example},
    worker::{Page, Worker},
};
use crate::{Error, maintain::write_units, refuse};

const CONCURRENT_UPDATES: usize = 8;
/// An item that changes under this many attempts in a row fails its page, which is then tried again.
const ATTEMPTS: usize = 20;

/// What one item needs.
#[derive(Debug, PartialEq)]
pub enum Need {
    /// No rule gives it a key.
    Unmatched,
    /// It has its keys.
    Nothing,
    /// These attributes are to be added.
    Set(Item),
    /// It already has other values in the GSI's key attributes.
    Conflict,
    /// A native GSI cannot hold what the rules give, for this reason.
    Violation(String),
}

/// The top-level attributes that the rules read.
fn sources(definition: &Definition) -> BTreeSet<&str> {
    let paths = definition
        .rules
        .iter()
        .flat_map(|rule| rule.parts().flat_map(Template::paths).chain(rule.when.iter().flat_map(|it| it.paths())));
    paths.map(|path| path.attribute()).collect()
}

/// The key attributes of the GSI `gsi`, if it can hold the definition.
pub fn native_attributes(table: &Table, definition: &Definition, gsi: &str) -> Result<Vec<String>, Error> {
    let Some(native) = table.global_secondary_indexes.iter().find(|index| index.index_name == gsi) else {
        let known = table
            .global_secondary_indexes
            .iter()
            .map(|index| index.index_name.as_str())
            .pad_using(1, |_| "none")
            .join(", ");
        return refuse(format!(
            "table {} has no native GSI named {}; create it first (it has: {known})",
            table.table_name,
            printable(gsi)
        ));
    };
    if definition.rules.iter().any(Rule::is_multi_valued) || definition.shards > 1 {
        return refuse(
            "a native GSI holds one entry for an item and has no shards; remove `shards` and what gives several values, or use `xgsi apply`",
        );
    }
    if definition.rules.iter().flat_map(Rule::parts).any(|part| part.is_descending()) {
        return refuse("a native GSI sorts every part upwards; remove `desc`, or use `xgsi apply`");
    }
    let [partition, sort] = table.index_key(native);
    let [partition_types, sort_types] =
        [&partition, &sort].map(|half| half.iter().map(|attribute| attribute.kind).collect_vec());
    if (&partition_types, &sort_types) != (&definition.partition_types(), &definition.sort_types()) {
        return refuse(format!(
            "{gsi} is keyed by partition {partition_types:?} and sort {sort_types:?}, but the definition gives {:?} and {:?}; make them match",
            definition.partition_types(),
            definition.sort_types()
        ));
    }
    let (attributes, key_schema) =
        (partition.into_iter().chain(sort).map(|attribute| attribute.name).collect_vec(), table.key());
    let mut taken = sources(definition);
    taken.extend(key_schema.names());
    for (name, template) in definition.rules.iter().flat_map(|rule| attributes.iter().zip(rule.parts())) {
        if taken.contains(name.as_str()) && template.attribute() != Some(name) {
            let name = printable(name);
            return refuse(format!(
                "{gsi}'s key attribute {name} is part of the table's key or is read by the rules, so it cannot be written"
            ));
        }
    }
    Ok(attributes)
}

/// Refuses a table on which an update could undo another Region's write, unless the user says that there is none.
pub fn check_replication(table: &Table, is_only_writer: bool) -> Result<(), Error> {
    if table.is_eventually_replicated() && !is_only_writer {
        return refuse(format!(
            "{} is an eventually consistent global table, so an update here could overwrite a newer write from \
             another Region; if this Region is the only one that writes to it, say so with --only-writer",
            table.table_name
        ));
    }
    Ok(())
}

/// What the item needs for the GSI whose key attributes are `attributes`.
pub fn native_need(definition: &Definition, attributes: &[String], item: &Item) -> Need {
    let mut keys = Vec::new();
    for key in definition.rules.iter().flat_map(|rule| rule.keys(item)) {
        match key {
            Ok(values) if !keys.contains(&values) => keys.push(values),
            Err(NoKey::Violation(reason)) => return Need::Violation(reason),
            _ => {}
        }
    }
    let wanted = match &keys[..] {
        [] => return Need::Unmatched,
        [values] => attributes.iter().zip(values),
        _ => return Need::Violation("two rules give it different keys".to_owned()),
    };
    if wanted.clone().any(|(name, value)| item.get(name).is_some_and(|present| present != &**value)) {
        return Need::Conflict;
    }
    let absent: Item =
        wanted.filter(|(name, _)| item.get(name).is_none()).map(|(name, value)| (name, Value::clone(value))).collect();
    if absent.is_empty() { Need::Nothing } else { Need::Set(absent) }
}

/// An update that applies only while the item exists, and all that decided it is unchanged.
/// Names and values go in as placeholders, so that no user's text is ever part of an expression.
fn update(table: &str, blueprint: &Blueprint, attributes: &[String], item: &Item, set: &Item) -> serde_json::Value {
    let mut guarded = sources(&blueprint.definition);
    guarded.extend(attributes.iter().map(String::as_str).chain(blueprint.key_schema.names()));
    let (mut names, mut values) = (serde_json::Map::new(), Item::default());
    let (mut conditions, mut assignments) = (Vec::new(), Vec::new());
    for (at, name) in guarded.into_iter().enumerate() {
        names.insert(format!("#{at}"), json!(name));
        conditions.push(if item.get(name).is_some() {
            format!("#{at}=:{at}")
        } else {
            format!("attribute_not_exists(#{at})")
        });
        assignments.extend(set.get(name).map(|_| format!("#{at}=:{at}")));
        if let Some(value) = item.get(name).or(set.get(name)) {
            values.insert(&format!(":{at}"), value.clone());
        }
    }
    json!({
        "TableName": table,
        "Key": blueprint.key_schema.key(item),
        "UpdateExpression": format!("SET {}", assignments.join(", ")),
        "ConditionExpression": conditions.join(" AND "),
        "ExpressionAttributeNames": names,
        "ExpressionAttributeValues": values,
    })
}

impl Worker<'_> {
    pub async fn fill_native(
        &self,
        blueprint: &Blueprint,
        attributes: &[String],
        page: &mut Page,
    ) -> Result<(), Fault> {
        page.tally.items = page.rows.len() as u64;
        let updates = stream::iter(&page.rows).map(|item| self.fill_item(blueprint, attributes, item.clone()));
        updates
            .buffer_unordered(CONCURRENT_UPDATES)
            .try_collect::<Vec<_>>()
            .await?
            .iter()
            .for_each(|it| page.tally.add(it));
        Ok(())
    }

    async fn fill_item(&self, blueprint: &Blueprint, attributes: &[String], mut item: Item) -> Result<Tally, Fault> {
        let (control, key, mut tally) = (&self.store.control, blueprint.key_schema.key(&item), Tally::default());
        let unfit = |tally, reason| Tally { violations: 1, violation_examples: vec![(key.clone(), reason)], ..tally };
        for _ in 0..ATTEMPTS {
            let set = match native_need(&blueprint.definition, attributes, &item) {
                Need::Set(set) => set,
                Need::Unmatched | Need::Nothing => return Ok(tally),
                Need::Violation(reason) => return Ok(unfit(tally, reason)),
                Need::Conflict => {
                    keep_example(&mut tally.conflict_examples, [key]);
                    return Ok(Tally { conflicts: 1, ..tally });
                }
            };
            let request = update(&control.base, blueprint, attributes, &item, &set);
            let result = control.api.attempt::<serde::de::IgnoredAny>("UpdateItem", request.to_string().into()).await;
            tally.write_units += write_units(item.size() + set.size());
            match result {
                Ok(_) => return Ok(Tally { entries: 1, ..tally }),
                // The keys would take the item past 400 KB, or break another GSI's rules.
                Err(fault) if fault.kind == FaultKind::Rejected => {
                    return Ok(unfit(tally, "DynamoDB refused the update".to_owned()));
                }
                Err(fault) if fault.kind == FaultKind::Throttled => {
                    self.writes.slow_down();
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
                Err(fault) if matches!(fault.kind, FaultKind::Conflict | FaultKind::Unknown) => {
                    let mut fetched = control.api.get_many(&control.base, vec![key.clone()], PATIENCE).await;
                    fetched.fault.map_or(Ok(()), Err)?;
                    tally.read_units += fetched.units;
                    let Some(fresh) = fetched.found.pop() else { return Ok(tally) };
                    item = fresh;
                }
                Err(fault) => return Err(fault),
            }
        }
        Err(Fault::new(FaultKind::Throttled, "UpdateItem", "an item kept changing, or stayed throttled"))
    }
}
