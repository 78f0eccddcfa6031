//! `xgsi_core::attach`, for Node. `src/native.ts` has these types.

use std::sync::Arc;

use napi::{
    Either, Error, Result,
    bindgen_prelude::{Buffer, Uint8Array},
};
use napi_derive::napi;
use xgsi_core::{
    attach::{self, Outcome},
    query::Next,
    time::Time,
};

#[napi(object)]
pub struct Sending {
    pub operation: String,
    pub table: String,
    pub body: String,
    pub pause_ms: u32,
}

/// Requests to send; or an answer; or an error to raise again; or, with none of these, a call that is not ours.
#[napi(object)]
#[derive(Default)]
pub struct Step {
    pub requests: Option<Vec<Sending>>,
    pub status: Option<u16>,
    pub body: Option<Buffer>,
    pub raise: Option<u32>,
}

#[napi]
pub struct Call(attach::Call);

#[napi]
impl Call {
    #[napi(catch_unwind)]
    pub fn advance(&mut self, replies: Vec<Either<Uint8Array, String>>) -> Step {
        let reply = |reply: Either<Uint8Array, String>| match reply {
            Either::A(body) => Ok(body.to_vec()),
            Either::B(code) => Err(code),
        };
        let sending = |it: attach::Sending| Sending {
            operation: it.operation.into(),
            table: it.table,
            body: it.body,
            pause_ms: it.pause.as_millis() as u32,
        };
        match self.0.advance(replies.into_iter().map(reply).collect()) {
            Next::Ask(requests) => {
                Step { requests: Some(requests.into_iter().map(sending).collect()), ..Step::default() }
            }
            Next::Done(Outcome::Answer(status, body)) => {
                Step { status: Some(status), body: Some(body.into_bytes().into()), ..Step::default() }
            }
            Next::Done(Outcome::Raise(failure)) => Step { raise: Some(failure as u32), ..Step::default() },
            Next::Done(Outcome::Pass) => Step::default(),
        }
    }
}

#[napi]
pub struct Attachment(Arc<attach::Attachment>);

#[napi]
impl Attachment {
    #[napi(constructor)]
    pub fn new(table: String, options: String) -> Result<Self> {
        attach::Attachment::new(&table, &options).map(Self).map_err(Error::from_reason)
    }

    #[napi]
    pub fn may_answer(&self, table: String, index: String, now: f64) -> bool {
        self.0.may_answer(&table, &index, Time(now as u64))
    }

    #[napi]
    pub fn query(&self, index: String, body: String, now: f64) -> Call {
        Call(self.0.query(&index, body, Time(now as u64)))
    }

    #[napi]
    pub fn total(&self, index: String, request: String, now: f64) -> Result<Call> {
        self.0.total(&index, &request, Time(now as u64)).map(Call).map_err(Error::from_reason)
    }

    #[napi(catch_unwind)]
    pub fn wrote(&self, body: String, now: f64) {
        self.0.wrote(body.as_bytes(), Time(now as u64));
    }
}

#[napi(catch_unwind)]
pub fn entries(definitions: String, item: String) -> Result<String> {
    attach::entries(&definitions, &item).map_err(Error::from_reason)
}
