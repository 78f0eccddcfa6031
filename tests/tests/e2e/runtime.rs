//! The function's side of the Runtime API: against a script of hard cases, and against AWS's own emulator.

use std::{convert::Infallible, net::TcpListener, process::Stdio, sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes, to_bytes},
    extract::Request,
    http::StatusCode,
    response::IntoResponse,
    routing::{get, post},
};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::{Value, json};
use xgsi_shared::clock::{Clock, SystemClock};
use xgsi_tests::{
    cloud::{
        queue,
        server::{Server, respond},
        stream,
    },
    item,
    oracle::Shape,
    sandbox::{Ran, Sandbox, binary, command, eventually},
    serve,
};

const ATTEMPT_ID: &str = "lambda-runtime-invocation-id";

#[tokio::test(flavor = "multi_thread")]
async fn it_answers_each_event_goes_on_after_a_refusal_and_ends_when_the_api_fails() {
    let unreadable = queue::event(&[(7, "日本語".to_owned())]);
    let events = Arc::new(Mutex::new([("{}".to_owned(), Some("first")), (unreadable, None)].into_iter().enumerate()));
    let next = async move || {
        let Some((number, (event, attempt))) = events.lock().next() else {
            return StatusCode::INTERNAL_SERVER_ERROR.into_response();
        };
        let headers = [
            ("lambda-runtime-aws-request-id", format!("id{number}")),
            ("lambda-runtime-deadline-ms", (SystemClock.now() + Duration::from_secs(60)).0.to_string()),
        ];
        // With no length, and cut inside its characters.
        let pieces = event.into_bytes().into_iter().map(|byte| Ok::<_, Infallible>(vec![byte]));
        (attempt.map(|id| [(ATTEMPT_ID, id)]), headers, Body::from_stream(futures::stream::iter(pieces)))
            .into_response()
    };
    let answers = Arc::new(Mutex::new(Vec::new()));
    let seen = answers.clone();
    let refuse = async move |request: Request| {
        let (head, body) = request.into_parts();
        let body: Value = serde_json::from_slice(&to_bytes(body, usize::MAX).await.unwrap()).unwrap();
        seen.lock().push(json!([head.uri.path(), head.headers.get(ATTEMPT_ID).map(|id| id.to_str().unwrap()), body]));
        StatusCode::GONE
    };
    let api = serve(Router::new().route("/2018-06-01/runtime/invocation/next", get(next)).fallback(post(refuse))).await;
    let dynamo = serve(Router::new().fallback(async || respond(Err("AccessDeniedException")))).await;

    let mut lambda = command(binary("xgsi-lambda"), &format!("http://{dynamo}"));
    let ran = Ran::of(lambda.env("XGSI_TABLE", "App").env("AWS_LAMBDA_RUNTIME_API", api.to_string())).await;
    ran.exits(1)
        .says("could not handle an event")
        .says("Lambda refused an answer")
        .says("the Runtime API gave no event: 500");
    // The error holds the service's code, and not its message.
    let error = json!({"errorType": "AccessDeniedException", "errorMessage": "Query failed: AccessDeniedException"});
    let expected = [
        json!(["/2018-06-01/runtime/invocation/id0/error", "first", error]),
        json!(["/2018-06-01/runtime/invocation/id1/response", null, {"batchItemFailures": [{"itemIdentifier": "7"}]}]),
    ];
    assert_eq!(*answers.lock(), expected);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the Runtime Interface Emulator; run localstack/run"]
async fn it_works_under_the_runtime_interface_emulator() {
    let (server, url) = Server::start().await;
    let sandbox = Sandbox::on(&url, "App");
    drop(sandbox.index(&Shape::ByStatus.section("One")).await);
    let [front, api] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|it| it.local_addr().unwrap());
    let mut emulator = command(std::env::var("XGSI_RUNTIME_EMULATOR").unwrap(), &url);
    emulator.args([format!("--runtime-interface-emulator-address={front}"), format!("--runtime-api-address={api}")]);
    emulator.arg(binary("xgsi-lambda")).env("XGSI_TABLE", "App").stdout(Stdio::null()).stderr(Stdio::null());
    let _emulator = emulator.spawn().unwrap();
    eventually(async || tokio::net::TcpStream::connect(front).await.map(drop)).await;
    let client = Client::builder(TokioExecutor::new()).build_http();
    let invoke = async |event: String| {
        let request = Request::post(format!("http://{front}/2015-03-31/functions/function/invocations"));
        let response = client.request(request.body(Body::from(event)).unwrap()).await.unwrap();
        let body: Bytes = to_bytes(Body::new(response.into_body()), usize::MAX).await.unwrap();
        serde_json::from_slice::<Value>(&body).unwrap()
    };

    // Close to the largest event that Lambda sends.
    for number in 0..56 {
        let (user, notes) = (format!("USER#{number}"), "é".repeat(50_000));
        let order = item([("PK", &user), ("SK", "ORDER"), ("status", "NEW"), ("notes", &notes)]);
        server.cloud.lock().change(&order, Some(order.clone()), SystemClock.now());
    }
    let records = server.cloud.lock().stream.shards[0].records.iter().map(|it| it.1.clone()).collect_vec();
    assert_eq!(invoke(stream::event(&records)).await, json!({"batchItemFailures": []}));
    sandbox.converges("One.1", Shape::ByStatus).await;
    assert_eq!(server.cloud.lock().table("App.xgsi.One.1").rows.len(), 56);

    let control = server.cloud.lock().tables.remove("App.xgsi").unwrap();
    let failed = invoke(stream::event(["1"])).await;
    assert_eq!(failed["errorType"], "ResourceNotFoundException", "{failed}");
    server.cloud.lock().tables.insert("App.xgsi".to_owned(), control);
    assert_eq!(invoke("{}".to_owned()).await, json!({"batchItemFailures": []}));
}
