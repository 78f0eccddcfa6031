//! A limit on capacity units a second.
//!
//! The cost of a request is known only from its answer, so callers reserve an estimate and correct
//! it afterwards, and the pacer can run into debt. A token bucket allows neither.

use std::{fmt, str::FromStr, time::Duration};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

/// Unused time that may be made up for, so that scheduling jitter does not lower the rate.
const CREDIT: Duration = Duration::from_millis(200);
/// What is left of the rate after throttling. The rest is room for live traffic.
const BACK_OFF: f64 = 0.6;
/// The least that no limit falls to at once.
const FIRST_RATE: f64 = 500.0;
/// Growth in each second without throttling.
const RECOVERY: f64 = 0.05;

/// Capacity units a second; `None` is unlimited.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rate(pub Option<f64>);

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().parse::<f64>() {
            Ok(units) if units >= 1.0 && units.is_finite() => Ok(Self(Some(units))),
            _ if text.trim() == "unlimited" => Ok(Self(None)),
            _ => Err("give a number of units a second, at least 1, or `unlimited`"),
        }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(units) => write!(formatter, "{units:.0}"),
            None => formatter.write_str("unlimited"),
        }
    }
}

pub struct Pacer {
    state: Mutex<State>,
}

struct State {
    limit: f64,
    rate: f64,
    paid_until: Instant,
    recovered_at: Instant,
    slowed_at: Instant,
    /// Units since `slowed_at`.
    spent: f64,
}

impl State {
    fn charge(&mut self, units: f64) {
        self.spent += units;
        let span = Duration::from_secs_f64((units.abs() / self.rate).min(86_400.0));
        let moved = if units < 0.0 { self.paid_until.checked_sub(span) } else { self.paid_until.checked_add(span) };
        self.paid_until = moved.unwrap_or(self.paid_until);
    }
}

impl Pacer {
    /// `None` is no limit, until something throttles.
    pub fn new(limit: Option<f64>) -> Self {
        let (limit, now) = (limit.unwrap_or(f64::INFINITY), Instant::now());
        Self {
            state: Mutex::new(State {
                limit,
                rate: limit,
                paid_until: now,
                recovered_at: now,
                slowed_at: now,
                spent: 0.0,
            }),
        }
    }

    /// The rate now.
    pub fn rate(&self) -> f64 {
        self.state.lock().rate
    }

    /// Moves the limit. A rate that throttling has lowered stays low.
    pub fn set_limit(&self, limit: f64) {
        let slowed_to = self.slowed_to();
        self.state.lock().limit = limit;
        self.resume(slowed_to);
    }

    /// The rate now, if throttling has left it below the limit.
    pub fn slowed_to(&self) -> Option<f64> {
        let state = self.state.lock();
        Some(state.rate).filter(|rate| *rate < state.limit)
    }

    /// Goes on from another pacer's [`Pacer::slowed_to`].
    pub fn resume(&self, rate: Option<f64>) {
        let mut state = self.state.lock();
        state.rate = rate.map_or(state.limit, |rate| rate.min(state.limit));
    }

    /// Takes `units`, and waits until all that was taken before is paid for.
    /// If that is longer than `patience`, it takes nothing and gives `false` at once.
    pub async fn take(&self, units: f64, patience: Duration) -> bool {
        let wait = {
            let (mut state, now) = (self.state.lock(), Instant::now());
            state.rate = state.limit.min(state.rate * (1.0 + RECOVERY * (now - state.recovered_at).as_secs_f64()));
            state.recovered_at = now;
            state.paid_until = state.paid_until.max(now.checked_sub(CREDIT).unwrap_or(now));
            let wait = state.paid_until.saturating_duration_since(now);
            if wait > patience {
                return false;
            }
            state.charge(units);
            wait
        };
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
        true
    }

    /// Takes more units without waiting, or gives some back.
    pub fn correct(&self, units: f64) {
        self.state.lock().charge(units);
    }

    /// The time until all that was taken is paid for.
    pub fn debt(&self) -> Duration {
        self.state.lock().paid_until.saturating_duration_since(Instant::now())
    }

    /// Lowers the rate after throttling. Requests that were in flight together count once.
    pub fn slow_down(&self) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let elapsed = (now - state.slowed_at).as_secs_f64();
        if elapsed >= 1.0 {
            // What was reached may be far less than the table serves, as when the work has only just begun.
            let floor = if state.rate.is_finite() { state.rate * BACK_OFF * BACK_OFF } else { FIRST_RATE };
            state.rate = (state.rate.min(state.spent / elapsed) * BACK_OFF).max(floor).max(1.0).min(state.limit);
            (state.slowed_at, state.recovered_at, state.spent) = (now, now, 0.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn units_in_ten_seconds(pacer: &Pacer, estimate: f64, cost: f64) -> f64 {
        let (end, mut total) = (Instant::now() + Duration::from_secs(10), 0.0);
        while pacer.take(estimate, Duration::MAX).await && Instant::now() < end {
            pacer.correct(cost - estimate);
            total += cost;
        }
        total
    }

    #[tokio::test(start_paused = true)]
    async fn holds_its_rate_however_wrong_the_estimates_are() {
        for estimate in [1.0, 10.0, 100.0] {
            let total = units_in_ten_seconds(&Pacer::new(Some(100.0)), estimate, 10.0).await;
            assert!((980.0..=1020.0).contains(&total), "{total}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn backs_off_under_throttling_and_recovers() {
        let pacer = Pacer::new(Some(100.0));
        units_in_ten_seconds(&pacer, 1.0, 1.0).await;
        pacer.slow_down();
        assert!(units_in_ten_seconds(&pacer, 1.0, 1.0).await < 800.0);
        assert!(units_in_ten_seconds(&pacer, 1.0, 1.0).await > 980.0);
    }

    #[tokio::test(start_paused = true)]
    async fn throttling_before_any_work_lowers_the_rate_by_a_share() {
        for (limit, least) in [(Some(2000.0), 700.0), (None, FIRST_RATE)] {
            let pacer = Pacer::new(limit);
            tokio::time::sleep(Duration::from_secs(15)).await;
            pacer.slow_down();
            assert!((least..=1200.0).contains(&pacer.rate()), "{}", pacer.rate());
        }
    }
}
