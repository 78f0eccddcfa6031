//! How a processor shows that it is alive, and what it knows. It says nothing of lag: that is the watermark's.

use std::{collections::BTreeSet, time::Duration};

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
    times::{HOUR, SCHEDULE},
};

/// The control table's partition with one row for each process.
pub(crate) const PROCESSORS: &str = "processor";
/// How often a runner reports, at most. `xgsi status --wait` waits for the next report.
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
    /// Set by a runner alone: how far it has read.
    pub caught_up_at: Option<Time>,
    /// Read units a second that the rechecks of its recent records will need.
    #[serde(default)]
    pub demand: u64,
    /// Format 1 requires these two, and the watermark has taken their place.
    pub lag_ms: u64,
    pub behind: serde_json::Map<String, serde_json::Value>,
    /// What it can read in a definition.
    #[serde(default)]
    pub features: Features,
}

impl Body for Heartbeat {}

/// Streams are told apart by label, since emulators vary the rest of the ARN.
pub fn stream_label(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap_or(arn)
}

/// The name of the row that holds a place in one shard.
pub fn shard_row(stream: &str, shard: &str) -> String {
    format!("{}#{shard}", stream_label(stream))
}

impl Heartbeat {
    pub fn host(&self) -> Host {
        if self.caught_up_at.is_some() { Host::Runner } else { Host::Lambda }
    }

    /// Whether its processor is alive. This alone decides it. An idle function runs only on its schedule.
    pub fn is_alive(&self, catalog: &Catalog, now: Time) -> bool {
        now.since(self.at)
            < match self.host() {
                Host::Lambda => SCHEDULE * 3,
                Host::Runner => catalog.longest_window() * 2 + RUNNER_INTERVAL,
            }
    }

    /// Whether it reads the table's present stream, as far as it can tell.
    pub fn reads(&self, source: &Source) -> bool {
        let Some(current) = &source.stream else { return false };
        self.stream.as_ref().is_none_or(|own| stream_label(own) == stream_label(current))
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
