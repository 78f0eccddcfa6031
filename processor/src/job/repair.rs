//! Mends a page's wrong rows as a recheck does: note, then write. One that was only in passing comes to no harm, so
//! nothing is watched.

use itertools::Itertools;
use xgsi_core::{catalog::Catalog, fault::Fault};
use xgsi_shared::internal::Deadline;

use super::{
    find::Wrong,
    model::Tally,
    worker::{Page, Worker, out_of_time},
};
use crate::maintain::PendingWrite;

pub(super) async fn repair(
    worker: &Worker<'_>,
    catalog: &Catalog,
    number: u32,
    page: &mut Page,
    cutoff: Deadline,
) -> Result<(), Fault> {
    let act =
        async |wrong: Vec<Wrong>, tally: &mut Tally| mend(worker, catalog, wrong, tally, cutoff).await.map(|()| true);
    worker.find_wrong(catalog, number, page, cutoff, act).await
}

/// Fails unless every row is written, so that its page is done again.
pub(super) async fn mend(
    worker: &Worker<'_>,
    catalog: &Catalog,
    wrong: Vec<Wrong<'_>>,
    tally: &mut Tally,
    cutoff: Deadline,
) -> Result<(), Fault> {
    for (id, rows) in wrong.iter().into_group_map_by(|row| &row.target.index.id) {
        let findings = tally.findings.entry(id.to_string()).or_default();
        rows.iter().for_each(|row| findings.count(row.drift, &row.target.note(), true));
    }
    let targets = wrong.into_iter().map(|row| row.target).collect();
    let writes = worker.writer.write_after_noting(catalog, targets, std::iter::empty(), cutoff).await?;
    worker.writer.finish(&writes).await?;
    if !writes.iter().all(PendingWrite::is_written) {
        worker.writes.slow_down();
        return Err(out_of_time(None));
    }
    tally.write_units += writes.iter().map(PendingWrite::units).sum::<f64>();
    Ok(())
}
