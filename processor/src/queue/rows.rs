//! The work queue as rows in the control table.

use std::time::Duration;

use futures::future::{join_all, try_join_all};
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};
use xgsi_core::{
    Item,
    control::{Body, Stored},
    fault::{Allow, Fault, FaultKind},
    key::{PK, SK},
    rows::Rows,
    time::Time,
};
use xgsi_shared::internal::Deadline;

use super::{
    Queue,
    message::{Content, Delivery},
};

/// The control table's partitions for messages, in which rows sort by the time they fall due. One partition key takes
/// 1,000 write units a second, which is about 3,000 notes.
const LANES: [&str; 8] = ["queue", "queue#1", "queue#2", "queue#3", "queue#4", "queue#5", "queue#6", "queue#7"];
const DUE_ROWS: usize = 25;

/// A message as a control row's body.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Queued(Box<RawValue>);

impl Body for Queued {}

impl Queue {
    pub(super) async fn put_row(&self, content: &Content, delay: Duration) -> Result<(), Fault> {
        let (due, id) = (self.store.now() + delay, self.store.clock().random());
        let body = Queued(RawValue::from_string(content.body(due)).expect("messages are JSON"));
        self.store.control.put(LANES[id as usize % LANES.len()], &format!("{:013}#{id:016x}", due.0), &body).await
    }

    /// Hands the due rows to `act`, which tells for each whether it may be deleted, and tells whether none is left.
    /// Two processes may take the same row, which is as harmless as any duplicate.
    pub async fn drain_rows(
        &self,
        cutoff: Deadline,
        act: impl AsyncFn(&[Delivery]) -> Result<Vec<bool>, Fault>,
    ) -> Result<bool, Fault> {
        // Every lane runs to its end, since one that is dropped could not note its writes of unknown outcome.
        let lanes = join_all(LANES.map(|lane| self.drain_lane(lane, cutoff, &act))).await;
        lanes.into_iter().try_fold(true, |is_drained, lane| Ok(lane? && is_drained))
    }

    async fn drain_lane(
        &self,
        lane: &str,
        cutoff: Deadline,
        act: &impl AsyncFn(&[Delivery]) -> Result<Vec<bool>, Fault>,
    ) -> Result<bool, Fault> {
        let (mut after, mut is_drained, now) = (None, true, self.store.now());
        while !self.store.clock().has_passed(cutoff) {
            let page = self.due_rows(lane, now, after.as_ref()).await?;
            if !page.items.is_empty() {
                let parse =
                    |row| Stored::<Queued>::parse(row).map(|it| Delivery::parse(it.body.0.get())).unwrap_or_default();
                let done = Box::pin(act(&Vec::from_iter(page.items.iter().map(parse)))).await?;
                is_drained &= done.iter().all(|is_done| *is_done);
                let spent = page.items.iter().zip(done).filter(|(_, is_done)| *is_done);
                try_join_all(spent.map(|(row, _)| self.store.control.delete(lane, row.text(SK).unwrap_or_default())))
                    .await?;
            }
            after = page.last_evaluated_key;
            if after.is_none() {
                return Ok(is_drained);
            }
        }
        Ok(false)
    }

    async fn due_rows(&self, lane: &str, now: Time, after: Option<&Item>) -> Result<Rows, Fault> {
        let mut request = self.store.control.query(lane, after);
        request["KeyConditionExpression"] = json!(format!("{PK} = :pk AND {SK} < :now"));
        request["ExpressionAttributeValues"][":now"] = json!({"S": format!("{:013}$", now.0)});
        request["Limit"] = json!(DUE_ROWS);
        Ok(self.store.control.api.call("Query", &request).await.allow(FaultKind::Missing)?.unwrap_or_default())
    }
}
