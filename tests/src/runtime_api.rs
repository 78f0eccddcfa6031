//! Runs a function as Lambda does: as a process that asks the Runtime API for its events.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::Bytes,
    extract::{Path, State},
    http::StatusCode,
    response::IntoResponse,
    routing::{get, post},
};
use tokio::{
    process::{Child, Command},
    sync::{Mutex, mpsc},
};
use xgsi_shared::internal::{Clock, SystemClock};

/// As in the templates.
const TIMEOUT: Duration = Duration::from_secs(60);

/// What the function posted: a response, or an error.
pub type Reply = Result<serde_json::Value, serde_json::Value>;

struct Channels {
    events: Mutex<mpsc::UnboundedReceiver<Bytes>>,
    replies: mpsc::UnboundedSender<(Instant, Reply)>,
}

/// A running function. It is killed when dropped.
pub struct Function {
    pub process: Child,
    events: mpsc::UnboundedSender<Bytes>,
    replies: mpsc::UnboundedReceiver<(Instant, Reply)>,
}

async fn next(State(channels): State<Arc<Channels>>) -> impl IntoResponse {
    let event = channels.events.lock().await.recv().await.unwrap_or_default();
    let headers = [
        ("lambda-runtime-aws-request-id", "1".to_owned()),
        ("lambda-runtime-deadline-ms", (SystemClock.now() + TIMEOUT).0.to_string()),
        ("lambda-runtime-invoked-function-arn", "arn:aws:lambda:us-east-1:000000000000:function:xgsi".to_owned()),
    ];
    (headers, event)
}

async fn reply(State(channels): State<Arc<Channels>>, Path(kind): Path<String>, body: Bytes) -> StatusCode {
    let (at, body) = (Instant::now(), serde_json::from_slice(&body).unwrap_or_default());
    channels.replies.send((at, if kind == "response" { Ok(body) } else { Err(body) })).ok();
    StatusCode::ACCEPTED
}

impl Function {
    pub async fn start(command: &mut Command) -> Self {
        let ((events, waiting), (replied, replies)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let router = Router::new()
            .route("/2018-06-01/runtime/invocation/next", get(next))
            .route("/2018-06-01/runtime/invocation/1/{kind}", post(reply))
            .with_state(Arc::new(Channels { events: Mutex::new(waiting), replies: replied }));
        command.env("AWS_LAMBDA_RUNTIME_API", crate::serve(router).await.to_string()).envs([
            ("AWS_LAMBDA_FUNCTION_NAME", "xgsi"),
            ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "512"),
            ("AWS_LAMBDA_FUNCTION_VERSION", "1"),
        ]);
        Self { process: command.kill_on_drop(true).spawn().expect("the function starts"), events, replies }
    }

    /// Gives the reply, and how long it took.
    pub async fn invoke(&mut self, event: impl Into<Bytes>) -> (Reply, Duration) {
        let (event, began) = (event.into(), Instant::now());
        self.events.send(event).expect("the server is running");
        tokio::select! {
            Some((at, reply)) = self.replies.recv() => (reply, at - began),
            status = self.process.wait() => panic!("the function ended: {status:?}"),
        }
    }
}
