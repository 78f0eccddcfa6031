//! Real processes behind a faulty proxy, killed without warning.

use std::time::Duration;

use xgsi_tests::{oracle::Shape, proxy::Proxy, sandbox::Sandbox};

#[tokio::test(flavor = "multi_thread")]
async fn indexes_converge_through_failed_late_and_lost_calls_and_sigkill() {
    let sandbox = Sandbox::stocked(60).await;
    drop(sandbox.index(&Shape::ByStatus.section("One")).await);
    sandbox.define(&(Shape::ByStatus.section("One") + &Shape::ByTag.section("Two")));
    let ((proxy, url), mut rng) = (Proxy::start(&sandbox.url).await, fastrand::Rng::with_seed(1));
    *proxy.faults.lock() = 0.25;
    let storm = async {
        for _ in 0..8 {
            let _killed_when_dropped =
                ["run", "run", "apply --yes"].map(|line| sandbox.spawn(&format!("{line} --endpoint-url {url}")));
            tokio::time::sleep(Duration::from_millis(rng.u64(1000..4000))).await;
        }
    };
    sandbox.under_writes(60, storm).await;
    assert!(!proxy.bodies("BatchWriteItem").is_empty(), "the storm never got as far as a write");

    let _runner = sandbox.spawn("run");
    sandbox.xgsi("apply --yes").await.exits(0);
    sandbox.converges("One.1", Shape::ByStatus).await;
    sandbox.converges("Two.1", Shape::ByTag).await;
    sandbox.xgsi("verify").await.exits(0);
}
