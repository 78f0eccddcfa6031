//! What operators do to indexes: plan, apply, activate, drop, inspect and watch them.

mod apply;
pub mod estimate;
mod generations;
pub mod inspect;
pub mod leftovers;
mod sample;
mod slips;
pub mod status;
mod steps;
mod tables;

pub use self::{
    apply::Plan,
    steps::{Action, Step},
};
