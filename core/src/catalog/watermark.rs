//! The one stored statement of how far the indexes have come.
//!
//! Each processor reports how far it has got and what it knows to be outstanding, and [`Watermark::absorb`] merges
//! that in. An index's watermark never moves back, and never passes a [hold](Holds).

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::time::Time;

/// Holds kept in one list, which bounds the row.
const HOLDS: usize = 4;
/// How long Lambda may take to put its report of discarded records on the queue.
const DISCARD_REPORT_TIME: Duration = Duration::from_secs(300);

/// Work that is outstanding: pairs of the time that it is from, and the time by which it will have been tried again.
/// Both rise along the list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Holds(Vec<(Time, Time)>);

impl Holds {
    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether any lasts beyond this time.
    pub fn outlast(&self, time: Time) -> bool {
        self.0.last().is_some_and(|(_, until)| *until > time)
    }

    /// The time of the oldest work, or `otherwise` if that is earlier.
    pub fn earliest(&self, otherwise: Time) -> Time {
        self.0.first().map_or(otherwise, |(from, _)| otherwise.min(*from))
    }

    /// Adds a hold, unless one covers it, and tells whether it did. It is made `spare` longer, to cover the next few.
    pub fn add(&mut self, from: Time, until: Time, spare: Duration) -> bool {
        if self.0.iter().any(|hold| hold.0 <= from && hold.1 >= until) {
            return false;
        }
        self.0.retain(|hold| hold.0 < from || hold.1 > until + spare);
        self.0.push((from, until + spare));
        self.0.sort_unstable();
        if self.0.len() > HOLDS {
            // Two become one that covers both. The oldest is spared, so that it ends.
            let nearest = (2..self.0.len()).min_by_key(|at| self.0[*at].1.since(self.0[at - 1].1)).unwrap_or(HOLDS);
            self.0[nearest - 1].1 = self.0.remove(nearest).1;
        }
        debug_assert!(self.0.is_sorted_by(|one, two| one.0 < two.0 && one.1 < two.1));
        true
    }

    /// Adds each of the other's, from `floor` at the earliest. Tells whether any was new.
    fn merge(&mut self, other: &Self, floor: Time, spare: Duration) -> bool {
        other.0.iter().filter(|(from, until)| self.add(floor.max(*from), *until, spare)).count() > 0
    }

    fn release(&mut self, time: Time) {
        self.0.retain(|(_, until)| *until > time);
    }
}

/// How far something that is worked through in order of time has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Front {
    /// Everything from before this is done.
    pub through: Time,
    /// Parts that were lately seen to be behind. The clock releases these.
    #[serde(default, skip_serializing_if = "Holds::is_empty")]
    pub holds: Holds,
}

impl Front {
    fn absorb(&mut self, report: &Self, now: Time, spare: Duration) -> bool {
        self.holds.release(now);
        let is_news = self.holds.merge(&report.holds, self.through, spare);
        self.through = self.through.max(self.holds.earliest(report.through));
        is_news
    }
}

/// How far a table's indexes have come. One process's report has the same form.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Watermark {
    /// Every shard's records, by the time of their changes.
    pub stream: Front,
    /// The work queue's messages, by the time at which they fell due.
    pub queue: Front,
    /// By index: writes that were left to a note. The queue's front releases these.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub owed: BTreeMap<String, Holds>,
    /// Where the stream's front stood lately, until the queue has been read past any loss that Lambda then reported.
    #[serde(default)]
    passed: Holds,
    /// When the indexes were last marked stale because the stream's front was too old.
    #[serde(default)]
    pub written_off: Time,
}

impl Watermark {
    /// With nothing outstanding from before this time.
    pub fn starting_at(time: Time) -> Self {
        let front = Front { through: time, holds: Holds::default() };
        Self { stream: front.clone(), queue: front, ..Self::default() }
    }

    /// The time before which, to the best of our knowledge, every change has reached the index.
    pub fn applied_through(&self, index: &str) -> Time {
        self.owed.get(index).map_or(self.stream.through, |holds| holds.earliest(self.stream.through))
    }

    /// The time before which records were applied, and not passed over because Lambda had discarded them.
    pub fn delivered_through(&self) -> Time {
        self.passed.earliest(self.stream.through)
    }

    /// Merges a report in. Tells whether it had a hold that was not yet in force.
    pub fn absorb(&mut self, report: &Self, now: Time, spare: Duration) -> bool {
        let mut is_news = false;
        for (index, holds) in &report.owed {
            let floor = self.applied_through(index);
            is_news |= self.owed.entry(index.clone()).or_default().merge(holds, floor, spare);
        }
        self.passed.add(self.stream.through, now + DISCARD_REPORT_TIME, DISCARD_REPORT_TIME);
        is_news |= self.stream.absorb(&report.stream, now, spare);
        is_news |= self.queue.absorb(&report.queue, now, spare);
        self.passed.release(self.queue.through);
        self.owed.values_mut().for_each(|holds| holds.release(self.queue.through));
        self.owed.retain(|_, holds| !holds.is_empty());
        is_news
    }

    /// Forgets the holds of a report that has been absorbed, but for those that it has gained since.
    pub fn forget(&mut self, absorbed: &Self) {
        let forget = |own: &mut Holds, absorbed: &Holds| own.0.retain(|hold| !absorbed.0.contains(hold));
        forget(&mut self.stream.holds, &absorbed.stream.holds);
        forget(&mut self.queue.holds, &absorbed.queue.holds);
        for (index, holds) in &absorbed.owed {
            self.owed.entry(index.clone()).and_modify(|own| forget(own, holds));
        }
        self.owed.retain(|_, holds| !holds.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_never_moves_back_never_passes_a_hold_and_is_released_in_the_end(
            reports in prop::collection::vec((0..40_u64, 0..40_u64, prop::option::of((0..60_u64, 1..90_u64))), 1..60),
        ) {
            let (mut stored, mut in_force, spare) = (Watermark::starting_at(Time(0)), Vec::new(), Duration::from_millis(3));
            for (step, (stream_lag, queue_lag, hold)) in (0..).zip(reports) {
                let (now, before, mut report) = (100 + step * 10, stored.applied_through("It"), Watermark::default());
                (report.stream.through, report.queue.through) = (Time(now - stream_lag), Time(now - queue_lag));
                if let Some((age, delay)) = hold {
                    report.owed.entry("It".into()).or_default().add(Time(now - age), Time(now + delay), Duration::ZERO);
                    in_force.push((before.max(Time(now - age)), Time(now + delay)));
                }
                stored.absorb(&report, Time(now), spare);
                in_force.retain(|(_, until)| *until > stored.queue.through);
                let after = stored.applied_through("It");
                prop_assert!(before <= after && in_force.iter().all(|(from, _)| after <= *from));
            }
            stored.absorb(&Watermark::starting_at(Time(9000)), Time(9000), spare);
            prop_assert_eq!(stored.applied_through("It"), Time(9000));
        }
    }
}
