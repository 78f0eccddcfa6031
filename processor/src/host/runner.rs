//! The other host: one long-running process that reads the stream, and drains the queue.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::{
    follower::{BATCH_TIME, Follower, RETRY_PAUSE, window_of},
    processor::Processor,
};
use crate::{
    aws::{Rate, Services, Streams, log_fault},
    health::Host,
    times::pause,
};

const DRAIN_INTERVAL: Duration = Duration::from_secs(3);

/// `xgsi run`.
pub struct Runner {
    pub processor: Processor,
    streams: Streams,
}

impl Runner {
    pub fn new(services: &Services, table: &str, read_cap: Option<Rate>) -> Self {
        let processor = Processor::new(services, table, Host::Runner, None, read_cap);
        Self { processor, streams: Streams::new(&services.streams) }
    }

    /// Keeps every index until `stop`, then finishes the batches in hand and saves its checkpoints.
    pub async fn run(&self, stop: &CancellationToken) {
        futures::join!(self.read(stop), self.watch(stop), self.drain(stop));
        self.processor.writer.note_uncertain().await.ok();
    }

    /// Waits for the first `apply`, and moves on to a stream that replaces the one it reads.
    async fn read(&self, stop: &CancellationToken) {
        let (processor, streams) = (&self.processor, &self.streams);
        while !stop.is_cancelled() {
            let catalog = processor.store.catalog.get().await.ok();
            if let Some(stream) = catalog.as_ref().and_then(|catalog| catalog.source.as_ref()?.stream.as_deref()) {
                Follower::new(processor, streams, stream, stop.child_token()).follow().await;
            }
            pause(stop, RETRY_PAUSE / 4).await;
        }
    }

    async fn watch(&self, stop: &CancellationToken) {
        let processor = &self.processor;
        while !stop.is_cancelled() {
            let round = async { processor.tend(processor.losses.check().await?.as_ref(), usize::MAX).await };
            round.await.unwrap_or_else(|fault| log_fault("check the tables", &fault));
            processor.writer.note_uncertain().await.ok();
            pause(stop, window_of(&processor.store).await).await;
        }
    }

    async fn drain(&self, stop: &CancellationToken) {
        let store = &self.processor.store;
        while !stop.is_cancelled() {
            let drained = self.processor.drain_rows(store.clock().after(BATCH_TIME)).await;
            drained.unwrap_or_else(|fault| log_fault("drain the queue", &fault));
            pause(stop, window_of(store).await.min(DRAIN_INTERVAL)).await;
        }
    }
}
