//! Answers `GET /pending/MONTH` from the index in `examples/overloaded`.

use axum::{
    Router,
    extract::{Path, State},
    http::StatusCode,
    routing::get,
};
use xgsi_shared::{Query, Range, Reader};

#[derive(serde::Deserialize)]
struct Order {
    created_at: String,
    total: u32,
}

async fn pending(State(reader): State<Reader>, Path(month): Path<String>) -> Result<String, (StatusCode, String)> {
    let query = Query::new("Lookup", "STATUS#PENDING").range(Range::BeginsWith(month.into())).limit(100);
    let orders: Vec<Order> = reader.all(&query).await.map_err(|error| (StatusCode::BAD_GATEWAY, error.to_string()))?;
    Ok(orders.iter().map(|order| format!("{} {}\n", order.created_at, order.total)).collect())
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let config = aws_config::load_defaults(aws_config::BehaviorVersion::latest()).await;
    // One reader for the whole service: its clones share a cached catalog.
    let reader = Reader::new(&aws_sdk_dynamodb::Client::new(&config), "Shop");
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("Listening on http://{}", listener.local_addr()?);
    axum::serve(listener, Router::new().route("/pending/{month}", get(pending)).with_state(reader)).await
}
