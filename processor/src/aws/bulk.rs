//! DynamoDB through the SDK, with batch writes set apart from other calls.

use std::sync::Arc;

use bytes::Bytes;
use tokio::task::JoinSet;
use xgsi_core::fault::{Fault, FaultKind};
use xgsi_shared::internal::Transport;

/// A backfill has hundreds of batch writes in flight, and a few reads.
pub(crate) struct WritesApart {
    /// A second client, for its pool: a connection that has carried a page of a scan keeps a buffer of 400 KB.
    pub writes: Arc<dyn Transport>,
    pub others: Arc<dyn Transport>,
}

#[async_trait::async_trait]
impl Transport for WritesApart {
    async fn send(&self, operation: &'static str, body: Bytes) -> Result<Bytes, Fault> {
        if operation != "BatchWriteItem" {
            return self.others.send(operation, body).await;
        }
        // Signing and sending are a third of a backfill's work, so other threads do them.
        // Dropping the set aborts the task.
        let (writes, mut task) = (self.writes.clone(), JoinSet::new());
        task.spawn(async move { writes.send(operation, body).await });
        let ended = task.join_next().await.expect("one task was spawned");
        ended.map_err(|error| Fault::caused_by(FaultKind::Unknown, operation, &error))?
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use parking_lot::Mutex;
    use serde::de::IgnoredAny;
    use tokio::time::sleep;
    use xgsi_shared::internal::{ATTEMPT_TIME, sdk};

    use super::*;

    /// Takes too long to get ready, as it might over credentials, and then counts the request as sent.
    #[derive(Default)]
    struct Slow(Mutex<u32>);

    #[async_trait::async_trait]
    impl Transport for Slow {
        async fn send(&self, _: &'static str, body: Bytes) -> Result<Bytes, Fault> {
            sleep(ATTEMPT_TIME + Duration::from_secs(1)).await;
            *self.0.lock() += 1;
            Ok(body)
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_that_timed_out_is_not_sent_later() {
        let slow = Arc::new(Slow::default());
        let api = sdk::api(WritesApart { writes: slow.clone(), others: slow.clone() });
        let fault = api.attempt::<IgnoredAny>("BatchWriteItem", Bytes::new()).await.unwrap_err();
        sleep(ATTEMPT_TIME).await;
        assert_eq!((fault.kind, *slow.0.lock()), (FaultKind::Unknown, 0));
    }
}
