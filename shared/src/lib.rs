//! Reads the external global secondary indexes that xgsi keeps for a DynamoDB table.
//!
//! An application needs [`Reader`] and [`Query`]:
//!
//! ```no_run
//! use xgsi_shared::{Query, Range, Reader};
//!
//! #[derive(serde::Deserialize)]
//! struct Order { created_at: String, total: u32 }
//!
//! # async fn example(client: aws_sdk_dynamodb::Client) -> Result<(), xgsi_shared::QueryError> {
//! let reader = Reader::new(&client, "App");
//! let june = Query::new("Lookup", "STATUS#PENDING").range(Range::BeginsWith("2024-06".into()));
//! let orders: Vec<Order> = reader.all(&june).await?;
//! # Ok(()) }
//! ```
#![warn(missing_docs)]

#[doc(hidden)]
pub mod internal;
mod reader;

pub use xgsi_core::{
    Cursor, Index, IndexId, InvalidNumber, Item, Number, Query, QueryError, Range, Scalar, Total, Value,
    catalog::Cause,
    fault::{Fault, FaultKind},
    query::Page,
};

pub use self::reader::Reader;
