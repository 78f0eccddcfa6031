//! Calls to AWS's JSON services: DynamoDB, its streams and SQS.

mod dynamo;
mod fault;
pub mod sdk;

use std::{sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

pub use self::{
    dynamo::{Capacity, Fetched, NativeIndex, Rows, Table},
    fault::{Allow, Fault, FaultKind},
};
use crate::{clock::Clock, to_json};

/// The longest that one attempt may take.
pub const ATTEMPT_TIME: Duration = Duration::from_secs(5);
/// How long an ordinary call is retried.
pub const PATIENCE: Duration = Duration::from_secs(8);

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
    /// The clock that everything built on this service keeps time by.
    pub clock: Arc<dyn Clock>,
}

impl Api {
    /// Calls go through `transport`.
    pub fn new(transport: Arc<dyn Transport>, clock: Arc<dyn Clock>) -> Self {
        Self { transport, clock }
    }

    /// One attempt, for writes whose retries the protocol must time itself.
    pub async fn attempt<R: DeserializeOwned>(&self, operation: &'static str, body: Bytes) -> Result<R, Fault> {
        let late = |_| Fault::new(FaultKind::Unknown, operation, "no answer within 5 s");
        let answer = tokio::time::timeout(ATTEMPT_TIME, self.transport.send(operation, body)).await.map_err(late)??;
        let unreadable = |problem: String| Fault::new(FaultKind::Unknown, operation, format!("bad answer: {problem}"));
        // Checking the text once is quicker than checking each string in it.
        let text = str::from_utf8(&answer).map_err(|error| unreadable(error.to_string()))?;
        serde_json::from_str(if text.is_empty() { "{}" } else { text }).map_err(|error| unreadable(error.to_string()))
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
