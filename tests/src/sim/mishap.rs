//! What happens at the worst moment: a crash or a freeze at any await, and a change to an item in hand.

use std::{future::poll_fn, pin::pin, task::Poll, time::Duration};

use super::{World, network::up_to};
use crate::oracle;

/// Runs the work until it has waited `waits` times. Gives its result if it ends first.
async fn advance<T>(mut work: std::pin::Pin<&mut impl Future<Output = T>>, mut waits: u32) -> Option<T> {
    poll_fn(|context| match work.as_mut().poll(context) {
        Poll::Ready(result) => Poll::Ready(Some(result)),
        Poll::Pending if waits == 0 => Poll::Ready(None),
        Poll::Pending => {
            waits -= 1;
            Poll::Pending
        }
    })
    .await
}

impl World {
    /// The weather may change one of the items that a request or an answer names.
    pub(super) fn chase(&self, json: &[u8]) {
        if self.happens(|weather| weather.chased) {
            let named = Vec::from_iter(oracle::numbers_in(str::from_utf8(json).expect("JSON")));
            self.draw(|rng| rng.choice(named)).inspect(|number| self.change_at_random(*number, 0.4));
        }
    }

    /// Runs the work, which the weather may freeze or kill within its first `span` awaits. `None` if it was killed.
    pub async fn risk<T>(&self, span: u32, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        if self.happens(|weather| weather.stall) {
            if let Some(result) = advance(work.as_mut(), self.draw(|rng| rng.u32(..span))).await {
                return Some(result);
            }
            let frozen: Duration = self.draw(|rng| up_to(rng, self.settle * 3));
            tokio::time::sleep(frozen).await;
        }
        if self.happens(|weather| weather.crash) {
            advance(work, self.draw(|rng| rng.u32(..span))).await
        } else {
            Some(work.await)
        }
    }
}
