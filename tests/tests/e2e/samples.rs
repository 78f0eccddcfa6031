//! AWS's published sample models give the same answers through xgsi. They are not part of this
//! repository: `XGSI_SAMPLES` names a folder of NoSQL Workbench files.

use std::{io::Write, path::PathBuf};

use itertools::Itertools;
use serde_json::Value;
use xgsi_core::{Item, Query};
use xgsi_tests::sandbox::Sandbox;

use crate::native::{self, Question, gsi, ranges};

fn key_of(node: &Value) -> [&str; 2] {
    ["PartitionKey", "SortKey"].map(|role| node["KeyAttributes"][role]["AttributeName"].as_str().unwrap())
}

async fn same_answers(file: &str) {
    let beside = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../shared/samples");
    let Ok(text) = std::fs::read_to_string(std::env::var_os("XGSI_SAMPLES").map_or(beside, PathBuf::from).join(file))
    else {
        // Written past the test harness, which hides what a passing test prints.
        let notice = format!("SKIPPED: {file} was not found; set XGSI_SAMPLES to its folder\n");
        return std::io::stderr().write_all(notice.as_bytes()).unwrap();
    };
    let (model, sandbox) = (&serde_json::from_str::<Value>(&text).unwrap()["DataModel"][0], Sandbox::empty().await);
    let define = |it: &Value| gsi(it["IndexName"].as_str().unwrap(), &key_of(it)[..1], &key_of(it)[1..], "ALL");
    let table = native::create(
        &sandbox,
        key_of(model),
        &model["GlobalSecondaryIndexes"].as_array().unwrap().iter().map(define).collect_vec(),
    )
    .await;
    let items: Vec<Item> = serde_json::from_value(model["TableData"].clone()).unwrap();
    let (backfilled, streamed) = items.split_at(items.len() / 2);
    sandbox.put_all(backfilled).await;
    let _runner = sandbox.index(&native::twins(&table)).await;
    sandbox.put_all(streamed).await;
    sandbox.xgsi("status --wait --check").await.exits(0);

    let (reader, mut found) = (sandbox.reader(), 0);
    for (native, item) in table.global_secondary_indexes.iter().cartesian_product(&items) {
        let [Some(partition), Some(sort)] = table.index_key(native).map(|half| item.get(&half[0].name)) else {
            continue;
        };
        for (at, range) in ranges(sort, sort).into_iter().enumerate() {
            let mut query = Query::new("", partition.clone());
            (query.range, query.descending) = (range, found % 2 == 0);
            found += Question { table: &table, native, query }.compare(&sandbox, &reader, at + 1).await;
        }
    }
    assert!(found > items.len());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_online_shop() {
    same_answers("AnOnlineShop_14.json").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_device_state_log() {
    same_answers("DeviceStateLog_7.json").await;
}
