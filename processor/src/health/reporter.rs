//! Stores what a processor knows: its heartbeat, and its part of the watermark.
//!
//! A new hold is stored at once. Progress is stored once an interval, so no record has been handed to any processor
//! whose time is more than that past `Source::read_at`.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use xgsi_core::{
    catalog::{Catalog, Front, INDEXES, SOURCE, Source, Watermark},
    definition::Features,
    time::Time,
};

use super::{
    heartbeat::{Heartbeat, Host, PROCESSORS, RUNNER_INTERVAL},
    losses::Losses,
};
use crate::{
    aws::{Store, log_fault},
    maintain::Activity,
    times::{SCHEDULE, TOUCH_INTERVAL},
};

/// Reporting must not hold up a shard.
const REPORT_TIME: Duration = Duration::from_secs(2);

pub struct Reporter {
    store: Store,
    losses: Losses,
    activity: Rc<Activity>,
    host: Host,
    id: String,
    /// Its own SQS queue.
    queue: Option<String>,
    /// When a message last came from there.
    pub queue_at: Cell<Time>,
    /// The time of the newest record that it has applied.
    pub read_at: Cell<Time>,
    /// What its last survey found waiting, until that is stored.
    pub waiting: Cell<Option<Option<Time>>>,
    /// Whether its last report failed, and left `Source::read_at` more than an interval behind its own.
    pub owes_progress: Cell<bool>,
    heartbeat: RefCell<Heartbeat>,
    /// The row as this process last saw it, and when. Locked while it is written, so that shards share a write.
    stored: tokio::sync::Mutex<Option<(Time, Source)>>,
}

impl Reporter {
    pub fn new(store: &Store, activity: &Rc<Activity>, host: Host, queue: Option<String>) -> Self {
        Self {
            store: store.clone(),
            losses: Losses { store: store.clone(), host: Some(host) },
            activity: activity.clone(),
            host,
            id: format!("{:016x}", store.clock().random()),
            queue,
            queue_at: Cell::default(),
            read_at: Cell::default(),
            waiting: Cell::default(),
            owes_progress: Cell::default(),
            heartbeat: RefCell::new(Heartbeat { features: Features::known(), ..Heartbeat::default() }),
            stored: tokio::sync::Mutex::default(),
        }
    }

    /// Records the stream that it reads.
    pub fn set_stream(&self, stream: Option<&str>) {
        self.heartbeat.borrow_mut().stream = stream.map(str::to_owned);
    }

    /// Whether that is the table's present stream, as far as it can tell.
    pub fn reads(&self, source: &Source) -> bool {
        self.heartbeat.borrow().reads(source)
    }

    fn interval(&self, catalog: &Catalog) -> Duration {
        if self.host == Host::Runner { catalog.window().min(RUNNER_INTERVAL) } else { catalog.window() }
    }

    /// Writes the heartbeat, if one is due. A failure is only logged.
    pub async fn beat(&self, catalog: &Catalog) {
        let Some(heartbeat) = catalog.source.as_ref().and_then(|_| self.due_heartbeat(catalog)) else { return };
        let put = self.store.control.put(PROCESSORS, &self.id, &heartbeat);
        if let Ok(Err(fault)) = tokio::time::timeout(REPORT_TIME, put).await {
            log_fault("write a heartbeat", &fault);
        }
    }

    /// Makes the next [`Reporter::beat`] write, however recent the last was.
    pub fn hurry_beat(&self) {
        self.heartbeat.borrow_mut().knows.clear();
    }

    fn due_heartbeat(&self, catalog: &Catalog) -> Option<Heartbeat> {
        let interval = if self.host == Host::Runner { self.interval(catalog) } else { SCHEDULE / 2 };
        let (mut heartbeat, now) = (self.heartbeat.borrow_mut(), self.store.now());
        let (elapsed, knows) = (now.since(heartbeat.at), || catalog.maintained().map(|live| &live.index.id));
        if elapsed >= interval {
            heartbeat.demand = (self.activity.demand.take() as f64 / elapsed.as_secs_f64()) as u64;
        } else if heartbeat.knows.iter().eq(knows()) {
            return None;
        }
        heartbeat.caught_up_at = (self.host == Host::Runner).then(|| self.activity.report.borrow().stream.through);
        (heartbeat.at, heartbeat.knows) = (now, knows().cloned().collect());
        Some(heartbeat.clone())
    }

