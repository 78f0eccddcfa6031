//! Follows one stream: finds its shards, and starts each when its parent has been read to its end.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{StreamExt, channel::mpsc};
use itertools::Itertools;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use xgsi_core::{fault::Fault, time::Time};

use super::{
    processor::Processor,
    shard_reader::{CHECKPOINTS, Checkpoint},
};
use crate::{
    aws::{Shard, Store, Streams, log_fault},
    health::shard_row,
    times::pause,
};

/// No batch starts a write later than this.
pub(super) const BATCH_TIME: Duration = Duration::from_secs(30);
pub(super) const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Between listings of every shard. A shard that ends has its own children asked for at once.
const LISTING_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct ShardState {
    pub checkpoint: Checkpoint,
    parent: Option<String>,
    is_started: bool,
    /// A shard with a child takes no new records, so it is read without pauses.
    pub has_child: bool,
}

/// The reading of one stream.
pub(super) struct Follower<'a> {
    pub processor: &'a Processor,
    pub streams: &'a Streams,
    pub stream: &'a str,
    pub stop: CancellationToken,
    pub shards: RefCell<BTreeMap<String, ShardState>>,
    pub shard_ended: Notify,
    /// When every shard was last listed.
    listed_at: Cell<Option<Time>>,
}

/// The catalog's window, which paces a runner's rounds.
pub(super) async fn window_of(store: &Store) -> Duration {
    store.catalog.get().await.map_or(RETRY_PAUSE, |catalog| catalog.window())
}

impl<'a> Follower<'a> {
    pub fn new(processor: &'a Processor, streams: &'a Streams, stream: &'a str, stop: CancellationToken) -> Self {
        let (shards, shard_ended, listed_at) = Default::default();
        Self { processor, streams, stream, stop, shards, shard_ended, listed_at }
    }

    pub async fn follow(&self) {
        if let Err(fault) = self.load_checkpoints().await {
            log_fault("read the checkpoints", &fault);
            pause(&self.stop, RETRY_PAUSE).await;
            return;
        }
        self.processor.reporter.set_stream(Some(self.stream));
        let (start, started) = mpsc::unbounded();
        let discover = async move {
            while !self.stop.is_cancelled() {
                self.list().await.unwrap_or_else(|fault| log_fault("list the shards", &fault));
                self.take_ready().into_iter().for_each(|shard| drop(start.unbounded_send(shard)));
                self.stop.run_until_cancelled(tokio::time::timeout(RETRY_PAUSE, self.shard_ended.notified())).await;
            }
        };
        let read = started.for_each_concurrent(None, async |shard: String| self.read_shard(&shard).await);
        futures::join!(discover, read, self.report());
    }

    /// Reports while the stream is being read, and ends the reading when the stream is replaced.
    async fn report(&self) {
        let Processor { store, activity, reporter, .. } = self.processor;
        while !self.stop.is_cancelled() {
            if let Ok(catalog) = store.catalog.get().await {
                if catalog.source.as_ref().and_then(|source| source.stream.as_deref()) != Some(self.stream) {
                    return self.stop.cancel();
                }
                activity.report.borrow_mut().stream.through = self.read_through();
                futures::join!(reporter.beat(&catalog), reporter.report(&catalog, false));
            }
            pause(&self.stop, RETRY_PAUSE / 4).await;
        }
    }

    /// The least of the shards' progress. A shard speaks for its children until one of them has begun.
    fn read_through(&self) -> Time {
        let shards = self.shards.borrow();
        let begun = || shards.values().filter(|shard| shard.is_started || shard.checkpoint.done);
        let succeeded: BTreeSet<&String> = begun().filter_map(|shard| shard.parent.as_ref()).collect();
        let speaking =
            shards.iter().filter(|(id, it)| (it.is_started || it.checkpoint.done) && !succeeded.contains(id));
        let least = speaking.map(|(_, shard)| shard.checkpoint.read_until.unwrap_or_default()).min();
        self.listed_at.get().and(least).unwrap_or_default()
    }

    async fn load_checkpoints(&self) -> Result<(), Fault> {
        let control = &self.processor.store.control;
        for row in control.list::<Checkpoint>(CHECKPOINTS).await? {
            match row.name.strip_prefix(&shard_row(self.stream, "")) {
                Some(shard) => self.shards.borrow_mut().entry(shard.to_owned()).or_default().checkpoint = row.body,
                None => control.delete(CHECKPOINTS, &row.name).await?,
            }
        }
        Ok(())
    }

    /// Lists every shard if that is due, and otherwise the children of those that have ended, which can appear late.
    async fn list(&self) -> Result<(), Fault> {
        let (control, now) = (&self.processor.store.control, self.processor.store.now());
        let is_childless = |shard: &ShardState| shard.checkpoint.done && !shard.has_child;
        if self.listed_at.get().is_some_and(|at| now.since(at) < LISTING_INTERVAL) && !self.shards.borrow().is_empty() {
            let ended =
                self.shards.borrow().iter().filter(|(_, it)| is_childless(it)).map(|(id, _)| id.clone()).collect_vec();
            for parent in ended {
                match self.streams.list_shards(self.stream, Some(&parent)).await {
                    Ok(children) => self.add(&children),
                    Err(fault) => return Err(fault).inspect_err(|_: &Fault| self.listed_at.set(Some(Time(0)))),
                }
            }
            return Ok(());
        }
        let listed = self.streams.list_shards(self.stream, None).await?;
        let listed_ids: BTreeSet<&String> = listed.iter().map(|shard| &shard.shard_id).collect();
        // An unfinished shard that is no longer listed stays, and its reader finds out whether it is lost.
        let is_gone = |id: &String, shard: &mut ShardState| shard.checkpoint.done && !listed_ids.contains(id);
        let gone = self.shards.borrow_mut().extract_if(.., is_gone).map(|(id, _)| id).collect_vec();
        for id in gone {
            control.delete(CHECKPOINTS, &shard_row(self.stream, &id)).await?;
        }
        self.add(&listed);
        self.listed_at.set(Some(now));
        Ok(())
    }

    fn add(&self, listed: &[Shard]) {
        let mut shards = self.shards.borrow_mut();
        for shard in listed {
            shards.entry(shard.shard_id.clone()).or_default().parent.clone_from(&shard.parent_shard_id);
        }
        for parent in listed.iter().filter_map(|shard| shard.parent_shard_id.clone()) {
            shards.entry(parent).and_modify(|parent| parent.has_child = true);
        }
    }

    /// The shards that can start now: a child waits for its parent's end, and goes on from its time.
    fn take_ready(&self) -> Vec<String> {
        let (mut shards, mut ready) = (self.shards.borrow_mut(), Vec::new());
        for (id, shard) in shards.iter().filter(|(_, it)| !it.checkpoint.done && !it.is_started) {
            let parent = shard.parent.as_ref().and_then(|parent| shards.get(parent)).map(|parent| &parent.checkpoint);
            if self.listed_at.get().is_some() && parent.is_none_or(|parent| parent.done) {
                ready.push((id.clone(), shard.checkpoint.read_until.or(parent.and_then(|parent| parent.read_until))));
            }
        }
        for (id, read_until) in &ready {
            shards.entry(id.clone()).and_modify(|it| (it.is_started, it.checkpoint.read_until) = (true, *read_until));
        }
        ready.into_iter().map(|(id, _)| id).collect()
    }
}
