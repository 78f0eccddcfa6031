//! The function's own look at the stream, which tells a quiet table from a mapping that delivers nothing.
//!
//! It keeps a place in each shard, and moves it only past records that a processor has been handed or that it has had
//! checked. So a shard that it has read to the end has nothing waiting. One survey runs at a time, which leaves Lambda
//! the other of a shard's two readers.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{StreamExt, stream};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use xgsi_core::{
    control::{Body, Stored},
    fault::{Fault, FaultKind},
    key::SK,
    time::Time,
};
use xgsi_shared::internal::Deadline;

use super::{heartbeat::shard_row, tail::Tail};
use crate::aws::{Record, Shard, Start, Store, Streams, log_fault};

/// The control table's partition with a row for each shard.
const SURVEY: &str = "survey";
/// The row that says who may read.
const LEASE: &str = "#lease";
/// Shards that are not reached in this time come first in the next survey.
const SURVEY_TIME: Duration = Duration::from_secs(15);
const LEASE_TIME: Duration = Duration::from_secs(45);
const CONCURRENT_SHARDS: usize = 16;
/// Records read from a shard before the rest are skipped: about a page while deliveries vouch for them, or else more.
const SKIP_AFTER: [usize; 2] = [1000, 8000];

#[derive(Clone, Serialize, Deserialize)]
struct Lease {
    until: Time,
}

/// The survey's place in one shard.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Place {
    iterator: Option<String>,
    /// The last record passed.
    sequence: Option<String>,
    /// Nothing from before this is waiting.
    through: Time,
    has_ended: bool,
}

impl Body for Lease {}
impl Body for Place {}

/// What a survey found.
pub struct Sighting {
    /// No shard has a record from before this waiting.
    pub through: Time,
    /// The time of the oldest record that was found waiting.
    pub waiting: Option<Time>,
}

/// What one survey goes by.
pub struct Deliveries<'a, Check> {
    pub stream: &'a str,
    pub watermark: Time,
    /// Records from before the first time were delivered, and none after the second. Those between may have been.
    pub unsure: (Time, Time),
    /// Makes sure of such records, and tells whether it could. `None` while deliveries will soon pass them anyway.
    pub check: Option<Check>,
}

pub struct Survey {
    pub store: Store,
    pub streams: Streams,
}

impl Survey {
    /// `None` if another process is at it.
    pub async fn run(
        &self,
        deliveries: &Deliveries<'_, impl AsyncFn(&[Record]) -> bool>,
        cutoff: Deadline,
    ) -> Result<Option<Sighting>, Fault> {
        let (control, now) = (&self.store.control, self.store.now());
        let (mut places, mut lease) = (BTreeMap::new(), None);
        for row in control.rows(SURVEY).await? {
            match row.text(SK) {
                Some(LEASE) => lease = Some(Stored::<Lease>::parse(&row)?),
                _ => places.extend(Stored::<Place>::parse(&row).map(|row| (row.name, row.body))),
            }
        }
        if lease.as_ref().is_some_and(|lease| now < lease.body.until) {
            return Ok(None);
        }
        let read = lease.as_ref().map(|lease| lease.revision.as_str());
        let Some(own) = control.swap(SURVEY, LEASE, read, &Lease { until: now + LEASE_TIME }).await? else {
            return Ok(None);
        };
        let sighting = self.look_at_all(deliveries, places, self.store.clock().after(SURVEY_TIME).min(cutoff)).await;
        control.swap(SURVEY, LEASE, Some(&own), &Lease { until: Time(0) }).await?;
        sighting.map(Some)
    }

