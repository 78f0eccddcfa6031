//! What the tests and the benchmark are built from. `docs/contributing.md` says which test uses what.

pub mod cloud;
pub mod oracle;
pub mod policy;
pub mod proxy;
pub mod runtime_api;
pub mod sandbox;
pub mod sim;
pub mod tls;

use std::net::SocketAddr;

use xgsi_core::Item;

/// An item of strings.
pub fn item<const N: usize>(attributes: [(&str, &str); N]) -> Item {
    Item::from_iter(attributes)
}

/// An item from its DynamoDB JSON.
pub fn typed(json: serde_json::Value) -> Item {
    serde_json::from_value(json).expect("DynamoDB JSON")
}

/// Serves the router on a free loopback port for as long as the runtime lives, and gives its address.
pub async fn serve(router: axum::Router) -> SocketAddr {
    use axum::serve::ListenerExt;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.expect("a free port");
    let address = listener.local_addr().expect("its address");
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let router = router.layer(axum::extract::DefaultBodyLimit::disable());
    tokio::spawn(axum::serve(listener, router.into_make_service_with_connect_info::<SocketAddr>()).into_future());
    address
}
