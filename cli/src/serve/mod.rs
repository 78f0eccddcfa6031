//! A read-only sidecar that speaks DynamoDB's wire protocol for `Query`.

mod keys;
mod query;

use std::{net::IpAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::State,
    http::{HeaderMap, StatusCode, header, uri::Authority},
    response::{IntoResponse, Response},
    serve::Listener,
};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use serde_json::json;
use tokio::{net::TcpListener, time::timeout};
use tokio_util::sync::CancellationToken;
use xgsi_shared::{QueryError, Reader, api::FaultKind};

/// The wait for a request's head, which is also how long an idle connection is kept. SDKs drop theirs sooner.
const HEAD_TIME: Duration = Duration::from_secs(75);
const BODY_TIME: Duration = Duration::from_secs(10);
const BODY_BYTES: usize = 2 << 20;
/// How long the requests in hand may take after a signal to stop.
const EXIT_TIME: Duration = Duration::from_secs(2);
const CONTENT_TYPE: [(header::HeaderName, &str); 1] = [(header::CONTENT_TYPE, "application/x-amz-json-1.0")];

/// Serves one table's indexes with this process's credentials. It checks none of its callers'.
pub struct Endpoint {
    pub reader: Reader,
    pub table: String,
    pub allow_stale: bool,
}

/// An error in DynamoDB's shape.
#[derive(Debug)]
struct Refusal {
    status: StatusCode,
    code: String,
    message: String,
}

impl Refusal {
    fn new(code: &str, message: impl Into<String>) -> Self {
        Self { status: StatusCode::BAD_REQUEST, code: code.to_owned(), message: message.into() }
    }

    fn invalid(message: impl Into<String>) -> Self {
        Self::new("ValidationException", message)
    }
}

impl From<QueryError> for Refusal {
    fn from(error: QueryError) -> Self {
        let QueryError::Aws(fault) = &error else { return Self::invalid(error.to_string()) };
        match fault.kind {
            FaultKind::Throttled => Self::new("ThrottlingException", fault.to_string()),
            FaultKind::Denied | FaultKind::Missing | FaultKind::Rejected => Self::new(&fault.code, fault.to_string()),
            _ => Self {
                status: StatusCode::INTERNAL_SERVER_ERROR,
                ..Self::new("InternalServerError", fault.to_string())
            },
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let body =
            json!({"__type": format!("com.amazonaws.dynamodb.v20120810#{}", self.code), "message": self.message});
        (self.status, CONTENT_TYPE, body.to_string()).into_response()
    }
}

/// A web page can reach loopback too. Browsers always mark a POST with its origin, and a page whose
/// name has been pointed at loopback still carries that name as the host.
fn is_from_local_program(headers: &HeaderMap) -> bool {
    let authority = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_loopback = |host: &str| {
        host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|it: IpAddr| it.is_loopback())
    };
    authority.is_some_and(|it| is_loopback(it.host()))
        && !headers.contains_key(header::ORIGIN)
        && !headers.contains_key("sec-fetch-site")
}

async fn handle(State(endpoint): State<Arc<Endpoint>>, headers: HeaderMap, body: Body) -> Result<Response, Refusal> {
    if !is_from_local_program(&headers) {
        let message = "xgsi serve answers only programs on this machine, and no browser; address it as 127.0.0.1";
        return Err(Refusal { status: StatusCode::FORBIDDEN, ..Refusal::new("AccessDeniedException", message) });
    }
    let late =
        |_| Refusal { status: StatusCode::REQUEST_TIMEOUT, ..Refusal::new("RequestTimeout", "the request stalled") };
    let body = timeout(BODY_TIME, to_bytes(body, BODY_BYTES)).await.map_err(late)?;
    let body = body.map_err(|_| Refusal::invalid("the request is cut short, or larger than 2 MiB"))?;
    match headers.get("x-amz-target").and_then(|target| target.to_str().ok()?.strip_prefix("DynamoDB_20120810.")) {
        Some("Query") => Ok((CONTENT_TYPE, endpoint.query(&body).await?).into_response()),
        other => {
            let message =
                format!("xgsi serve does not support {}; it answers only Query", other.unwrap_or("this request"));
            Err(Refusal::new("UnknownOperationException", message))
        }
    }
}

impl Endpoint {
    pub async fn serve(self, mut listener: TcpListener, stop: CancellationToken) {
        let service = TowerToHyperService::new(Router::new().fallback(handle).with_state(Arc::new(self)));
        let (mut http, connections) = (http1::Builder::new(), GracefulShutdown::new());
        http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME);
        while let Some((socket, _)) = stop.run_until_cancelled(Listener::accept(&mut listener)).await {
            socket.set_nodelay(true).ok();
            tokio::spawn(connections.watch(http.serve_connection(TokioIo::new(socket), service.clone())));
        }
        drop(listener);
        timeout(EXIT_TIME, connections.shutdown()).await.ok();
    }
}
