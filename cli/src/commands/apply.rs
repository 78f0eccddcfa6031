//! `xgsi apply`.

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;
use xgsi_core::{
    IndexId,
    catalog::{Catalog, State},
};
use xgsi_processor::{
    admin::{Action, SAMPLE_ITEMS},
    job::Tally,
};

use super::plan;
use crate::{
    args::{Global, Scan, Settle},
    output::{confirm, count, note, units},
    progress::carry_out,
};

pub async fn run(global: &Global, yes: bool, activate: bool, settle: &Settle, scan: &Scan) -> Result<()> {
    let (config, operator) = (settle.over(global.definitions()?), global.operator().await?);
    let plan = operator.planner.plan(&config, SAMPLE_ITEMS, scan.options()).await?;
    note(&plan::describe(&plan));
    plan.check(activate)?;
    if plan.has_work() && operator.status(1).await?.processors == 0 {
        note(
            "\nwarning: no processor has reported for this table yet. No index becomes active until the Lambda is deployed or `xgsi run` is started.",
        );
    }
    confirm(yes || !plan.has_work(), "\nGo ahead?")?;
    for step in plan.steps.iter().filter(|_| activate && !yes) {
        if let Action::RolledBack { generation } = step.action
            && confirm(false, &format!("Undo the rollback, and switch {} to generation {generation}?", step.index))
                .is_ok()
        {
            operator.generations.activate(&IndexId { index: step.index.clone(), generation }).await?;
        }
    }
    drop(plan);

    let mut tally = Tally::default();
    for job in operator.publisher.apply(&config, activate, scan.options()).await? {
        tally.add(&carry_out(&operator, &job, scan.no_wait).await?.unwrap_or_default());
    }
    if !scan.no_wait {
        operator.publisher.confirm_applied(&config).await?;
    }
    let catalog = operator.store.catalog.refresh().await?;
    let states = catalog
        .live
        .keys()
        .map(|id| json!({"index": id.index, "generation": id.generation, "state": catalog.state(id)}));
    let result = json!({"indexes": states.collect_vec(), "backfill": tally});
    Ok(global.output.report(&result, || describe(&catalog, &tally))?)
}

fn describe(catalog: &Catalog, tally: &Tally) -> String {
    let mut lines = Vec::new();
    if tally.items > 0 {
        let (items, entries) = (count(tally.items, "item", "items"), count(tally.entries, "entry", "entries"));
        lines.push(format!("Read {items} and wrote {entries}, with {}.", units(tally.read_units, tally.write_units)));
    }
    if tally.violations > 0 {
        lines.push(format!("Found {}; `xgsi status` lists some.", count(tally.violations, "violation", "violations")));
    }
    for id in catalog.live.keys() {
        let (name, number, state) = (&id.index, id.generation, catalog.state(id));
        let next = match state {
            State::Retired if catalog.indexes[name].active > Some(number) => {
                format!(", and costs writes until `xgsi drop {name} --generation {number}`")
            }
            State::Retired => format!("; `xgsi activate {name} --generation {number}` switches readers to it"),
            _ => String::new(),
        };
        lines.push(format!(
            "{name} generation {number} is {}{next}.",
            super::status::state_name(state, number, catalog.indexes[name].active)
        ));
    }
    lines.join("\n")
}
