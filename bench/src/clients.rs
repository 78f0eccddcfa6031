//! The Node and Python packages, as `bench/run` has installed them, beside their SDKs alone.

use itertools::Itertools;
use xgsi_tests::sandbox::{Ran, command};

use crate::{
    report::{header, median, row},
    rig::Rig,
    workload::{INDEX, ITEM_BYTES, order},
};

const DERIVED: &str = "App.xgsi.Orders.1";
const FOLDER: &str = "target/bench-clients";

async fn figures(rig: &Rig, program: &str, script: &str, mode: &str) -> Vec<f64> {
    let mut client = command(program, &rig.url);
    client.arg(format!("{FOLDER}/{script}")).arg(mode).env("DERIVED_TABLE", DERIVED);
    serde_json::from_value(Ran::of(&mut client).await.exits(0).json()).expect("numbers")
}

pub async fn run() {
    // botocore refuses the usual index's short name.
    let rig = Rig::new(&INDEX.replace("It", "Orders")).await;
    rig.put_entries(DERIVED, (0..2000).map(|number| order(number, "PENDING", 100, ITEM_BYTES)).collect_vec().iter());
    let mut columns = Vec::new();
    for (program, script) in [("node".to_owned(), "attached.mjs"), (format!("{FOLDER}/venv/bin/python"), "attached.py")]
    {
        let mut extras = Vec::new();
        for _ in 0..15 {
            let ours = figures(&rig, &program, script, "cold").await[0];
            extras.push(ours - figures(&rig, &program, script, "cold-plain").await[0]);
        }
        columns.push([figures(&rig, &program, script, "warm").await, vec![median(extras)]].concat());
    }
    header("Node and Python", &["", "Node", "Python", "Floor", "Goal"]);
    let rows = [
        ("A page of 10, in times the SDK's own", 1.25, 1.05),
        ("A page of 1,000", 1.25, 1.05),
        ("A `GetItem` through an attached client", 1.02, 1.0),
        ("Import, attach and first query, beyond the SDK's own (ms)", 30.0, 16.0),
    ];
    for (at, (name, floor, goal)) in rows.into_iter().enumerate() {
        row(name, &[columns[0][at], columns[1][at], floor, goal]);
    }
}