    async fn look_at_all(
        &self,
        deliveries: &Deliveries<'_, impl AsyncFn(&[Record]) -> bool>,
        mut places: BTreeMap<String, Place>,
        cutoff: Deadline,
    ) -> Result<Sighting, Fault> {
        let (control, shards) = (&self.store.control, self.streams.list_shards(deliveries.stream, None).await?);
        let parents: BTreeSet<&str> = shards.iter().filter_map(|shard| shard.parent_shard_id.as_deref()).collect();
        let name = |shard: &Shard| shard_row(deliveries.stream, &shard.shard_id);
        let first = Place { through: deliveries.watermark, ..Place::default() };
        let mut todo = shards.iter().map(|it| (it, places.remove(&name(it)).unwrap_or(first.clone()))).collect_vec();
        todo.sort_by_key(|(_, place)| place.through);
        let looks = stream::iter(todo).map(async |(shard, mut place)| {
            let (before, has_child) = (place.clone(), parents.contains(shard.shard_id.as_str()));
            let waiting = match self.look(deliveries, &shard.shard_id, has_child, &mut place, cutoff).await {
                Ok(waiting) => waiting,
                Err(fault) => {
                    log_fault("survey a shard", &fault);
                    None
                }
            };
            if place != before {
                control.put(SURVEY, &name(shard), &place).await?;
            }
            Ok(((!place.has_ended || !has_child).then_some(place.through), waiting))
        });
        let looks: Vec<Result<_, Fault>> = looks.buffer_unordered(CONCURRENT_SHARDS).collect().await;
        let (throughs, waits): (Vec<_>, Vec<_>) = looks.into_iter().collect::<Result<_, _>>()?;
        for unlisted in places.keys().take(100) {
            control.delete(SURVEY, unlisted).await?;
        }
        let through = throughs.into_iter().flatten().min().unwrap_or_default();
        Ok(Sighting { through, waiting: waits.into_iter().flatten().min() })
    }

    /// Moves one shard's place on. Gives the time of a record that is waiting there.
    async fn look(
        &self,
        deliveries: &Deliveries<'_, impl AsyncFn(&[Record]) -> bool>,
        shard: &str,
        has_child: bool,
        place: &mut Place,
        cutoff: Deadline,
    ) -> Result<Option<Time>, Fault> {
        let (mut ahead, mut tail) = (place.clone(), Tail::new(place.through.max(deliveries.watermark)));
        let (mut unsure, mut read, mut is_at_end) = (Vec::new(), 0, false);
        while !ahead.has_ended && !is_at_end && !self.store.clock().has_passed(cutoff) {
            let asked_at = self.store.now();
            let records = self.next_page(deliveries.stream, shard, &mut ahead).await?;
            is_at_end = tail.saw(&records, asked_at) && !has_child;
            (ahead.through, read) = (tail.through, read + records.len());
            let waiting = records.iter().filter_map(|it| it.at).find(|at| *at > deliveries.unsure.1);
            for record in records {
                if unsure.is_empty() && record.at.is_none_or(|at| at < deliveries.unsure.0) {
                    (place.iterator, place.sequence) = (None, Some(record.number.to_string()));
                } else {
                    unsure.push(record);
                }
            }
            if unsure.is_empty() {
                place.clone_from(&ahead);
            } else if waiting.is_some() || deliveries.check.is_none() || read >= SKIP_AFTER[1] {
                return Ok(waiting);
            }
            if unsure.is_empty() && read >= SKIP_AFTER[usize::from(deliveries.check.is_some())] {
                place.iterator = self.streams.open_shard(deliveries.stream, shard, Start::Latest).await?;
                place.has_ended |= has_child;
                return Ok(None);
            }
        }
        if let Some(check) = deliveries.check.as_ref().filter(|_| !unsure.is_empty() && (is_at_end || ahead.has_ended))
            && check(&unsure).await
        {
            *place = ahead;
        }
        Ok(None)
    }

    /// Reads a page, and moves the place past it. After a fault that calls for a new iterator, it gets one.
    async fn next_page(&self, stream: &str, shard: &str, place: &mut Place) -> Result<Vec<Record>, Fault> {
        loop {
            let (had_iterator, start) = (place.iterator.is_some(), Start::After(place.sequence.as_deref()));
            let page = async {
                let iterator = match place.iterator.take() {
                    None => self.streams.open_shard(stream, shard, start).await?,
                    kept => kept,
                };
                self.streams.get_records(iterator.as_deref()).await
            };
            match page.await {
                Ok(page) => {
                    let records = page.parse();
                    place.sequence = records.last().map(|last| last.number.to_string()).or(place.sequence.take());
                    (place.has_ended, place.iterator) = (page.next_shard_iterator.is_none(), page.next_shard_iterator);
                    return Ok(records);
                }
                Err(fault) if had_iterator && !fault.is_passing() => {}
                // The watermark's age has already told of anything that this loses.
                Err(fault) if fault.kind == FaultKind::Trimmed && place.sequence.is_some() => place.sequence = None,
                Err(fault) => return Err(fault),
            }
        }
    }
}
