//! Time and chance, behind a trait so that a simulation can supply both.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::time::Instant;
use xgsi_core::time::Time;

/// The wall clock and a source of random numbers. Monotonic time is Tokio's.
pub trait Clock: Send + Sync {
    /// The time now.
    fn now(&self) -> Time;

    /// A number that no other process is likely to draw.
    fn random(&self) -> u64;

    /// The moment `span` from now.
    fn after(&self, span: Duration) -> Deadline {
        Deadline { wall: self.now() + span, monotonic: Instant::now() + span }
    }

    /// Whether the deadline has come, on either clock.
    fn has_passed(&self, deadline: Deadline) -> bool {
        self.left(deadline).is_zero()
    }

    /// The time left before the deadline.
    fn left(&self, deadline: Deadline) -> Duration {
        deadline.since(self.after(Duration::ZERO))
    }
}

/// The machine's own clock.
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Time {
        Time(0) + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
    }

    fn random(&self) -> u64 {
        fastrand::u64(..)
    }
}

/// A moment on both clocks. The wall clock can be set back, and the monotonic one can stand still
/// while a machine or a Lambda sandbox is suspended, so neither is believed alone.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    wall: Time,
    monotonic: Instant,
}

impl Deadline {
    /// Its time on the wall clock.
    pub fn wall(self) -> Time {
        self.wall
    }

    /// The earlier of the two, on each clock.
    pub fn min(self, other: Self) -> Self {
        Self { wall: self.wall.min(other.wall), monotonic: self.monotonic.min(other.monotonic) }
    }

    /// How long after `earlier` this is, by whichever clock shows less; zero if it is not later.
    fn since(self, earlier: Self) -> Duration {
        self.wall.since(earlier.wall).min(self.monotonic.saturating_duration_since(earlier.monotonic))
    }

    /// Whether this comes first on both clocks.
    pub fn is_before(self, other: Self) -> bool {
        !other.since(self).is_zero()
    }

    /// The moment `span` after this one.
    pub fn later_by(self, span: Duration) -> Self {
        Self { wall: self.wall + span, monotonic: self.monotonic + span }
    }
}
