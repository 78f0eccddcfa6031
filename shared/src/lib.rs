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
//!
//! The rest is what the processor and the command line share with it. [`definition`], [`key`],
//! [`entry`] and [`diff`] are pure; [`api`], [`control`] and [`catalog`] talk to DynamoDB.
#![warn(missing_docs)]

pub mod api;
mod case;
pub mod catalog;
pub mod clock;
pub mod control;
mod convert;
pub mod definition;
pub mod diff;
pub mod entry;
mod json;
pub mod key;
pub mod limits;
pub mod names;
mod number;
mod query;
mod text;
mod value;

pub use self::{
    definition::Config,
    entry::{Entry, EntryKey, Index, IndexId},
    json::to_json,
    key::{ItemId, KeySchema},
    number::{InvalidNumber, Number},
    query::{Cursor, Page, Query, QueryError, Range, Reader},
    text::{closest, printable, steers_display},
    value::{Item, Scalar, Value},
};
