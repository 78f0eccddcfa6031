//! What happens to a request between a process and the cloud.

use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use tokio::{sync::oneshot, time::sleep};
use xgsi_core::{fault::Fault, time::Time};
use xgsi_shared::internal::{ATTEMPT_TIME, Clock, Transport};

use super::world::{State, World};
use crate::cloud::transactions::TRANSACTION_TIME;

/// Just short of a request's time-out, and longer than the shortest `settle`.
pub const AGES: Duration = ATTEMPT_TIME.saturating_sub(Duration::from_millis(100));

/// The chance of each fault. The default is none.
#[derive(Clone, Debug, Default)]
pub struct Weather {
    /// A request takes up to the `settle / 2` that the protocol assumes.
    pub slow: f64,
    /// Its answer takes up to 6 s.
    pub slow_answer: f64,
    pub throttled: f64,
    /// It is answered with a 500, and lands all the same.
    pub failed_but_applied: f64,
    /// A write is answered with a 500, and lands up to 14 minutes later.
    pub very_late: f64,
    /// A member of a batch is left undone, or a page of records stops short.
    pub unprocessed: f64,
    pub crash: f64,
    /// A process is frozen for a while.
    pub stall: f64,
    pub lost_acknowledgement: f64,
    /// The application changes an item just as a process has read it, or is writing its entry.
    pub chased: f64,
    /// SQS takes no messages.
    pub queue_is_down: bool,
    /// Every call on the rows of the table whose name has this in it gets this error.
    pub broken_table: Option<(String, &'static str)>,
}

/// What becomes of one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fate {
    /// `None` if it never lands.
    pub lands_after: Option<Duration>,
    pub answered_after: Duration,
    /// Given in place of the real answer.
    pub error: Option<&'static str>,
}

impl Fate {
    pub fn lands_after(delay: Duration) -> Self {
        Self { lands_after: Some(delay), answered_after: delay, error: None }
    }

    pub fn answered_after(delay: Duration) -> Self {
        Self { answered_after: delay, ..Self::lands_after(Duration::ZERO) }
    }

    pub fn refused(code: &'static str) -> Self {
        Self { lands_after: None, answered_after: Duration::from_millis(1), error: Some(code) }
    }

    pub fn fails_then_lands(delay: Duration) -> Self {
        Self { lands_after: Some(delay), ..Self::refused("InternalServerError") }
    }
}

/// A request as it was sent, and what became of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub at: u64,
    /// `lambda`, `runner`, `operator` or `reader`.
    pub caller: &'static str,
    pub operation: &'static str,
    pub body: Bytes,
    pub fate: Fate,
}

impl Call {
    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).expect("JSON")
    }
}

pub(super) fn up_to(rng: &mut Rng, most: Duration) -> Duration {
    Duration::from_millis(rng.u64(..=most.as_millis() as u64))
}

/// Whether it is a conditional write to an index with totals.
fn is_on_entries(operation: &str, body: &str) -> bool {
    ["TransactWriteItems", "PutItem", "DeleteItem"].contains(&operation) && body.contains("ALL_OLD")
}

impl State {
    fn fate(&mut self, operation: &str, body: &str, settle: Duration) -> Fate {
        if let Some(at) = self.script.iter().position(|(doomed, _)| *doomed == operation) {
            return self.script.remove(at).1;
        }
        let (rng, weather) = (&mut self.rng, &self.weather);
        let names = |table: &str| {
            body.get(..64)
                .filter(|_| operation != "Scan" && !is_on_entries(operation, body))
                .unwrap_or(body)
                .contains(table)
        };
        if let Some((_, code)) =
            weather.broken_table.as_ref().filter(|(table, _)| names(table) && operation != "DescribeTable")
        {
            return Fate::refused(code);
        }
        if weather.queue_is_down && operation == "SendMessageBatch" {
            return Fate::refused("InternalServerError");
        }
        let longest = if rng.f64() < weather.slow { settle / 2 } else { Duration::from_millis(10) };
        let delay = up_to(rng, longest);
        if rng.f64() < weather.throttled {
            Fate::refused("ThrottlingException")
        } else if rng.f64() < weather.failed_but_applied {
            Fate::fails_then_lands(up_to(rng, settle / 2))
        } else if rng.f64() < weather.very_late && (operation == "BatchWriteItem" || is_on_entries(operation, body)) {
            Fate::fails_then_lands(up_to(rng, Duration::from_secs(840)))
        } else if rng.f64() < weather.slow_answer {
            Fate { answered_after: delay + up_to(rng, Duration::from_secs(6)), ..Fate::lands_after(delay) }
        } else {
            Fate::lands_after(delay)
        }
    }
}

/// One process's way to the cloud, and its own clock.
pub(super) struct Port {
    pub world: World,
    pub caller: &'static str,
    /// How far its clock is ahead, in milliseconds.
    pub skew: i64,
}

impl Clock for Port {
    fn now(&self) -> Time {
        let frozen = self.world.state().frozen_for;
        Time(self.world.now().0.saturating_add_signed(self.skew)) + frozen
    }

    fn random(&self) -> u64 {
        self.world.state().rng.u64(..)
    }
}

#[async_trait::async_trait]
impl Transport for Port {
    async fn send(&self, operation: &'static str, body: Bytes) -> Result<Bytes, Fault> {
        let world = self.world.clone();
        let fate = world.state().fate(operation, str::from_utf8(&body).expect("JSON"), world.settle);
        world.state().calls.push(Call { at: world.now().0, caller: self.caller, operation, body: body.clone(), fate });
        if ["BatchWriteItem", "TransactWriteItems"].contains(&operation) {
            world.chase(&body);
        }
        let (answer, answered) = oneshot::channel();
        // A task of its own, so that the request lands even if its sender has died.
        if let Some(delay) = fate.lands_after {
            let (busy, caller) = (world.busy(), self.caller);
            tokio::spawn(async move {
                sleep(delay).await;
                let result = {
                    let State { cloud, rng, weather, stream_delay, .. } = &mut *world.state();
                    cloud.stream.withheld_for = if caller == "runner" { *stream_delay } else { Duration::ZERO };
                    let answer = cloud.handle(operation, &body, world.now(), &mut |_| rng.f64() < weather.unprocessed);
                    answer.map_err(|code| (code, cloud.error_body.to_string()))
                };
                match (operation, &result) {
                    ("BatchGetItem", _) => world.chase(&body),
                    ("Scan", Ok(page)) => world.chase(page.as_bytes()),
                    ("TransactWriteItems", _) => sleep(TRANSACTION_TIME).await,
                    ("SendMessageBatch", _) => world.news.notify_waiters(),
                    _ => {}
                }
                answer.send(result).ok();
                drop(busy);
            });
        }
        sleep(fate.answered_after).await;
        let answer = match fate.error {
            Some(code) => Err((code, String::new())),
            None => answered.await.expect("a request without an error lands"),
        };
        answer.map(Bytes::from).map_err(|(code, body)| {
            let status = if code == "InternalServerError" { 500 } else { 400 };
            Fault::answered(operation, status, code, "").with_reasons(body.as_bytes())
        })
    }
}
