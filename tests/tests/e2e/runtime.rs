//! What the function answers to Lambda, also under AWS's own emulator.

use std::{net::TcpListener, process::Stdio};

use axum::{
    Router,
    body::{Body, Bytes, to_bytes},
    extract::Request,
};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use itertools::Itertools;
use serde_json::{Value, json};
use xgsi_shared::internal::{Clock, SystemClock};
use xgsi_tests::{
    cloud::{
        queue,
        server::{Server, respond},
        stream,
    },
    item,
    oracle::Shape,
    runtime_api::Function,
    sandbox::{Sandbox, binary, command, eventually},
    serve,
};

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_event_is_answered_with_the_code_alone_and_the_next_is_still_taken() {
    let dynamo = serve(Router::new().fallback(async || respond(Err("AccessDeniedException")))).await;
    let mut lambda = command(binary("xgsi-lambda"), &format!("http://{dynamo}"));
    let mut function = Function::start(lambda.env("XGSI_TABLE", "App").stdout(Stdio::null())).await;
    let error = json!({"errorType": "AccessDeniedException", "errorMessage": "Query failed: AccessDeniedException"});
    assert_eq!(function.invoke("{}").await.0, Err(error));
    let unreadable = queue::event(&[(7, "日本語".to_owned())]);
    assert_eq!(function.invoke(unreadable).await.0, Ok(json!({"batchItemFailures": [{"itemIdentifier": "7"}]})));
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

    // A record with no image needs the table, and with no number it can only fail its whole event.
    let base = server.cloud.lock().tables.remove("App").unwrap();
    let failed = invoke(stream::event([r#"{"dynamodb":{"Keys":{"PK":{"S":"A"},"SK":{"S":"B"}}}}"#])).await;
    assert_eq!(failed["errorType"], "ResourceNotFoundException", "{failed}");
    server.cloud.lock().tables.insert("App".to_owned(), base);
    assert_eq!(invoke("{}".to_owned()).await, json!({"batchItemFailures": []}));
}
