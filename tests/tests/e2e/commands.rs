//! What each command prints, and how it fails.

use std::process::Stdio;

use itertools::Itertools;
use serde_json::json;
use xgsi_core::steers_display;
use xgsi_tests::{
    cloud::server::respond,
    item,
    oracle::{Shape, key},
    proxy::Proxy,
    sandbox::{Ran, Sandbox},
    typed,
};

use crate::native::{self, gsi};

#[tokio::test(flavor = "multi_thread")]
async fn init_writes_examples_that_work_once_uncommented_and_plan_writes_nothing() {
    let mut sandbox = Sandbox::empty().await;
    native::create(&sandbox, ["PK", "SK"], &[gsi("by.status", &["status"], &["it's \"x\"\n", "note"], "day")]).await;
    sandbox.put_all(&(0..40).map(|at| typed(json!({"PK": {"S": at.to_string()}, "SK": {"S": "A"}, "status": {"S": "NEW"}, "it's \"x\"\n": {"S": "y"}, "note": {"N": "1"}}))).collect_vec()).await;
    let (proxy, url) = Proxy::start(&sandbox.url).await;
    sandbox.url = url;
    sandbox.xgsi("init --table App").await.exits(0);
    sandbox.xgsi("init --table App").await.exits(1).says("was left alone");
    sandbox.xgsi("plan").await.exits(0).says("defines no index");

    let text = std::fs::read_to_string(sandbox.folder.path().join("xgsi.toml")).unwrap();
    sandbox.define(&text.lines().filter_map(|line| line.strip_prefix("# ").filter(|it| !it.ends_with(':'))).join("\n"));
    sandbox
        .xgsi("plan")
        .await
        .exits(0)
        .says("+ by_status")
        .says("NEW takes 100% of the entries")
        .says("shards = 8")
        .says("native GSI");
    assert_eq!(sandbox.xgsi("plan --output json").await.exits(0).json()["estimates"][1]["entries"], 40);

    sandbox.define("[index.Wrong]\npartition = '{note}'\nprojection = 'all'");
    sandbox.xgsi("plan").await.exits(0).says("40 items cannot be indexed").says("`note` has type N, not S");
    sandbox.xgsi("apply --yes").await.exits(1).says("every sampled item");
    let reads = ["DescribeTable", "Query", "Scan", "DescribeStream", "GetShardIterator", "GetRecords"];
    assert!(proxy.calls.lock().iter().all(|call| reads.contains(&call.0.as_str())));
}

