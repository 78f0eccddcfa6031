//! `xgsi_core::attach`, for Python. `xgsi/_native.pyi` has these types.

use std::sync::{Arc, Mutex};

use pyo3::{exceptions::PyValueError, prelude::*, pybacked::PyBackedBytes};
use xgsi_core::{
    attach::{self, Outcome},
    query::Next,
    time::Time,
};

#[derive(FromPyObject)]
enum Reply {
    Body(PyBackedBytes),
    Code(String),
}

/// Requests to send; or an answer; or an error to raise again; or, with none of these, a call that is not ours.
#[pyclass(frozen, get_all)]
#[derive(Default)]
struct Step {
    /// The operation, the table, the body, and the seconds to wait first.
    requests: Vec<(&'static str, String, String, f64)>,
    answer: Option<(u16, Vec<u8>)>,
    failure: Option<usize>,
}

#[pyclass(frozen)]
struct Call(Mutex<attach::Call>);

#[pymethods]
impl Call {
    fn advance(&self, python: Python, replies: Vec<Reply>) -> Step {
        let reply = |reply| match reply {
            Reply::Body(body) => Ok(body.to_vec()),
            Reply::Code(code) => Err(code),
        };
        let sending = |it: attach::Sending| (it.operation, it.table, it.body, it.pause.as_secs_f64());
        let replies = replies.into_iter().map(reply).collect();
        match python.detach(|| self.0.lock().expect("a call that has panicked is not advanced").advance(replies)) {
            Next::Ask(requests) => Step { requests: requests.into_iter().map(sending).collect(), ..Step::default() },
            Next::Done(Outcome::Answer(status, body)) => {
                Step { answer: Some((status, body.into())), ..Step::default() }
            }
            Next::Done(Outcome::Raise(failure)) => Step { failure: Some(failure), ..Step::default() },
            Next::Done(Outcome::Pass) => Step::default(),
        }
    }
}

#[pyclass(frozen)]
struct Attachment(Arc<attach::Attachment>);

#[pymethods]
impl Attachment {
    #[new]
    fn new(table: &str, options: &str) -> PyResult<Self> {
        attach::Attachment::new(table, options).map(Self).map_err(PyValueError::new_err)
    }

    fn may_answer(&self, table: &str, index: &str, now: u64) -> bool {
        self.0.may_answer(table, index, Time(now))
    }

    fn query(&self, index: &str, body: String, now: u64) -> Call {
        Call(self.0.query(index, body, Time(now)).into())
    }

    fn total(&self, index: &str, request: &str, now: u64) -> PyResult<Call> {
        self.0.total(index, request, Time(now)).map(|call| Call(call.into())).map_err(PyValueError::new_err)
    }

    fn wrote(&self, body: &[u8], now: u64) {
        self.0.wrote(body, Time(now));
    }
}

#[pyfunction]
fn entries(definitions: &str, item: &str) -> PyResult<String> {
    attach::entries(definitions, item).map_err(PyValueError::new_err)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Attachment, Call, Step, entries};
}
