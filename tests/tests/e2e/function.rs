//! The built `xgsi-lambda`, through the Lambda Runtime API.

use std::{process::Stdio, time::Duration};

use axum::http::HeaderMap;
use itertools::Itertools;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio_rustls::rustls::crypto::aws_lc_rs::kx_group::{SECP256R1, SECP384R1, X25519};
use xgsi_shared::clock::{Clock, SystemClock};
use xgsi_tests::{
    cloud::{
        QUEUE_URL, queue,
        server::{Server, respond},
        stream,
    },
    item,
    oracle::Shape,
    proxy::Proxy,
    runtime_api::Function,
    sandbox::{Sandbox, binary, command},
    tls::Front,
};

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

    let (mut stdout, mut log) = (function.process.stdout.take().unwrap(), String::new());
    function.process.kill().await.unwrap();
    stdout.read_to_string(&mut log).await.unwrap();
    assert!(!log.contains("secret"), "{log}");
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect_vec();
    let total = |metric: &str| {
        lines.iter().filter(|line| line["_aws"].is_object()).filter_map(|line| line[metric].as_u64()).sum::<u64>()
    };
    assert_eq!([total("Writes"), total("Repairs"), total("WatchdogRuns")], [5, 1, 1], "{log}");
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
