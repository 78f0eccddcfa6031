//! Measures xgsi beside its peers, and prints the tables of `docs/performance.md`. `bench/run` sets it up.

mod backfill;
mod bill;
mod query;
mod report;
mod rig;
mod shapes;
mod start;
mod stream;
mod tls;
mod usage;
mod workload;

#[tokio::main]
async fn main() {
    let (chosen, mut chart) = (Vec::from_iter(std::env::args().skip(1)), report::Chart::default());
    let wants = |section: &str| chosen.is_empty() || chosen.iter().any(|it| it == section);
    if wants("stream") {
        stream::run(&mut chart).await;
    }
    if wants("start") {
        start::run(&mut chart).await;
    }
    if wants("backfill") {
        backfill::beside_peers(&mut chart).await;
    }
    if wants("query") {
        query::run().await;
    }
    if wants("bill") {
        rig::in_simulation(bill::run);
    }
    if wants("shapes") {
        shapes::run().await;
    }
    if wants("scale") {
        backfill::at_scale().await;
    }
    if ["stream", "start", "backfill"].into_iter().all(wants) {
        std::fs::write("docs/performance.svg", chart.svg()).expect("the chart is written");
    }
}
