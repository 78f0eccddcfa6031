//! How fast rechecks may read the base table. The cap follows the table, so that it neither starves the application
//! nor lets notes pile up.

use itertools::Itertools;
use xgsi_core::{
    catalog::{INDEXES, SOURCE, Source},
    fault::Fault,
    table::Table,
};

use super::heartbeat::heartbeats;
use crate::aws::Store;

/// What a new on-demand table serves, for one that does not say.
const FIRST_WARM_READS: f64 = 12_000.0;

/// Read units a second for all processes together, where `demand` is what the table's present changes will need.
fn total(table: &Table, demand: f64) -> f64 {
    match table.capacity()[0] {
        Some(provisioned) if !table.is_on_demand() => provisioned / 4.0,
        maximum => {
            let warm = table.warm_capacity()[0].unwrap_or(FIRST_WARM_READS);
            (warm / 2.0).max(demand * 1.5).min(maximum.map_or(f64::INFINITY, |maximum| maximum / 2.0))
        }
    }
}

/// Stores each process's share, where at most `workers` of the live ones recheck at once.
pub async fn update_read_cap(store: &Store, table: &Table, workers: usize) -> Result<(), Fault> {
    let (catalog, now) = (store.catalog.get().await?, store.now());
    let alive = heartbeats(&store.control).await?.into_iter().filter(|it| it.is_alive(&catalog, now)).collect_vec();
    let demand = alive.iter().map(|heartbeat| heartbeat.demand as f64).sum();
    let cap = (total(table, demand) as u64 / alive.len().clamp(1, workers.max(1)) as u64).max(1);
    // A small change is not worth a write.
    let is_outdated = |source: &Source| source.read_cap.is_none_or(|old| old.abs_diff(cap) > old / 10);
    if catalog.source.as_ref().is_some_and(is_outdated) {
        store.control.update(INDEXES, SOURCE, |source| Some(Source { read_cap: Some(cap), ..source? })).await?;
    }
    Ok(())
}
