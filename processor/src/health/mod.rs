//! Tells the truth about the indexes: whether a processor is alive, how far behind it is, and whether anything was lost.
//!
//! An index that may have missed a change is marked stale before the evidence is erased, so a crash can only mark it
//! twice. Each mark is new, so a repair clears none that came after it began.

mod heartbeat;
mod losses;
mod metrics;
mod own_tables;
mod releases;
mod reporter;

pub use self::{
    heartbeat::{Heartbeat, Host, forget_dead_processes, heartbeats, stream_label},
    losses::{Losses, unread_since},
    metrics::take_metric_lines,
    reporter::Reporter,
};
