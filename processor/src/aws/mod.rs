//! The way to AWS, and the forms in which its answers come.
//!
//! Every request goes through the SDK's clients, as one attempt with a time-out. The SDK's own retries are off, since
//! only the protocol knows until when a write may still be sent.

mod bulk;
mod log;
mod pacer;
mod record;
mod services;
mod store;
mod streams;

pub use self::{
    log::{log_fault, start_logging},
    pacer::{Pacer, Rate},
    record::{Change, Damage, Record, Sequence},
    services::{Services, behavior_version},
    store::Store,
    streams::{Shard, Start, Streams},
};
