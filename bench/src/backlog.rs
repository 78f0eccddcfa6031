//! One `xgsi run` on a busy table: while an index is added, and after an outage.

use std::time::{Duration, Instant};

use xgsi_tests::{
    cloud::BASE,
    sandbox::{Ran, Sandbox},
};

use crate::{
    report::{GOALS, header, row},
    traffic::{KINDS, Traffic},
    workload::INDEX,
};

const RATE: usize = 1500;
/// Seconds of true lag under which a backlog is cleared.
const CAUGHT_UP: f64 = 1.0;

/// The worst true lag from the start of `apply` to its end.
async fn while_building() -> f64 {
    let mut traffic = Traffic::new(20_000, RATE).await;
    let (_runner, sandbox) = (traffic.rig.warm_runner().await, Sandbox::on(&traffic.rig.url, BASE));
    let file = format!("table = '{BASE}'\n{INDEX}[index.Other]\npartition = '{{email}}'\nprojection = 'all'\n");
    std::fs::write(sandbox.folder.path().join("xgsi.toml"), file).expect("it is written");
    let (mut apply, mut worst) = (sandbox.command("apply --yes"), 0.0_f64);
    let watch = async {
        loop {
            worst = worst.max(traffic.tick().await);
        }
    };
    tokio::select! {
        ran = Ran::of(&mut apply) => drop(ran.exits(0)),
        () = watch => {}
    }
    worst
}

/// Seconds from the runner's start until it has caught up. The writes go on meanwhile.
async fn clearing() -> f64 {
    let mut traffic = Traffic::new(100_000, RATE).await;
    traffic.back_date(Duration::from_mins(10));
    let (_runner, began) = (traffic.rig.runner(), Instant::now());
    while traffic.tick().await > CAUGHT_UP {}
    began.elapsed().as_secs_f64()
}

pub async fn run() {
    header(&format!("One `xgsi run`, at 1,500 writes a second ({KINDS})"), GOALS);
    row("Worst true lag of an index while another is built on 20,000 items (s)", &[while_building().await, 2.0, 0.5]);
    row("Time to clear ten minutes of backlog (s)", &[clearing().await, 90.0, 30.0]);
}
