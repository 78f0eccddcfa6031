//! The bodies of conditional writes to a derived table and its totals.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::json;

use super::{Amounts, Group};
use crate::{EntryKey, Index, Item, Value, diff::Write, entry::SHARE, time::Time};

/// A slot's attribute that each write sets anew.
pub(super) const STAMP: &str = "v";
const STAMPS_A_MILLISECOND: u128 = 1_000_000_000;

/// Tells one write to a slot from every other, and says when it was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(pub(super) u128);

impl Stamp {
    /// One for a request that is about to be sent.
    pub fn new(now: Time, random: u64) -> Self {
        Self(u128::from(now.0) * STAMPS_A_MILLISECOND + u128::from(random) % STAMPS_A_MILLISECOND)
    }

    /// When it was made.
    pub fn time(self) -> Time {
        Time((self.0 / STAMPS_A_MILLISECOND) as u64)
    }

    pub(super) fn value(self) -> Value {
        crate::Number::of_any_length(&self.0.into()).into()
    }
}

/// A write of an entry, with the share that the stored entry is taken to hold.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    /// What to leave at the key.
    pub write: &'a Write<'a>,
    /// `None` for no entry.
    pub held: Option<&'a Value>,
}

impl Change<'_> {
    /// Whether it leaves the totals as they are, and so needs no transaction.
    pub fn is_neutral(&self) -> bool {
        self.held.and_then(Value::as_str) == self.write.share()
    }

    fn difference(&self) -> Amounts {
        Amounts::of_share(self.write.share()) - Amounts::of_share(self.held.and_then(Value::as_str))
    }
}

/// Writes that land together or not at all.
#[derive(Default)]
pub struct Transaction {
    actions: Vec<(&'static str, serde_json::Value)>,
}

impl Transaction {
    /// The changes, in order, and then one update for each group that they move, in the slot that `slot` picks.
    pub fn of(index: &Index, changes: &[Change], stamp: Stamp, mut slot: impl FnMut(&Group) -> u8) -> Self {
        let (mut transaction, mut moved) = (Self::default(), BTreeMap::<Group, Vec<Amounts>>::new());
        for change in changes {
            let (kind, body) = match change.write {
                Write::Put { entry } => ("Put", json!({"TableName": index.table, "Item": entry})),
                Write::Delete { key } => ("Delete", json!({"TableName": index.table, "Key": key.to_item()})),
            };
            let body = transaction.push(kind, body, Some((SHARE, change.held)));
            body["ReturnValuesOnConditionCheckFailure"] = "ALL_OLD".into();
            if let Some(group) = Group::of(index, change.write.key()).filter(|_| !change.is_neutral()) {
                moved.entry(group).or_default().push(change.difference());
            }
        }
        // A slot is stamped even if its changes cancel out, so that a verifier sees that the entries moved.
        for (group, differences) in moved {
            transaction.add(index, &group.slot_key(slot(&group)), &differences.into_iter().sum(), stamp, None);
        }
        transaction
    }

    /// `expected` is an attribute, with the value that it must have or with none.
    fn push(&mut self, kind: &'static str, mut body: serde_json::Value, expected: Expected) -> &mut serde_json::Value {
        match expected {
            Some((name, Some(value))) => {
                body["ConditionExpression"] = format!("{name} = :held").into();
                body["ExpressionAttributeValues"][":held"] = json!(value);
            }
            Some((name, None)) => body["ConditionExpression"] = format!("attribute_not_exists({name})").into(),
            None => {}
        }
        &mut self.actions.push_mut((kind, body)).1
    }

    pub(super) fn add(&mut self, index: &Index, key: &EntryKey, amounts: &Amounts, stamp: Stamp, expected: Expected) {
        let numbered = || amounts.attributes().enumerate();
        let values: Item = numbered()
            .map(|(at, (_, amount))| (format!(":{at}"), amount))
            .chain([(":v".into(), stamp.value())])
            .collect();
        let additions = numbered().map(|(at, (name, _))| format!("{name} :{at}")).join(",");
        let expression = format!("SET {STAMP} = :v{}{additions}", if additions.is_empty() { "" } else { " ADD " });
        let body = json!({
            "TableName": index.totals_table,
            "Key": key.to_item(),
            "UpdateExpression": expression,
            "ExpressionAttributeValues": values,
        });
        self.push("Update", body, expected);
    }

    pub(super) fn set(&mut self, index: &Index, key: &EntryKey, amounts: &Amounts, stamp: Stamp, expected: Expected) {
        let mut row = key.to_item();
        amounts.attributes().chain([(STAMP, stamp.value())]).for_each(|(name, value)| row.insert(name, value));
        self.push("Put", json!({"TableName": index.totals_table, "Item": row}), expected);
    }

    pub(super) fn remove(&mut self, index: &Index, key: &EntryKey, expected: Expected) {
        self.push("Delete", json!({"TableName": index.totals_table, "Key": key.to_item()}), expected);
    }

    /// How many rows it writes.
    pub fn rows(&self) -> usize {
        self.actions.len()
    }

    /// The operation and its body. A lone write costs half as much outside a transaction.
    pub fn request(self) -> (&'static str, String) {
        match self.actions.into_iter().exactly_one() {
            Ok(("Put", body)) => ("PutItem", body.to_string()),
            Ok(("Delete", body)) => ("DeleteItem", body.to_string()),
            Ok((_, body)) => ("UpdateItem", body.to_string()),
            Err(actions) => {
                let actions = actions.map(|(kind, body)| BTreeMap::from([(kind, body)])).collect_vec();
                ("TransactWriteItems", crate::to_json(&BTreeMap::from([("TransactItems", actions)])))
            }
        }
    }
}

pub(super) type Expected<'a> = Option<(&'static str, Option<&'a Value>)>;