    /// Stores this process's part of the watermark if that is due, or if `is_urgent` and it has any news.
    /// Gives the watermark as far as it knows. A failure is only logged, and the next call tries again.
    pub async fn report(&self, catalog: &Catalog, is_urgent: bool) -> Watermark {
        let Some(cached) = &catalog.source else { return Watermark::default() };
        let mut stored = self.stored.lock().await;
        let (_, known) = match &mut *stored {
            Some(own) if own.0 >= catalog.read_at => own,
            older => older.insert((catalog.read_at, cached.clone())),
        };
        let (report, interval) = (self.activity.report.borrow().clone(), self.interval(catalog));
        let merge =
            |source: &Source| self.merge(source, &report, if is_urgent { Duration::ZERO } else { interval }, catalog);
        let (merged, is_due) = merge(known);
        self.owes_progress.set(merged.read_at.since(known.read_at) > interval);
        if !is_due {
            self.forget(&report);
            return merged.watermark();
        }
        let store = async {
            self.losses.check_silence(known).await?;
            if known.features != Features::known() {
                self.losses.check_features().await?;
            }
            let change = |source: Option<Source>| {
                let (merged, is_due) = merge(&source.filter(|it| !it.has_outrun_stream(self.store.now()))?);
                is_due.then_some(merged)
            };
            self.store.control.update(INDEXES, SOURCE, change).await
        };
        let outcome = tokio::time::timeout(REPORT_TIME, store).await;
        self.owes_progress.update(|owes| owes && !matches!(outcome, Ok(Ok(_))));
        match outcome {
            Ok(Ok(Some(source))) => {
                self.forget(&report);
                return stored.insert((self.store.now(), source)).1.watermark();
            }
            Ok(Err(fault)) => log_fault("store the watermark", &fault),
            _ => {}
        }
        merged.watermark()
    }

    fn forget(&self, stored: &Watermark) {
        self.activity.report.borrow_mut().forget(stored);
        self.waiting.take();
    }

    /// The row with this process's news in it, and whether that is worth a write.
    fn merge(&self, old: &Source, report: &Watermark, interval: Duration, catalog: &Catalog) -> (Source, bool) {
        let (mut new, mut report, now) = (old.clone(), report.clone(), self.store.now());
        new.features = Features::known();
        new.alive_at = old.alive_at.max(now);
        new.queue_at = old.queue_at.max(self.queue_at.get());
        if self.queue.is_some() && self.queue != old.queue {
            (new.queue, new.queue_at) = (self.queue.clone(), now);
        }
        if !self.reads(old) {
            report.stream = Front::default();
        } else {
            new.read_at = old.read_at.max(self.read_at.get());
            if self.host == Host::Lambda {
                // Lambda names no shard, so one shard's progress stands for all that have no hold.
                report.stream.through = report.stream.through.max(new.read_at);
            }
        }
        let before = old.watermark.clone().unwrap_or_else(|| {
            // The first release kept none, may have been behind, and stored `read_at` once a minute.
            new.read_at = new.read_at.max(now.min(old.read_at + TOUCH_INTERVAL));
            Watermark::starting_at(report.stream.holds.earliest(old.alive_at))
        });
        let mut after = before.clone();
        let has_new_hold = after.absorb(&report, now, catalog.window().max(RUNNER_INTERVAL));
        // A record's time is in whole seconds, and by another clock.
        let passed = after.stream.through - catalog.longest_window() - Duration::from_secs(1);
        new.unread_at = self.waiting.get().unwrap_or(old.unread_at).filter(|at| new.read_at < *at && passed <= *at);
        let is_due = has_new_hold
            || new.read_at.since(old.read_at) > interval
            || after.stream.through.since(before.stream.through) > interval
            || after.owed != before.owed
            || after.queue.holds.is_empty() != before.queue.holds.is_empty()
            || !after.queue.holds.is_empty() && after.queue.through.since(before.queue.through) > interval
            || new.alive_at.since(old.alive_at) > TOUCH_INTERVAL
            || new.queue_at.since(old.queue_at) > TOUCH_INTERVAL
            || after.queue.through.since(before.queue.through) > TOUCH_INTERVAL
            || (&new.queue, &new.features, new.unread_at) != (&old.queue, &old.features, old.unread_at);
        (Source { watermark: Some(after), ..new }, is_due)
    }
}
