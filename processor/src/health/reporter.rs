//! Writes a processor's heartbeat, and renews the catalog's signs of life.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use xgsi_core::{
    catalog::{Catalog, Source},
    definition::Features,
    fault::Fault,
    time::Time,
};

use super::{
    heartbeat::{Heartbeat, Host, PROCESSORS, RUNNER_INTERVAL},
    losses::Losses,
};
use crate::{
    aws::{Store, log_fault},
    maintain::Activity,
    times::TOUCH_INTERVAL,
};

/// A heartbeat must not hold up a shard.
const BEAT_TIME: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Reported {
    heartbeat: Heartbeat,
    touched_at: Time,
    /// The time of reading that the last touch carried.
    read_at: Time,
}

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
    reported: RefCell<Reported>,
}

impl Reporter {
    pub fn new(store: &Store, activity: &Rc<Activity>, host: Host, queue: Option<String>) -> Self {
        let caught_up_at = (host == Host::Runner).then_some(Time(0));
        let heartbeat = Heartbeat { features: Features::known(), caught_up_at, ..Heartbeat::default() };
        Self {
            store: store.clone(),
            losses: Losses { store: store.clone(), host: Some(host) },
            activity: activity.clone(),
            host,
            id: format!("{:016x}", store.clock().random()),
            queue,
            queue_at: Cell::default(),
            reported: RefCell::new(Reported { heartbeat, ..Reported::default() }),
        }
    }

    /// Records the stream that it reads.
    pub fn set_stream(&self, stream: Option<&str>) {
        self.reported.borrow_mut().heartbeat.stream = stream.map(str::to_owned);
    }

    /// Records, for a runner, the time before which it has applied every record.
    pub fn set_caught_up(&self, at: Time) {
        self.reported.borrow_mut().heartbeat.caught_up_at = Some(at);
    }

    /// Makes the next [`Reporter::beat`] write, however recent the last was.
    pub fn hurry(&self) {
        self.activity.lag.borrow_mut().is_news = true;
    }

    /// Writes whatever is due. A failure is only logged.
    pub async fn beat(&self, catalog: &Catalog) {
        let Some(source) = &catalog.source else { return };
        let (heartbeat, is_touch_due) = (self.due_heartbeat(catalog), self.take_touch(catalog, source));
        let write = async {
            if is_touch_due {
                self.touch(source).await?;
            }
            match heartbeat {
                Some(heartbeat) => self.store.control.put(PROCESSORS, &self.id, &heartbeat).await,
                None => Ok(()),
            }
        };
        if let Ok(Err(fault)) = tokio::time::timeout(BEAT_TIME, write).await {
            log_fault("write a heartbeat", &fault);
        }
    }

    fn due_heartbeat(&self, catalog: &Catalog) -> Option<Heartbeat> {
        let interval = if self.host == Host::Runner { catalog.window().min(RUNNER_INTERVAL) } else { catalog.window() };
        let (heartbeat, now) = (&mut self.reported.borrow_mut().heartbeat, self.store.now());
        let (mut lag, knows) = (self.activity.lag.borrow_mut(), || catalog.maintained().map(|live| &live.index.id));
        if !lag.is_news && now.since(heartbeat.at) < interval && heartbeat.knows.iter().eq(knows()) {
            return None;
        }
        lag.is_news = false;
        lag.behind.retain(|_, behind| now < behind.until);
        (heartbeat.at, heartbeat.knows, heartbeat.behind) = (now, knows().cloned().collect(), lag.behind.clone());
        heartbeat.lag_ms = if now.since(lag.read_at) > interval { 0 } else { lag.lag_ms };
        Some(heartbeat.clone())
    }

    /// Whether the signs of life are to be renewed now.
    fn take_touch(&self, catalog: &Catalog, source: &Source) -> bool {
        let (mut reported, now, read_at) =
            (self.reported.borrow_mut(), self.store.now(), self.activity.lag.borrow().read_at);
        let is_overdue = now.since(source.alive_at.max(reported.touched_at)) > TOUCH_INTERVAL
            || read_at > source.read_at.max(reported.read_at) + TOUCH_INTERVAL;
        let is_outdated = read_at > source.read_at + TOUCH_INTERVAL
            || self.queue_at.get() > source.queue_at + TOUCH_INTERVAL
            || self.queue.is_some() && self.queue != source.queue
            || source.features != reported.heartbeat.features;
        let is_due = is_overdue || is_outdated && now.since(reported.touched_at) >= catalog.window();
        if is_due {
            (reported.touched_at, reported.read_at) = (now, read_at);
        }
        is_due
    }

    async fn touch(&self, source: &Source) -> Result<(), Fault> {
        self.losses.check_silence(source).await?;
        self.losses.mark_passed_over(&source.features, Time(u64::MAX)).await?;
        let (now, read_at) = (self.store.now(), self.activity.lag.borrow().read_at);
        let renew = |source: &mut Source| {
            source.features = Features::known();
            source.alive_at = source.alive_at.max(now);
            source.read_at = source.read_at.max(read_at);
            source.queue_at = source.queue_at.max(self.queue_at.get());
            if self.queue.is_some() && self.queue != source.queue {
                (source.queue, source.queue_at) = (self.queue.clone(), now);
            }
        };
        self.losses.change_source(renew).await
    }
}
