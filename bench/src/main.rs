//! Measures xgsi beside its peers, and prints the tables of `docs/performance.md`. `bench/run` sets it up.

mod backfill;
mod backlog;
mod bill;
mod clients;
mod conditions;
mod lag;
mod query;
mod report;
mod rig;
mod shapes;
mod start;
mod stream;
mod sustain;
mod tls;
mod totals;
mod traffic;
mod usage;
mod verify;
mod workload;

use std::time::Duration;

fn wants(section: &str) -> bool {
    std::env::args().len() == 1 || std::env::args().skip(1).any(|it| it == section)
}

/// Runs a section if it is wanted, for at most so many minutes.
async fn section(name: &str, minutes: u64, work: impl Future<Output = ()>) {
    if wants(name) && tokio::time::timeout(Duration::from_mins(minutes), Box::pin(work)).await.is_err() {
        panic!("gave up on the section `{name}`, which had not ended after {minutes} minutes");
    }
}

#[tokio::main]
async fn main() {
    let mut chart = report::Chart::default();
    section("stream", 20, stream::run(&mut chart)).await;
    section("start", 20, start::run(&mut chart)).await;
    section("backfill", 20, backfill::beside_peers(&mut chart)).await;
    section("query", 10, query::run()).await;
    section("clients", 10, clients::run()).await;
    section("conditions", 10, conditions::run()).await;
    section("totals", 15, async { rig::in_simulation(totals::run) }).await;
    section("bill", 10, async { rig::in_simulation(bill::run) }).await;
    section("shapes", 30, shapes::run()).await;
    section("scale", 10, backfill::at_scale()).await;
    section("lag", 3, lag::run()).await;
    section("lag", 3, verify::run()).await;
    section("backlog", 8, backlog::run()).await;
    section("sustain", sustain::minutes() + 2, sustain::run()).await;
    if ["stream", "start", "backfill"].into_iter().all(wants) {
        std::fs::write("docs/performance.svg", chart.svg()).expect("the chart is written");
    }
}
