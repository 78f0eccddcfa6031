//! What both hosts do with a batch of records, and the parts that it takes.

use std::{rc::Rc, time::Duration};

use xgsi_core::{
    catalog::{Catalog, Cause},
    fault::Fault,
    time::Time,
};
use xgsi_shared::internal::Deadline;

use crate::{
    aws::{Rate, Record, Services, Store, Streams},
    health::{Host, Losses, Reporter, Survey},
    job::Jobs,
    maintain::{Activity, Applier, Batch, Rechecker, Writer},
    queue::{Queue, Route},
};

/// Keeps the indexes of one table. The guarantee rests on nothing that it remembers.
pub struct Processor {
    pub store: Store,
    pub activity: Rc<Activity>,
    pub(super) queue: Queue,
    pub(super) writer: Rc<Writer>,
    applier: Applier,
    pub(super) rechecker: Rechecker,
    pub(super) losses: Losses,
    pub(super) reporter: Reporter,
    pub(super) jobs: Rc<Jobs>,
    /// A function's alone, since a runner reads the stream anyway.
    pub(super) survey: Option<Survey>,
}

impl Processor {
    /// Without the URL of a `queue`, its messages are rows in the control table.
    pub(super) fn new(
        services: &Services,
        table: &str,
        host: Host,
        queue: Option<String>,
        read_cap: Option<Rate>,
    ) -> Self {
        let store = Store::new(&services.dynamo, table);
        let activity = Rc::new(Activity::default());
        let reporter = Reporter::new(&store, &activity, host, queue.clone());
        let queue = Queue::new(&store, &services.sqs, queue.map_or(Route::Rows, Route::Sqs));
        let writer = Rc::new(Writer::new(&store, &queue, &activity, host == Host::Lambda));
        Self {
            applier: Applier::new(&writer),
            rechecker: Rechecker::new(&writer, read_cap),
            survey: (host == Host::Lambda)
                .then(|| Survey { store: store.clone(), streams: Streams::new(&services.streams) }),
            losses: Losses { store: store.clone(), host: Some(host) },
            jobs: Rc::new(Jobs::new(&store, &queue, &writer)),
            store,
            activity,
            queue,
            writer,
            reporter,
        }
    }

    /// Applies records, and gives how many of the first may be acknowledged; see [`Applier::apply`].
    pub async fn apply_records(&self, records: &[Record], cutoff: Deadline) -> Result<usize, Fault> {
        let catalog = self.store.catalog.get().await?;
        if records.is_empty() {
            return Ok(0);
        }
        let Some(source) = &catalog.source else {
            return self.losses.record_drop(&catalog).await.map(|()| records.len());
        };
        self.losses.mark_unreadable(&catalog).await?;
        let batch = Batch::new(&self.store.control, &source.key_schema, records).await?;
        self.activity.table(|counts| counts.unreadable_records += batch.damaged().len() as u64);
        if !batch.lost.is_empty() {
            let times: Option<Vec<Time>> = batch.lost.iter().copied().collect();
            self.losses.mark_stale(Cause::RecordsUnreadable, times.and_then(|it| it.into_iter().max())).await?;
        }
        // Lambda may be further on with other shards, and their progress must not pass this batch.
        let oldest = batch.oldest().filter(|_| self.survey.is_some());
        if let Some(oldest) = oldest.filter(|oldest| catalog.is_behind(*oldest, self.store.now())) {
            self.hold_stream(&catalog, oldest);
            self.reporter.report(&catalog, false).await;
        }
        let (applied, ()) = futures::join!(self.applier.apply(&catalog, &batch, cutoff), self.reporter.beat(&catalog));
        let (done, left) = records.split_at(*applied.as_ref().unwrap_or(&0));
        let newest = done.iter().filter_map(|record| record.at).max().unwrap_or_default().min(self.store.now());
        self.reporter.read_at.update(|before| before.max(newest));
        if let Some(oldest) = oldest.filter(|_| !left.is_empty()) {
            self.hold_stream(&catalog, oldest);
        }
        let (watermark, now) = (self.reporter.report(&catalog, false).await, self.store.now());
        for id in catalog.maintained().map(|live| &live.index.id) {
            let lag_ms = now.since(watermark.applied_through(&id.index)).as_millis() as u64;
            self.activity.count(id, |counts| counts.lag_ms = counts.lag_ms.max(Some(lag_ms)));
        }
        // A survey would take the newest record for undelivered, so Lambda is asked to bring that one again.
        let kept_back = usize::from(self.survey.is_some() && self.reporter.owes_progress.get() && left.is_empty());
        applied.map(|done| done - kept_back)
    }

    fn hold_stream(&self, catalog: &Catalog, from: Time) {
        self.activity.report.borrow_mut().stream.holds.add(from, self.store.now() + hold_time(catalog), Duration::ZERO);
    }
}

/// Within this time, a shard or a queue that is behind is taken to be heard from again.
pub(super) fn hold_time(catalog: &Catalog) -> Duration {
    catalog.window().max(Duration::from_secs(8))
}
