//! One term's rows in one shard, in stored order.
//!
//! With several partitions it gives the rows whose `xgsi_sk` they all have. Each leaps ahead to where the furthest
//! has got, so the rows read follow the rarest partition.

use std::collections::VecDeque;

use itertools::Itertools;

use super::{
    plan::{Plan, Term},
    span::{Position, Start, past_run},
};
use crate::{Item, key::SK, rows::Rows};

/// About as many small entries as one read unit covers.
const FIRST_READ: usize = 32;
const LONGEST_READ: usize = 2048;
/// A lane that leaps over this many rows is cheaper to ask for single rows than to read through.
const LONG_LEAP: usize = 24;
const MOST_PROBES: usize = 64;

/// A stored row, with its place taken out.
pub(super) type Stored = (Position, Item);

/// One `xgsi_pk`.
struct Lane {
    partition: String,
    /// Holds every row that could still match, as far as `last_read`.
    rows: VecDeque<Stored>,
    last_read: Option<String>,
    is_exhausted: bool,
    /// How many rows its latest leap passed over.
    leap: usize,
    read_size: usize,
    /// How many single rows were last asked for.
    probes: usize,
}

pub(super) struct Source<'a> {
    plan: &'a Plan<'a>,
    term: &'a Term,
    /// The term's place in the plan.
    pub number: usize,
    lanes: Vec<Lane>,
    pub rows: VecDeque<Stored>,
    /// How often it has asked.
    pub reads: u32,
    /// The lanes that were asked, each for its probes and then one stretch.
    asked: Vec<usize>,
}

