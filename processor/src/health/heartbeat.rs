//! How a processor shows that it is alive, what it knows, and how far behind it is.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use xgsi_core::{
    IndexId,
    catalog::{Catalog, Source},
    control::Body,
    definition::Features,
    fault::Fault,
    time::Time,
};
use xgsi_shared::internal::Control;

use crate::{
    aws::Store,
    maintain::Behind,
    times::{HOUR, SCHEDULE},
};

/// The control table's partition with one row for each process.
pub(crate) const PROCESSORS: &str = "processor";
/// `xgsi status --wait` waits for a runner's next beat.
pub(super) const RUNNER_INTERVAL: Duration = Duration::from_secs(3);

/// What runs a processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Host {
    /// Lambda hands it records and messages.
    Lambda,
    /// `xgsi run`, which reads the stream itself.
    Runner,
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
pub fn stream_label(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap_or(arn)
}

impl Heartbeat {
    pub fn host(&self) -> Host {
        if self.caught_up_at.is_some() { Host::Runner } else { Host::Lambda }
    }

    /// Whether its processor is alive. This alone decides it. An idle function runs only on its schedule.
    pub fn is_alive(&self, catalog: &Catalog, now: Time) -> bool {
        self.is_recent(catalog, now) || self.host() == Host::Lambda && now.since(self.at) < SCHEDULE * 3
    }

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

/// Every process's latest heartbeat.
pub async fn heartbeats(control: &Control) -> Result<Vec<Heartbeat>, Fault> {
    Ok(control.list(PROCESSORS).await?.into_iter().map(|row| row.body).collect())
}

pub async fn forget_dead_processes(store: &Store) -> Result<(), Fault> {
    let rows = store.control.list::<Heartbeat>(PROCESSORS).await?;
    for row in rows.iter().filter(|row| store.now().since(row.body.at) > HOUR / 2).take(100) {
        store.control.delete(PROCESSORS, &row.name).await?;
    }
    Ok(())
}
