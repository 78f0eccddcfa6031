//! The function's HTTP clients.

use std::time::Duration;

use aws_smithy_runtime_api::box_error::BoxError;
use bytes::Bytes;
use http_body_util::Full;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use rustls::crypto::ring::{self, kx_group};

/// A connection that has been idle for longer may have been closed while the sandbox was frozen.
const IDLE_TIME: Duration = Duration::from_secs(50);

pub(crate) type Http = Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

/// Opens connections, with TLS or without. AWS and the Runtime API share it, so that hyper's code is there once.
pub struct Connector(HttpsConnector<HttpConnector>);

impl Connector {
    /// It trusts the system's root certificates.
    pub fn new() -> Result<Self, BoxError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        #[allow(deprecated, reason = "the post-quantum provider adds tens of milliseconds to every cold start")]
        let mut provider = ring::default_provider();
        // The default starts with P-384, which costs most of a handshake. Every TLS 1.3 server must take P-256.
        provider.kx_groups = vec![kx_group::SECP256R1, kx_group::X25519, kx_group::SECP384R1];
        let tls = HttpsConnectorBuilder::new().with_provider_and_native_roots(provider)?;
        Ok(Self(tls.https_or_http().enable_http1().wrap_connector(tcp)))
    }

    /// Each of its connections keeps a buffer of up to `read_bytes`, even while idle.
    pub(crate) fn client(&self, read_bytes: usize) -> Http {
        Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIME)
            .http1_max_buf_size(read_bytes)
            .build(self.0.clone())
    }
}
