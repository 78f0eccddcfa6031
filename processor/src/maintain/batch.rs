//! A batch of stream records, sorted by item. A damaged record blocks nothing, and is never passed over in silence.

use std::collections::BTreeMap;

use foldhash::fast::RandomState;
use futures::future::try_join_all;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use xgsi_core::{ItemId, KeySchema, control::Body, fault::Fault, key::hash, limits::BATCH_READS, time::Time};
use xgsi_shared::internal::{Control, PATIENCE};

use crate::aws::{Change, Damage, Record};

/// The control table's partition that lists records that could not be read.
pub const UNREADABLE_RECORDS: &str = "violation#records";

/// A row of that list.
#[derive(Serialize, Deserialize)]
pub struct Unreadable {
    sequence_number: String,
    reason: String,
}

impl Body for Unreadable {}

/// One item's records, in the batch's order, each with its position there.
pub type Run<'a> = SmallVec<(usize, &'a Record, &'a Change), 1>;

pub struct Batch<'a> {
    pub records: &'a [Record],
    /// The item of each record; `None` for a damaged one.
    ids: Vec<Option<ItemId>>,
    /// By position, for each damaged record whose key is known: a change that leads to the item as it is now.
    salvaged: BTreeMap<usize, (ItemId, Change)>,
    /// The time of each damaged record whose item's old entries cannot be known.
    pub lost: Vec<Option<Time>>,
}

impl<'a> Batch<'a> {
    /// Reads the base table for any damaged record, and lists it.
    pub async fn new(control: &Control, schema: &KeySchema, records: &'a [Record]) -> Result<Self, Fault> {
        let ids = records.iter().map(|record| schema.id(&record.change.as_ref().ok()?.key)).collect();
        let mut batch = Self { records, ids, salvaged: BTreeMap::new(), lost: Vec::new() };
        for (position, record) in batch.damaged().into_iter().filter(|(_, it)| !it.is_foreign_to(&control.base)) {
            match &record.change {
                Err(Damage { key: Some(key), old, .. }) if let Some(id) = schema.id(key) => {
                    let change = Change { key: schema.key(key), old: old.clone().flatten(), new: None };
                    batch.salvaged.insert(position, (id, change));
                    batch.lost.extend(old.is_none().then_some(record.at));
                }
                _ => batch.lost.push(record.at),
            }
        }
        for chunk in batch.salvaged.values_mut().collect_vec().chunks_mut(BATCH_READS) {
            let keys = chunk.iter().unique_by(|(id, _)| id).map(|(_, change)| change.key.clone()).collect();
            let items = control.api.get_many(&control.base, keys, PATIENCE).await.all()?;
            for (id, change) in chunk {
                change.new = items.iter().find(|item| schema.id(item).as_ref() == Some(id)).cloned();
            }
        }
        batch.list_damaged(control).await.map(|()| batch)
    }

    /// The time of its oldest change.
    pub fn oldest(&self) -> Option<Time> {
        self.records.iter().filter_map(|record| record.at).min()
    }

    /// The records that cannot be read whole, with their positions.
    pub fn damaged(&self) -> Vec<(usize, &'a Record)> {
        self.records.iter().enumerate().filter(|(position, _)| self.ids[*position].is_none()).collect()
    }

    /// One example for each reason, under one of 64 names, so that a flood makes few writes and few rows.
    async fn list_damaged(&self, control: &Control) -> Result<(), Fault> {
        let reason =
            |record: &Record| record.change.as_ref().err().map_or("its key is not this table's key", |it| it.reason);
        let examples = self.damaged().into_iter().unique_by(|(_, record)| reason(record)).map(async |(_, record)| {
            let reason = reason(record);
            tracing::error!(reason, "a stream record cannot be read");
            let sequence_number: String = record.number.chars().take(64).collect();
            let name = hash(&format!("{sequence_number}{reason}"));
            control
                .put(UNREADABLE_RECORDS, &name[..1], &Unreadable { sequence_number, reason: reason.to_owned() })
                .await
        });
        try_join_all(examples).await.map(drop)
    }

    /// Each item's run, in the order of their first records.
    pub fn runs(&self) -> IndexMap<&ItemId, Run<'_>, RandomState> {
        let mut runs = IndexMap::<_, Run, _>::with_capacity_and_hasher(self.records.len(), RandomState::default());
        for (position, (record, id)) in self.records.iter().zip(&self.ids).enumerate() {
            let whole = id.as_ref().zip(record.change.as_ref().ok());
            if let Some((id, change)) = whole.or_else(|| self.salvaged.get(&position).map(|(id, change)| (id, change)))
            {
                runs.entry(id).or_default().push((position, record, change));
            }
        }
        runs
    }
}
