//! How busy the table is, by a look at its stream, and how Lambda would batch that.

use std::{collections::BTreeSet, time::Duration};

use futures::future::try_join_all;
use itertools::Itertools;
use xgsi_core::fault::Fault;
use xgsi_shared::internal::Clock;

use crate::{
    aws::{Change, Record, Start, Streams},
    health::Tail,
};

const SAMPLED_SHARDS: usize = 8;
/// A shard is left after this many records, or pages of up to 1 MB.
const RECORDS: usize = 1000;
const PAGES: usize = 10;
/// A few records from the last moments say little about a month.
const SHORTEST_QUIET_SPAN: Duration = Duration::from_secs(60);
/// How often Lambda asks each shard for records, a second.
const POLLS: f64 = 4.0;
/// As the templates set it.
const LARGEST_BATCH: f64 = 1000.0;
/// About the most changes that one shard carries in a second.
const SHARD_RATE: f64 = 1000.0;

/// The changes to a table.
#[derive(Debug, Default)]
pub struct Traffic {
    /// Changes a second.
    pub rate: f64,
    /// Invocations a second that bring them.
    pub batches: f64,
    /// Some of them. Without any, the usual mix is assumed.
    pub examples: Vec<Change>,
}

impl Traffic {
    /// Changes that come at random times, spread over at least so many shards.
    pub fn at(rate: f64, shards: usize) -> Self {
        let polls = POLLS * (rate / SHARD_RATE).ceil().max(shards as f64).max(1.0);
        let batches = polls * -(-rate / polls).exp_m1();
        Self { rate, batches: batches.max(rate / LARGEST_BATCH), examples: Vec::new() }
    }

    /// By the first records of some open shards, which are a few hours old at most.
    pub(super) async fn sample(streams: &Streams, stream: &str, clock: &dyn Clock) -> Result<Self, Fault> {
        let shards = streams.list_shards(stream, None).await?;
        let parents: BTreeSet<&str> = shards.iter().filter_map(|shard| shard.parent_shard_id.as_deref()).collect();
        let open = shards.iter().map(|shard| shard.shard_id.as_str()).filter(|id| !parents.contains(id)).collect_vec();
        let sampled = open.iter().step_by(open.len().div_ceil(SAMPLED_SHARDS).max(1));
        let looks = try_join_all(sampled.map(|shard| look_at(streams, stream, shard, clock))).await?;
        let rate = looks.iter().map(|(rate, _)| rate).sum::<f64>() * open.len() as f64 / looks.len().max(1) as f64;
        let examples = looks.into_iter().flat_map(|(_, records)| records).filter_map(|it| it.change.ok()).collect();
        Ok(Self { examples, ..Self::at(rate, open.len()) })
    }
}

/// One shard's changes a second, and its first records.
async fn look_at(streams: &Streams, stream: &str, shard: &str, clock: &dyn Clock) -> Result<(f64, Vec<Record>), Fault> {
    let mut iterator = streams.open_shard(stream, shard, Start::After(None)).await?;
    let (mut records, mut tail, mut is_at_end) = (Vec::new(), Tail::new(clock.now()), false);
    for _ in 0..PAGES {
        let page = streams.get_records(iterator.as_deref()).await?;
        let read = page.parse();
        is_at_end = tail.saw(&read, clock.now());
        records.extend(read);
        iterator = page.next_shard_iterator;
        if is_at_end || records.len() >= RECORDS {
            break;
        }
    }
    let Some((first, last)) = records.iter().filter_map(|record| record.at).minmax().into_option() else {
        return Ok((0.0, records));
    };
    // Records give whole seconds.
    let span = match is_at_end {
        true => clock.now().since(first).max(SHORTEST_QUIET_SPAN),
        false => last.since(first) + Duration::from_secs(1),
    };
    Ok((records.len() as f64 / span.as_secs_f64(), records))
}
