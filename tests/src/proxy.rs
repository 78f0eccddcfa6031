//! A loopback proxy that records calls, and can make them fail as real ones do.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{ConnectInfo, Request, State},
    http::HeaderMap,
    response::{IntoResponse, Response},
};
use fastrand::Rng;
use futures::future::BoxFuture;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use parking_lot::Mutex;

use crate::cloud::server::{operation, respond};

/// Is given a request, which waits for it.
pub type Hook = Box<dyn Fn(&serde_json::Value) -> BoxFuture<'static, ()> + Send>;

pub struct Proxy {
    /// Runs before each `UpdateItem` is passed on.
    pub before_update: Mutex<Option<Hook>>,
    /// The share of calls that meet a fault.
    pub faults: Mutex<f64>,
    /// Each call's operation and body.
    pub calls: Mutex<Vec<(String, serde_json::Value)>>,
    /// The operations that each connection has carried.
    pub connections: Mutex<BTreeMap<SocketAddr, BTreeSet<String>>>,
    rng: Mutex<Rng>,
    upstream: String,
    client: Client<HttpConnector, Body>,
}

impl Proxy {
    /// Gives the proxy and its URL.
    pub async fn start(upstream: &str) -> (Arc<Self>, String) {
        let (before_update, faults, calls, connections) = Default::default();
        let (rng, client) = (Mutex::new(Rng::with_seed(1)), Client::builder(TokioExecutor::new()).build_http());
        let proxy =
            Arc::new(Self { before_update, faults, calls, connections, rng, upstream: upstream.to_owned(), client });
        let address = crate::serve(Router::new().fallback(handle).with_state(proxy.clone())).await;
        (proxy, format!("http://{address}"))
    }

    /// The bodies of the calls of one operation.
    pub fn bodies(&self, operation: &str) -> Vec<serde_json::Value> {
        self.calls.lock().iter().filter(|call| call.0 == operation).map(|call| call.1.clone()).collect()
    }

    /// The requests for a job's pages. Only a job scans consistently.
    pub fn pages(&self) -> Vec<serde_json::Value> {
        self.bodies("Scan").into_iter().filter(|scan| scan["ConsistentRead"] == true).collect()
    }

    async fn forward(self: Arc<Self>, headers: HeaderMap, body: Bytes, delay: Duration) -> Response {
        tokio::time::sleep(delay).await;
        let mut request = Request::post(&self.upstream).body(Body::from(body)).expect("a valid URL");
        *request.headers_mut() = headers;
        self.client
            .request(request)
            .await
            .map_or_else(|_| respond(Err("InternalServerError")), IntoResponse::into_response)
    }
}

async fn handle(
    State(proxy): State<Arc<Proxy>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let (operation, request) = (operation(&headers).to_owned(), serde_json::from_slice(&body).unwrap_or_default());
    let hook = proxy.before_update.lock().as_ref().filter(|_| operation == "UpdateItem").map(|hook| hook(&request));
    proxy.connections.lock().entry(peer).or_default().insert(operation.clone());
    proxy.calls.lock().push((operation, request));
    futures::future::OptionFuture::from(hook).await;
    let (fault, delay) = {
        let mut rng = proxy.rng.lock();
        ((rng.f64() < *proxy.faults.lock()).then(|| rng.u8(..4)), Duration::from_millis(rng.u64(..1000)))
    };
    // A task of its own, so that the request lands even if its sender is killed.
    let forward = |delay| tokio::spawn(proxy.forward(headers, body, delay));
    match fault {
        Some(0) => respond(Err("ThrottlingException")),
        Some(1) => {
            forward(delay);
            respond(Err("InternalServerError"))
        }
        Some(2) => {
            forward(Duration::ZERO).await.ok();
            Body::from_stream(futures::stream::iter([Err::<Bytes, _>(io::Error::other("reset"))])).into_response()
        }
        _ => forward(fault.map_or(Duration::ZERO, |_| delay)).await.expect("no panic"),
    }
}
