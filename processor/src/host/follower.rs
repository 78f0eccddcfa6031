//! Follows one stream: finds its shards, and starts each when its parent has been read to its end.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use futures::{StreamExt, channel::mpsc};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use xgsi_core::{fault::Fault, time::Time};

use super::{
    processor::Processor,
    shard_reader::{CHECKPOINTS, Checkpoint},
};
use crate::{
    aws::{Store, Streams, log_fault},
    health::stream_label,
    times::pause,
};

/// No batch starts a write later than this.
pub(super) const BATCH_TIME: Duration = Duration::from_secs(30);
pub(super) const RETRY_PAUSE: Duration = Duration::from_secs(1);
const LISTING_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct ShardState {
    pub checkpoint: Checkpoint,
    started: bool,
    /// A shard with a child takes no new records, so it is read without pauses.
    pub has_child: bool,
    /// When it last had nothing more to give.
    pub caught_up_at: Time,
}

/// The reading of one stream.
pub(super) struct Follower<'a> {
    pub streams: &'a Streams,
    pub processor: &'a Processor,
    pub stream: &'a str,
    pub stop: CancellationToken,
    pub shards: RefCell<BTreeMap<String, ShardState>>,
    pub shard_ended: Notify,
}

/// The catalog's window, which paces a runner's rounds.
pub(super) async fn window_of(store: &Store) -> Duration {
    store.catalog.get().await.map_or(RETRY_PAUSE, |catalog| catalog.window())
}

impl Follower<'_> {
    pub fn row_name(&self, shard: &str) -> String {
        format!("{}#{shard}", stream_label(self.stream))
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
                match self.discover().await {
                    Ok(ready) => ready.into_iter().for_each(|shard| drop(start.unbounded_send(shard))),
                    Err(fault) => log_fault("list the shards", &fault),
                }
                // Children can appear some time after their parent has ended.
                let is_waiting = |shard: &ShardState| shard.checkpoint.done && !shard.has_child;
                let is_urgent = self.shards.borrow().is_empty() || self.shards.borrow().values().any(is_waiting);
                let interval = if is_urgent { RETRY_PAUSE } else { LISTING_INTERVAL };
                self.stop.run_until_cancelled(tokio::time::timeout(interval, self.shard_ended.notified())).await;
            }
        };
        let read = started.for_each_concurrent(None, async |shard: String| self.read_shard(&shard).await);
        futures::join!(discover, read, self.report());
    }

    /// Beats while the stream is being read, and ends the reading when the stream is replaced.
    async fn report(&self) {
        while !self.stop.is_cancelled() {
            if let Ok(catalog) = self.processor.store.catalog.get().await {
                if catalog.source.as_ref().and_then(|source| source.stream.as_deref()) != Some(self.stream) {
                    return self.stop.cancel();
                }
                let reading = |shard: &&ShardState| !(shard.checkpoint.done && shard.has_child);
                let caught_up_at = self.shards.borrow().values().filter(reading).map(|shard| shard.caught_up_at).min();
                self.processor.reporter.set_caught_up(caught_up_at.unwrap_or_default());
                self.processor.reporter.beat(&catalog).await;
            }
            pause(&self.stop, window_of(&self.processor.store).await.min(RETRY_PAUSE * 4) / 4).await;
        }
    }

    async fn load_checkpoints(&self) -> Result<(), Fault> {
        let control = &self.processor.store.control;
        for row in control.list::<Checkpoint>(CHECKPOINTS).await? {
            match row.name.strip_prefix(&self.row_name("")) {
                Some(shard) => {
                    self.shards
                        .borrow_mut()
                        .insert(shard.to_owned(), ShardState { checkpoint: row.body, ..ShardState::default() });
                }
                None => control.delete(CHECKPOINTS, &row.name).await?,
            }
        }
        Ok(())
    }

    /// Lists the shards, and gives those that can start now: a child waits for its parent's end.
    async fn discover(&self) -> Result<Vec<String>, Fault> {
        let listed = self.streams.list_shards(self.stream).await?;
        let parents: BTreeMap<&str, Option<&str>> =
            listed.iter().map(|it| (&*it.shard_id, it.parent_shard_id.as_deref())).collect();
        let (mut ready, mut gone) = (Vec::new(), Vec::new());
        {
            let mut shards = self.shards.borrow_mut();
            for shard in parents.keys() {
                shards.entry((*shard).to_owned()).or_default();
            }
            for parent in parents.values().flatten() {
                shards.entry((*parent).to_owned()).and_modify(|parent| parent.has_child = true);
            }
            // An unfinished shard that is no longer listed starts too, and finds out whether it is lost.
            for (id, shard) in shards.iter() {
                let parent = parents.get(id.as_str()).copied().flatten().and_then(|parent| shards.get(parent));
                if shard.checkpoint.done && !parents.contains_key(id.as_str()) {
                    gone.push(id.clone());
                } else if !shard.checkpoint.done && !shard.started && parent.is_none_or(|parent| parent.checkpoint.done)
                {
                    ready.push((id.clone(), parent.and_then(|parent| parent.checkpoint.read_until)));
                }
            }
            for (id, inherited) in &ready {
                shards.entry(id.clone()).and_modify(|shard| {
                    shard.started = true;
                    shard.checkpoint.read_until = shard.checkpoint.read_until.or(*inherited);
                });
            }
        }
        for id in gone {
            if self.processor.store.control.delete(CHECKPOINTS, &self.row_name(&id)).await.is_ok() {
                self.shards.borrow_mut().remove(&id);
            }
        }
        Ok(ready.into_iter().map(|(id, _)| id).collect())
    }
}
