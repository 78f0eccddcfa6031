//! How a processor shows that it is alive, what it knows, and how far behind it is.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use xgsi_shared::{
    IndexId,
    api::Fault,
    catalog::{Catalog, Source},
    clock::{Clock, Time},
    control::Body,
    definition::Features,
};

use crate::{
    Processor, Role, log_fault,
    times::{HOUR, TOUCH_INTERVAL},
};

/// The control table's partition with one row for each process.
pub(crate) const PROCESSORS: &str = "processor";
/// A heartbeat must not hold up a shard.
const BEAT_TIME: Duration = Duration::from_secs(2);
/// `xgsi status --wait` waits for a runner's next beat.
const RUNNER_INTERVAL: Duration = Duration::from_secs(3);

/// Writes that were given up, and are waiting on the queue.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Behind {
    /// When the oldest was given up.
    pub since: Time,
    /// When the last is due to have been tried again.
    pub until: Time,
}

/// One process's report.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Heartbeat {
    pub at: Time,
    /// The generations that it keeps up.
    pub knows: BTreeSet<IndexId>,
    /// The stream that it reads, if it can tell.
    pub stream: Option<String>,
    /// The age of the oldest record in its latest batch.
    pub lag_ms: u64,
    /// For a process that reads the stream itself: every change before this has been applied.
    pub caught_up_at: Option<Time>,
    /// By index.
    pub behind: BTreeMap<String, Behind>,
    /// What it can read in a definition.
    #[serde(default)]
    pub features: Features,
}

impl Body for Heartbeat {}

/// Streams are told apart by label, since emulators vary the rest of the ARN.
pub(crate) fn stream_label(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap_or(arn)
}

impl Heartbeat {
    /// Whether it reads the table's present stream, as far as it can tell.
    pub fn reads(&self, source: &Source) -> bool {
        let Some(current) = &source.stream else { return false };
        self.stream.as_ref().is_none_or(|own| stream_label(own) == stream_label(current))
    }

    /// Whether its stream lag is still news.
    pub fn is_recent(&self, catalog: &Catalog, now: Time) -> bool {
        now.since(self.at) < catalog.window() * 2 + RUNNER_INTERVAL
    }

    /// How long a change has been waiting to reach the index, queued repairs included.
    pub fn lag(&self, catalog: &Catalog, index: &str, now: Time) -> Duration {
        let queued = self.behind.get(index).filter(|behind| now < behind.until).map(|behind| now.since(behind.since));
        let stream = self.is_recent(catalog, now).then(|| Duration::from_millis(self.lag_ms));
        queued.max(stream).unwrap_or_default()
    }
}

/// The heartbeat to come, and when things last happened.
#[derive(Default)]
pub(crate) struct Pulse {
    id: String,
    pub heartbeat: Heartbeat,
    /// Something has changed that should not wait for the next beat.
    urgent: bool,
    touched_at: Time,
    pub read_at: Time,
    pub queue_at: Time,
    pub drained_at: Time,
    /// The `read_at` that the last touch carried.
    told_read_at: Time,
    /// Iterators at the stream's ends, as of the watchdog's last round.
    pub watched: Vec<String>,
}

impl Pulse {
    pub fn new(clock: &dyn Clock, role: &Role) -> Self {
        let stream = if let Role::Lambda { stream, .. } = role { stream.clone() } else { None };
        let heartbeat = Heartbeat {
            stream,
            features: Features::known(),
            caught_up_at: (*role == Role::Runner).then_some(Time(0)),
            ..Heartbeat::default()
        };
        // With a queue, only `xgsi run` leaves rows to drain, and a look for them would slow each cold start.
        let drained_at = if matches!(role, Role::Lambda { queue: Some(_), .. }) { clock.now() } else { Time(0) };
        Self { id: format!("{:016x}", clock.random()), heartbeat, drained_at, ..Self::default() }
    }
}

impl Processor {
    /// Every process's latest report.
    pub async fn heartbeats(&self) -> Result<Vec<Heartbeat>, Fault> {
        Ok(self.control.list(PROCESSORS).await?.into_iter().map(|row| row.body).collect())
    }

