//! The monthly bill that `xgsi plan` ends with.

use serde::Serialize;
use xgsi_core::Config;
use xgsi_processor::admin::{Bill, Operator, Plan, Traffic};

use crate::output::{note, table};

/// Where the rate of changes is from.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum RateSource {
    Given,
    Stream,
    Assumed,
}

#[derive(Serialize)]
pub struct Forecast {
    changes_a_second: f64,
    batches_a_second: f64,
    rate_from: RateSource,
    dollars: Bill,
}

impl Forecast {
    /// A stream that cannot be read costs the forecast its rate, and does not fail the plan.
    pub async fn new(operator: &Operator, config: &Config, plan: &Plan, rate: Option<f64>) -> Self {
        let (traffic, rate_from) = match rate {
            Some(rate) => (Traffic::at(rate, 1), RateSource::Given),
            None => match operator.planner.traffic(&plan.table).await {
                Ok(traffic) => (traffic, RateSource::Stream),
                Err(fault) => {
                    note(&format!("warning: the table's rate of changes is unknown: {fault}"));
                    (Traffic::at(1.0, 1), RateSource::Assumed)
                }
            },
        };
        let dollars = plan.bill(config, &traffic);
        Self { changes_a_second: traffic.rate, batches_a_second: traffic.batches, rate_from, dollars }
    }

    pub fn describe(&self) -> String {
        let source = match self.rate_from {
            RateSource::Given => "",
            RateSource::Stream => " (by a sample of the stream; --rate gives another)",
            RateSource::Assumed => " (assumed; --rate gives another)",
        };
        let bill = &self.dollars;
        let lines = [
            ("entries and rechecks", bill.indexes),
            ("storage", bill.storage),
            ("control table", bill.control_table),
            ("queue", bill.queue),
            ("Lambda", bill.lambda),
            ("logs", bill.logs),
            ("metrics and alarms", bill.metrics_and_alarms),
            ("total", bill.total),
            ("the same as native GSIs", bill.native),
        ];
        let rows = lines.map(|(what, dollars)| [what.to_owned(), format!("${dollars:.2}")]);
        let rate = self.changes_a_second;
        format!(
            "All of the file's indexes, at {rate:.2} changes a second{source}:\n{}",
            table(&["a month", "cost"], rows)
        )
    }
}
