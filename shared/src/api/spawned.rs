//! Sends from the runtime's other threads.

use std::sync::Arc;

use bytes::Bytes;
use tokio::task::JoinSet;

use super::{Api, Fault, FaultKind, Transport};

struct Spawned(Arc<dyn Transport>);

impl Api {
    /// Makes each request in a task of its own, which ends if the call is dropped. The SDK's work is
    /// nearly half of a backfill's, and can then go on beside the deriving of entries.
    pub fn on_other_threads(self) -> Self {
        Self { transport: Arc::new(Spawned(self.transport)), ..self }
    }
}

#[async_trait::async_trait]
impl Transport for Spawned {
    async fn send(&self, operation: &'static str, body: Bytes) -> Result<Bytes, Fault> {
        let (transport, mut task) = (self.0.clone(), JoinSet::new());
        task.spawn(async move { transport.send(operation, body).await });
        let ended = task.join_next().await.expect("one task was spawned");
        ended.map_err(|error| Fault::caused_by(FaultKind::Unknown, operation, &error))?
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use parking_lot::Mutex;
    use tokio::time::sleep;

    use super::*;
    use crate::api::{ATTEMPT_TIME, sdk};

    /// Takes too long to get ready, as it might over credentials, and then counts the request as sent.
    struct Slow(Arc<Mutex<u32>>);

    #[async_trait::async_trait]
    impl Transport for Slow {
        async fn send(&self, _: &'static str, body: Bytes) -> Result<Bytes, Fault> {
            sleep(ATTEMPT_TIME + Duration::from_secs(1)).await;
            *self.0.lock() += 1;
            Ok(body)
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_that_timed_out_is_not_sent_later() {
        let sent = Arc::new(Mutex::new(0));
        let api = sdk::api(Slow(sent.clone())).on_other_threads();
        let fault = api.attempt::<serde_json::Value>("PutItem", Bytes::new()).await.unwrap_err();
        sleep(ATTEMPT_TIME).await;
        assert_eq!((fault.kind, *sent.lock()), (FaultKind::Unknown, 0));
    }
}
