//! Where a page ended, as a value and as text.

use std::{fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

use super::{QueryError, invalid};
use crate::{IndexId, Item, Value, control::FORMAT, limits::CURSOR_BYTES, to_json};

/// The last entry of a page. As text it is safe in a URL. Like DynamoDB's `LastEvaluatedKey`, it
/// does not hide the keys that it holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// The generation that was read.
    pub index: IndexId,
    /// The entry's partition key.
    pub partition: Vec<Value>,
    /// The entry's sort key.
    pub sort: Vec<Value>,
    /// Its base item's key.
    pub key: Item,
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&BASE64_URL_SAFE_NO_PAD.encode(to_json(&(FORMAT, self))))
    }
}

impl FromStr for Cursor {
    type Err = QueryError;

    fn from_str(text: &str) -> Result<Self, QueryError> {
        let json = (text.len() <= CURSOR_BYTES).then(|| BASE64_URL_SAFE_NO_PAD.decode(text.trim()).ok()).flatten();
        match json.and_then(|json| serde_json::from_slice(&json).ok()) {
            Some((FORMAT, cursor)) => Ok(cursor),
            _ => invalid("this is not a cursor that xgsi gave out; copy it whole, or start the query again"),
        }
    }
}
