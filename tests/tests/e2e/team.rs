//! What a pipeline does: check a file, gate on a plan, serve several stages, and roll back.

use serde_json::json;
use xgsi_tests::{
    oracle::Shape,
    sandbox::{Ran, Sandbox},
};

#[tokio::test]
async fn a_file_is_checked_with_no_table_and_no_aws() {
    let sandbox = Sandbox::on("http://127.0.0.1:1", "App");
    let write = |name: &str, text: &str| std::fs::write(sandbox.folder.path().join(name), text).unwrap();
    let rule = |name: &str, when: &str| {
        format!("[index.It.entity.{name}]\nwhen = \"{when}\"\npartition = '{{email|lower}}'\n")
    };
    write(
        "xgsi.toml",
        &format!("[index.It]\nprojection = 'all'\n{}{}", rule("user", "id > 0"), rule("new", "stauts = 'NEW'")),
    );
    write(
        "items",
        "{\"id\": 1, \"email\": \"A@x\", \"status\": \"NEW\"}\n{\"id\": {\"N\": \"2\"}, \"email\": {\"N\": \"7\"}}",
    );
    sandbox.xgsi("validate").await.exits(0).says("is valid, with 1 index");
    let ran =
        sandbox.xgsi("validate --items items").await.exits(0).says("item 1\n  It (user): a@x\nitem 2\n  It: violation");
    ran.says("rule new gives no entry").says("attribute `stauts`; did you mean `status`?");
    sandbox.xgsi("plan").await.exits(2).says("set XGSI_TABLE");
    write("xgsi.toml", "[index.It]\nprojection = 'all'");
    sandbox.xgsi("validate").await.exits(2).says("no partition key");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plan_gates_a_change_and_a_rollback_stands() {
    let sandbox = Sandbox::stocked(20).await;
    sandbox.define(&Shape::ByStatus.section("One"));
    sandbox.xgsi("plan --check").await.exits(3).says("by a sample of the stream").says("metrics and alarms");
    sandbox.xgsi("apply").await.says("no processor has reported");
    let _runner = sandbox.index(&Shape::ByStatus.section("One")).await;
    sandbox.xgsi("plan --check").await.exits(0);
    let monthly = sandbox.xgsi("plan --rate 100 --output json").await.exits(0).json()["monthly"].take();
    assert!(monthly["rate_from"] == "given" && monthly["dollars"]["indexes"].as_f64() > Some(50.0), "{monthly}");
    Ran::of(sandbox.command("plan").env("XGSI_TABLE", "Other")).await.exits(1).says("Other");

    sandbox.define(&Shape::ByScore.section("One"));
    sandbox.xgsi("plan --check").await.exits(3).says("Keys change").says("each shard has its own xgsi_pk");
    sandbox.xgsi("apply --yes --no-activate").await.exits(0).says("One generation 2 is ready");
    sandbox.xgsi("apply --yes").await.exits(0).says("One generation 2 is active");
    sandbox.xgsi("activate One --generation 1").await.exits(0);
    sandbox
        .xgsi("apply --yes")
        .await
        .exits(0)
        .says("switched back from generation 2")
        .says("One generation 1 is active");

    sandbox.xgsi("plan --check --settle 8s").await.exits(3).says("settle goes from 4s to 8s");
    sandbox.xgsi("apply --yes --settle 8s").await.exits(0);
    assert_eq!(sandbox.xgsi("status --output json").await.json()["settle_seconds"], 8);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_that_is_made_again_has_an_empty_stream() {
    let sandbox = Sandbox::stocked(3).await;
    sandbox.call("DeleteTable", json!({})).await;
    sandbox.create_table(json!({})).await;
    let (streams, stream) = (&sandbox.services.streams, sandbox.describe().await.usable_stream().unwrap().to_owned());
    let call = async |operation, request| streams.call::<serde_json::Value>(operation, &request).await.unwrap();
    let shard =
        call("DescribeStream", json!({"StreamArn": stream})).await["StreamDescription"]["Shards"][0]["ShardId"].take();
    let start = json!({"StreamArn": stream, "ShardId": shard, "ShardIteratorType": "TRIM_HORIZON"});
    assert_eq!(call("GetRecords", call("GetShardIterator", start).await).await["Records"], json!([]));
}
