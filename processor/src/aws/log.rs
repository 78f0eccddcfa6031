//! Log lines that name what failed, and never hold an item's values.

use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt::MakeWriter, layer::SubscriberExt, util::SubscriberInitExt};
use xgsi_core::{fault::Fault, names::generation_named};

/// Sends JSON lines to `writer`. `level` is for xgsi's own lines: below `WARN`, other crates log whole requests.
pub fn start_logging(level: Level, writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) {
    let targets = Targets::new().with_default(level.min(Level::WARN)).with_target("xgsi", level);
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false).with_target(false);
    tracing_subscriber::registry().with(lines.with_writer(writer)).with(targets).init();
}

/// Logs a fault that the work in hand survives or reports.
pub fn log_fault(doing: &'static str, fault: &Fault) {
    let table = fault.table.as_deref();
    let index = table.and_then(|table| generation_named(table.rsplit_once(".xgsi.")?.0, table));
    tracing::warn!(
        operation = fault.operation,
        code = fault.code,
        kind = ?fault.kind,
        table,
        index = index.map(|id| id.index),
        aws_request_id = fault.request_id.as_deref(),
        reason = fault.safe_message(),
        "could not {doing}"
    );
}