impl<'a> Source<'a> {
    /// One for each shard of each term that the cursor has not passed.
    pub fn all(plan: &'a Plan) -> Vec<Self> {
        let is_passed = |term: &Term, after: &Position| match plan.descending {
            true => term.span.starts_after(&after.exact()),
            false => term.span.ends_before(&after.exact()),
        };
        let terms = plan.terms.iter().enumerate().filter(|(_, term)| !plan.after.iter().any(|it| is_passed(term, it)));
        let source = |((number, term), shard): ((usize, &'a Term), Option<u32>)| {
            let lanes = term.keys_in(shard).map(Lane::new).collect();
            Self { plan, term, number, lanes, rows: VecDeque::new(), reads: 0, asked: Vec::new() }
        };
        terms.cartesian_product(plan.index.shards()).map(source).collect()
    }

    /// Whether it has no more rows than those in `rows`.
    pub fn is_exhausted(&self) -> bool {
        self.lanes.iter().any(|lane| lane.is_exhausted && lane.rows.is_empty())
    }

    pub fn is_hungry(&self) -> bool {
        self.rows.is_empty() && !self.is_exhausted()
    }

    /// What to ask next. A lone partition is asked for `limit` rows.
    pub fn requests(&mut self, limit: Option<usize>) -> Vec<serde_json::Value> {
        self.reads += 1;
        self.asked = self.lanes.iter().positions(|lane| lane.rows.is_empty()).collect();
        if let [lane] = &self.lanes[..] {
            return vec![self.request(lane, None, limit)];
        }
        let candidates = self.candidates();
        let mut requests = Vec::new();
        for at in self.asked.clone() {
            self.lanes[at].choose_sizes(candidates.len());
            let lane = &self.lanes[at];
            requests.extend(candidates[..lane.probes].iter().map(|sk| self.request(lane, Some(sk), Some(1))));
            requests.push(self.request(lane, candidates.get(lane.probes).map(String::as_str), Some(lane.read_size)));
        }
        requests
    }

    /// The next places where a match can be, by the lane that is known furthest ahead.
    fn candidates(&self) -> Vec<String> {
        let ends = self.lanes.iter().filter_map(|lane| Some((lane.rows.back()?.0.sk.as_str(), lane)));
        let furthest = ends.reduce(|one, other| if self.plan.precedes(one.0, other.0) { other } else { one });
        furthest.iter().flat_map(|(_, lane)| &lane.rows).take(MOST_PROBES + 1).map(|row| row.0.sk.to_string()).collect()
    }

    fn request(&self, lane: &Lane, from: Option<&str>, limit: Option<usize>) -> serde_json::Value {
        let Plan { index, descending, after, .. } = self.plan;
        let cursor = after.as_ref().filter(|after| self.term.span.holds(after));
        // A cursor inside a run needs the whole run again, to sort it.
        let run = cursor.and_then(Position::run).map(|run| if *descending { past_run(run) } else { run.to_owned() });
        let start = match (from, &lane.last_read, &run, cursor) {
            (Some(sk), last, ..) if last.as_ref().is_none_or(|last| self.plan.precedes(last, sk)) => Start::At(sk),
            (_, Some(last), ..) => Start::After(last),
            (_, None, Some(run), _) => Start::At(run),
            (_, None, None, Some(cursor)) => Start::After(&cursor.sk),
            (_, None, None, None) => Start::Edge,
        };
        self.term.span.request(&index.table, &lane.partition, *descending, start, limit)
    }

    /// Takes the answers to its latest requests.
    pub fn take(&mut self, answers: &mut impl Iterator<Item = Rows>) {
        let stored = |mut row: Item| (Position::take(&mut row), row);
        for at in self.asked.drain(..) {
            let lane = &mut self.lanes[at];
            let probed = answers.take(lane.probes).flat_map(|answer| answer.items).map(stored).collect_vec();
            let stretch = answers.next().expect("one answer for each request");
            lane.last_read = stretch.last_evaluated_key.and_then(|key| Some(key.text(SK)?.to_owned()));
            lane.is_exhausted = lane.last_read.is_none();
            lane.rows.extend(stretch.items.into_iter().map(stored));
            // Probes can find one row twice, or one that the stretch has.
            for row in probed.into_iter().rev() {
                if lane.rows.front().is_none_or(|next| self.plan.precedes(&row.0.sk, &next.0.sk)) {
                    lane.rows.push_front(row);
                }
            }
        }
        match &mut self.lanes[..] {
            [lane] => self.rows.append(&mut lane.rows),
            _ => self.intersect(),
        }
    }

    /// Leaps and takes matches until some lane has no row left.
    fn intersect(&mut self) {
        let plan = self.plan;
        loop {
            let heads = self.lanes.iter().filter_map(|lane| Some(&lane.rows.front()?.0.sk));
            let furthest = heads.reduce(|one, other| if plan.precedes(one, other) { other } else { one });
            let Some(target) = furthest.cloned() else { return };
            for lane in &mut self.lanes {
                let leap = lane.rows.partition_point(|row| plan.precedes(&row.0.sk, &target));
                if leap > 0 {
                    lane.rows.drain(..leap);
                    lane.leap = leap;
                }
            }
            if self.lanes.iter().any(|lane| lane.rows.is_empty()) {
                return;
            }
            if self.lanes.iter().all(|lane| lane.rows[0].0.sk == target) {
                let matches = self.lanes.iter_mut().filter_map(|lane| lane.rows.pop_front());
                self.rows.extend(matches.reduce(|first, _| first));
            }
        }
    }
}

impl Lane {
    fn new(partition: String) -> Self {
        Self {
            partition,
            rows: VecDeque::new(),
            last_read: None,
            is_exhausted: false,
            leap: 0,
            read_size: 0,
            probes: 0,
        }
    }

    /// Every round ends with a stretch, whose leaps show whether probes still pay.
    fn choose_sizes(&mut self, candidates: usize) {
        if std::mem::take(&mut self.leap) >= LONG_LEAP {
            self.probes = (self.probes * 4).clamp(4, MOST_PROBES).min(candidates.saturating_sub(1));
            self.read_size = FIRST_READ;
        } else {
            self.probes = 0;
            self.read_size = (self.read_size * 2).clamp(FIRST_READ, LONGEST_READ);
        }
    }
}
