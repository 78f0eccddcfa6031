//! What both hosts do with a batch of records, and the parts that it takes.

use std::rc::Rc;

use xgsi_core::{catalog::Cause, fault::Fault, time::Time};
use xgsi_shared::internal::Deadline;

use crate::{
    aws::{Pacer, Rate, Record, Services, Store},
    health::{Host, Losses, Reporter},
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
    pub(super) rechecker: Rc<Rechecker>,
    pub(super) losses: Losses,
    pub(super) reporter: Reporter,
    pub(super) jobs: Rc<Jobs>,
}

impl Processor {
    /// Without the URL of a `queue`, its messages are rows in the control table.
    pub(super) fn new(services: &Services, table: &str, host: Host, queue: Option<String>, base_reads: Rate) -> Self {
        let store = Store::new(&services.dynamo, table);
        let (activity, base_reads) = (Rc::new(Activity::new(&store)), Rc::new(Pacer::new(base_reads.0)));
        let reporter = Reporter::new(&store, &activity, host, queue.clone());
        let queue = Queue::new(&store, &services.sqs, queue.map_or(Route::Rows, Route::Sqs));
        let writer = Rc::new(Writer::new(&store, &queue, &activity, host == Host::Lambda));
        let rechecker = Rc::new(Rechecker::new(&writer, &base_reads));
        Self {
            applier: Applier::new(&writer, &base_reads),
            losses: Losses { store: store.clone(), host: Some(host) },
            jobs: Rc::new(Jobs::new(&store, &queue, &writer, &rechecker)),
            store,
            activity,
            queue,
            writer,
            rechecker,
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
        self.activity.saw_records(&catalog, records.iter().filter_map(|record| record.at).min());
        let (applied, ()) = futures::join!(self.applier.apply(&catalog, &batch, cutoff), self.reporter.beat(&catalog));
        self.reporter.beat(&catalog).await;
        applied
    }
}
