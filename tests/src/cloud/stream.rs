//! The base table's stream: shards that split, appear late and are trimmed.

use std::{ops::Range, time::Duration};

use itertools::Itertools;
use serde_json::json;
use xgsi_core::{Item, time::Time, to_json};

use super::{
    Answer, BASE, Skip,
    calls::Request,
    table::{Unsorted, hash},
};

const MISSING: &str = "ResourceNotFoundException";
const TRIMMED: &str = "TrimmedDataAccessException";
const BUCKETS: u32 = 1024;
const ITERATOR_LIFE: Duration = Duration::from_secs(900);
const RETENTION: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub struct Shard {
    pub parent: Option<usize>,
    /// Each as JSON, with its time.
    pub records: Vec<(Time, String)>,
    /// How many of them are gone.
    pub trimmed: usize,
    pub is_closed: bool,
    /// How many of them Lambda's mapping is done with.
    pub acknowledged: usize,
    listed_from: Time,
    buckets: Range<u32>,
    /// Numbers do not compare across shards.
    first_number: u128,
}

pub struct Stream {
    pub arn: String,
    pub shards: Vec<Shard>,
    /// Set to make the next read's iterator count as expired.
    pub expire_next: bool,
    /// A read that would begin with a younger record than this is throttled.
    pub withheld_for: Duration,
}

