//! Reads a plan's terms and shards as one ordered sequence, with each `xgsi_sk` once.

use std::collections::VecDeque;

use super::{
    QueryError, Request, invalid,
    machine::Asker,
    plan::{Plan, Terms},
    source::Source,
    span::Position,
};
use crate::{Item, limits::UNSORTED_RUN_BYTES};

/// The most rows that one round asks of several sources together.
const MERGED_PAGE: usize = 4000;

/// A stored row, with its place taken out.
pub(super) struct Row {
    pub position: Position,
    pub item: Item,
    /// Those that hold it.
    pub terms: Terms,
}

pub(super) struct Merge<'a> {
    asker: &'a Asker,
    plan: &'a Plan<'a>,
    sources: Vec<Source<'a>>,
    /// Rows that are in their final order.
    ready: VecDeque<Row>,
}

impl<'a> Merge<'a> {
    pub fn new(asker: &'a Asker, plan: &'a Plan) -> Self {
        Self { asker, plan, sources: Source::all(plan), ready: VecDeque::new() }
    }

    /// Whether there is certainly nothing more.
    pub fn is_finished(&self) -> bool {
        self.ready.is_empty() && self.sources.iter().all(|source| source.is_exhausted() && source.rows.is_empty())
    }

    /// Whether the next row needs a request.
    pub fn must_read(&self) -> bool {
        self.ready.is_empty() && self.sources.iter().any(Source::is_hungry)
    }

    /// The next row that the query asks for. `wanted` is how many more the caller expects to take.
    pub async fn next(&mut self, wanted: Option<usize>) -> Result<Option<Row>, QueryError> {
        while self.ready.is_empty() {
            let Some(leader) = self.leader(wanted).await else { return Ok(None) };
            let row = self.pop(leader);
            if row.position.run().is_some() {
                self.sort_run(row).await?;
            } else if let Some(row) = self.wanted(row) {
                return Ok(Some(row));
            }
        }
        Ok(self.ready.pop_front())
    }

    fn wanted(&self, row: Row) -> Option<Row> {
        Some(Row { terms: self.plan.wanting(row.terms, &row.position), ..row }).filter(|row| row.terms != 0)
    }

    /// The leader's first row, which is taken from the other terms too.
    fn pop(&mut self, leader: usize) -> Row {
        let (position, mut item) = self.sources[leader].rows.pop_front().expect("a leader has a row");
        let mut terms = 1 << self.sources[leader].number;
        for source in self.sources.iter_mut().filter(|_| self.plan.terms.len() > 1) {
            let Some((_, same)) = source.rows.pop_front_if(|row| row.0.sk == position.sk) else { continue };
            terms |= 1 << source.number;
            // Another rule may have made it, with attributes that the checks need.
            item.fill_from(&same);
        }
        Row { position, item, terms }
    }

    /// Takes the rest of the run that `first` begins, and puts it in order.
    async fn sort_run(&mut self, first: Row) -> Result<(), QueryError> {
        let run = first.position.run().map(str::to_owned);
        let (mut rows, mut bytes) = (vec![first], 0);
        while let Some(leader) = self.leader(Some(rows.len() * 4)).await
            && self.sources[leader].rows[0].0.run() == run.as_deref()
        {
            let row = self.pop(leader);
            bytes += row.item.size() + row.position.exact().len();
            if bytes > UNSORTED_RUN_BYTES {
                return invalid("over 256 MiB of entries share the first 928 bytes of their sort key; shorten the key");
            }
            rows.push(row);
        }
        rows.sort_by_cached_key(|row| row.position.exact().into_owned());
        if self.plan.descending {
            rows.reverse();
        }
        self.ready = rows.into_iter().filter_map(|row| self.wanted(row)).collect();
        Ok(())
    }

    /// The source whose first row comes first, once every source has a row or has no more.
    async fn leader(&mut self, wanted: Option<usize>) -> Option<usize> {
        while self.sources.iter().any(Source::is_hungry) {
            let (asked, requests) = self.requests(wanted);
            let mut answers = self.asker.ask(requests.into_iter().map(Request::Query).collect()).await.into_iter();
            asked.into_iter().for_each(|at| self.sources[at].take(&mut answers));
        }
        let heads = self.sources.iter().enumerate().filter_map(|(at, source)| Some((&source.rows.front()?.0.sk, at)));
        let first = if self.plan.descending { heads.max() } else { heads.min() };
        first.map(|(_, at)| at)
    }

    /// The next round's requests, and the sources that they are for.
    pub fn requests(&mut self, wanted: Option<usize>) -> (Vec<usize>, Vec<serde_json::Value>) {
        let (share, is_union) = (self.share(wanted), self.plan.terms.len() > 1);
        // Shards run dry at about the same time, so those that are close are topped up too.
        let low = if is_union { 0 } else { share.unwrap_or(0) / 4 };
        let (mut asked, mut requests) = (Vec::new(), Vec::new());
        for (at, source) in self.sources.iter_mut().enumerate() {
            if source.is_exhausted() || source.rows.len() > low {
                continue;
            }
            // Unlike shards, terms need not be even: one that keeps running dry may hold the whole page.
            let doublings = if is_union { source.reads.min(12) } else { 0 };
            let limit = share.map(|share| (share << doublings).min(wanted.unwrap_or(MERGED_PAGE)));
            requests.extend(source.requests(limit));
            asked.push(at);
        }
        (asked, requests)
    }

    /// How many rows to ask each source for when `wanted` more entries are needed. Sources are
    /// even only on average, so each is asked for more than its share.
    fn share(&self, wanted: Option<usize>) -> Option<usize> {
        match self.sources.len() {
            0 | 1 => wanted.map(|wanted| wanted.min(i32::MAX as usize)),
            sources => {
                let wanted = wanted.unwrap_or(MERGED_PAGE).min(MERGED_PAGE);
                Some(wanted.min(wanted * 3 / 2 / sources + 2))
            }
        }
    }
}
