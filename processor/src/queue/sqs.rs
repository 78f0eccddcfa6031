//! The work queue on SQS, and its dead letters.

use std::time::Duration;

use backon::BackoffBuilder;
use serde::{Deserialize, Serialize};
use serde_json::json;
use xgsi_core::fault::Fault;

use super::Queue;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct SendBatch<'a> {
    queue_url: &'a str,
    entries: &'a [SendEntry<'a>],
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct SendEntry<'a> {
    id: String,
    message_body: &'a str,
    delay_seconds: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct SendResult {
    failed: Vec<SendFailure>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct SendFailure {
    id: String,
    code: String,
    sender_fault: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Received {
    messages: Vec<DeadLetter>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct DeadLetter {
    receipt_handle: String,
    pub body: String,
}

impl Queue {
    pub(super) async fn send_to_sqs(&self, queue_url: &str, bodies: &[String], delay: Duration) -> Result<(), Fault> {
        let delay_seconds = delay.as_millis().div_ceil(1000) as u64;
        let mut entries = Vec::new();
        for (id, message_body) in bodies.iter().enumerate() {
            entries.push(SendEntry { id: id.to_string(), message_body, delay_seconds });
        }
        let mut pauses = self.sqs.backoff().with_max_times(3).build();
        loop {
            let request = SendBatch { queue_url, entries: &entries };
            let SendResult { failed } = self.sqs.call("SendMessageBatch", &request).await?;
            let Some(first) = failed.first() else { return Ok(()) };
            entries.retain(|entry| failed.iter().any(|failure| failure.id == entry.id));
            match pauses.next().filter(|_| !first.sender_fault) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => {
                    let status = if first.sender_fault { 400 } else { 500 };
                    return Err(Fault::answered("SendMessageBatch", status, &first.code, "a message was refused"));
                }
            }
        }
    }

    /// Up to ten messages from the dead-letter queue. They come back unless they are deleted.
    pub async fn receive_dead_letters(&self, url: &str) -> Result<Vec<DeadLetter>, Fault> {
        let request = json!({"QueueUrl": url, "MaxNumberOfMessages": 10, "WaitTimeSeconds": 1});
        Ok(self.sqs.call::<Received>("ReceiveMessage", &request).await?.messages)
    }

    pub async fn delete_dead_letters(&self, url: &str, letters: &[DeadLetter]) -> Result<(), Fault> {
        let entry = |(id, it): (usize, &DeadLetter)| json!({"Id": id.to_string(), "ReceiptHandle": it.receipt_handle});
        let entries = Vec::from_iter(letters.iter().enumerate().map(entry));
        self.sqs.run("DeleteMessageBatch", &json!({"QueueUrl": url, "Entries": entries})).await
    }
}
