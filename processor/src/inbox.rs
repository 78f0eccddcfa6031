//! Acts on messages from either work queue.

use futures::future::{join_all, try_join_all};
use xgsi_shared::{api::Fault, catalog::Cause, clock::Deadline, control::Stored, key::SK};

use crate::{
    Processor, log_fault,
    message::Message,
    queue::{QUEUE, Queued},
};

impl Processor {
    /// Acts on messages, and tells for each whether it may be deleted. `None` is an unreadable one.
    pub(crate) async fn receive(&self, messages: &[Option<Message>], cutoff: Deadline) -> Vec<bool> {
        let mut notes = Vec::new();
        for message in messages.iter().flatten() {
            match message {
                Message::Notes(some) => notes.extend(some),
                Message::Ping => self.hurry_beat(),
                _ => {}
            }
        }
        let others = messages.iter().map(async |message| match message {
            Some(Message::Turn(turn)) => self.take_turn(turn, cutoff).await,
            Some(Message::Discarded(newest)) => self.mark_stale(Cause::RecordsDiscarded, *newest).await,
            _ => Ok(()),
        });
        let (rechecked, others) = futures::join!(self.recheck(&notes, cutoff), join_all(others));
        others
            .iter()
            .chain([&rechecked])
            .filter_map(|it| it.as_ref().err())
            .for_each(|fault| log_fault("finish a message", fault));
        if let Ok(catalog) = self.catalog.get().await {
            self.beat(&catalog).await;
        }
        let is_done = |(message, other): (&Option<Message>, Result<(), Fault>)| match message {
            Some(Message::Notes(_)) => rechecked.is_ok(),
            Some(_) => other.is_ok(),
            None => {
                tracing::error!("a message is damaged, or from a newer release");
                false
            }
        };
        messages.iter().zip(others).map(is_done).collect()
    }

    /// Acts on the due rows of the control table's queue. Two processes may take the same row,
    /// which is as harmless as any duplicate.
    pub(crate) async fn drain_rows(&self, cutoff: Deadline) -> Result<(), Fault> {
        let mut after = None;
        while !self.clock().left(cutoff).is_zero() {
            let page = self.due_rows(after.as_ref()).await?;
            if page.items.is_empty() {
                break;
            }
            let parse = |row| Message::parse(Stored::<Queued>::parse(row).ok()?.body.0.get());
            let messages: Vec<_> = page.items.iter().map(parse).collect();
            // This queue has no dead-letter queue to pass them to.
            if messages.iter().any(Option::is_none) {
                self.mark_stale(Cause::DeadLetters, None).await?;
            }
            let done = Box::pin(self.receive(&messages, cutoff)).await;
            let spent = page.items.iter().enumerate().filter(|(at, _)| done[*at] || messages[*at].is_none());
            try_join_all(spent.map(|(_, row)| self.control.delete(QUEUE, row.text(SK).unwrap_or_default()))).await?;
            after = page.last_evaluated_key;
            if after.is_none() {
                break;
            }
        }
        Ok(())
    }
}
