//! Tells the truth about the indexes: whether a processor is alive, how far behind it is, and whether anything was lost.
//!
//! An index that may have missed a change is marked stale before the evidence is erased, so a crash can only mark it
//! twice. Each mark is new, so a repair clears none that came after it began.

mod heartbeat;
mod losses;
mod metrics;
mod own_tables;
mod read_cap;
mod releases;
mod reporter;
mod survey;
mod tail;

pub use self::{
    heartbeat::{Heartbeat, Host, forget_dead_processes, heartbeats, shard_row},
    losses::Losses,
    metrics::take_metric_lines,
    read_cap::update_read_cap,
    reporter::Reporter,
    survey::{Deliveries, Sighting, Survey},
    tail::Tail,
};
