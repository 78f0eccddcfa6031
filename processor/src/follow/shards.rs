//! The DynamoDB Streams calls.

use serde::Deserialize;
use serde_json::{json, value::RawValue};
use xgsi_shared::{api::Fault, clock::Time};

use crate::{Processor, record::Record};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Shard {
    pub shard_id: String,
    pub parent_shard_id: Option<String>,
}

/// One page of a shard. Only a missing iterator ends a shard; an empty page proves nothing.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Records {
    records: Vec<Box<RawValue>>,
    pub next_shard_iterator: Option<String>,
}

impl Records {
    pub fn parse(&self) -> Vec<Record> {
        self.records.iter().map(|record| Record::parse(record.get())).collect()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Described {
    stream_description: Description,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Description {
    #[serde(default)]
    shards: Vec<Shard>,
    last_evaluated_shard_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Opened {
    shard_iterator: Option<String>,
}

impl Processor {
    pub(super) async fn list_shards(&self, stream: &str) -> Result<Vec<Shard>, Fault> {
        let (mut shards, mut request) = (Vec::new(), json!({"StreamArn": stream}));
        loop {
            let page = self.services.streams.call::<Described>("DescribeStream", &request).await?.stream_description;
            shards.extend(page.shards);
            match page.last_evaluated_shard_id {
                Some(last) => request["ExclusiveStartShardId"] = json!(last),
                None => return Ok(shards),
            }
        }
    }

    /// An iterator just after the given record, or at the oldest one left.
    pub(super) async fn open_shard(
        &self,
        stream: &str,
        shard: &str,
        after: Option<&str>,
    ) -> Result<Option<String>, Fault> {
        let mut request = json!({"StreamArn": stream, "ShardId": shard, "ShardIteratorType": "TRIM_HORIZON"});
        if let Some(sequence) = after {
            (request["ShardIteratorType"], request["SequenceNumber"]) =
                (json!("AFTER_SEQUENCE_NUMBER"), json!(sequence));
        }
        Ok(self.services.streams.call::<Opened>("GetShardIterator", &request).await?.shard_iterator)
    }

    pub(super) async fn get_records(&self, iterator: Option<&str>) -> Result<Records, Fault> {
        match iterator {
            Some(iterator) => self.services.streams.call("GetRecords", &json!({"ShardIterator": iterator})).await,
            None => Ok(Records::default()),
        }
    }

    /// Whether the oldest records of the stream include one from between two times.
    /// The search is bounded; on a busy table, trimming brings such a record to the front.
    pub(crate) async fn has_record_between(&self, stream: &str, after: Time, before: Time) -> Result<bool, Fault> {
        const SHARDS: usize = 32;
        const PAGES: usize = 8;
        for shard in self.list_shards(stream).await?.iter().take(SHARDS) {
            let mut iterator = self.open_shard(stream, &shard.shard_id, None).await?;
            for _ in 0..PAGES {
                let page = self.get_records(iterator.as_deref()).await?;
                match page.parse().iter().filter_map(|record| record.at).find(|at| *at > after) {
                    Some(at) if at < before => return Ok(true),
                    Some(_) => break,
                    None => iterator = page.next_shard_iterator,
                }
            }
        }
        Ok(false)
    }
}
