//! Conditional writes to derived tables and their totals: alone, or several in a transaction.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;
use xgsi_core::{Item, Value, time::Time};

use super::{
    Answer, Cloud, Skip,
    calls::{INVALID, MISSING},
    table::{Place, write_units},
};

/// How long a transaction holds its rows against other writers.
pub const TRANSACTION_TIME: Duration = Duration::from_millis(10);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Action {
    table_name: String,
    item: Option<Item>,
    key: Option<Item>,
    condition_expression: Option<String>,
    update_expression: Option<String>,
    #[serde(default)]
    expression_attribute_values: Item,
    return_values_on_condition_check_failure: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Transaction {
    transact_items: Vec<BTreeMap<String, Action>>,
}

/// What stands in a writer's way, beside its conditions.
#[derive(Default)]
pub struct Contention {
    held_until: BTreeMap<(String, Place), Time>,
    /// Write units a second that one partition key takes, if that is limited.
    pub partition_rate: Option<f64>,
    /// For each partition, the time at which it will have worked off its writes, in milliseconds.
    busy_until: BTreeMap<(String, String), f64>,
    /// The `xgsi_pk` of totals that take no writes at all.
    pub throttled_totals: Option<String>,
    pub conflicts: u64,
}

pub fn whole(value: Option<&Value>) -> i128 {
    value.and_then(Value::as_number).map_or(0, |number| number.as_str().parse().expect("a whole number"))
}

impl Action {
    fn row(&self) -> &Item {
        self.item.as_ref().or(self.key.as_ref()).expect("an item or a key")
    }

    fn holds(&self, stored: Option<&Item>) -> bool {
        let Some(condition) = &self.condition_expression else { return true };
        let own = |name| stored.and_then(|row| row.get(name));
        match condition.split_once(" = ") {
            Some((name, value)) => own(name) == Some(self.expression_attribute_values.get(value).expect("a value")),
            None => {
                own(condition.strip_prefix("attribute_not_exists(").expect("known").trim_end_matches(')')).is_none()
            }
        }
    }

    /// The row afterwards.
    fn result(&self, stored: Option<&Item>) -> Option<Item> {
        let Some(update) = &self.update_expression else { return self.item.clone() };
        let (mut row, value) =
            (stored.unwrap_or(self.row()).clone(), |name| self.expression_attribute_values.get(name));
        let (set, additions) = update.split_once(" ADD ").unwrap_or((update, ""));
        let (name, new) = set.strip_prefix("SET ").and_then(|set| set.split_once(" = ")).expect("one SET");
        row.insert(name, value(new).expect("a value").clone());
        for (name, more) in additions.split(',').filter_map(|addition| addition.split_once(' ')) {
            assert!(row.get(name).is_none_or(|own| own.as_number().is_some()), "DynamoDB adds only to a number");
            row.insert(
                name,
                Value::N((whole(row.get(name)) + whole(value(more))).to_string().parse().expect("38 digits")),
            );
        }
        Some(row)
    }
}

impl Contention {
    fn is_throttled(&self, action: &Action, place: &Place, now: Time) -> bool {
        let busy_until = self.busy_until.get(&(action.table_name.clone(), place.1.clone()));
        busy_until.is_some_and(|until| *until > now.0 as f64 + 1000.0)
            || action.table_name.ends_with(".totals") && self.throttled_totals.as_ref() == Some(&place.1)
    }

    fn charge(&mut self, action: &Action, place: &Place, units: f64, now: Time) {
        if let Some(rate) = self.partition_rate {
            let until = self.busy_until.entry((action.table_name.clone(), place.1.clone())).or_default();
            *until = until.max(now.0 as f64) + units * 1000.0 / rate;
        }
    }
}

impl Cloud {
    pub(super) fn transact(&mut self, transaction: Transaction, now: Time, skip: Skip) -> Answer {
        let actions = transaction.transact_items.into_iter().flat_map(BTreeMap::into_values).collect_vec();
        let reasons = self.attempt(&actions, 2.0, now, skip)?;
        if reasons.iter().all(|reason| reason["Code"] == "None") {
            return Ok("{}".to_owned());
        }
        self.error_body = json!({"CancellationReasons": reasons});
        Err("TransactionCanceledException")
    }

    pub(super) fn write_one(&mut self, action: Action, now: Time, skip: Skip) -> Answer {
        self.error_body = self.attempt(&[action], 1.0, now, skip)?.remove(0);
        match self.error_body["Code"].as_str() {
            Some("None") => Ok("{}".to_owned()),
            Some("ConditionalCheckFailed") => Err("ConditionalCheckFailedException"),
            Some("TransactionConflict") => Err("TransactionConflictException"),
            _ => Err("ThrottlingException"),
        }
    }

    /// Carries out all of the actions or none, and gives a reason for each. What is not throttled is billed.
    fn attempt(
        &mut self,
        actions: &[Action],
        price: f64,
        now: Time,
        skip: Skip,
    ) -> Result<Vec<serde_json::Value>, &'static str> {
        let (mut places, mut reasons) = (Vec::new(), Vec::new());
        self.contention.held_until.retain(|_, until| *until > now);
        for (at, action) in actions.iter().enumerate() {
            let table = self.tables.get(&action.table_name).ok_or(MISSING)?;
            let place = (action.table_name.clone(), table.place(action.row()).ok_or(INVALID)?);
            let (stored, is_at_an_end) = (table.rows.get(&place.1), at == 0 || at + 1 == actions.len());
            reasons.push(if self.contention.is_throttled(action, &place.1, now) || is_at_an_end && skip(&place.0) {
                json!({"Code": "ThrottlingError"})
            } else if self.contention.held_until.contains_key(&place) || is_at_an_end && skip(&place.0) {
                self.contention.conflicts += 1;
                json!({"Code": "TransactionConflict"})
            } else if action.holds(stored) {
                json!({"Code": "None"})
            } else {
                let item = stored.filter(|_| action.return_values_on_condition_check_failure.is_some());
                json!({"Code": "ConditionalCheckFailed", "Item": item})
            });
            places.push(place);
        }
        let expressions = actions.iter().filter_map(|action| action.update_expression.as_ref());
        if actions.len() > 100 || !places.iter().all_unique() || { expressions }.any(|text| text.len() > 4096) {
            return Err(INVALID);
        }
        let with = |code: &'static str| reasons.iter().filter(move |reason| reason["Code"] == code).count();
        let (lands, is_billed) = (with("None") == actions.len(), with("ThrottlingError") == 0);
        for (action, (name, place)) in actions.iter().zip(&places).filter(|_| is_billed) {
            let table = self.tables.get_mut(name).expect("it was found");
            let (before, result) = (table.write_units, action.result(table.rows.get(place)));
            match lands {
                true => drop(table.write(action.row(), result)),
                false => table.write_units += write_units(action.row().size()),
            }
            let units = (table.write_units - before) * price;
            table.write_units = before + units;
            self.contention.charge(action, place, units, now);
        }
        if lands && actions.len() > 1 {
            self.contention.held_until.extend(places.iter().map(|place| (place.clone(), now + TRANSACTION_TIME)));
        }
        let touched = places.iter().map(|(name, place)| (name.trim_end_matches(".totals"), place.1.as_str()));
        BTreeSet::from_iter(touched).into_iter().for_each(|(name, partition)| self.check_totals(name, partition));
        Ok(reasons)
    }
}