#[tokio::test(flavor = "multi_thread")]
async fn query_prints_exact_values_pages_by_cursor_and_keeps_text_as_text() {
    let sandbox = Sandbox::stocked(0).await;
    let (hostile, big) = ("\u{1b}[2J\u{9b}\u{202e}'\"#\u{ffff}\n", "12345678901234567890123456789012345678");
    let row = |id: &str, number: &str| {
        typed(json!({"PK": {"S": id}, "SK": {"S": "A"}, "b": {"B": "AQID"}, "n": {"N": number}, "hidden": {"S": "x"}}))
    };
    sandbox
        .put_all(&[
            row("one", "-5"),
            row("two", "900"),
            row(hostile, big),
            item([("PK", hostile), ("SK", "B"), ("b", "text"), ("n", "text")]),
        ])
        .await;
    let mut runner = sandbox.index("[index.It]\npartition = '{b:B}'\nsort = '{n:N}'\nprojection = 'keys_only'").await;
    let query = async |options: &str| sandbox.xgsi(&format!("query It --pk AQID {options}")).await;

    assert_eq!(
        query("--lt -1 --output json").await.exits(0).stdout,
        "{\"PK\":\"one\",\"SK\":\"A\",\"b\":\"AQID\",\"n\":-5}\n"
    );
    assert_eq!(query("--between -5 0 --fetch --output dynamodb-json").await.exits(0).json(), json!(row("one", "-5")));
    let first = query("--limit 2 --output json").await.exits(0);
    let rest = query(&format!("--output json --cursor {}", first.stderr.trim().strip_prefix("cursor: ").unwrap()))
        .await
        .exits(0);
    assert_eq!((first.stdout.lines().count(), rest.json()["PK"].as_str()), (2, Some(hostile)));
    assert!(rest.stdout.contains(big));
    assert_eq!(sandbox.call("Query", query("--eq 900 --explain").await.exits(0).json()).await["Count"], 1);
    query("--eq abc").await.exits(2).says("has type N");
    query("--eq 1 --eq 2").await.exits(2).says("has 1 part");
    query("--cursor nonsense").await.exits(2).says("not a cursor");
    sandbox.xgsi("query it --pk x").await.exits(1).says("did you mean It?");

    let inspect = Ran::of(sandbox.command("inspect --key").arg(json!({"PK": hostile, "SK": "B"}).to_string())).await;
    for ran in [
        query("").await,
        rest,
        sandbox.xgsi("status --check").await.exits(3).says("violation in It.1"),
        inspect.says("has type S, not B"),
    ] {
        assert!(!ran.stdout.chars().any(|it| it != '\n' && steers_display(it)), "{ran:?}");
    }

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let closed = sandbox
        .command("query It --pk AQID")
        .stdout(writer)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
        .wait_with_output()
        .await
        .unwrap();
    assert_eq!((closed.status.code(), closed.stderr), (Some(0), vec![]));

    Ran::of(tokio::process::Command::new("kill").arg(runner.id().unwrap().to_string())).await.exits(0);
    assert_eq!(runner.wait().await.unwrap().code(), Some(0), "SIGTERM is a clean stop");
    sandbox.change(&item([("PK", "one"), ("SK", "A")]), None).await;
    assert_eq!(
        [query("--lt 0 --output json").await, query("--lt 0 --output json --fetch").await]
            .map(|ran| ran.stdout.lines().count()),
        [1, 0]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn errors_name_the_cause_and_the_next_step() {
    let sandbox = Sandbox::stocked(4).await;
    let without = async |one, two| Ran::of(sandbox.command("status --table App").env_remove(one).env_remove(two)).await;
    without("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY").await.exits(1).says("no AWS credentials were found");
    without("AWS_REGION", "AWS_DEFAULT_REGION").await.exits(2).says("give --region");
    sandbox.xgsi("status --table Other").await.exits(1).says("no table Other").says("Region");
    sandbox.xgsi("status").await.exits(2).says("give --table");
    sandbox.xgsi("plan").await.exits(2).says("xgsi init");

    let denier = xgsi_tests::serve(axum::Router::new().fallback(async || respond(Err("AccessDeniedException")))).await;
    sandbox
        .xgsi(&format!("query It --pk x --table App --endpoint-url http://{denier}"))
        .await
        .exits(1)
        .says("may not do this");

    std::fs::write(sandbox.folder.path().join("wide.toml"), b"\xff\xfet\0").unwrap();
    sandbox.xgsi("plan --config wide.toml").await.exits(2).says("save it again as UTF-8");
    sandbox.define("[index.It]\npartition = '{a'");
    sandbox.xgsi("apply --yes").await.exits(2).says("xgsi.toml:4");
    sandbox.define(&Shape::ByStatus.section("One"));
    sandbox.xgsi("apply --yes --on local --no-wait").await.exits(2).says("--on lambda");
    sandbox.xgsi("apply --yes").await.exits(1).says("no processor").says("start `xgsi run`");
}

#[tokio::test(flavor = "multi_thread")]
async fn dev_keeps_its_data_in_a_file() {
    let sandbox = Sandbox::empty().await;
    let (mut first, url) = sandbox.listen("dev --data local.db").await;
    let served = Sandbox::on(&url, "App");
    served.create_table(json!({})).await;
    served.put_all(&[key(0)]).await;
    first.kill().await.unwrap();
    let (_second, url) = sandbox.listen("dev --data local.db").await;
    assert_eq!(Sandbox::on(&url, "App").scan("App").await, [key(0)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_whose_key_has_one_of_our_names_is_refused() {
    let sandbox = Sandbox::empty().await;
    native::create(&sandbox, ["PK", "xgsi_pk"], &[gsi("Any", &["status"], &[], "ALL")]).await;
    sandbox.define(&Shape::ByStatus.section("One"));
    for line in ["plan", "apply --yes"] {
        sandbox.xgsi(line).await.exits(1).says("key attribute xgsi_pk has a name that xgsi uses");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_of_unlike_items_stays_narrow_and_an_emptied_catalog_has_a_way_out() {
    let sandbox = Sandbox::stocked(0).await;
    let unlike = |at: usize| item([("PK", &format!("P{at}")), ("SK", "A"), ("usual", "x"), (&format!("own{at}"), "y")]);
    sandbox.put_all(&(0..300).map(unlike).collect_vec()).await;
    drop(sandbox.index("[index.It]\npartition = 'ALL'\nprojection = 'all'").await);
    let table = sandbox.xgsi("query It --pk ALL").await.exits(0).says("usual").says("own299=y").stdout;
    assert_eq!((table.lines().count(), table.lines().next().unwrap().split_whitespace().count()), (301, 43));

    let control = Sandbox::on(&sandbox.url, "App.xgsi");
    for row in sandbox.scan("App.xgsi").await {
        control.change(&xgsi_core::EntryKey::of(&row, false).unwrap().to_item(), None).await;
    }
    sandbox.xgsi("status --check").await.exits(3).says("table App.xgsi.It.1 is not kept up");
    sandbox.xgsi("drop It --yes").await.exits(0).says("Deleted App.xgsi.It.1");
    sandbox.xgsi("status --check").await.exits(0);
}
