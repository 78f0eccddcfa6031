//! What people do to indexes: plan, apply, activate, drop, inspect and watch them.
//!
//! Any command can be killed and run again, or run by two people at once. None changes the base table's settings, and
//! none deletes a table whose tags do not show that xgsi made it.

mod apply;
mod bill;
mod costs;
mod estimate;
mod generations;
mod inspect;
mod leftovers;
mod plan;
mod sample;
mod status;
mod steps;
mod tables;
mod traffic;
mod trouble;
mod warnings;

use std::rc::Rc;

use xgsi_core::fault::Fault;

use self::{
    apply::Publisher, generations::Generations, inspect::Inspector, leftovers::Leftover, plan::Planner,
    tables::OwnTables,
};
pub use self::{
    bill::{Bill, Usage},
    costs::{Price, QUEUE_PRICE, READ_PRICE, WRITE_PRICE},
    estimate::{Costs, Estimate, Sample},
    inspect::IndexView,
    plan::Plan,
    sample::SAMPLE_ITEMS,
    status::{JobStatus, Observer, Status},
    steps::{Action, Step},
    traffic::Traffic,
    warnings::warnings,
};
use crate::{
    aws::{Services, Store, Streams},
    health::Losses,
    job::Jobs,
    maintain::{Activity, Comparer, Writer},
    queue::{Queue, Route},
};

/// The parts that commands use. It reads no stream, and does not count as a processor.
pub struct Operator {
    pub store: Store,
    pub queue: Queue,
    pub losses: Losses,
    pub jobs: Rc<Jobs>,
    pub tables: OwnTables,
    pub generations: Generations,
    pub planner: Planner,
    pub publisher: Publisher,
    pub inspector: Inspector,
}

impl Operator {
    pub fn new(services: &Services, table: &str) -> Self {
        let store = Store::new(&services.dynamo, table);
        let queue = Queue::new(&store, &services.sqs, Route::Recorded);
        let writer = Rc::new(Writer::new(&store, &queue, &Rc::new(Activity::default()), false));
        let jobs = Rc::new(Jobs::new(&store, &queue, &writer));
        let (losses, tables) = (Losses { store: store.clone(), host: None }, OwnTables { store: store.clone() });
        let generations = Generations { store: store.clone(), tables: tables.clone() };
        let publisher = Publisher {
            store: store.clone(),
            queue: queue.clone(),
            losses: losses.clone(),
            jobs: jobs.clone(),
            tables: tables.clone(),
            generations: generations.clone(),
        };
        let planner = Planner { store: store.clone(), streams: Streams::new(&services.streams) };
        let inspector = Inspector { store: store.clone(), comparer: Comparer { store: store.clone() } };
        Self { store, queue, losses, jobs, tables, generations, planner, publisher, inspector }
    }

    /// [`Observer::status`], with the leftover tables, which a processor may not list.
    pub async fn status(&self, violation_limit: usize) -> Result<Status, Fault> {
        let mut status =
            Observer { store: self.store.clone(), jobs: self.jobs.clone() }.status(violation_limit).await?;
        status.leftovers = self.tables.leftovers(&*self.store.catalog.get().await?).await?;
        status.trouble.extend(status.leftovers.iter().map(Leftover::describe));
        Ok(status)
    }
}
