//! What both hosts do with messages, from either kind of queue.

use futures::future::join_all;
use xgsi_core::{catalog::Cause, fault::Fault};
use xgsi_shared::internal::Deadline;

use super::processor::Processor;
use crate::{aws::log_fault, queue::Message};

impl Processor {
    /// Acts on messages, and tells for each whether it may be deleted. `None` is an unreadable one.
    pub(super) async fn receive(&self, messages: &[Option<Message>], cutoff: Deadline) -> Vec<bool> {
        let notes = Vec::from_iter(messages.iter().flatten().flat_map(Message::notes));
        let others = join_all(messages.iter().map(|message| self.act_on(message.as_ref(), cutoff)));
        let (rechecked, others) = futures::join!(self.rechecker.recheck(&notes, cutoff), others);
        let is_rechecked = rechecked.inspect_err(|fault| log_fault("finish a recheck", fault)).is_ok();
        if let Ok(catalog) = self.store.catalog.get().await {
            self.reporter.beat(&catalog).await;
        }
        let is_done = |(message, other)| if let &Some(Message::Notes(_)) = message { is_rechecked } else { other };
        messages.iter().zip(others).map(is_done).collect()
    }

    /// Does all that a message asks but its rechecks, and tells whether that worked.
    async fn act_on(&self, message: Option<&Message>, cutoff: Deadline) -> bool {
        let result = match message {
            Some(Message::Turn(turn)) => self.jobs.take_turn(turn, cutoff).await,
            Some(Message::Discarded(newest)) => self.losses.mark_stale(Cause::RecordsDiscarded, *newest).await,
            Some(Message::Notes(_)) => Ok(()),
            Some(Message::Ping) => {
                self.reporter.hurry();
                Ok(())
            }
            None => {
                tracing::error!("a message is damaged, or from a newer release");
                return false;
            }
        };
        result.inspect_err(|fault| log_fault("finish a message", fault)).is_ok()
    }

    /// Acts on the due rows of the control table's queue.
    pub(super) async fn drain_rows(&self, cutoff: Deadline) -> Result<(), Fault> {
        let act = async |messages: &[Option<Message>]| {
            // This queue has no dead-letter queue to pass them to.
            if messages.iter().any(Option::is_none) {
                self.losses.mark_stale(Cause::DeadLetters, None).await?;
            }
            let done = self.receive(messages, cutoff).await;
            Ok(messages.iter().zip(done).map(|(message, is_done)| is_done || message.is_none()).collect())
        };
        self.queue.drain_rows(cutoff, act).await
    }
}
