//! `xgsi serve` beside a native GSI.

use itertools::Itertools;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use xgsi_core::{Item, Query};
use xgsi_tests::{
    oracle::Shape,
    sandbox::{Ran, Sandbox},
    typed,
};

use crate::native::{self, Question, all_pages, gsi, ranges};

fn with(mut request: Value, more: Value) -> Value {
    for (name, value) in more.as_object().unwrap() {
        match (request[name].as_object_mut(), value.as_object()) {
            (Some(map), Some(more)) => map.extend(more.clone()),
            _ => request[name] = value.clone(),
        }
    }
    request
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_gets_the_same_answer_as_from_a_native_index() {
    let sandbox = Sandbox::empty().await;
    let table = native::create(&sandbox, ["PK", "SK"], &[gsi("Ranked", &["team"], &["n"], "ALL")]).await;
    let item = |at: usize| {
        let detail = json!({"M": {"tags": {"L": [{"S": "x"}, {"S": format!("t{}", at % 3)}]}, "even": {"BOOL": at.is_multiple_of(2)}}});
        typed(
            json!({"PK": {"S": format!("P{at}")}, "SK": {"S": "A"}, "team": {"S": "red"}, "n": {"N": (at * 75).to_string()}, "detail": detail}),
        )
    };
    sandbox.put_all(&(0..20).map(item).collect_vec()).await;
    let _runner = sandbox.index(&native::twins(&table)).await;
    let (_server, url) = sandbox.listen("serve").await;
    let (sidecar, native) = (Sandbox::on(&url, "App"), &table.global_secondary_indexes[0]);

    let extras = [
        json!({"Limit": 3, "ScanIndexForward": false}),
        json!({"Select": "ALL_ATTRIBUTES"}),
        json!({"ProjectionExpression": "PK, #d.tags[1]", "ExpressionAttributeNames": {"#d": "detail"}, "Limit": 1}),
        json!({
            "FilterExpression": "contains(detail.tags, :t) OR (detail.even = :yes AND attribute_not_exists(gone) AND NOT size(PK) IN (:two))",
            "ExpressionAttributeValues": {":t": {"S": "t1"}, ":yes": {"BOOL": true}, ":two": {"N": "2"}},
            "Limit": 4,
        }),
    ];
    for (range, extra) in ranges(&300.into(), &1200.into()).into_iter().cartesian_product(&extras) {
        let mut query = Query::new("", "red");
        query.range = range;
        let request = with(Question { table: &table, native, query }.request(), extra.clone());
        let expected = all_pages(&sandbox.services.dynamo, request.clone()).await;
        assert!(!expected.is_empty());
        assert_eq!(all_pages(&sidecar.services.dynamo, request.clone()).await, expected, "{request}");
        assert_eq!(
            all_pages(&sidecar.services.dynamo, with(request, json!({"IndexName": "RankedSharded"}))).await,
            expected
        );
    }
    let request = Question { table: &table, native, query: Query::new("", "red") }.request();
    for extra in [json!({"Select": "COUNT"}), extras[3].clone()] {
        let request = with(request.clone(), extra);
        assert_eq!(sidecar.call("Query", request.clone()).await, sandbox.call("Query", request).await);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn computed_keys_have_plain_values_and_what_is_unsupported_is_refused_by_name() {
    let sandbox = Sandbox::stocked(40).await;
    let _runner = sandbox.index(&Shape::Overloaded.section("Lookup")).await;
    let (_server, url) = sandbox.listen("serve").await;
    let sidecar = Sandbox::on(&url, "App").services.dynamo;
    let request = json!({
        "TableName": "App", "IndexName": "Lookup", "KeyConditionExpression": "xgsi_pk = :p AND xgsi_sk <= :s", "Limit": 1,
        "ExpressionAttributeValues": {":p": {"S": "STATUS#NEW"}, ":s": {"S": "Mon"}},
    });
    let is_wanted =
        |item: &Item| ["SK", "status", "day"].map(|name| item.text(name)) == ["ORDER", "NEW", "Mon"].map(Some);
    let items = all_pages(&sidecar, request.clone()).await;
    assert!(items.len() > 1 && items.iter().all(|item| is_wanted(item) && item.text("xgsi_sk") == Some("Mon")));
    assert_eq!(items.len(), sandbox.scan("App").await.into_iter().filter(is_wanted).count());

    let projected =
        json!({"FilterExpression": "attribute_exists(status) AND attribute_exists(note) AND xgsi_sk = day"});
    assert_eq!(all_pages(&sidecar, with(request.clone(), projected)).await, items);

    let old_key = json!({"xgsi_pk": {"S": "STATUS#NEW"}, "xgsi_sk": {"S": "Mon"}, "PK": {"S": "a"}, "SK": {"S": "b"}, "xgsi_generation": {"N": "7"}});
    for (operation, change, code, text) in [
        ("PutItem", json!({}), "UnknownOperationException", "PutItem"),
        ("Query", json!({"QueryFilter": {}}), "ValidationException", "QueryFilter"),
        ("Query", json!({"ConsistentRead": true}), "ValidationException", "ConsistentRead"),
        ("Query", json!({"IndexName": null}), "ValidationException", "without IndexName"),
        ("Query", json!({"IndexName": "Lokup"}), "ValidationException", "did you mean Lookup"),
        ("Query", json!({"TableName": "Other"}), "ResourceNotFoundException", "only the table App"),
        (
            "Query",
            json!({"KeyConditionExpression": "GSI1PK = :p"}),
            "ValidationException",
            "partition key is [xgsi_pk]",
        ),
        ("Query", json!({"FilterExpression": "a = :gone"}), "ValidationException", "ExpressionAttributeValues"),
        ("Query", json!({"Select": "ALL_ATTRIBUTES"}), "ValidationException", "does not project"),
        (
            "Query",
            json!({"FilterExpression": "attribute_not_exists(deleted)"}),
            "ValidationException",
            "attribute deleted",
        ),
        (
            "Query",
            json!({"ProjectionExpression": "PK, tags[0]"}),
            "ValidationException",
            "does not project the attribute tags",
        ),
        (
            "Query",
            json!({"FilterExpression": "attribute_not_exists(status)", "ExpressionAttributeValues": {":p": {"S": "DAY#mon"}}}),
            "ValidationException",
            "attribute status",
        ),
        ("Query", json!({"Limit": 0}), "ValidationException", "at least 1"),
        ("Query", json!({"ExclusiveStartKey": old_key}), "ValidationException", "from generation 7"),
    ] {
        let fault = sidecar.run(operation, &with(request.clone(), change)).await.unwrap_err();
        assert!(fault.code == code && fault.message.contains(text), "{fault}");
    }

    for (headers, status) in
        [("Host: localhost", "200"), ("Host: localhost\r\nOrigin: null", "403"), ("Host: rebound.example", "403")]
    {
        let (mut socket, mut answer) =
            (tokio::net::TcpStream::connect(&url["http://".len()..]).await.unwrap(), String::new());
        let (target, length) = ("X-Amz-Target: DynamoDB_20120810.Query", request.to_string().len());
        let text = format!(
            "POST / HTTP/1.1\r\n{headers}\r\n{target}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{request}"
        );
        socket.write_all(text.as_bytes()).await.unwrap();
        socket.read_to_string(&mut answer).await.unwrap();
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{answer}");
        let body = answer.split_once("\r\n\r\n").unwrap().1;
        assert!(answer.contains(&format!("x-amz-crc32: {}\r\n", crc32fast::hash(body.as_bytes()))), "{answer}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_stalls_is_timed_out_and_holds_up_no_exit() {
    let sandbox = Sandbox::empty().await;
    let (mut server, url) = sandbox.listen("serve --table App").await;
    let stall = async |text: &str| {
        let mut socket = tokio::net::TcpStream::connect(&url["http://".len()..]).await.unwrap();
        socket.write_all(text.as_bytes()).await.unwrap();
        socket
    };
    let in_its_body = "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{";
    let (_in_its_head, mut answer) = (stall("POST / HT").await, String::new());
    stall(in_its_body).await.read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 408"), "{answer}");

    let _stalled = stall(in_its_body).await;
    Ran::of(tokio::process::Command::new("kill").arg(server.id().unwrap().to_string())).await.exits(0);
    let ended = tokio::time::timeout(std::time::Duration::from_secs(60), server.wait()).await;
    assert_eq!(ended.expect("it does not wait for the stalled head").unwrap().code(), Some(0));
}
