//! Lambda's events and responses, as JSON.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{aws::Record, queue::Delivery};

#[derive(Deserialize)]
struct Listed<Member> {
    #[serde(rename = "Records")]
    records: Vec<Member>,
}

/// What the function was invoked with.
pub enum Event {
    Stream(Vec<Record>),
    /// Each message's id, and what it held.
    Queue(Vec<String>, Vec<Delivery>),
    /// Any event without records, such as the schedule's.
    Watchdog,
}

impl Event {
    /// Its kind, and how many records or messages it holds.
    pub fn summary(&self) -> (&'static str, usize) {
        match self {
            Self::Stream(records) => ("stream", records.len()),
            Self::Queue(ids, _) => ("queue", ids.len()),
            Self::Watchdog => ("schedule", 0),
        }
    }

    /// Never fails, so that a bad record spares the others.
    pub fn parse(json: &str) -> Self {
        if let Ok(Listed { records }) = serde_json::from_str(json) {
            return Self::Stream(records);
        }
        let Ok(Listed::<&RawValue> { records }) = serde_json::from_str(json) else { return Self::Watchdog };
        let queued = records.iter().filter_map(|record| serde_json::from_str::<QueueRecord>(record.get()).ok());
        let (ids, messages): (Vec<_>, _) = queued.map(|it| (it.message_id, Delivery::parse(&it.body))).unzip();
        if ids.is_empty() {
            Self::Stream(records.iter().map(|record| Record::parse(record.get())).collect())
        } else {
            Self::Queue(ids, messages)
        }
    }
}

/// The records that Lambda must send again.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Response {
    pub batch_item_failures: Vec<Failure>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub item_identifier: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct QueueRecord {
    message_id: String,
    #[serde(default)]
    body: String,
}
