//! The I/O that [`Reader`](crate::Reader) shares with the processor and the command line. It is not for applications,
//! and changes without notice.
//!
//! Every request goes through a [`Transport`] and every time comes from a [`Clock`], so a simulation can supply both.

mod api;
mod cache;
mod clock;
mod control;
mod reads;
pub mod sdk;

pub use self::{
    api::{ATTEMPT_TIME, Api, PATIENCE, Slot, Transport},
    cache::CatalogCache,
    clock::{Clock, Deadline, SystemClock},
    control::Control,
    reads::Fetched,
};
