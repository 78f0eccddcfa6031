//! Writes rows that no totals depend on: unconditionally, by `BatchWriteItem`.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use xgsi_core::{EntryKey, Item, diff::Write, fault::Fault, limits::BATCH_WRITES};
use xgsi_shared::internal::Slot;

use super::write::{BATCH_BYTES, PendingWrite, write_units};

#[derive(Serialize)]
struct Request<'a> {
    #[serde(rename = "RequestItems")]
    tables: BTreeMap<&'a str, Vec<&'a Write<'a>>>,
}

#[derive(Deserialize)]
struct Answer {
    #[serde(rename = "UnprocessedItems", default)]
    unprocessed: BTreeMap<String, Vec<Unprocessed>>,
}

#[derive(Deserialize)]
struct Unprocessed {
    #[serde(rename = "PutRequest", alias = "DeleteRequest")]
    request: UnprocessedRow,
}

#[derive(Deserialize)]
struct UnprocessedRow {
    #[serde(rename = "Item", alias = "Key")]
    row: Item,
}

impl Answer {
    fn left(&self, task: &PendingWrite) -> bool {
        let key = task.target.write.key();
        let mut rows = self.unprocessed.values().flatten().map(|left| &left.request.row);
        rows.any(|row| EntryKey::parts(row) == Some((&key.pk, &key.sk)))
    }
}

pub(super) fn batches<'t, 'a>(tasks: Vec<&'t PendingWrite<'a>>) -> impl Iterator<Item = Vec<&'t PendingWrite<'a>>> {
    tasks.into_iter().peekable().batching(|tasks| {
        let (mut batch, mut bytes) = (Vec::with_capacity(BATCH_WRITES), 0);
        while let Some(task) = tasks.next_if(|_| batch.len() < BATCH_WRITES && bytes < BATCH_BYTES) {
            bytes += task.target.write.size();
            batch.push(task);
        }
        (!batch.is_empty()).then_some(batch)
    })
}

/// One request. It marks the writes that were made.
pub(super) async fn send(slot: Slot<'_>, table: &str, batch: &[&PendingWrite<'_>]) -> Result<(), Fault> {
    let writes: Vec<&Write> = batch.iter().map(|task| &task.target.write).collect();
    let mut body = Vec::with_capacity(writes.iter().map(|write| write.size() * 3 / 2 + 200).sum());
    serde_json::to_writer(&mut body, &Request { tables: [(table, writes)].into() }).expect("entries serialize");
    let answer = slot.attempt::<Answer>("BatchWriteItem", body.into()).await?;
    let done = batch.iter().filter(|task| !answer.left(task));
    done.for_each(|task| task.set_written(write_units(task.target.write.size())));
    Ok(())
}
