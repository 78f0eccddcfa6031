//! The Lambda host: events in, partial batch responses out.

use std::{cell::Cell, time::Duration};

use xgsi_core::{
    fault::{Fault, FaultKind},
    time::Time,
};
use xgsi_shared::internal::Deadline;

use super::{
    event::{Event, Failure, Response},
    processor::Processor,
    watchdog::Watchdog,
};
use crate::{
    aws::{Rate, Record, Services, log_fault},
    health::Host,
    queue::{Delivery, Message},
};

/// Kept back from the function's time, to note whatever was not finished.
const RESERVE: Duration = Duration::from_secs(20);
/// How long a batch may be held up by the control table's queue.
const DRAIN_TIME: Duration = Duration::from_secs(5);

/// How long the templates hide a message that failed.
const VISIBILITY_TIME: Duration = Duration::from_secs(360);

/// What a function is told by its environment.
#[derive(Clone, Debug)]
pub struct Wiring {
    /// The work queue's URL. Without one, notes are rows in the control table.
    pub queue: Option<String>,
    /// The dead-letter queue's URL.
    pub dead_letters: Option<String>,
    /// The ARN of the stream that it is mapped to.
    pub stream: Option<String>,
    /// The most invocations that the queue has at once.
    pub queue_concurrency: usize,
    /// In place of the read cap that follows the table.
    pub read_cap: Option<Rate>,
}

/// One sandbox of the Lambda function.
pub struct Function {
    pub processor: Processor,
    watchdog: Watchdog,
    drained_at: Cell<Time>,
}

impl Function {
    pub fn new(services: &Services, table: &str, wiring: Wiring) -> Self {
        let has_queue = wiring.queue.is_some();
        let processor = Processor::new(services, table, Host::Lambda, wiring.queue, wiring.read_cap);
        processor.reporter.set_stream(wiring.stream.as_deref());
        // With a queue, the few rows that others leave can wait for the watchdog.
        let drained_at = Cell::new(if has_queue { Time(u64::MAX) } else { Time(0) });
        Self {
            watchdog: Watchdog { dead_letters: wiring.dead_letters, queue_concurrency: wiring.queue_concurrency },
            processor,
            drained_at,
        }
    }

    /// Handles one invocation that has `time` left. No request is still running when it returns.
    pub async fn invoke(&self, event: &Event, time: Duration) -> Result<Response, Fault> {
        let cutoff = self.processor.store.clock().after(time - RESERVE.min(time / 2));
        let drain = self.drain_now_and_then(cutoff);
        let failed = match event {
            Event::Stream(records) => futures::join!(self.handle_records(records, cutoff), drain).0?,
            Event::Queue(ids, messages) => futures::join!(self.handle_messages(ids, messages, cutoff), drain).0,
            Event::Watchdog => self.watchdog.run_round(&self.processor, cutoff).await.map(|()| Vec::new())?,
        };
        Ok(Response {
            batch_item_failures: failed.into_iter().map(|item_identifier| Failure { item_identifier }).collect(),
        })
    }

    async fn handle_messages(&self, ids: &[String], messages: &[Delivery], cutoff: Deadline) -> Vec<String> {
        self.processor.reporter.queue_at.set(self.processor.store.now());
        let done = self.processor.receive(messages, cutoff).await;
        let through = messages.iter().filter_map(|it| it.due).min().filter(|_| done.iter().all(|is_done| *is_done));
        // A message that failed stays hidden while later ones succeed, and they must not speak for it.
        let failed = messages
            .iter()
            .zip(&done)
            .filter(|(it, is_done)| !**is_done && matches!(it.message, Some(Message::Notes(_))));
        if let Some(due) = failed.filter_map(|(it, _)| it.due).min() {
            let until = self.processor.store.now() + VISIBILITY_TIME;
            self.processor.activity.report.borrow_mut().queue.holds.add(due, until, Duration::ZERO);
        }
        self.processor.report_queue(through).await;
        ids.iter().zip(done).filter(|(_, done)| !done).map(|(id, _)| id.clone()).collect()
    }

    async fn handle_records(&self, records: &[Record], cutoff: Deadline) -> Result<Vec<String>, Fault> {
        let (left, fault) = match self.processor.apply_records(records, cutoff).await {
            Ok(done) if done == records.len() => return Ok(Vec::new()),
            Ok(done) => (&records[done..], Fault::new(FaultKind::Throttled, "A batch", "it was not finished in time")),
            Err(fault) => (records, fault),
        };
        // Lambda sends the reported record again, and all after it. Without a number, the whole event fails.
        let lowest = left.iter().min_by_key(|record| record.sequence).filter(|record| record.sequence.is_some());
        let Some(lowest) = lowest else { return Err(fault) };
        log_fault("apply a batch", &fault);
        Ok(vec![lowest.number.to_string()])
    }

    /// A function without a queue keeps its notes in the control table.
    async fn drain_now_and_then(&self, cutoff: Deadline) {
        let Ok(catalog) = self.processor.store.catalog.get().await else { return };
        if self.processor.store.now().since(self.drained_at.get()) >= catalog.window() {
            self.drained_at.set(self.processor.store.now());
            let drained = self.processor.drain_rows(self.processor.store.clock().after(DRAIN_TIME).min(cutoff)).await;
            drained.unwrap_or_else(|fault| log_fault("drain the queue", &fault));
        }
    }
}
