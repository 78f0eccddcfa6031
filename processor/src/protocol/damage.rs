//! Stream records that cannot be read whole. None of them blocks its shard, and none is passed over in silence.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use xgsi_shared::{
    ItemId, KeySchema,
    api::{Fault, PATIENCE},
    catalog::Cause,
    control::Body,
    key::hash,
    limits::BATCH_READS,
};

use crate::{
    Processor,
    record::{Change, Damage, Record},
};

/// The control table's partition that lists records that could not be read.
pub const UNREADABLE_RECORDS: &str = "violation#records";

#[derive(Serialize, Deserialize)]
pub struct Unreadable {
    sequence_number: String,
    reason: String,
}

impl Body for Unreadable {}

impl Processor {
    /// Gives a change for each damaged record whose key is known, by position: it leads to the item as it is now.
    /// Where the item's old entries cannot be known, the indexes are marked stale.
    pub(super) async fn salvage(
        &self,
        schema: &KeySchema,
        damaged: &[(usize, &Record)],
    ) -> Result<BTreeMap<usize, (ItemId, Change)>, Fault> {
        let (mut changes, mut lost) = (BTreeMap::new(), Vec::new());
        for (position, record) in damaged.iter().filter(|(_, record)| !record.is_foreign_to(&self.control.base)) {
            match &record.change {
                Err(Damage { key: Some(key), old, .. }) if let Some(id) = schema.id(key) => {
                    changes.insert(
                        *position,
                        (id, Change { key: schema.key(key), old: old.clone().flatten(), new: None }),
                    );
                    lost.extend(old.is_none().then_some(record.at));
                }
                _ => lost.push(record.at),
            }
        }
        for chunk in changes.values_mut().collect_vec().chunks_mut(BATCH_READS) {
            let keys = chunk.iter().unique_by(|(id, _)| id).map(|(_, change)| change.key.clone()).collect();
            let fetched = self.control.api.get_many(&self.control.base, keys, PATIENCE).await;
            fetched.fault.map_or(Ok(()), Err)?;
            for (id, change) in chunk {
                change.new = fetched.found.iter().find(|item| schema.id(item).as_ref() == Some(id)).cloned();
            }
        }
        if !lost.is_empty() {
            let newest = lost.into_iter().collect::<Option<Vec<_>>>().and_then(|times| times.into_iter().max());
            self.mark_stale(Cause::RecordsUnreadable, newest).await?;
        }
        self.list_unreadable(damaged).await.map(|()| changes)
    }

    /// One example for each reason, under one of 64 names, so that a flood makes few writes and few rows.
    async fn list_unreadable(&self, damaged: &[(usize, &Record)]) -> Result<(), Fault> {
        let reason =
            |record: &Record| record.change.as_ref().err().map_or("its key is not this table's key", |it| it.reason);
        let examples = damaged.iter().unique_by(|(_, record)| reason(record)).map(async |(_, record)| {
            let reason = reason(record);
            tracing::error!(reason, "a stream record cannot be read");
            let sequence_number: String = record.number.chars().take(64).collect();
            let name = hash(&format!("{sequence_number}{reason}"));
            let example = Unreadable { sequence_number, reason: reason.to_owned() };
            self.control.put(UNREADABLE_RECORDS, &name[..1], &example).await
        });
        self.metrics.table(|counts| counts.unreadable_records += damaged.len() as u64);
        try_join_all(examples).await.map(drop)
    }
}
