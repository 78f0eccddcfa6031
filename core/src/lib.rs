//! What an xgsi index is, with no I/O: every program that writes or reads one, in any language, uses this code.
//!
//! All of it is a function of its arguments. It has no clock, no network and no runtime, and a query asks its
//! caller for each request (see [`query::Machine`]). Applications depend on `xgsi-shared`, not on this crate.
#![warn(missing_docs)]

mod answer;
pub mod attach;
mod case;
pub mod catalog;
pub mod control;
mod convert;
pub mod definition;
pub mod diff;
pub mod entry;
pub mod fault;
mod fold;
mod instant;
mod json;
pub mod key;
pub mod limits;
pub mod names;
mod number;
pub mod preview;
pub mod query;
mod range;
pub mod rows;
pub mod table;
mod text;
pub mod time;
pub mod totals;
mod value;
pub mod wire;

pub use self::{
    answer::read_answer,
    definition::Config,
    entry::{Entry, EntryKey, Index},
    json::to_json,
    key::{ItemId, KeySchema},
    names::IndexId,
    number::{InvalidNumber, Number},
    query::{Cursor, Query, QueryError, Total},
    range::Range,
    text::{closest, printable, steers_display},
    value::{Item, Scalar, Value},
};
