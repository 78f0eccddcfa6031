//! `xgsi verify`.

use std::process::ExitCode;

use anyhow::Result;
use xgsi_core::catalog::State;
use xgsi_processor::job::{Findings, Tally, Work};

use crate::{
    args::{Global, Scan},
    failure::TROUBLE,
    output::{count, note, table, units},
    progress::carry_out,
    values::show_key,
};

pub async fn run(global: &Global, index: Option<&str>, work: Work, scan: &Scan) -> Result<ExitCode> {
    let operator = global.operator().await?;
    let (table, repair) = (operator.store.base_table().await?, work.is_repair());
    if repair {
        // A loss that is found after the repair began would outlast it.
        operator.losses.check().await?;
    }
    let indexes = operator.generations.ready_generations(index).await?;
    let job = operator.jobs.open(&table, work, indexes, scan.options()).await?;
    let Some(mut tally) = carry_out(&operator, &job, scan.no_wait).await? else { return Ok(ExitCode::SUCCESS) };
    for id in &job.indexes {
        tally.findings.entry(id.to_string()).or_default();
    }
    let total = |field: fn(&Findings) -> u64| tally.findings.values().map(field).sum::<u64>();
    let result = serde_json::json!({
        "missing": total(|it| it.missing),
        "dangling": total(|it| it.dangling),
        "different": total(|it| it.different),
        "repaired": total(|it| it.repaired),
    "wrong_totals": total(|it| it.wrong_totals),
        "items": tally.items,
        "entries": tally.entries,
        "read_units": tally.read_units,
        "indexes": tally.findings,
    });
    global.output.report(&result, || describe(&tally))?;
    let catalog = operator.store.catalog.refresh().await?;
    let stale = Vec::from_iter(job.indexes.iter().filter(|id| catalog.state(id) == State::Stale));
    for id in &stale {
        note(&format!(
            "{id} is marked stale until a whole `xgsi verify {} --repair` clears that; `xgsi status` gives the cause.",
            id.index
        ));
    }
    match total(Findings::left) {
        0 if stale.is_empty() => return Ok(ExitCode::SUCCESS),
        0 => {}
        _ => note("`xgsi verify --repair` mends these."),
    }
    Ok(ExitCode::from(TROUBLE))
}

pub fn describe(tally: &Tally) -> String {
    let rows = tally.findings.iter().map(|(index, it)| {
        let numbers = [it.missing, it.dangling, it.different, it.repaired, it.violations];
        [index.clone()].into_iter().chain(numbers.map(|number| number.to_string()))
    });
    let mut lines = vec![table(&["index", "missing", "dangling", "different", "repaired", "violations"], rows)];
    for (index, findings) in &tally.findings {
        lines.extend(
            findings.examples.iter().map(|(drift, key)| format!("{} in {index}: {}", drift.name(), show_key(key))),
        );
        let buckets = |number| count(number, "key or bucket", "keys or buckets");
        if findings.wrong_totals > 0 {
            let (wrong, mended) = (buckets(findings.wrong_totals), findings.repaired_totals);
            lines.push(format!("{index} has wrong totals for {wrong}; {mended} repaired."));
        }
        if findings.unchecked_totals > 0 {
            let unchecked = buckets(findings.unchecked_totals);
            lines.push(format!("{index}: the totals of {unchecked} were too busy or too large to check."));
        }
        if findings.misreported_violations > 0 {
            lines.push(format!(
                "{index} lists {} wrongly.",
                count(findings.misreported_violations, "violation", "violations")
            ));
        }
    }
    let (items, entries) = (count(tally.items, "item", "items"), count(tally.entries, "entry", "entries"));
    lines.push(format!("Checked {items} and {entries}, with {}.", units(tally.read_units, tally.write_units)));
    lines.join("\n")
}
