//! Turns what the machines ask for into requests that an SDK can send, and its replies into their answers.

use std::time::Duration;

use itertools::Itertools;

use super::{Outcome, refused};
use crate::{
    Item, QueryError,
    catalog::{Catalog, DEFINITIONS, INDEXES},
    control::partition_request,
    fault::{Fault, FaultKind},
    names::control_table,
    query::{Asker, Machine, Next, Request},
    read_answer,
    rows::{BatchGot, Rows, batch_get},
    time::Time,
};

/// Rounds in a row that read none of their keys, after which a fetch is given up.
const IDLE_ROUNDS: u32 = 7;
const FIRST_PAUSE: Duration = Duration::from_millis(25);

/// A request for the SDK to send, with its own credentials and retries.
#[derive(Debug)]
pub struct Sending {
    /// `Query` or `BatchGetItem`.
    pub operation: &'static str,
    /// The table that the body names.
    pub table: String,
    /// The body.
    pub body: String,
    /// How long to wait first.
    pub pause: Duration,
}

/// The body of a successful answer, or the code of the SDK's error.
pub type Reply = Result<Vec<u8>, String>;

pub(super) struct Link {
    asker: Asker<Sending, Reply>,
    table: String,
    /// How many requests have failed.
    failures: usize,
    /// Which of them the latest fault stands for.
    cause: Option<usize>,
}

/// A request, and what has come of it so far.
struct Open {
    request: Option<Request>,
    rows: Rows,
    idle_rounds: u32,
}

impl Link {
    pub fn new(asker: Asker<Sending, Reply>, table: &str) -> Self {
        Self { asker, table: table.to_owned(), failures: 0, cause: None }
    }

    async fn send(&mut self, requests: Vec<Sending>) -> Result<Vec<Vec<u8>>, Fault> {
        let (bodies, codes): (Vec<_>, Vec<_>) = self.asker.ask(requests).await.into_iter().partition_result();
        self.cause = codes.first().map(|_| self.failures);
        self.failures += codes.len();
        codes.first().map_or(Ok(bodies), |code| Err(Fault::answered("A request", 400, code, "")))
    }

    fn sending(&self, open: &Open) -> Option<Sending> {
        let (operation, table, body) = match open.request.as_ref()? {
            Request::Query(body) => ("Query", body["TableName"].as_str()?, body.to_string()),
            Request::Get(keys) => ("BatchGetItem", &*self.table, batch_get(&self.table, keys)),
        };
        Some(Sending { operation, table: table.to_owned(), body, pause: FIRST_PAUSE * (1 << open.idle_rounds >> 1) })
    }

    /// Answers each request whole. No SDK asks again for the keys that `BatchGetItem` leaves unread.
    async fn read(&mut self, requests: Vec<Request>) -> Result<Vec<Rows>, Fault> {
        let open = |request| Open { request: Some(request), rows: Rows::default(), idle_rounds: 0 };
        let mut all = requests.into_iter().map(open).collect_vec();
        while all.iter().any(|open| open.request.is_some()) {
            let bodies = self.send(all.iter().filter_map(|open| self.sending(open)).collect()).await?;
            for (open, body) in all.iter_mut().filter(|open| open.request.is_some()).zip(bodies) {
                let Some(Request::Get(keys)) = open.request.take() else {
                    open.rows = read_answer("Query", &body)?;
                    continue;
                };
                let Rows { items, consumed_capacity, .. } = &mut open.rows;
                let left = read_answer::<BatchGot>("BatchGetItem", &body)?.add_to(items, &mut consumed_capacity.units);
                open.idle_rounds = if left.len() < keys.len() { 0 } else { open.idle_rounds + 1 };
                if open.idle_rounds > IDLE_ROUNDS {
                    return Err(Fault::new(FaultKind::Throttled, "BatchGetItem", "keys were left unprocessed"));
                }
                open.request = (!left.is_empty()).then_some(Request::Get(left));
            }
        }
        Ok(all.into_iter().map(|open| open.rows).collect())
    }

    pub async fn drive<T>(&mut self, mut machine: Machine<T>) -> Result<T, QueryError> {
        let mut answers = Vec::new();
        loop {
            match machine.advance(answers)? {
                Next::Ask(requests) => answers = self.read(requests).await?,
                Next::Done(result) => return Ok(result),
            }
        }
    }

    /// The catalog, which is empty if there is no control table.
    pub async fn catalog(&mut self, now: Time) -> Result<Catalog, Fault> {
        let (control, mut rows) = (control_table(&self.table), [Vec::new(), Vec::new()]);
        let mut open: Vec<(usize, Option<Item>)> = vec![(0, None), (1, None)];
        while !open.is_empty() {
            let request = |(at, after): &(usize, Option<Item>)| {
                Request::Query(partition_request(&control, [DEFINITIONS, INDEXES][*at], after.as_ref()))
            };
            let pages = match self.read(open.iter().map(request).collect()).await {
                Err(fault) if fault.kind == FaultKind::Missing => Vec::new(),
                pages => pages?,
            };
            for ((at, _), page) in std::mem::take(&mut open).into_iter().zip(pages) {
                rows[at].extend(page.items);
                open.extend(page.last_evaluated_key.map(|after| (at, Some(after))));
            }
        }
        self.cause = None;
        Catalog::from_rows(&self.table, &rows[0], &rows[1], now)
    }

    /// A native index of this name must go on working while ours is built, or while the catalog cannot be read.
    pub async fn try_native(&mut self, body: String, error: QueryError) -> Outcome {
        let otherwise = self.outcome(Err(error));
        let request = Sending { operation: "Query", table: self.table.clone(), body, pause: Duration::ZERO };
        match self.send(vec![request]).await {
            Ok(mut bodies) => Outcome::Answer(200, String::from_utf8_lossy_owned(bodies.remove(0))),
            // This is how DynamoDB says that it has no such index.
            Err(fault) if fault.code == "ValidationException" => otherwise,
            Err(fault) => self.outcome(Err(fault.into())),
        }
    }

    pub fn outcome(&self, result: Result<String, QueryError>) -> Outcome {
        match (result, self.cause) {
            (Ok(body), _) => Outcome::Answer(200, body),
            (Err(QueryError::Aws(_)), Some(failure)) => Outcome::Raise(failure),
            (Err(error), _) => refused(error.into()),
        }
    }
}
