//! DynamoDB's own `Query` call on an xgsi index: its request, its answer and its errors.
//!
//! A request is answered as a native GSI would answer it, or refused by name. No part of one is ignored.

mod answer;
mod keys;
mod legacy;
mod request;

use serde_json::json;

pub use self::request::WireQuery;
use crate::{QueryError, fault::FaultKind};

/// An error in DynamoDB's shape.
#[derive(Debug)]
pub struct Refusal {
    /// The HTTP status.
    pub status: u16,
    /// Such as `ValidationException`.
    pub code: String,
    /// The cause.
    pub message: String,
}

impl Refusal {
    /// A fault of the caller's.
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { status: 400, code: code.to_owned(), message: message.into() }
    }

    /// A `ValidationException`.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new("ValidationException", message)
    }

    /// The body of the HTTP response.
    pub fn body(&self) -> String {
        json!({"__type": format!("com.amazonaws.dynamodb.v20120810#{}", self.code), "message": self.message})
            .to_string()
    }
}

impl From<QueryError> for Refusal {
    fn from(error: QueryError) -> Self {
        let QueryError::Aws(fault) = &error else { return Self::invalid(error.to_string()) };
        match fault.kind {
            FaultKind::Throttled => Self::new("ThrottlingException", fault.to_string()),
            FaultKind::Denied | FaultKind::Missing | FaultKind::Rejected => Self::new(&fault.code, fault.to_string()),
            _ => Self { status: 500, ..Self::new("InternalServerError", fault.to_string()) },
        }
    }
}