    /// Records the arrival of a batch whose oldest record is from `oldest`.
    pub(crate) fn saw_records(&self, catalog: &Catalog, oldest: Option<Time>) {
        let (mut pulse, now) = (self.pulse.lock(), self.now());
        let lag_ms = oldest.map_or(0, |oldest| now.since(oldest).as_millis() as u64);
        (pulse.read_at, pulse.heartbeat.lag_ms) = (now, lag_ms);
        for live in catalog.maintained() {
            self.metrics.count(&live.index.id, |counts| counts.lag_ms = counts.lag_ms.max(Some(lag_ms)));
        }
    }

    /// Records that a write for the index was left to a note that is due after `delay`.
    pub(crate) fn fell_behind(&self, catalog: &Catalog, index: &IndexId, since: Option<Time>, delay: Duration) {
        let (mut pulse, now) = (self.pulse.lock(), self.now());
        let new = Behind { since: since.unwrap_or(now), until: now + delay + catalog.window() };
        let old = pulse.heartbeat.behind.get(&index.index).copied().filter(|old| now < old.until);
        let merged = old.map_or(new, |old| Behind { since: old.since.min(new.since), until: old.until.max(new.until) });
        pulse.urgent |= old.is_none_or(|old| merged.until > old.until + catalog.window());
        pulse.heartbeat.behind.insert(index.index.clone(), merged);
        let lag_ms = now.since(merged.since).as_millis() as u64;
        self.metrics.count(index, |counts| counts.lag_ms = counts.lag_ms.max(Some(lag_ms)));
    }

    /// Makes the next [`Processor::beat`] write, however recent the last was.
    pub(crate) fn hurry_beat(&self) {
        self.pulse.lock().urgent = true;
    }

    /// Writes this process's heartbeat, if one is due. A failure is only logged.
    pub(crate) async fn beat(&self, catalog: &Catalog) {
        let Some(source) = catalog.source.as_ref().filter(|_| self.role != Role::Operator) else { return };
        let interval = if self.role == Role::Runner { catalog.window().min(RUNNER_INTERVAL) } else { catalog.window() };
        let (beat, touch) = {
            let (mut pulse, now) = (self.pulse.lock(), self.now());
            let knows = || catalog.maintained().map(|live| &live.index.id);
            let is_due =
                pulse.urgent || now.since(pulse.heartbeat.at) >= interval || !pulse.heartbeat.knows.iter().eq(knows());
            let beat = is_due.then(|| {
                (pulse.urgent, pulse.heartbeat.at, pulse.heartbeat.knows) = (false, now, knows().cloned().collect());
                pulse.heartbeat.behind.retain(|_, behind| now < behind.until);
                if now.since(pulse.read_at) > interval {
                    pulse.heartbeat.lag_ms = 0;
                }
                (pulse.id.clone(), pulse.heartbeat.clone())
            });
            let is_news = |own: Time, stored: Time| own.since(stored.max(pulse.touched_at)) > TOUCH_INTERVAL;
            let has_new_queue = self.queue_url(catalog).is_some_and(|url| source.queue.as_deref() != Some(url));
            let touch = is_news(now, source.alive_at)
                || pulse.read_at > source.read_at.max(pulse.told_read_at) + TOUCH_INTERVAL
                || (pulse.read_at > source.read_at + TOUCH_INTERVAL
                    || pulse.queue_at > source.queue_at + TOUCH_INTERVAL
                    || has_new_queue
                    || source.features != pulse.heartbeat.features)
                    && now.since(pulse.touched_at) >= catalog.window();
            if touch {
                (pulse.touched_at, pulse.told_read_at) = (now, pulse.read_at);
            }
            (beat, touch)
        };
        let write = async {
            if touch {
                self.touch_source(source).await?;
            }
            match beat {
                Some((id, heartbeat)) => self.control.put(PROCESSORS, &id, &heartbeat).await,
                None => Ok(()),
            }
        };
        if let Ok(Err(fault)) = tokio::time::timeout(BEAT_TIME, write).await {
            log_fault("write a heartbeat", &fault);
        }
    }

    pub(crate) async fn forget_dead_processes(&self) -> Result<(), Fault> {
        let rows = self.control.list::<Heartbeat>(PROCESSORS).await?;
        for row in rows.iter().filter(|row| self.now().since(row.body.at) > HOUR / 2).take(100) {
            self.control.delete(PROCESSORS, &row.name).await?;
        }
        Ok(())
    }
}
