//! Totals and queries by attribute on the embedded engine, through the command line and `serve`.

use itertools::Itertools;
use serde_json::json;
use xgsi_core::Item;
use xgsi_tests::{
    item,
    sandbox::{Ran, Sandbox, eventually},
    typed,
};

const ORDERS: &str = "[index.Orders]
partition = '{status}'
sort = '{at|time}'
projection = 'keys_only'
sum = ['total']
bucket = 'prefix:10'
";

fn order(number: usize, status: &str, total: &str) -> Item {
    let at = format!("2027-01-0{}T{:02}:00:00Z", number % 2 + 5, number % 24);
    typed(
        json!({"PK": {"S": format!("O{number}")}, "SK": {"S": "A"}, "status": {"S": status}, "at": {"S": at}, "total": {"N": total}}),
    )
}

async fn ask(sandbox: &Sandbox, line: &str, condition: &str) -> String {
    Ran::of(sandbox.command(line).args(["Orders", "--output", "json", "--where", condition])).await.exits(0).stdout
}

async fn comes_to(sandbox: &Sandbox, condition: &str, expected: &str) {
    eventually(async || {
        Some(ask(sandbox, "total", condition).await).filter(|it| it.trim() != expected).map_or(Ok(()), Err)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn totals_are_built_kept_checked_and_dropped() {
    let sandbox = Sandbox::stocked(0).await;
    let paid = (0..240).map(|number| order(number, "PAID", "0.1")).collect_vec();
    sandbox.put_all(&paid).await;
    let _runner = sandbox.index(ORDERS).await;
    comes_to(&sandbox, "status = 'PAID'", r#"{"count":240,"sum":{"total":24}}"#).await;
    assert_eq!(
        ask(&sandbox, "total --by-bucket", "status = 'PAID' AND at >= '2027-01-05T12:00Z'").await,
        "{\"bucket\":\"2027-01-05\",\"count\":60,\"sum\":{\"total\":6}}\n{\"bucket\":\"2027-01-06\",\"count\":120,\"sum\":{\"total\":12}}\n"
    );

    let new = [order(300, "NEW", "0.30000000000000004"), order(302, "NEW", "1E+30")];
    sandbox.put_all(&new).await;
    let exact = format!(r#"{{"count":2,"sum":{{"total":1{}.30000000000000004}}}}"#, "0".repeat(30));
    comes_to(&sandbox, "status = 'NEW'", &exact).await;
    let rows = ask(&sandbox, "query --desc --limit 3", "status IN ['NEW', 'PAID']").await;
    assert!(rows.lines().count() == 3 && !rows.contains("xgsi_"), "{rows}");
    sandbox
        .xgsi(r#"inspect --key {"PK":"O0","SK":"A"}"#)
        .await
        .says("adds 1 to the count, 0.1 to total, in bucket 2027-01-05");

    let (_server, url) = sandbox.listen("serve").await;
    let request = json!({
        "IndexName": "Orders", "Select": "COUNT", "KeyConditionExpression": "#s IN (:a, :b) AND begins_with(#t, :t)",
        "ExpressionAttributeNames": {"#s": "status", "#t": "at"},
        "ExpressionAttributeValues": {":a": {"S": "NEW"}, ":b": {"S": "PAID"}, ":t": {"S": "2027-01-05"}},
    });
    assert_eq!(Sandbox::on(&url, "App").call("Query", request).await, json!({"Count": 122, "ScannedCount": 122}));

    for gone in &new {
        sandbox.change(&item([("PK", gone.text("PK").unwrap()), ("SK", "A")]), None).await;
    }
    let totals = Sandbox::on(&sandbox.url, "App.xgsi.Orders.1.totals");
    eventually(async || Some(totals.scan(&totals.table).await).filter(|rows| rows.len() != 2).map_or(Ok(()), Err))
        .await;

    sandbox.xgsi("verify").await.exits(0);
    let mut damaged = totals.scan(&totals.table).await.remove(0);
    damaged.insert("n", 7);
    totals.put_all(&[damaged]).await;
    sandbox.xgsi("verify").await.exits(3).says("wrong totals for 1 key or bucket");
    sandbox.xgsi("verify --repair").await.exits(0).says("1 repaired");
    comes_to(&sandbox, "status = 'PAID'", r#"{"count":240,"sum":{"total":24}}"#).await;

    sandbox.xgsi("drop Orders --yes").await.exits(0);
    assert_eq!(
        sandbox.services.dynamo.call::<serde_json::Value>("ListTables", &json!({})).await.unwrap()["TableNames"],
        json!(["App", "App.xgsi"])
    );
}