/// A stream record as JSON.
pub fn record(key: &Item, old: Option<&Item>, new: Option<&Item>, number: u128, at: Time) -> String {
    let name = match (old, new) {
        (None, _) => "INSERT",
        (_, None) => "REMOVE",
        _ => "MODIFY",
    };
    let image = |field, image: Option<&Item>| {
        image.map(|it| format!(r#""{field}":{},"#, to_json(&Unsorted(it)))).unwrap_or_default()
    };
    let (seconds, size) = (at.0 / 1000, [Some(key), old, new].into_iter().flatten().map(Item::size).sum::<usize>());
    let (key, new, old) = (to_json(key), image("NewImage", new), image("OldImage", old));
    format!(
        r#"{{"eventID":"{number:032x}","eventName":"{name}","eventVersion":"1.1","eventSource":"aws:dynamodb","awsRegion":"us-east-1","dynamodb":{{"ApproximateCreationDateTime":{seconds},"Keys":{key},{new}{old}"SequenceNumber":"{number:021}","SizeBytes":{size},"StreamViewType":"NEW_AND_OLD_IMAGES"}},"eventSourceARN":"arn:aws:dynamodb:us-east-1:000000000000:table/{BASE}/stream/1"}}"#
    )
}

/// The event in which Lambda hands records over.
pub fn event<Record: std::fmt::Display>(records: impl IntoIterator<Item = Record>) -> String {
    format!(r#"{{"Records":[{}]}}"#, records.into_iter().join(","))
}

impl Stream {
    pub fn new(label: u64) -> Self {
        let arn = format!("arn:aws:dynamodb:us-east-1:000000000000:table/{BASE}/stream/{label}");
        Self {
            arn,
            shards: vec![Shard { buckets: 0..BUCKETS, first_number: 1, ..Shard::default() }],
            expire_next: false,
            withheld_for: Duration::ZERO,
        }
    }

    pub(super) fn append(&mut self, key: &Item, old: Option<Item>, new: Option<Item>, now: Time) {
        let bucket = hash(key.text("PK").unwrap_or_default()) % BUCKETS;
        let shard =
            self.shards.iter_mut().find(|it| !it.is_closed && it.buckets.contains(&bucket)).expect("an open shard");
        let number = shard.first_number + shard.records.len() as u128;
        shard.records.push((now, record(key, old.as_ref(), new.as_ref(), number, now)));
    }

    /// Closes a shard, and gives it one child or two, which are not listed before `listed_from`.
    pub fn split(&mut self, parent: usize, rng: &mut fastrand::Rng, listed_from: Time) {
        if std::mem::replace(&mut self.shards[parent].is_closed, true) {
            return;
        }
        let Range { start, end } = self.shards[parent].buckets;
        let middle = if rng.bool() { start.midpoint(end) } else { start };
        for buckets in [start..middle, middle..end].into_iter().filter(|buckets| !buckets.is_empty()) {
            let first_number = rng.u128(1..10_u128.pow(38));
            self.shards.push(Shard { parent: Some(parent), buckets, listed_from, first_number, ..Shard::default() });
        }
    }

    pub fn trim(&mut self, now: Time) {
        for shard in &mut self.shards {
            shard.trimmed = shard.records.partition_point(|(at, _)| now.since(*at) > RETENTION);
            shard.acknowledged = shard.acknowledged.max(shard.trimmed);
        }
    }

    pub(super) fn describe(&self, request: &Request, now: Time) -> Answer {
        (request.stream_arn == self.arn).then_some(()).ok_or(MISSING)?;
        let first = request
            .exclusive_start_shard_id
            .as_ref()
            .and_then(|id| id.parse::<usize>().ok())
            .map_or(0, |last| last + 1);
        let parent = request.shard_filter["ShardId"].as_str().and_then(|id| id.parse().ok());
        let is_listed = |shard: &Shard| shard.listed_from <= now && (parent.is_none() || shard.parent == parent);
        let listed = self.shards.iter().enumerate().skip(first).filter(|(_, shard)| is_listed(shard)).take(100);
        let shards = listed
            .map(|(id, it)| json!({"ShardId": id.to_string(), "ParentShardId": it.parent.map(|id| id.to_string())}));
        let shards = shards.collect_vec();
        let last = shards.get(99).map(|shard| &shard["ShardId"]);
        Ok(json!({"StreamDescription": {"Shards": shards, "LastEvaluatedShardId": last}}).to_string())
    }

    fn iterator(&self, shard: usize, position: usize, now: Time) -> String {
        format!("{} {shard} {position} {}", self.arn, now.0)
    }

    pub(super) fn open(&self, request: &Request, now: Time) -> Answer {
        let id: usize = request.shard_id.parse().ok().filter(|_| request.stream_arn == self.arn).ok_or(MISSING)?;
        let shard = &self.shards[id];
        let after = request.sequence_number.as_ref().and_then(|number| number.parse::<u128>().ok());
        let start = if request.shard_iterator_type == "LATEST" { shard.records.len() } else { shard.trimmed };
        let position = after.map_or(start, |number| (number + 1 - shard.first_number) as usize);
        (position >= shard.trimmed)
            .then(|| json!({"ShardIterator": self.iterator(id, position, now)}).to_string())
            .ok_or(TRIMMED)
    }

    pub(super) fn read(&mut self, request: &Request, now: Time, skip: Skip) -> Answer {
        let place = request.shard_iterator.strip_prefix(&format!("{} ", self.arn)).ok_or(MISSING)?;
        let (id, position, issued) =
            place.split(' ').filter_map(|it| it.parse::<usize>().ok()).collect_tuple().ok_or(MISSING)?;
        if std::mem::take(&mut self.expire_next) || now.since(Time(issued as u64)) > ITERATOR_LIFE {
            return Err("ExpiredIteratorException");
        }
        let shard = Some(&self.shards[id]).filter(|shard| position >= shard.trimmed).ok_or(TRIMMED)?;
        let is_served = |(at, _): &&(Time, String)| now.since(*at) >= self.withheld_for;
        if shard.records.get(position).is_some_and(|next| !is_served(&next)) {
            return Err("LimitExceededException");
        }
        // A page can stop short, or be empty, with more to come.
        let records = shard.records[position..]
            .iter()
            .take(1000)
            .take_while(is_served)
            .take_while(|_| !skip("stream"))
            .map(|(_, it)| it)
            .collect_vec();
        let end = position + records.len();
        let next = (!shard.is_closed || end < shard.records.len()).then(|| self.iterator(id, end, now));
        Ok(format!(r#"{{"Records":[{}],"NextShardIterator":{}}}"#, records.iter().join(","), json!(next)))
    }
}
