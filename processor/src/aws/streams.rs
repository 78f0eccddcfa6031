//! The DynamoDB Streams calls.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{json, value::RawValue};
use xgsi_core::fault::Fault;
use xgsi_shared::internal::Api;

use super::{pacer::Pacer, record::Record};

/// AWS allows ten listings a second, and Lambda's own poller needs some.
const LISTINGS: f64 = 5.0;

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

/// Where an iterator starts.
pub enum Start<'a> {
    /// Just after the record with this number, or at the oldest one left.
    After(Option<&'a str>),
    /// Past the newest record.
    Latest,
}

/// DynamoDB Streams.
pub struct Streams {
    api: Api,
    listings: Pacer,
}

impl Streams {
    pub fn new(api: &Api) -> Self {
        Self { api: api.clone(), listings: Pacer::new(Some(LISTINGS)) }
    }

    /// Every shard, or only the children of one. An emulator may give every shard either way.
    pub async fn list_shards(&self, stream: &str, parent: Option<&str>) -> Result<Vec<Shard>, Fault> {
        let (mut shards, mut request) = (Vec::new(), json!({"StreamArn": stream}));
        if let Some(parent) = parent {
            request["ShardFilter"] = json!({"Type": "CHILD_SHARDS", "ShardId": parent});
        }
        loop {
            self.listings.take(1.0, Duration::MAX).await;
            let page = self.api.call::<Described>("DescribeStream", &request).await?.stream_description;
            shards.extend(page.shards);
            match page.last_evaluated_shard_id {
                Some(last) => request["ExclusiveStartShardId"] = json!(last),
                None => return Ok(shards),
            }
        }
    }

    pub async fn open_shard(&self, stream: &str, shard: &str, start: Start<'_>) -> Result<Option<String>, Fault> {
        let mut request = json!({"StreamArn": stream, "ShardId": shard});
        request["ShardIteratorType"] = json!(match start {
            Start::Latest => "LATEST",
            Start::After(None) => "TRIM_HORIZON",
            Start::After(Some(sequence)) => {
                request["SequenceNumber"] = json!(sequence);
                "AFTER_SEQUENCE_NUMBER"
            }
        });
        Ok(self.api.call::<Opened>("GetShardIterator", &request).await?.shard_iterator)
    }

    pub async fn get_records(&self, iterator: Option<&str>) -> Result<Records, Fault> {
        match iterator {
            Some(iterator) => self.api.call("GetRecords", &json!({"ShardIterator": iterator})).await,
            None => Ok(Records::default()),
        }
    }
}
