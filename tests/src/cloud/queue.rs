//! A standard SQS queue.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use serde_json::json;
use xgsi_core::time::Time;

use super::Skip;

/// As the templates set it.
const VISIBILITY: Duration = Duration::from_secs(360);

/// A member of a batch of sends or deletes.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Entry {
    id: String,
    message_body: String,
    delay_seconds: u64,
    receipt_handle: String,
}

#[derive(Clone, Debug)]
pub struct Message {
    pub visible_at: Time,
    pub body: String,
}

#[derive(Default)]
pub struct Queue {
    pub messages: BTreeMap<u64, Message>,
    pub sent: u64,
    /// Billed requests: one for each started 64 KB of a call.
    pub requests: usize,
}

impl Queue {
    pub fn push(&mut self, body: String, visible_at: Time) {
        self.sent += 1;
        self.messages.insert(self.sent, Message { visible_at, body });
    }

    pub fn next_due(&self) -> Option<Time> {
        self.messages.values().map(|message| message.visible_at).min()
    }

    /// Takes up to `most` messages and hides them, so that they come back unless they are deleted.
    pub fn receive(&mut self, most: usize, now: Time) -> Vec<(u64, String)> {
        let due = self.messages.iter_mut().filter(|(_, message)| message.visible_at <= now).take(most);
        let hide = |(id, message): (&u64, &mut Message)| {
            message.visible_at = now + VISIBILITY;
            (*id, message.body.clone())
        };
        let received: Vec<_> = due.map(hide).collect();
        self.bill(received.iter().map(|(_, body)| body.len()).sum());
        received
    }

    pub fn delete(&mut self, ids: impl IntoIterator<Item = u64>) {
        self.bill(0);
        ids.into_iter().for_each(|id| drop(self.messages.remove(&id)));
    }

    fn bill(&mut self, bytes: usize) {
        self.requests += bytes.div_ceil(64 << 10).max(1);
    }

    /// `None` if the batch breaks a limit.
    pub(super) fn send_batch(&mut self, entries: Vec<Entry>, now: Time, skip: Skip) -> Option<String> {
        let is_allowed = |it: char| matches!(it, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
        let is_valid = |entry: &Entry| entry.delay_seconds <= 900 && entry.message_body.chars().all(is_allowed);
        let bytes = entries.iter().map(|entry| entry.message_body.len()).sum();
        ((1..=10).contains(&entries.len()) && bytes <= 256 << 10 && entries.iter().all(is_valid)).then_some(())?;
        self.bill(bytes);
        let mut failed = Vec::new();
        for entry in entries {
            match skip("queue") {
                true => failed.push(json!({"Id": entry.id, "Code": "InternalError", "SenderFault": false})),
                false => self.push(entry.message_body, now + Duration::from_secs(entry.delay_seconds)),
            }
        }
        Some(json!({"Failed": failed}).to_string())
    }

    pub(super) fn receive_call(&mut self, now: Time) -> String {
        let messages =
            self.receive(10, now).into_iter().map(|(id, body)| json!({"ReceiptHandle": id.to_string(), "Body": body}));
        json!({"Messages": Vec::from_iter(messages)}).to_string()
    }

    pub(super) fn delete_call(&mut self, entries: &[Entry]) -> String {
        self.delete(entries.iter().filter_map(|entry| entry.receipt_handle.parse().ok()));
        String::new()
    }
}

/// The event in which Lambda hands messages over.
pub fn event(messages: &[(u64, String)]) -> String {
    let records =
        messages.iter().map(|(id, body)| json!({"messageId": id.to_string(), "body": body, "eventSource": "aws:sqs"}));
    json!({"Records": Vec::from_iter(records)}).to_string()
}
