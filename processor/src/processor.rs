//! One process's view of one table. Its methods are spread over the modules that own each job.

use std::time::Duration;

use parking_lot::Mutex;
use xgsi_shared::{
    catalog::CatalogCache,
    clock::{Clock, Time},
    control::Control,
};

use crate::{
    Services,
    heartbeat::Pulse,
    metrics::Metrics,
    pacer::Pacer,
    protocol::{Renoted, Replays, Troubles, Unsent},
};

/// Read units a second that one process may take from the base table for doubted records and rechecks.
pub const DEFAULT_BASE_READS: f64 = 1000.0;

/// What a process is there for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// Lambda hands it records and messages.
    Lambda {
        /// The work queue's URL. Without one, notes are rows in the control table.
        queue: Option<String>,
        /// The dead-letter queue's URL.
        dead_letters: Option<String>,
        /// The ARN of the stream that it is mapped to.
        stream: Option<String>,
    },
    /// It reads the stream itself.
    Runner,
    /// It carries out a command, and does not count as a live processor.
    Operator,
}

/// Keeps the indexes of one table. The guarantee rests on nothing that it remembers.
pub struct Processor {
    pub control: Control,
    pub catalog: CatalogCache,
    pub metrics: Metrics,
    pub(crate) services: Services,
    pub(crate) role: Role,
    pub(crate) base_reads: Pacer,
    pub(crate) replays: Replays,
    pub(crate) renoted: Renoted,
    pub(crate) troubles: Troubles,
    pub(crate) unsent: Unsent,
    pub(crate) pulse: Mutex<Pulse>,
}

impl Processor {
    pub fn new(services: Services, table: &str, role: Role) -> Self {
        let control = Control::new(services.dynamo.clone(), table);
        Self {
            catalog: CatalogCache::new(control.clone()),
            metrics: Metrics::default(),
            base_reads: Pacer::new(Some(DEFAULT_BASE_READS)),
            replays: Replays::default(),
            renoted: Renoted::default(),
            troubles: Troubles::default(),
            unsent: Unsent::default(),
            pulse: Mutex::new(Pulse::new(&*control.api.clock, &role)),
            control,
            services,
            role,
        }
    }

    /// Replaces [`DEFAULT_BASE_READS`]; `None` lifts the cap.
    pub fn with_base_reads(self, units: Option<f64>) -> Self {
        Self { base_reads: Pacer::new(units), ..self }
    }

    pub fn clock(&self) -> &dyn Clock {
        &*self.control.api.clock
    }

    pub fn now(&self) -> Time {
        self.clock().now()
    }

    pub(crate) async fn sleep_until(&self, time: Time) {
        while self.now() < time {
            tokio::time::sleep(time.since(self.now()).max(Duration::from_millis(1))).await;
        }
    }
}
