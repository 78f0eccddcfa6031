//! The cloud over HTTP and on the real clock, for real processes.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;
use xgsi_shared::internal::{Clock, SystemClock};

use super::{Answer, Cloud};

#[derive(Default)]
pub struct Server {
    pub cloud: Mutex<Cloud>,
    /// How long each answer takes.
    pub delay: Mutex<Duration>,
    /// While this is set, writes are only kept here, so that they take no time from what is being measured.
    pub held: Mutex<Option<Vec<(String, Bytes)>>>,
}

/// The operation that a request names.
pub fn operation(headers: &HeaderMap) -> &str {
    headers.get("x-amz-target").and_then(|target| target.to_str().ok()?.rsplit('.').next()).unwrap_or_default()
}

/// An answer as AWS would send it.
pub fn respond(answer: Answer) -> Response {
    let (status, body) = match answer {
        Ok(body) => (StatusCode::OK, body),
        Err(code) if code == "InternalServerError" => {
            (StatusCode::INTERNAL_SERVER_ERROR, format!(r#"{{"__type":"{code}"}}"#))
        }
        Err(code) => (StatusCode::BAD_REQUEST, format!(r#"{{"__type":"{code}","message":"refused"}}"#)),
    };
    (status, [("content-type", "application/x-amz-json-1.0"), ("x-amzn-requestid", "REQUEST")], body).into_response()
}

async fn handle(State(server): State<Arc<Server>>, headers: HeaderMap, body: Bytes) -> Response {
    let (operation, delay) = (operation(&headers), *server.delay.lock());
    let due = tokio::time::Instant::now() + delay;
    let is_write = ["BatchWriteItem", "SendMessageBatch", "UpdateItem"].contains(&operation);
    let is_held =
        server.held.lock().as_mut().filter(|_| is_write).map(|held| held.push((operation.to_owned(), body.clone())));
    let answer = match is_held {
        Some(()) => Ok(r#"{"UnprocessedItems":{}}"#.to_owned()),
        None => server.carry_out(operation, &body),
    };
    if !delay.is_zero() {
        tokio::time::sleep_until(due).await;
    }
    respond(answer)
}

impl Server {
    /// Gives the server and its URL.
    pub async fn start() -> (Arc<Self>, String) {
        let server = Arc::new(Self::default());
        let address = crate::serve(Router::new().fallback(handle).with_state(server.clone())).await;
        (server, format!("http://{address}"))
    }

    pub fn carry_out(&self, operation: &str, body: &[u8]) -> Answer {
        self.cloud.lock().handle(operation, body, SystemClock.now(), &mut |_| false)
    }
}
