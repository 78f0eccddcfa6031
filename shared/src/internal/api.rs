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
    to_json,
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

fn read_answer<R: DeserializeOwned>(operation: &'static str, answer: &[u8]) -> Result<R, Fault> {
    let unreadable = |problem: String| Fault::new(FaultKind::Unknown, operation, format!("bad answer: {problem}"));
    // Checking the text once is quicker than checking each string in it.
    let text = str::from_utf8(answer).map_err(|error| unreadable(error.to_string()))?;
    // The error's own text could quote an item.
    parse_answer(if text.is_empty() { "{}" } else { text })
        .map_err(|error| unreadable(format!("{:?}", error.classify())))
}

/// In AWS's JSON protocol any member that may be absent may also be `null`, which serde takes only for an `Option`.
fn parse_answer<R: DeserializeOwned>(text: &str) -> serde_json::Result<R> {
    fn drop_nulls(json: &mut serde_json::Value) {
        if let Some(members) = json.as_object_mut() {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        } else if let Some(elements) = json.as_array_mut() {
            elements.iter_mut().for_each(drop_nulls);
        }
    }
    serde_json::from_str(text).or_else(|_| {
        let mut json = serde_json::from_str(text)?;
        drop_nulls(&mut json);
        serde_json::from_value(json)
    })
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

#[cfg(test)]
mod tests {
    use xgsi_core::{rows::Rows, table::Table};

    use super::*;

    #[test]
    fn null_stands_for_an_absent_member_at_any_depth() {
        let rows: Rows = parse_answer(r#"{"Items":null,"ConsumedCapacity":{"CapacityUnits":null},"Count":0}"#).unwrap();
        assert!(rows.items.is_empty());
        let text =
            r#"{"GlobalSecondaryIndexes":[{"IndexName":"It","Projection":{"NonKeyAttributes":null}}],"Replicas":null}"#;
        assert_eq!(parse_answer::<Table>(text).unwrap().global_secondary_indexes[0].index_name, "It");
        assert!(parse_answer::<Rows>(r#"{"Items":7}"#).is_err());
    }
}
