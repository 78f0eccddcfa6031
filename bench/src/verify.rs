//! Verify and repair, each beside a backfill of the same items. None of the three has a fixed wait.

use xgsi_tests::cloud::BASE;

use crate::{
    backfill::{UNLIMITED, stocked},
    report::{GOALS, header, row},
    usage::measure,
    workload::DERIVED,
};

async fn compare(title: &str, items: usize, options: &str) {
    header(title, GOALS);
    let (rig, sandbox) = stocked(items).await;
    let seconds = async |line: &str| {
        let mut command = sandbox.command(&format!("{line} --table {BASE} {options}"));
        let (seconds, _) = rig.holding_writes(measure(&mut command)).await;
        rig.assert_right(line);
        row(&format!("`{line}` (s)"), &[seconds]);
        seconds
    };
    let (backfill, sound) = (seconds("backfill It").await, seconds("verify").await);
    for entry in rig.server.cloud.lock().table(DERIVED).rows.values_mut() {
        entry.insert("notes", "wrong");
    }
    let repair = seconds("verify --repair").await;
    row("`verify --repair` with every entry wrong, in backfills", &[repair / backfill, 4.0, 2.0]);
    row("`verify` of a sound index, in backfills", &[sound / backfill, 3.0, 2.0]);
}

pub async fn run() {
    compare("Verify of 10,000 items", 10_000, "").await;
    // The default rates hide what the work itself costs.
    compare(&format!("Verify of 100,000 items, with `{UNLIMITED}`"), 100_000, UNLIMITED).await;
}
