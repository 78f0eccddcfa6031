//! The built `xgsi-lambda`, through the Lambda Runtime API.

use std::{process::Stdio, time::Duration};

use axum::{body::Bytes, http::HeaderMap};
use itertools::Itertools;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio_rustls::rustls::crypto::aws_lc_rs::kx_group::{SECP256R1, SECP384R1, X25519};
use xgsi_shared::internal::{Clock, SystemClock};
use xgsi_tests::{
    cloud::{
        QUEUE_URL, queue,
        server::{Server, operation, respond},
        stream,
    },
    item,
    oracle::Shape,
    proxy::Proxy,
    runtime_api::Function,
    sandbox::{Sandbox, binary, command},
    tls::Front,
};

/// Ends the function, and gives its log as JSON lines and as text.
async fn log_of(mut function: Function) -> (Vec<Value>, String) {
    let (mut stdout, mut log) = (function.process.stdout.take().unwrap(), String::new());
    function.process.kill().await.unwrap();
    stdout.read_to_string(&mut log).await.unwrap();
    (log.lines().map(|line| serde_json::from_str(line).unwrap()).collect(), log)
}

#[tokio::test(flavor = "multi_thread")]
async fn it_handles_stream_events_and_queue_events_and_logs_no_item() {
    let (server, url) = Server::start().await;
    let sandbox = Sandbox::on(&url, "App");
    drop(sandbox.index(&Shape::ByStatus.section("One")).await);
    let mut lambda = command(binary("xgsi-lambda"), &url);
    let mut function =
        Function::start(lambda.envs([("XGSI_TABLE", "App"), ("XGSI_QUEUE_URL", QUEUE_URL)]).stdout(Stdio::piped()))
            .await;
    let done = Ok(json!({"batchItemFailures": []}));

    for (name, status) in [("secret1", "secretA"), ("secret2", "secretA"), ("secret1", "secretB"), ("secret3", "")] {
        let order = item([("PK", name), ("SK", "ORDER"), ("status", status)]);
        server.cloud.lock().change(&order, Some(order.clone()), SystemClock.now());
    }
    let mut records = server.cloud.lock().stream.shards[0].records.iter().map(|it| it.1.clone()).collect_vec();
    records.insert(1, r#"{"dynamodb":{"Keys":"secret"}}"#.to_owned());
    assert_eq!(function.invoke(stream::event(&records)).await.0, done);
    sandbox.converges("One.1", Shape::ByStatus).await;

    let late = item([("xgsi_pk", "secretA"), ("xgsi_sk", "secret1\u{1}ORDER"), ("PK", "secret1"), ("SK", "ORDER")]);
    server.cloud.lock().table("App.xgsi.One.1").write(&late, Some(late.clone()));
    let mut messages = server.cloud.lock().queue.receive(10, SystemClock.now() + Duration::from_secs(5));
    messages.push((99, "secret".to_owned()));
    assert_eq!(
        function.invoke(queue::event(&messages)).await.0,
        Ok(json!({"batchItemFailures": [{"itemIdentifier": "99"}]}))
    );
    sandbox.converges("One.1", Shape::ByStatus).await;
    assert_eq!(function.invoke(r#"{"source":"aws.events"}"#).await.0, done);

    let (lines, log) = log_of(function).await;
    assert!(!log.contains("secret"), "{log}");
    let total = |metric: &str| {
        lines.iter().filter(|line| line["_aws"].is_object()).filter_map(|line| line[metric].as_u64()).sum::<u64>()
    };
    assert_eq!([total("Repairs"), total("WatchdogRuns")], [1, 1], "{log}");
    // The repair also writes the item's present entry, unless the records came late and so left a note for that.
    assert!((5..=6).contains(&total("Writes")), "{log}");
    assert!(total("Violations") >= 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn it_signs_for_its_region_and_waits_for_the_first_apply() {
    let (seen, mut requests) = tokio::sync::mpsc::unbounded_channel();
    let no_table = async move |headers: HeaderMap| {
        seen.send(headers).unwrap();
        respond(Err("com.amazonaws.dynamodb.v20120810#ResourceNotFoundException"))
    };
    let url = format!("http://{}", xgsi_tests::serve(axum::Router::new().fallback(no_table)).await);
    let mut lambda = command(binary("xgsi-lambda"), &url);
    lambda.envs([("XGSI_TABLE", "App"), ("AWS_REGION", "eu-west-1"), ("AWS_SESSION_TOKEN", "token")]);
    assert_eq!(
        Function::start(&mut lambda).await.invoke(r#"{"Records":[]}"#).await.0,
        Ok(json!({"batchItemFailures": []}))
    );

    let headers = requests.recv().await.unwrap();
    let authorization = headers["authorization"].to_str().unwrap();
    let signed = ["/eu-west-1/dynamodb/aws4_request", "x-amz-security-token", "x-amz-target"];
    assert!(signed.iter().all(|part| authorization.contains(part)), "{headers:?}");
    assert_eq!(headers["x-amz-target"], "DynamoDB_20120810.Query");
}

#[tokio::test(flavor = "multi_thread")]
async fn it_speaks_tls_with_any_usual_curve_and_only_to_a_server_that_it_trusts() {
    let (proxy, url) = Proxy::start(&Server::start().await.1).await;
    let invoke = async |server: &Front, trusted: &Front| {
        let mut lambda = command(binary("xgsi-lambda"), &server.url);
        lambda.env("XGSI_TABLE", "App").env("SSL_CERT_FILE", trusted.certificate.path()).stdout(Stdio::null());
        let reply = Function::start(&mut lambda).await.invoke(r#"{"Records":[]}"#).await.0;
        (reply.is_ok(), proxy.calls.lock().drain(..).count() > 0)
    };
    for curve in [SECP256R1, X25519, SECP384R1] {
        let server = Front::with_groups(&url, &[curve]).await;
        assert_eq!(invoke(&server, &server).await, (true, true), "{curve:?}");
    }
    assert_eq!(invoke(&Front::start(&url).await, &Front::start(&url).await).await, (false, false));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fault_is_logged_with_where_it_was_met_and_with_its_message_unless_that_could_quote_an_item() {
    let (server, url) = Server::start().await;
    drop(Sandbox::on(&url, "App").index(&Shape::ByStatus.section("One")).await);
    for (code, reason) in [("AccessDeniedException", json!("refused")), ("ValidationException", Value::Null)] {
        let cloud = server.clone();
        let refuse_writes = async move |headers: HeaderMap, body: Bytes| match operation(&headers) {
            "BatchWriteItem" => respond(Err(code)),
            other => respond(cloud.carry_out(other, &body)),
        };
        let url = format!("http://{}", xgsi_tests::serve(axum::Router::new().fallback(refuse_writes)).await);
        let mut lambda = command(binary("xgsi-lambda"), &url);
        let mut function =
            Function::start(lambda.envs([("XGSI_TABLE", "App"), ("XGSI_LOG", "trace")]).stdout(Stdio::piped())).await;
        let order = item([("PK", "secret"), ("SK", "ORDER"), ("status", "secret")]);
        function
            .invoke(stream::event([stream::record(&order, None, Some(&order), 1, SystemClock.now())]))
            .await
            .0
            .unwrap();

        let (lines, log) = log_of(function).await;
        assert!(!log.contains("secret") && log.contains("handled an event"), "{log}");
        let fault = lines.iter().find(|line| line["code"] == code).unwrap();
        let fields = ["operation", "table", "index", "aws_request_id", "reason"].map(|name| &fault[name]);
        assert_eq!(json!(fields), json!(["BatchWriteItem", "App.xgsi.One.1", "One", "REQUEST", reason]));
        assert_eq!(fault["span"], json!({"name": "invocation", "request_id": "1", "table": "App"}));
    }
}
