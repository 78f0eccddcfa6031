//! A read-only sidecar that speaks DynamoDB's wire protocol for `Query`.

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
use tokio::{net::TcpListener, time::timeout};
use tokio_util::sync::CancellationToken;
use xgsi_core::wire::{Refusal, WireQuery};
use xgsi_shared::Reader;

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

async fn handle(State(endpoint): State<Arc<Endpoint>>, headers: HeaderMap, body: Body) -> Response {
    let (status, body) = match endpoint.answer(&headers, body).await {
        Ok(answer) => (StatusCode::OK, answer),
        Err(refusal) => (StatusCode::from_u16(refusal.status).unwrap_or(StatusCode::BAD_REQUEST), refusal.body()),
    };
    (status, CONTENT_TYPE, [("x-amz-crc32", crc32fast::hash(body.as_bytes()).to_string())], body).into_response()
}

impl Endpoint {
    async fn answer(&self, headers: &HeaderMap, body: Body) -> Result<String, Refusal> {
        if !is_from_local_program(headers) {
            let message = "xgsi serve answers only programs on this machine, and no browser; address it as 127.0.0.1";
            return Err(Refusal { status: 403, ..Refusal::new("AccessDeniedException", message) });
        }
        let late = |_| Refusal { status: 408, ..Refusal::new("RequestTimeout", "the request stalled") };
        let body = timeout(BODY_TIME, to_bytes(body, BODY_BYTES)).await.map_err(late)?;
        let body = body.map_err(|_| Refusal::invalid("the request is cut short, or larger than 2 MiB"))?;
        match headers.get("x-amz-target").and_then(|target| target.to_str().ok()?.strip_prefix("DynamoDB_20120810.")) {
            Some("Query") => self.query(&body).await,
            other => {
                let message =
                    format!("xgsi serve does not support {}; it answers only Query", other.unwrap_or("this request"));
                Err(Refusal::new("UnknownOperationException", message))
            }
        }
    }

    async fn query(&self, body: &[u8]) -> Result<String, Refusal> {
        Ok(self.reader.answer_wire(WireQuery::parse(body, &self.table)?, self.allow_stale).await?)
    }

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
