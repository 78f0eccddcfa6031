//! The work queue as rows in the control table.

use std::time::Duration;

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::json;
use xgsi_core::{
    Item,
    control::{Body, Stored},
    fault::{Allow, Fault, FaultKind},
    key::{PK, SK},
    rows::Rows,
};
use xgsi_shared::internal::Deadline;

use super::{Queue, message::Message};

/// The control table's partition for queued messages. Rows sort by the time they fall due.
const QUEUE: &str = "queue";
const DUE_ROWS: usize = 25;

/// A message as a control row's body.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Queued(pub Box<serde_json::value::RawValue>);

impl Body for Queued {}

impl Queue {
    pub(super) async fn put_row(&self, body: &str, delay: Duration) -> Result<(), Fault> {
        let name = format!("{:013}#{:016x}", (self.store.now() + delay).0, self.store.clock().random());
        let body = serde_json::from_str(body).expect("messages are JSON");
        self.store.control.put(QUEUE, &name, &Queued(body)).await
    }

    /// The next rows of the control table's queue that are due.
    async fn due_rows(&self, after: Option<&Item>) -> Result<Rows, Fault> {
        let mut request = self.store.control.query(QUEUE, after);
        request["KeyConditionExpression"] = json!(format!("{PK} = :pk AND {SK} < :now"));
        request["ExpressionAttributeValues"][":now"] = json!({"S": format!("{:013}$", self.store.now().0)});
        request["Limit"] = json!(DUE_ROWS);
        Ok(self.store.control.api.call("Query", &request).await.allow(FaultKind::Missing)?.unwrap_or_default())
    }

    /// Hands the due rows to `act`, which tells for each whether it may be deleted. `None` is an unreadable one.
    /// Two processes may take the same row, which is as harmless as any duplicate.
    pub async fn drain_rows(
        &self,
        cutoff: Deadline,
        act: impl AsyncFn(&[Option<Message>]) -> Result<Vec<bool>, Fault>,
    ) -> Result<(), Fault> {
        let mut after = None;
        while !self.store.clock().has_passed(cutoff) {
            let page = self.due_rows(after.as_ref()).await?;
            if page.items.is_empty() {
                break;
            }
            let parse = |row| Message::parse(Stored::<Queued>::parse(row).ok()?.body.0.get());
            let done = Box::pin(act(&Vec::from_iter(page.items.iter().map(parse)))).await?;
            let spent = page.items.iter().zip(done).filter(|(_, is_done)| *is_done);
            try_join_all(spent.map(|(row, _)| self.store.control.delete(QUEUE, row.text(SK).unwrap_or_default())))
                .await?;
            after = page.last_evaluated_key;
            if after.is_none() {
                break;
            }
        }
        Ok(())
    }
}
