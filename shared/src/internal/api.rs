//! Calls to AWS's JSON services: DynamoDB, its streams and SQS.
//!
//! No attempt outlasts [`ATTEMPT_TIME`], and only calls that are safe to repeat are retried.

use std::{sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::{Semaphore, SemaphorePermit};

use xgsi_core::{
    fault::{Fault, FaultKind},
    read_answer, to_json,
};

use super::Clock;

/// The longest that one attempt may take.
pub const ATTEMPT_TIME: Duration = Duration::from_secs(5);
/// How long an ordinary call is retried.
pub const PATIENCE: Duration = Duration::from_secs(8);
/// Requests in flight to one service. Each holds a connection, and Lambda allows 1,024 descriptors in all.
const IN_FLIGHT: usize = 256;

/// Carries requests to one service.
#[async_trait::async_trait]
pub trait Transport: Send + Sync {
    /// Makes exactly one attempt, and gives the body of a successful answer.
    /// If the future is dropped, the request may still land.
    async fn send(&self, operation: &'static str, body: Bytes) -> Result<Bytes, Fault>;
}

/// A service, with time-outs, retries and JSON.
#[derive(Clone)]
pub struct Api {
    transport: Arc<dyn Transport>,
    slots: Arc<Semaphore>,
    /// The clock that everything built on this service keeps time by.
    pub clock: Arc<dyn Clock>,
}

/// The right to send one request at once, for writes that must start before a deadline.
pub struct Slot<'a> {
    transport: &'a dyn Transport,
    _permit: SemaphorePermit<'a>,
}

impl Slot<'_> {
    /// One attempt, with no retry.
    pub async fn attempt<R: DeserializeOwned>(self, operation: &'static str, body: Bytes) -> Result<R, Fault> {
        let answer = tokio::time::timeout(ATTEMPT_TIME, self.transport.send(operation, body.clone())).await;
        let answer = answer.unwrap_or_else(|_| Err(Fault::new(FaultKind::Unknown, operation, "no answer within 5 s")));
        answer.and_then(|answer| read_answer(operation, &answer)).map_err(|fault| fault.of_request(&body))
    }
}

impl Api {
    /// Calls go through `transport`.
    pub fn new(transport: Arc<dyn Transport>, clock: Arc<dyn Clock>) -> Self {
        Self { transport, slots: Arc::new(Semaphore::new(IN_FLIGHT)), clock }
    }

    /// Waits until a request may be sent.
    pub async fn slot(&self) -> Slot<'_> {
        Slot { transport: &*self.transport, _permit: self.slots.acquire().await.expect("it is never closed") }
    }

    /// One attempt, with no retry.
    pub async fn attempt<R: DeserializeOwned>(&self, operation: &'static str, body: Bytes) -> Result<R, Fault> {
        self.slot().await.attempt(operation, body).await
    }

    /// A call that is safe to repeat, retried while its faults are passing ones.
    pub async fn call<R: DeserializeOwned>(
        &self,
        operation: &'static str,
        request: &impl Serialize,
    ) -> Result<R, Fault> {
        let body = Bytes::from(to_json(request).into_bytes().into_boxed_slice());
        let deadline = self.clock.after(PATIENCE);
        (|| self.attempt(operation, body.clone()))
            .retry(self.backoff().with_max_times(6))
            .when(|fault| fault.is_passing() && !self.clock.left(deadline).is_zero())
            .await
    }

    /// [`Api::call`], when the answer says nothing of use.
    pub async fn run(&self, operation: &'static str, request: &impl Serialize) -> Result<(), Fault> {
        self.call::<serde::de::IgnoredAny>(operation, request).await.map(drop)
    }

    /// The pauses between attempts.
    pub fn backoff(&self) -> ExponentialBuilder {
        ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(20))
            .with_max_delay(Duration::from_secs(1))
            .without_max_times()
            .with_jitter()
            .with_jitter_seed(self.clock.random())
    }
}
