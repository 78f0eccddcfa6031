//! `xgsi plan`, whose account `apply` also shows.

use std::process::ExitCode;

use anyhow::Result;
use indicatif::HumanCount;
use itertools::Itertools;
use serde_json::json;
use xgsi_processor::{
    admin::{Action, Estimate, Plan, Price, Sample, Step},
    job::Work,
};

use super::bill::Forecast;
use crate::{
    args::{Global, Rates, Settle},
    failure::TROUBLE,
    output::{count, table, units},
    values::{show_key, show_parts},
};

pub async fn run(
    global: &Global,
    sample: usize,
    check: bool,
    rate: Option<f64>,
    settle: &Settle,
    rates: &Rates,
) -> Result<ExitCode> {
    let config = settle.over(global.definitions()?);
    let operator = global.operator().await?;
    let mut plan = operator.planner.plan(&config, sample, rates.options()).await?;
    // A plan with nothing new reads no items, unless it is asked for a bill.
    if plan.estimates.is_empty() && rate.is_some() {
        let reads = rates.options().rates(&plan.table, &Work::Rescan, None).reads;
        plan.sample = operator.planner.sample(&plan.table, sample, reads).await?;
    }
    let forecast = match plan.estimates.is_empty() && rate.is_none() {
        true => None,
        false => Some(Forecast::new(&operator, &config, &plan, rate).await),
    };
    let result = json!({
        "table": config.table,
        "steps": plan.steps,
        "settings": plan.settings,
        "sampled_items": plan.sample.items.len(),
        "table_items": plan.sample.table_items,
        "estimates": plan.estimates,
        "monthly": forecast,
    });
    global.output.report(&result, || {
        [describe(&plan)].into_iter().chain(forecast.iter().map(Forecast::describe)).join("\n\n")
    })?;
    Ok(if check && plan.has_work() { ExitCode::from(TROUBLE) } else { ExitCode::SUCCESS })
}

pub fn describe(plan: &Plan) -> String {
    if plan.steps.is_empty() && plan.settings.is_empty() {
        return "The file defines no index.".to_owned();
    }
    let estimates = plan.estimates.iter().map(|estimate| describe_estimate(estimate, &plan.sample));
    let settings = plan.settings.iter().map(|change| format!("~ {change}"));
    [format!("Table {}:\n{}", plan.table.table_name, settings.chain(plan.steps.iter().map(describe_step)).join("\n"))]
        .into_iter()
        .chain(estimates)
        .join("\n\n")
}

fn describe_step(Step { index, action }: &Step) -> String {
    match action {
        Action::Create => format!("+ {index}: create and backfill"),
        Action::Change { differences } => {
            let readers = match differences.contains(&"shards") {
                true => {
                    "\n  Programs that read the derived table directly must change, since each shard has its own xgsi_pk."
                }
                false => "",
            };
            format!("~ {index}: build a new generation beside the present one ({}){readers}", differences.join(", "))
        }
        Action::Resume { generation } => format!("~ {index}: finish building generation {generation}"),
        Action::Activate { generation } => format!("~ {index}: switch readers to generation {generation}"),
        Action::RolledBack { generation } => format!(
            "= {index}: readers were switched back from generation {generation}, and stay so until \
             `xgsi activate {index} --generation {generation}`"
        ),
        Action::Keep { generation } => format!("= {index}: generation {generation} is up to date"),
        Action::Stale { .. } => format!("! {index}: stale; run `xgsi verify {index} --repair`"),
        Action::Unlisted => format!("? {index}: not in the file, and kept until `xgsi drop {index}`"),
    }
}

fn describe_estimate(estimate: &Estimate, sample: &Sample) -> String {
    let items = count(sample.items.len() as u64, "item", "items");
    let scope = if sample.is_whole {
        format!("all {items}")
    } else {
        format!("{items} of about {}", HumanCount(sample.table_items))
    };
    let rules = estimate.rules.iter().map(|rule| {
        let example = rule.example.as_deref().map(show_parts).unwrap_or_default();
        [rule.entity.clone().unwrap_or("-".into()), rule.items.to_string(), rule.entries.to_string(), example]
    });
    let mut lines = vec![
        format!("{}, tried on {scope}:", estimate.index),
        table(&["rule", "items", "entries", "example key"], rules),
    ];
    if estimate.most_entries > 1 {
        let Estimate { entries_per_item: mean, most_entries: most, write_units_per_item: units, .. } = estimate;
        lines.push(format!(
            "Entries per item: {mean:.1} on average and {most} at most, so a new item costs {units:.1} write units."
        ));
    }
    if !estimate.key_changes.is_empty() {
        let show =
            |keys: &[Vec<_>]| keys.iter().map(|key| show_parts(key)).pad_using(1, |_| "(none)".into()).join("; ");
        let changes = estimate.key_changes.iter().map(|it| [show_key(&it.key), show(&it.before), show(&it.after)]);
        lines.push(format!(
            "Keys change, so readers that give finished keys may have to:\n{}",
            table(&["item", "before", "after"], changes)
        ));
    }
    lines.extend(estimate.warnings.iter().map(|warning| format!("warning: {warning}")));
    if estimate.violations > 0 {
        lines.push(format!("{} cannot be indexed, such as:", count(estimate.violations as u64, "item", "items")));
        lines.extend(estimate.violation_examples.iter().map(|it| format!("  {}: {}", show_key(&it.key), it.reason)));
    }
    lines.extend(estimate.hot_keys.iter().map(|hot| {
        let (key, percent) = (show_parts(&hot.key), hot.share * 100.0);
        format!("{key} takes {percent:.0}% of the entries; on a busy table, set shards = {}", hot.suggested_shards)
    }));
    let dollars = &estimate.dollars;
    let row = |(what, price): (&str, Price)| {
        [what.to_owned(), format!("${:.2}", price.xgsi), format!("${:.2}", price.native)]
    };
    let costs = [
        ("backfill", dollars.backfill),
        ("1M inserts", dollars.upkeep.insert),
        ("1M updates", dollars.upkeep.update),
        ("1M key moves", dollars.upkeep.key_move),
        ("1M deletes", dollars.upkeep.delete),
    ];
    lines.push(format!("\n{}", table(&["cost, in batches of 100", "xgsi", "native GSI"], costs.map(row))));
    lines.push(format!(
        "The backfill takes about {}.",
        units(estimate.backfill_read_units, estimate.backfill_write_units)
    ));
    lines.join("\n")
}
