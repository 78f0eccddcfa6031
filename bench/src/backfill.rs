//! Backfill beside scripts, and backfill and verify at scale and at a set rate.

use xgsi_tests::{cloud::BASE, sandbox::Sandbox};

use crate::{
    report::{Chart, header, median, row},
    rig::{Contender, Rig, field, peer},
    usage::measure,
    workload::{DERIVED, INDEX},
};

const ITEMS: usize = 100_000;
const ROUNDS: usize = 5;
pub const UNLIMITED: &str = "--max-rcu unlimited --max-wcu unlimited";

pub async fn stocked(items: usize) -> (Rig, Sandbox) {
    let rig = Rig::new(INDEX).await;
    rig.stock(items);
    let sandbox = Sandbox::on(&rig.url, BASE);
    (rig, sandbox)
}

pub async fn beside_peers(chart: &mut Chart) {
    let (rig, sandbox) = stocked(ITEMS).await;
    let mut script = peer("python", "boto3_peer.py", &rig.url);
    script.arg("backfill");
    // `backfill` runs the scan of `apply`, without the two fixed waits.
    let xgsi = sandbox.command(&format!("backfill It --table App {UNLIMITED}"));
    let node = peer("node", "backfill.js", &rig.url);
    let commands = [(Contender::Xgsi, xgsi), (Contender::Node, node), (Contender::Boto3, script)];
    let mut runs = Vec::from_iter(commands.into_iter().take(field()).map(|it| (it, Vec::new())));
    for _ in 0..ROUNDS {
        for ((contender, command), seconds) in &mut runs {
            rig.server.cloud.lock().table(DERIVED).rows.clear();
            seconds.push(rig.holding_writes(measure(command)).await.0);
            rig.assert_right(contender.name());
        }
    }
    header(&format!("Backfill of 100,000 items, with `{UNLIMITED}`"), &["", "Items a second"]);
    let medians = Vec::from_iter(runs.into_iter().map(|((contender, _), seconds)| (contender, median(seconds))));
    medians.iter().for_each(|(contender, seconds)| row(contender.name(), &[ITEMS as f64 / seconds]));
    row(
        "*Times better than the best peer*",
        &[chart.compare("Backfill items a second", medians.iter().map(|it| it.1))],
    );
}

pub async fn at_scale() {
    header(
        &format!("At scale, with `{UNLIMITED}`"),
        &["Items", "Backfill (s)", "Its memory (MB)", "Verify (s)", "Its memory (MB)"],
    );
    for items in [ITEMS, ITEMS * 10] {
        let (rig, sandbox) = stocked(items).await;
        let backfill =
            rig.holding_writes(measure(&mut sandbox.command(&format!("backfill It --table App {UNLIMITED}")))).await;
        rig.assert_right("xgsi");
        let verify = measure(&mut sandbox.command(&format!("verify --table App {UNLIMITED}"))).await;
        row(&items.to_string(), &[backfill.0, backfill.1, verify.0, verify.1]);
    }

    header("Rate limits", &["Command", "Units a second, as the sink counted them"]);
    let (rig, sandbox) = stocked(20_000).await;
    for (line, is_read) in
        [("backfill It --max-wcu 1000", false), ("backfill It --max-rcu 100", true), ("verify --max-rcu 2000", true)]
    {
        let units = || {
            rig.server
                .cloud
                .lock()
                .tables
                .values()
                .map(|it| if is_read { it.read_units } else { it.write_units })
                .sum::<f64>()
        };
        let (before, (seconds, _)) = (units(), measure(&mut sandbox.command(&format!("{line} --table App"))).await);
        row(&format!("`{line}`"), &[(units() - before) / seconds]);
    }
}
