//! An index's life on a live table.

use std::{cell::Cell, time::Duration};

use itertools::Itertools;
use serde_json::json;
use tokio::time::sleep;
use xgsi_core::{EntryKey, Item, Query, fault::FaultKind};
use xgsi_tests::{
    item,
    oracle::{Shape, key},
    proxy::Proxy,
    sandbox::{Sandbox, eventually},
};

const DERIVED: &str = "App.xgsi.One.1";

#[tokio::test(flavor = "multi_thread")]
async fn an_apply_that_is_killed_three_times_resumes_and_ends_right() {
    let sandbox = Sandbox::stocked(1200).await;
    sandbox.define(&Shape::Overloaded.section("One"));
    let (_runner, (proxy, url)) = (sandbox.spawn("run"), Proxy::start(&sandbox.url).await);
    let apply = format!("apply --yes --max-wcu 150 --endpoint-url {url}");
    let story = async {
        for round in 1..=3 {
            let mut child = sandbox.spawn(&apply);
            eventually(async || (proxy.pages().len() >= round * 12).then_some(()).ok_or("too few pages")).await;
            child.kill().await.unwrap();
            sandbox.xgsi("query One --pk x").await.exits(1).says("still building");
        }
        sandbox.xgsi(&apply).await.exits(0).says("finish building generation 1").says("is active");
    };
    sandbox.under_writes(1200, story).await;
    sandbox.converges("One.1", Shape::Overloaded).await;
    for (_, scans) in proxy.pages().into_iter().into_group_map_by(|scan| scan["Segment"].as_u64()) {
        let starts = scans.iter().map(|scan| scan["ExclusiveStartKey"].to_string()).dedup().collect_vec();
        assert!(starts.iter().all_unique(), "a segment went back to a finished page: {starts:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reader_sees_no_error_and_no_half_built_index_through_changes() {
    let sandbox = Sandbox::stocked(200).await;
    let _runner = sandbox.index(&Shape::ByStatus.section("One")).await;
    let (reader, query, is_done) = (sandbox.reader(), Query::new("One", "NEW"), Cell::new(false));
    let expected = sandbox.scan("App").await.iter().filter(|item| item.text("status") == Some("NEW")).count();
    let cursor = reader.page(&query.clone().limit(1)).await.unwrap().cursor.unwrap();
    let read = async {
        let mut generations = Vec::new();
        while !is_done.get() {
            let page = reader.page(&query).await.unwrap();
            assert_eq!(page.items.len(), expected);
            generations.push(page.index.id.generation);
            sleep(Duration::from_millis(50)).await;
        }
        generations.into_iter().dedup().collect_vec()
    };
    let follow = async || sleep(Duration::from_secs(2)).await;
    let change = async {
        sandbox.define(&Shape::ByStatus.section("One").replace("['note']", "'all'"));
        sandbox.xgsi("apply --yes").await.exits(0).says("(projection)");
        sandbox.xgsi(&format!("query One --pk NEW --cursor {cursor}")).await.exits(1).says("from generation 1");
        sandbox.define(&Shape::ByStatus.section("One").replace("{status}", "{statsu}").replace("note", "not"));
        sandbox
            .xgsi("apply --yes")
            .await
            .exits(1)
            .says("gives none")
            .says("did you mean `status`")
            .says("did you mean `note`");
        sandbox.define(&Shape::ByStatusAndDay.section("One"));
        sandbox.xgsi("apply --yes --no-activate").await.exits(0).says("generation 3 is ready");
        for generation in [3, 1, 3] {
            sandbox.xgsi(&format!("activate One --generation {generation}")).await.exits(0);
            follow().await;
        }
        sandbox.xgsi("drop One --generation 3 --yes").await.exits(1).says("is being served");
        sandbox.xgsi("drop One --generation 1").await.exits(1).says("--yes");
        sandbox.xgsi("drop One --generation 1 --yes").await.exits(0);
        is_done.set(true);
    };
    assert_eq!(futures::join!(read, change).0, [1, 2, 3, 1, 3]);
    assert_eq!(sandbox.services.dynamo.describe(DERIVED).await.unwrap_err().kind, FaultKind::Missing);

    sandbox.xgsi("drop One --yes").await.exits(0);
    sandbox.xgsi("apply --yes").await.exits(0).says("generation 4 is active");
}

#[tokio::test(flavor = "multi_thread")]
async fn verify_counts_known_damage_exactly_and_repair_mends_it() {
    let sandbox = Sandbox::stocked(200).await;
    let _runner = sandbox.index(&Shape::ByStatus.section("One")).await;
    sandbox.xgsi("status --wait").await.exits(0);
    let (rows, derived) = (sandbox.scan(DERIVED).await, Sandbox::on(&sandbox.url, DERIVED));
    let altered = |row: &Item, name, value: &str| {
        Item::from_iter(
            row.iter().filter(|it| it.0 != name).map(|(name, it)| (name, it.clone())).chain([(name, value.into())]),
        )
    };
    // The notes of the build must not mend the damage first.
    eventually(async || {
        sandbox
            .scan("App.xgsi")
            .await
            .iter()
            .all(|row| row.text("xgsi_pk") != Some("queue"))
            .then_some(())
            .ok_or("notes")
    })
    .await;
    for row in &rows[..5] {
        derived.change(&EntryKey::of(row, false).unwrap().to_item(), None).await;
    }
    derived.put_all(&rows[5..8].iter().map(|row| altered(row, "note", "wrong")).collect_vec()).await;
    derived.put_all(&[altered(&rows[8], "xgsi_pk", "OLD"), item([("xgsi_pk", "no"), ("xgsi_sk", "owner")])]).await;

    let counts = |ran: xgsi_tests::sandbox::Ran| {
        ["missing", "dangling", "different", "repaired"].map(|name| ran.json()[name].as_u64().unwrap())
    };
    sandbox
        .xgsi(&format!("inspect --key {}", json!({"PK": rows[0].get("PK"), "SK": rows[0].text("SK")})))
        .await
        .exits(0)
        .says("entry, missing");
    assert_eq!(counts(sandbox.xgsi("verify --output json").await.exits(3)), [5, 2, 3, 0]);
    assert_eq!(counts(sandbox.xgsi("verify One --repair --output json").await.exits(0)), [5, 2, 3, 10]);
    assert_eq!(counts(sandbox.xgsi("verify --output json").await.exits(0)), [0; 4]);
    assert_eq!(sandbox.scan(DERIVED).await, rows);

    derived.change(&EntryKey::of(&rows[0], false).unwrap().to_item(), None).await;
    sandbox.xgsi("backfill One").await.exits(0);
    assert_eq!(sandbox.scan(DERIVED).await, rows);
}

#[tokio::test(flavor = "multi_thread")]
async fn verify_raises_no_false_alarm_under_constant_writes() {
    let sandbox = Sandbox::stocked(100).await;
    let _runner = sandbox.index(&(Shape::Overloaded.section("One") + &Shape::ByTag.section("Two"))).await;
    let verify = async {
        for line in ["verify", "verify --sample 20", "verify --max-rcu 100"] {
            sandbox.xgsi(line).await.exits(0);
        }
    };
    sandbox.under_writes(100, verify).await;
}

async fn assert_stale_until_repaired(sandbox: &Sandbox, cause: &str) {
    sandbox.xgsi("status --check").await.exits(3).says(cause).says("run `xgsi verify One --repair`");
    sandbox.xgsi("query One --pk NEW").await.exits(1).says("is stale");
    sandbox.xgsi("query One --pk NEW --allow-stale").await.exits(0);
    let _runner = sandbox.spawn("run");
    sandbox.xgsi("verify One --repair").await.exits(0);
    sandbox.change(&key(0), Some(item([("PK", "P0"), ("SK", "ORDER"), ("status", "LATER")]))).await;
    assert_eq!(sandbox.xgsi("status --wait --output json").await.exits(0).json()["indexes"][0]["state"], "active");
    sandbox.converges("One.1", Shape::ByStatus).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replaced_stream_is_stale_until_repaired() {
    let sandbox = Sandbox::stocked(20).await;
    drop(sandbox.index(&Shape::ByStatus.section("One")).await);
    sandbox.call("UpdateTable", json!({"StreamSpecification": {"StreamEnabled": false}})).await;
    sandbox.xgsi("plan").await.exits(1).says("StreamEnabled=true,StreamViewType=NEW_AND_OLD_IMAGES");
    sandbox.change(&key(2), Some(item([("PK", "P1"), ("SK", "ORDER"), ("status", "UNSEEN")]))).await;
    sandbox
        .call(
            "UpdateTable",
            json!({"StreamSpecification": {"StreamEnabled": true, "StreamViewType": "NEW_AND_OLD_IMAGES"}}),
        )
        .await;
    assert_stale_until_repaired(&sandbox, "stream was turned off or replaced").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_made_again_is_stale_until_repaired() {
    let sandbox = Sandbox::stocked(20).await;
    drop(sandbox.index(&Shape::ByStatus.section("One")).await);
    sandbox.call("DeleteTable", json!({})).await;
    sandbox.create_table(json!({})).await;
    sandbox.stock(5).await;
    assert_stale_until_repaired(&sandbox, "deleted and made again").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn tables_get_their_settings_and_a_strangers_table_is_never_touched() {
    let mut sandbox = Sandbox::empty().await;
    let kms_key = "arn:aws:kms:us-east-1:000000000000:key/1234";
    sandbox
        .create_table(json!({"SSESpecification": {"Enabled": true, "SSEType": "KMS", "KMSMasterKeyId": kms_key}}))
        .await;
    let (proxy, url) = Proxy::start(&sandbox.url).await;
    sandbox.url = url;
    let settings = "[tables]\ntags = { team = 'shop' }\nbilling = 'provisioned'\nread_units = 40\nwrite_units = 60\nwarm_write_units = 9000\ndeletion_protection = true\n";
    let _runner = sandbox.index(&(settings.to_owned() + &Shape::ByStatus.section("One"))).await;
    let made = proxy.bodies("CreateTable").pop().unwrap();
    assert_eq!(made["WarmThroughput"], json!({"WriteUnitsPerSecond": 9000}));
    assert_eq!(made["SSESpecification"]["KMSMasterKeyId"], kms_key);
    assert_eq!(
        (&made["Tags"][0], &made["ProvisionedThroughput"]["WriteCapacityUnits"]),
        (&json!({"Key": "team", "Value": "shop"}), &json!(60))
    );
    sandbox.xgsi("drop One --yes").await.exits(1).says("deletion protection");

    Sandbox::on(&sandbox.url, "App.xgsi.Two.1").create_table(json!({})).await;
    sandbox.define(&Shape::ByStatus.section("Two"));
    sandbox.xgsi("apply --yes").await.exits(1).says("xgsi will not touch it");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backfill_writes_over_connections_that_carry_no_pages() {
    let sandbox = Sandbox::stocked(300).await;
    let _runner = sandbox.index(&Shape::ByStatus.section("One")).await;
    let (proxy, url) = Proxy::start(&sandbox.url).await;
    sandbox.xgsi(&format!("backfill One --endpoint-url {url}")).await.exits(0);
    let connections = proxy.connections.lock();
    let writing = connections.values().filter(|carried| carried.contains("BatchWriteItem")).collect_vec();
    assert!(!writing.is_empty() && writing.iter().all(|carried| carried.len() == 1), "{writing:?}");
}
