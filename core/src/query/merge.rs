//! Reads a span's shards as one ordered sequence.

use std::collections::VecDeque;

use super::{
    QueryError, Request, invalid,
    machine::Asker,
    span::{Position, Span},
};
use crate::{Item, limits::UNSORTED_RUN_BYTES, rows::Rows};

/// A stored row, with its place taken out.
pub(super) type Row = (Position, Item);

#[derive(Default)]
struct Shard {
    rows: VecDeque<Row>,
    start: Option<Item>,
    exhausted: bool,
}

pub(super) struct Merge<'a> {
    asker: &'a Asker,
    span: &'a Span,
    shards: Vec<Shard>,
    /// Rows that are in their final order.
    ready: VecDeque<Row>,
}

impl<'a> Merge<'a> {
    pub fn new(asker: &'a Asker, span: &'a Span) -> Self {
        let shards = span.partitions.iter().map(|_| Shard::default()).collect();
        Self { asker, span, shards, ready: VecDeque::new() }
    }

    /// Whether there is certainly nothing more.
    pub fn is_finished(&self) -> bool {
        self.ready.is_empty() && self.shards.iter().all(|shard| shard.exhausted && shard.rows.is_empty())
    }

    /// Whether the next row needs a request.
    pub fn must_read(&self) -> bool {
        self.ready.is_empty() && self.shards.iter().any(Shard::is_hungry)
    }

    /// The next row that the query asks for. `wanted` is how many more the caller expects to take.
    pub async fn next(&mut self, wanted: Option<usize>) -> Result<Option<Row>, QueryError> {
        while self.ready.is_empty() {
            let Some(shard) = self.leader(wanted).await else { return Ok(None) };
            let Some(row) = self.shards[shard].rows.pop_front() else { continue };
            if row.0.run().is_some() {
                self.sort_run(row).await?;
            } else if self.span.holds(&row.0) {
                return Ok(Some(row));
            }
        }
        Ok(self.ready.pop_front())
    }

    /// Takes the rest of the run that `first` begins, and puts it in order.
    async fn sort_run(&mut self, first: Row) -> Result<(), QueryError> {
        let run = first.0.run().map(str::to_owned);
        let (mut rows, mut bytes) = (vec![first], 0);
        while let Some(shard) = self.leader(Some(rows.len() * 4)).await {
            let Some(row) = self.shards[shard].rows.pop_front_if(|row| row.0.run() == run.as_deref()) else { break };
            bytes += row.1.size() + row.0.exact().len();
            if bytes > UNSORTED_RUN_BYTES {
                return invalid("over 256 MiB of entries share the first 928 bytes of their sort key; shorten the key");
            }
            rows.push(row);
        }
        rows.retain(|row| self.span.holds(&row.0));
        rows.sort_by_cached_key(|row| row.0.exact().into_owned());
        if self.span.descending {
            rows.reverse();
        }
        self.ready = rows.into();
        Ok(())
    }

    /// The shard whose first row comes first, once every shard has a row or has no more.
    async fn leader(&mut self, wanted: Option<usize>) -> Option<usize> {
        while self.shards.iter().any(Shard::is_hungry) {
            let limit = self.span.share(wanted);
            // Shards run dry at about the same time, so those that are close are topped up too.
            let low = limit.unwrap_or(0) / 4;
            let is_low = |(_, shard): &(usize, &Shard)| !shard.exhausted && shard.rows.len() <= low;
            let request = |(number, shard): (usize, &Shard)| {
                (number, Request::Query(self.span.request(number, shard.start.as_ref(), limit)))
            };
            let (numbers, requests): (Vec<_>, Vec<_>) =
                self.shards.iter().enumerate().filter(is_low).map(request).unzip();
            for (number, page) in numbers.into_iter().zip(self.asker.ask(requests).await) {
                self.shards[number].take(page);
            }
        }
        let heads = self.shards.iter().enumerate().filter_map(|(at, shard)| Some((&shard.rows.front()?.0.sk, at)));
        let first = if self.span.descending { heads.max() } else { heads.min() };
        first.map(|(_, at)| at)
    }
}

impl Shard {
    fn is_hungry(&self) -> bool {
        self.rows.is_empty() && !self.exhausted
    }

    fn take(&mut self, page: Rows) {
        self.rows.extend(page.items.into_iter().map(|mut row| (Position::take(&mut row), row)));
        self.exhausted = page.last_evaluated_key.is_none();
        self.start = page.last_evaluated_key;
    }
}
