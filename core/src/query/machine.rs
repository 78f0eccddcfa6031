//! Work that needs answers from DynamoDB, and does no I/O itself.
//!
//! The work is written as an `async` block, from which the compiler makes the state machine. The only thing that it
//! may wait for is [`Asker::ask`], so it needs no runtime.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use parking_lot::Mutex;

use super::QueryError;
use crate::{Item, rows::Rows};

/// One read.
#[derive(Debug)]
pub enum Request {
    /// The body of a `Query`. The answer is DynamoDB's.
    Query(serde_json::Value),
    /// Up to 100 distinct keys of the base table, to be read consistently. The answer holds all that exist.
    Get(Vec<Item>),
}

/// Where a machine has got to.
#[derive(Debug)]
pub enum Next<T, Q = Request> {
    /// It needs the answers to these, in this order. They may be sent at once.
    Ask(Vec<Q>),
    /// It has finished.
    Done(T),
}

struct Mailbox<Q, A> {
    requests: Vec<Q>,
    answers: Vec<A>,
}

/// The work's end of a machine.
pub(crate) struct Asker<Q = Request, A = Rows>(Arc<Mutex<Mailbox<Q, A>>>);

impl<Q, A> Default for Asker<Q, A> {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Mailbox { requests: Vec::new(), answers: Vec::new() })))
    }
}

impl<Q, A> Asker<Q, A> {
    /// Gives one answer for each request.
    pub async fn ask(&self, requests: Vec<Q>) -> Vec<A> {
        let count = requests.len();
        self.0.lock().requests = requests;
        poll_fn(|_| if self.0.lock().answers.is_empty() && count > 0 { Poll::Pending } else { Poll::Ready(()) }).await;
        let answers = std::mem::take(&mut self.0.lock().answers);
        assert_eq!(answers.len(), count, "a machine takes one answer for each request");
        answers
    }
}

/// Call [`Machine::advance`] with no answers, and then with those to each [`Next::Ask`], until it is done or fails.
pub struct Machine<T, Q = Request, A = Rows> {
    asker: Asker<Q, A>,
    work: Pin<Box<dyn Future<Output = Result<T, QueryError>> + Send>>,
}

impl<T, Q, A> Machine<T, Q, A> {
    pub(crate) fn new<Work>(work: impl FnOnce(Asker<Q, A>) -> Work) -> Self
    where
        Work: Future<Output = Result<T, QueryError>> + Send + 'static,
    {
        let asker = Asker::default();
        Self { work: Box::pin(work(Asker(asker.0.clone()))), asker }
    }

    /// Takes the answers, and goes on until it needs more.
    pub fn advance(&mut self, answers: Vec<A>) -> Result<Next<T, Q>, QueryError> {
        self.asker.0.lock().answers = answers;
        if let Poll::Ready(result) = self.work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return result.map(Next::Done);
        }
        let requests = std::mem::take(&mut self.asker.0.lock().requests);
        assert!(!requests.is_empty(), "a machine waits only for answers, and must be given them");
        Ok(Next::Ask(requests))
    }
}
