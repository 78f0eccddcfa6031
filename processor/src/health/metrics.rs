//! A process's counts, as CloudWatch embedded metrics.

use serde_json::json;
use xgsi_core::time::Time;

use crate::maintain::{Activity, TableCounts};

/// Takes the counts, as log lines that CloudWatch turns into metrics.
/// Each index's are also summed for the table, so that one alarm covers indexes added later.
pub fn take_metric_lines(activity: &Activity, table: &str, now: Time) -> String {
    let line = |dimensions: serde_json::Value, mut fields: serde_json::Value, metrics: &[(&str, Option<u64>)]| {
        let mut declared = Vec::new();
        for (name, value) in metrics.iter().filter_map(|(name, value)| Some((*name, (*value)?))) {
            fields[name] = json!(value);
            declared.push(
                json!({"Name": name, "Unit": if matches!(name, "Lag" | "Backlog") { "Milliseconds" } else { "Count" }}),
            );
        }
        let directive = json!({"Namespace": "xgsi", "Dimensions": dimensions, "Metrics": declared});
        fields["_aws"] = json!({"Timestamp": now, "CloudWatchMetrics": [directive]});
        format!("{fields}\n")
    };
    let (mut lines, (indexes, counts)) = (String::new(), activity.take_counts());
    for (index, counts) in indexes {
        let metrics = [
            ("Writes", Some(counts.writes)),
            ("Throttles", Some(counts.throttles)),
            ("Conflicts", counts.conflicts),
            ("Repairs", Some(counts.repairs)),
            ("Violations", Some(counts.violations)),
            ("Lag", counts.lag_ms),
            ("Stale", counts.stale.map(u64::from)),
        ];
        lines.push_str(&line(
            json!([["Table", "Index"], ["Table"]]),
            json!({"Table": table, "Index": index}),
            &metrics,
        ));
    }
    if counts != TableCounts::default() {
        let metrics = [
            ("Violations", Some(counts.unreadable_records)),
            ("DeadLetters", Some(counts.dead_letters)),
            ("WatchdogRuns", Some(counts.watchdog_runs)),
            ("Backlog", counts.backlog_ms),
        ];
        lines.push_str(&line(json!([["Table"]]), json!({"Table": table}), &metrics));
    }
    lines
}
