//! An application that writes at a fixed rate, and the true lag of the index behind it.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use serde_json::json;
use xgsi_core::{Item, time::Time};
use xgsi_shared::internal::{Clock, SystemClock};
use xgsi_tests::cloud::{BASE, Cloud, stream::Stream};

use crate::{
    rig::Rig,
    workload::{DERIVED, INDEX, ITEM_BYTES, entry, order},
};

pub const KINDS: &str = "68% updates, 30% key moves, 2% inserts";
/// One change in this many inserts an item that never changes again, so only its own record can index it.
const PROBE_GAP: usize = 50;
/// The writes a second that one of DynamoDB's partitions takes.
const SHARD_RATE: usize = 1000;
const TICK: Duration = Duration::from_millis(5);
/// So that a writer that falls behind still lets the sink answer.
const MOST_IN_A_TICK: usize = 500;
/// Records this long before the oldest unseen probe have been read.
const READ_MARGIN: Duration = Duration::from_secs(5);

pub struct Traffic {
    pub rig: Rig,
    items: usize,
    rate: usize,
    written: usize,
    /// When the steady writes began, and how many there had been by then.
    start: Option<(Instant, usize)>,
    /// Those not yet seen: each one's number, time and entry.
    probes: VecDeque<(usize, Time, Item)>,
}

/// Doubles the shards. A split can give a single child, which is split again.
fn double(stream: &mut Stream) {
    for mut parent in 0..stream.shards.len() {
        loop {
            let before = stream.shards.len();
            stream.split(parent, &mut Default::default(), Time(0));
            if stream.shards.len() != before + 1 {
                break;
            }
            parent = before;
        }
    }
    stream.shards.retain(|shard| !shard.is_closed);
    stream.shards.iter_mut().for_each(|shard| shard.parent = None);
}

/// Frees the text of older records. Their places stay, since iterators count them.
fn forget(stream: &mut Stream, before: Time) {
    for shard in &mut stream.shards {
        let read = shard.records[shard.acknowledged..].iter_mut().take_while(|(at, _)| *at < before);
        shard.acknowledged += read.map(|(_, text)| std::mem::take(text)).count();
    }
}

impl Traffic {
    /// On an on-demand table of this many indexed items, with shards enough for the rate.
    pub async fn new(items: usize, rate: usize) -> Self {
        let rig = Rig::new(INDEX).await;
        rig.stock(items);
        (0..items).for_each(|number| rig.put_entries(DERIVED, [order(number, "PENDING", 100, ITEM_BYTES)].iter()));
        {
            let cloud = &mut rig.server.cloud.lock();
            cloud.table(BASE).settings.insert("BillingModeSummary".into(), json!({"BillingMode": "PAY_PER_REQUEST"}));
            while cloud.stream.shards.len() < rate.div_ceil(SHARD_RATE).min(256) {
                double(&mut cloud.stream);
            }
        }
        Self { rig, items, rate, written: 0, start: None, probes: VecDeque::new() }
    }

    fn write(&mut self, cloud: &mut Cloud, at: Time) {
        let number = self.written;
        let is_probe = number.is_multiple_of(PROBE_GAP);
        let is_moved = number % 10 >= 7 && (number / self.items).is_multiple_of(2);
        let id = if is_probe { self.items + number } else { number % self.items };
        let item = order(id, if is_moved { "SHIPPED" } else { "PENDING" }, 101 + number, ITEM_BYTES);
        self.probes.extend(is_probe.then(|| (number, at, entry(&item))));
        cloud.change(&cloud.tables[BASE].key_of(&item), Some(item), at);
        self.written += 1;
    }

    /// Makes the changes of the span that ends now.
    pub fn back_date(&mut self, span: Duration) {
        let (server, count) = (self.rig.server.clone(), self.rate * span.as_secs() as usize);
        let (cloud, began) = (&mut *server.cloud.lock(), SystemClock.now() - span);
        for at in 0..count {
            self.write(cloud, began + span.mul_f64(at as f64 / count as f64));
            let newest = cloud.stream.shards.iter_mut().filter_map(|shard| shard.records.last_mut());
            newest.for_each(|(_, text)| text.shrink_to_fit());
        }
    }

    /// Waits a moment, and makes the changes that are due. Gives the age of the oldest unseen probe, in seconds.
    pub async fn tick(&mut self) -> f64 {
        let (began, before) = *self.start.get_or_insert((Instant::now(), self.written));
        tokio::time::sleep(TICK).await;
        let server = self.rig.server.clone();
        let (cloud, now) = (&mut *server.cloud.lock(), SystemClock.now());
        let due = before + (began.elapsed().as_secs_f64() * self.rate as f64) as usize;
        for _ in (self.written..due).take(MOST_IN_A_TICK) {
            self.write(cloud, now);
        }
        let derived = &cloud.tables[DERIVED];
        let is_seen = |row: &Item| derived.place(row).is_some_and(|place| derived.rows.contains_key(&place));
        while self.probes.pop_front_if(|(.., row)| is_seen(row)).is_some() {}
        let oldest = self.probes.front().map_or(now, |probe| probe.1);
        forget(&mut cloud.stream, oldest - READ_MARGIN);
        now.since(oldest).as_secs_f64()
    }

    /// How many changes came before the oldest unseen probe.
    pub fn applied(&self) -> usize {
        self.probes.front().map_or(self.written, |probe| probe.0)
    }
}
