//! The DynamoDB Streams calls.

use futures::future::join_all;
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use xgsi_core::{fault::Fault, time::Time};
use xgsi_shared::internal::Api;

use super::record::Record;

/// The watchdog's searches are bounded, since they repeat every minute.
const SEARCHED_SHARDS: usize = 32;
const SEARCHED_PAGES: usize = 8;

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

/// DynamoDB Streams.
#[derive(Clone)]
pub struct Streams(pub Api);

impl Streams {
    pub async fn list_shards(&self, stream: &str) -> Result<Vec<Shard>, Fault> {
        let (mut shards, mut request) = (Vec::new(), json!({"StreamArn": stream}));
        loop {
            let page = self.0.call::<Described>("DescribeStream", &request).await?.stream_description;
            shards.extend(page.shards);
            match page.last_evaluated_shard_id {
                Some(last) => request["ExclusiveStartShardId"] = json!(last),
                None => return Ok(shards),
            }
        }
    }

    /// An iterator just after the given record, or at the oldest one left.
    pub async fn open_shard(&self, stream: &str, shard: &str, after: Option<&str>) -> Result<Option<String>, Fault> {
        let mut request = json!({"StreamArn": stream, "ShardId": shard, "ShardIteratorType": "TRIM_HORIZON"});
        if let Some(sequence) = after {
            (request["ShardIteratorType"], request["SequenceNumber"]) =
                (json!("AFTER_SEQUENCE_NUMBER"), json!(sequence));
        }
        Ok(self.0.call::<Opened>("GetShardIterator", &request).await?.shard_iterator)
    }

    pub async fn get_records(&self, iterator: Option<&str>) -> Result<Records, Fault> {
        match iterator {
            Some(iterator) => self.0.call("GetRecords", &json!({"ShardIterator": iterator})).await,
            None => Ok(Records::default()),
        }
    }

    /// Iterators past the newest record of some of the open shards.
    pub async fn open_ends(&self, stream: &str) -> Result<Vec<String>, Fault> {
        let (shards, mut ends) = (self.list_shards(stream).await?, Vec::new());
        let is_open =
            |shard: &&Shard| shards.iter().all(|other| other.parent_shard_id.as_ref() != Some(&shard.shard_id));
        for shard in shards.iter().filter(is_open).take(SEARCHED_SHARDS) {
            let request = json!({"StreamArn": stream, "ShardId": shard.shard_id, "ShardIteratorType": "LATEST"});
            ends.extend(self.0.call::<Opened>("GetShardIterator", &request).await?.shard_iterator);
        }
        Ok(ends)
    }

    /// The earliest time after `after` among the next few pages of each iterator. One that fails has no news.
    pub async fn first_record_after(&self, iterators: Vec<String>, after: Time) -> Option<Time> {
        let search = async |iterator: String| {
            let mut next = Some(iterator);
            for _ in 0..SEARCHED_PAGES {
                let page = self.get_records(next.as_deref()).await.ok()?;
                match page.parse().iter().filter_map(|record| record.at).find(|at| *at > after) {
                    None => next = page.next_shard_iterator,
                    found => return found,
                }
            }
            None
        };
        join_all(iterators.into_iter().map(search)).await.into_iter().flatten().min()
    }

    /// Whether the oldest records of the stream include one from between two times.
    pub async fn has_record_between(&self, stream: &str, after: Time, before: Time) -> Result<bool, Fault> {
        let mut starts = Vec::new();
        for shard in self.list_shards(stream).await?.iter().take(SEARCHED_SHARDS) {
            starts.extend(self.open_shard(stream, &shard.shard_id, None).await?);
        }
        Ok(self.first_record_after(starts, after).await.is_some_and(|at| at < before))
    }
}
