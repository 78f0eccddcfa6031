//! What both hosts do with messages, from either kind of queue.

use std::{cell::Cell, time::Duration};

use futures::future::join_all;
use xgsi_core::{catalog::Cause, fault::Fault, time::Time};
use xgsi_shared::internal::Deadline;

use super::processor::{Processor, hold_time};
use crate::{
    aws::log_fault,
    queue::{Delivery, Message},
};

impl Processor {
    /// Acts on messages, and tells for each whether it may be deleted.
    pub(super) async fn receive(&self, deliveries: &[Delivery], cutoff: Deadline) -> Vec<bool> {
        let catalog = self.store.catalog.get().await.ok();
        if let Some((catalog, due)) = catalog.as_ref().zip(deliveries.iter().filter_map(|it| it.due).min())
            && self.store.now().since(due) > catalog.settle() / 2 + POLL_SLACK
        {
            let until = self.store.now() + hold_time(catalog);
            self.activity.report.borrow_mut().queue.holds.add(due, until, Duration::ZERO);
        }
        let messages = || deliveries.iter().map(|delivery| delivery.message.as_ref());
        let notes = Vec::from_iter(messages().flatten().flat_map(Message::notes));
        let others = join_all(messages().map(|message| self.act_on(message, cutoff)));
        let (rechecked, others) =
            futures::join!(self.rechecker.recheck(&notes, self.is_behind(cutoff), cutoff), others);
        let is_rechecked = rechecked.inspect_err(|fault| log_fault("finish a recheck", fault)).is_ok();
        let is_done = |(message, other)| if let Some(&Message::Notes(_)) = message { is_rechecked } else { other };
        messages().zip(others).map(is_done).collect()
    }

    /// Does all that a message asks but its rechecks, and tells whether that worked.
    async fn act_on(&self, message: Option<&Message>, cutoff: Deadline) -> bool {
        let result = match message {
            Some(Message::Turn(turn)) => {
                // A conclusion goes by the watermark.
                if turn.segment.is_none() {
                    self.update_watermark(true, cutoff).await.ok();
                }
                self.jobs.take_turn(turn, cutoff).await
            }
            Some(Message::Discarded { newest, was_retried }) => {
                self.losses.check_discarded(*newest, *was_retried).await
            }
            Some(Message::Notes(_) | Message::Ping { is_urgent: false }) => Ok(()),
            Some(Message::Ping { is_urgent: true }) => {
                self.reporter.hurry_beat();
                // Whoever is waiting will ask again.
                self.update_watermark(true, cutoff)
                    .await
                    .inspect_err(|fault| log_fault("survey the stream", fault))
                    .ok();
                Ok(())
            }
            None => {
                tracing::error!("a message is damaged, or from a newer release");
                return false;
            }
        };
        result.inspect_err(|fault| log_fault("finish a message", fault)).is_ok()
    }

    /// Reports, with the time through which this process's own queue has been worked, if it knows one.
    pub(super) async fn report_queue(&self, through: Option<Time>) {
        if let Some(through) = through {
            let front = &mut self.activity.report.borrow_mut().queue;
            front.through = front.through.max(through);
        }
        if let Ok(catalog) = self.store.catalog.get().await {
            futures::join!(self.reporter.beat(&catalog), self.reporter.report(&catalog, false));
        }
    }

    /// Acts on the due rows of the control table's queue.
    pub(super) async fn drain_rows(&self, cutoff: Deadline) -> Result<(), Fault> {
        let first_due = Cell::new(None::<Time>);
        let act = async |deliveries: &[Delivery]| {
            first_due.update(|first| first.into_iter().chain(deliveries[0].due).min());
            // This queue has no dead-letter queue to pass them to.
            if deliveries.iter().any(|it| it.message.is_none()) {
                self.losses.mark_stale(Cause::DeadLetters, None).await?;
            }
            let done = self.receive(deliveries, cutoff).await;
            Ok(deliveries.iter().zip(done).map(|(it, is_done)| is_done || it.message.is_none()).collect())
        };
        let (began, catalog) = (self.store.now(), self.store.catalog.get().await?);
        let is_drained = self.queue.drain_rows(cutoff, act).await?;
        if self.queue.url(&catalog).is_none() {
            // Each lane is worked in order, so none has left a row from before the first that was taken.
            self.report_queue(if is_drained { Some(began) } else { first_due.get() }).await;
        }
        Ok(())
    }
}

/// With half of `settle`, how long a due message may wait before it counts as backlog.
const POLL_SLACK: Duration = Duration::from_secs(5);
