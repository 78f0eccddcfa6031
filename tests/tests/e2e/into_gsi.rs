//! Filling a native GSI from a definition.

use itertools::Itertools;
use serde_json::json;
use xgsi_core::Item;
use xgsi_tests::{
    cloud::server::Server,
    item,
    oracle::Shape,
    proxy::Proxy,
    sandbox::{Sandbox, eventually},
};

use crate::native::{self, gsi};

const RULE: &str =
    "[index.Orders]\nwhen = \"SK = 'ORDER'\"\npartition = 'STATUS#{status}'\nsort = '{\"a #b\"}'\nprojection = 'all'\n";
const ITEMS: usize = 120;

fn order(number: usize) -> Item {
    item([("PK", &format!("P{number:03}")), ("SK", "ORDER"), ("status", "NEW"), ("a #b", "Mon"), ("version", "1")])
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_writers_lose_nothing_and_a_second_run_writes_nothing() {
    let sandbox = Sandbox::empty().await;
    native::create(&sandbox, ["PK", "SK"], &[gsi("GSI1", &["GSI1-PK"], &["GSI1-SK"], "ALL")]).await;
    let user = item([("PK", "U"), ("SK", "PROFILE"), ("status", "NEW"), ("GSI1-PK", "EMAIL#u"), ("GSI1-SK", "U")]);
    let differing = Item::from_iter(order(ITEMS).into_iter().chain([("GSI1-PK".into(), "THEIRS".into())]));
    sandbox.put_all(&(0..ITEMS).map(order).chain([user.clone(), differing.clone()]).collect_vec()).await;
    sandbox.define(&format!("{RULE}{}", Shape::ByTag.section("Tags")));
    sandbox.xgsi("backfill Tags --into-gsi GSI1 --yes").await.exits(1).says("one entry for an item");
    sandbox
        .xgsi("backfill Orders --into-gsi GSI1")
        .await
        .exits(1)
        .says("120 would be updated")
        .says("must write GSI1-PK and GSI1-SK");

    // Each item is changed between the scan that reads it and the update that follows.
    let (proxy, url) = Proxy::start(&sandbox.url).await;
    let (engine, seen) = (sandbox.services.dynamo.clone(), parking_lot::Mutex::new(std::collections::BTreeSet::new()));
    *proxy.before_update.lock() = Some(Box::new(move |update| {
        let (engine, key) = (engine.clone(), update["Key"].clone());
        let number: usize = key["PK"]["S"].as_str().unwrap()[1..].parse().unwrap();
        let is_first = seen.lock().insert(number);
        Box::pin(async move {
            let (name, value) = if number % 3 == 1 { ("status", "PAID") } else { ("version", "2") };
            let set = json!({"TableName": "App", "Key": key, "AttributeUpdates": {name: {"Value": {"S": value}}}});
            match (is_first, number % 3) {
                (false, _) => {}
                (true, 0) => engine.run("DeleteItem", &json!({"TableName": "App", "Key": key})).await.unwrap(),
                (true, _) => engine.run("UpdateItem", &set).await.unwrap(),
            }
        })
    }));
    let fill = format!("backfill Orders --into-gsi GSI1 --yes --endpoint-url {url}");
    sandbox.xgsi(&fill).await.exits(0).says("updated 80").says("Left 1 item whose keys already differ");

    let filled = (0..ITEMS).filter(|number| number % 3 > 0).map(|number| {
        let (mut item, (status, version)) = (order(number), if number % 3 == 1 { ("PAID", "1") } else { ("NEW", "2") });
        for (name, value) in
            [("status", status), ("version", version), ("GSI1-PK", &format!("STATUS#{status}")), ("GSI1-SK", "Mon")]
        {
            item.insert(name, value);
        }
        item
    });
    let stored =
        sandbox.scan("App").await.into_iter().sorted_by_key(|item| item.text("PK").map(str::to_owned)).collect_vec();
    assert_eq!(stored, filled.chain([differing, user]).collect_vec());

    proxy.calls.lock().clear();
    sandbox.xgsi(&fill).await.exits(0).says("updated 0");
    assert_eq!(proxy.bodies("UpdateItem").len(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fill_that_is_killed_goes_on_from_its_checkpoints() {
    let sandbox = Sandbox::empty().await;
    native::create(&sandbox, ["PK", "SK"], &[gsi("GSI1", &["GSI1-PK"], &["GSI1-SK"], "ALL")]).await;
    sandbox.put_all(&(0..600).map(order).collect_vec()).await;
    sandbox.define(RULE);
    let (proxy, url) = Proxy::start(&sandbox.url).await;
    let fill = format!("backfill Orders --into-gsi GSI1 --yes --endpoint-url {url}");
    let segments_past_their_start = || {
        let later = proxy.pages().into_iter().filter(|scan| !scan["ExclusiveStartKey"].is_null());
        later.filter_map(|scan| scan["Segment"].as_u64()).collect_vec()
    };

    let mut child = sandbox.spawn(&format!("{fill} --max-wcu 40"));
    eventually(async || (!segments_past_their_start().is_empty()).then_some(()).ok_or("no second page")).await;
    child.kill().await.unwrap();
    let begun = segments_past_their_start();
    proxy.calls.lock().clear();
    sandbox.xgsi(&fill).await.exits(0);

    let starts_again = |scan: &serde_json::Value| {
        scan["ExclusiveStartKey"].is_null() && begun.contains(&scan["Segment"].as_u64().unwrap())
    };
    assert!(!proxy.pages().is_empty() && !proxy.pages().iter().any(starts_again));
    let stored = sandbox.scan("App").await;
    assert_eq!(stored.iter().filter(|item| item.text("GSI1-PK") == Some("STATUS#NEW")).count(), 600);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_global_table_whose_last_writer_wins_is_filled_only_from_its_one_writing_region() {
    let (server, url) = Server::start().await;
    let sandbox = Sandbox::on(&url, "App");
    sandbox.define("[index.Inverted]\npartition = '{SK}'\nprojection = 'all'");
    let set = |name: &str, value| server.cloud.lock().table("App").settings.insert(name.to_owned(), value);
    set("GlobalSecondaryIndexes", json!([gsi("GSI1", &["SK"], &[], "ALL")]));
    set("Replicas", json!([{"RegionName": "eu-west-1"}]));
    let fill = "backfill Inverted --into-gsi GSI1 --yes";
    sandbox.xgsi(fill).await.exits(1).says("eventually consistent global table").says("--only-writer");
    sandbox.xgsi(&format!("{fill} --only-writer")).await.exits(0);
    set("MultiRegionConsistency", json!("STRONG"));
    sandbox.xgsi(fill).await.exits(0);
}
