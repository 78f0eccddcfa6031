//! The function's side of Lambda's Runtime API: ask for an event, answer it, and ask again.
//!
//! The `lambda_runtime` crate gathers an event in chunks and then copies it whole. Those large
//! blocks leave the heap in pieces, which takes a quarter more memory.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aws_smithy_runtime_api::box_error::BoxError;
use bytes::Bytes;
use http::{Request, response::Parts};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use serde::Serialize;
use xgsi_shared::{api::Fault, to_json};

use crate::{
    connector::{Connector, Http},
    lambda::Response,
    log_fault, variable,
};

const REQUEST_ID: &str = "lambda-runtime-aws-request-id";
const DEADLINE: &str = "lambda-runtime-deadline-ms";
/// Where Lambda sends it, it comes back with the answer, so that one to an earlier attempt can be refused.
const ATTEMPT_ID: &str = "lambda-runtime-invocation-id";
const READ_BYTES: usize = 128 << 10;

/// A client of the Runtime API.
pub struct Runtime {
    http: Http,
    url: String,
}

/// An event that awaits its answer.
pub struct Invocation {
    request_id: String,
    attempt_id: Option<String>,
    deadline: SystemTime,
}

impl Invocation {
    /// Until the function's time-out.
    pub fn time_left(&self) -> Duration {
        self.deadline.duration_since(SystemTime::now()).unwrap_or_default()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Failure {
    error_type: String,
    error_message: String,
}

impl From<Fault> for Failure {
    /// Lambda may pass this on, so it leaves out the fault's message, which can quote an item.
    fn from(Fault { operation, code, .. }: Fault) -> Self {
        Self { error_message: format!("{operation} failed: {code}"), error_type: code }
    }
}

async fn text(mut body: Incoming) -> Result<String, BoxError> {
    let mut bytes = Vec::with_capacity(body.size_hint().lower().try_into()?);
    while let Some(frame) = body.frame().await {
        bytes.extend_from_slice(&frame?.into_data().unwrap_or_default());
    }
    Ok(String::from_utf8(bytes)?)
}

impl Runtime {
    /// The API that Lambda's environment names.
    pub fn new(connector: &Connector) -> Result<Self, BoxError> {
        let address = variable("AWS_LAMBDA_RUNTIME_API").ok_or("set AWS_LAMBDA_RUNTIME_API, as Lambda does")?;
        Ok(Self { http: connector.client(READ_BYTES), url: format!("http://{address}/2018-06-01/runtime/invocation") })
    }

    /// Waits for the next event, and gives its JSON.
    pub async fn next(&self) -> Result<(Invocation, String), BoxError> {
        let request = Request::get(format!("{}/next", self.url)).body(Full::default())?;
        let (Parts { status, headers, .. }, body) = self.http.request(request).await?.into_parts();
        if !status.is_success() {
            return Err(format!("the Runtime API gave no event: {status}").into());
        }
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).map(str::to_owned);
        let needed = |name| header(name).ok_or_else(|| format!("an event came without {name}"));
        let deadline = UNIX_EPOCH + Duration::from_millis(needed(DEADLINE)?.parse()?);
        let invocation = Invocation { request_id: needed(REQUEST_ID)?, attempt_id: header(ATTEMPT_ID), deadline };
        Ok((invocation, text(body).await?))
    }

    /// Reports the result.
    pub async fn answer(&self, invocation: Invocation, result: Result<Response, Fault>) -> Result<(), BoxError> {
        let (kind, body) = match result.inspect_err(|fault| log_fault("handle an event", fault)) {
            Ok(response) => ("response", to_json(&response)),
            Err(fault) => ("error", to_json(&Failure::from(fault))),
        };
        let request = Request::post(format!("{}/{}/{kind}", self.url, invocation.request_id));
        let request = invocation.attempt_id.into_iter().fold(request, |request, id| request.header(ATTEMPT_ID, id));
        let (head, body) = self.http.request(request.body(Full::new(Bytes::from(body)))?).await?.into_parts();
        // Lambda refuses an answer that comes after the time-out, and sends the event again.
        if !head.status.is_success() {
            tracing::warn!(status = head.status.as_u16(), "Lambda refused an answer");
        }
        // An unread body would close the connection.
        text(body).await.map(drop)
    }
}
