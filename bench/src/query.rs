//! Reading: the library beside the raw SDK, the sidecar, the command line, and lag through `xgsi run`.

use std::time::{Duration, Instant};

use aws_sdk_dynamodb::{Client, types::AttributeValue};
use itertools::Itertools;
use xgsi::engine::emulator_config;
use xgsi_core::Query;
use xgsi_shared::Reader;
use xgsi_tests::{cloud::BASE, sandbox::Sandbox};

use crate::{
    report::{header, median, row},
    rig::Rig,
    usage::measure,
    workload::{DERIVED, INDEX, ITEM_BYTES, order},
};

const KEY: &str = "STATUS#PENDING";

async fn milliseconds(work: impl Future) -> f64 {
    let began = Instant::now();
    work.await;
    began.elapsed().as_secs_f64() * 1e3
}

async fn sdk_query(client: &Client, table: &str, index: Option<&str>, limit: usize) {
    let request = client.query().table_name(table).set_index_name(index.map(str::to_owned)).limit(limit as i32);
    let request = request
        .key_condition_expression("xgsi_pk = :pk")
        .expression_attribute_values(":pk", AttributeValue::S(KEY.into()));
    assert_eq!(request.send().await.expect("an answer").items().len(), limit);
}

/// The medians of two kinds of work that take turns.
pub async fn pair(rounds: usize, one: impl AsyncFn(), two: impl AsyncFn()) -> [f64; 2] {
    let mut samples = Vec::new();
    for _ in 0..rounds {
        samples.push([milliseconds(one()).await, milliseconds(two()).await]);
    }
    [0, 1].map(|at| median(samples.iter().map(|sample| sample[at])))
}

pub async fn run() {
    let rig = Rig::new(&format!("{INDEX}{}shards = 64", INDEX.replace("It", "Sharded"))).await;
    let (sandbox, client) = (Sandbox::on(&rig.url, BASE), Client::new(&emulator_config(&rig.url)));
    rig.stock(100_000);
    for index in ["It", "Sharded"] {
        measure(&mut sandbox.command(&format!("backfill {index} --table App --max-rcu unlimited --max-wcu unlimited")))
            .await;
    }
    let reader = Reader::new(&client, BASE);
    let page = async |index, limit| {
        assert_eq!(reader.page(&Query::new(index, KEY).limit(limit)).await.expect("a page").items.len(), limit)
    };
    header("Reading", &["", "xgsi (ms)", "Raw SDK on the derived table (ms)"]);
    for (name, index, limit) in
        [("1,000 items", "It", 1000), ("10 items", "It", 10), ("1,000 items from 64 shards", "Sharded", 1000)]
    {
        row(
            &format!("Library, {name}"),
            &pair(100, async || page(index, limit).await, async || sdk_query(&client, DERIVED, None, limit).await)
                .await,
        );
    }
    for (name, options) in
        [("10 items", "--limit 10"), ("100,000 items as JSON", "--output json"), ("100,000 items as a table", "")]
    {
        let (mut command, mut samples) =
            (sandbox.command(&format!("query It --table App --pk {KEY} {options}")), Vec::new());
        for _ in 0..5 {
            samples.push(measure(&mut command).await.0 * 1e3);
        }
        row(&format!("`xgsi query`, {name}"), &[median(samples)]);
    }

    // The sink's timer is too coarse to show a fraction of a millisecond.
    *rig.server.delay.lock() = Duration::ZERO;
    let (_server, url) = sandbox.listen("serve --table App").await;
    let sidecar = Client::new(&emulator_config(&url));
    let times = pair(
        1000,
        async || sdk_query(&sidecar, BASE, Some("It"), 10).await,
        async || sdk_query(&client, DERIVED, None, 10).await,
    );
    row("`xgsi serve`, 10 items, from a sink with no delay", &times.await);
    lag().await;
}

async fn lag() {
    let sandbox = Sandbox::stocked(0).await;
    let (_runner, reader) = (sandbox.index(INDEX).await, sandbox.reader());
    header(
        "Lag through `xgsi run`, on the embedded engine, with `settle = '4s'`",
        &["Time between writes", "Median (ms)", "Worst of 40 (ms)"],
    );
    for (name, gap) in [("None", 0), ("0.4 s", 400)] {
        let mut samples = Vec::new();
        for number in 0..40 {
            tokio::time::sleep(Duration::from_millis(gap + gap * number as u64 / 100)).await;
            let status = format!("{gap}-{number}");
            sandbox.put_all(&[order(number, &status, 1, ITEM_BYTES)]).await;
            let query = Query::new("It", format!("STATUS#{status}"));
            let appear = async {
                while reader.page(&query).await.expect("a page").items.is_empty() {
                    tokio::time::sleep(Duration::from_millis(2)).await;
                }
            };
            samples.push(milliseconds(appear).await);
        }
        let samples = samples.into_iter().sorted_by(f64::total_cmp).collect_vec();
        row(name, &[samples[20], samples[39]]);
    }
}
