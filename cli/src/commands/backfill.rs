//! `xgsi backfill`: an index's entries again, or a native GSI's keys.

use anyhow::Result;
use itertools::Itertools;
use xgsi_core::{Item, KeySchema, catalog::Blueprint, definition::Definition, printable};
use xgsi_processor::job::{Need, Tally, Work, check_replication, native_attributes, native_need};

use crate::{
    args::{Global, Scan},
    failure::Usage,
    output::{confirm, count, note, units},
    progress::carry_out,
    values::show_key,
};

const SAMPLE_ITEMS: usize = 1000;
const EXAMPLES: usize = 3;

pub async fn rescan(global: &Global, index: &str, scan: &Scan) -> Result<()> {
    let operator = global.operator().await?;
    let (table, indexes) =
        (operator.store.base_table().await?, operator.generations.ready_generations(Some(index)).await?);
    let job = operator.jobs.open(&table, Work::Rescan, indexes, scan.options()).await?;
    let Some(tally) = carry_out(&operator, &job, scan.no_wait).await? else { return Ok(()) };
    let (items, entries) = (count(tally.items, "item", "items"), count(tally.entries, "entry", "entries"));
    Ok(global.output.report(&tally, || {
        format!("Read {items} and wrote {entries}, with {}.", units(tally.read_units, tally.write_units))
    })?)
}

pub async fn into_gsi(
    global: &Global,
    index: &str,
    gsi: &str,
    is_only_writer: bool,
    yes: bool,
    scan: &Scan,
) -> Result<()> {
    let (config, operator) = (global.definitions()?, global.operator().await?);
    let unknown = || {
        Usage(format!("the file defines no index {}; it has: {}", printable(index), config.indexes.keys().join(", ")))
    };
    let (definition, table) = (config.indexes.get(index).ok_or_else(unknown)?, operator.store.base_table().await?);
    check_replication(&table, is_only_writer)?;
    let attributes = native_attributes(&table, definition, gsi)?;
    let blueprint = Blueprint { definition: definition.clone(), key_schema: table.key() };
    let work = Work::IntoGsi { blueprint, attributes: attributes.clone() };
    let sample = operator.planner.sample(&table, SAMPLE_ITEMS, scan.options().rates(&table, &work, None).reads).await?;
    note(&preview(definition, &attributes, &table.key(), &sample.items));
    let names = attributes.iter().map(|name| printable(name)).join(" and ");
    note(&format!("From now on your application must write {names} itself: xgsi does not keep a native GSI up."));
    confirm(yes, &format!("Update the items of {}?", table.table_name))?;
    drop(sample);

    operator.tables.ensure_control_table(&table, &config.tables).await?;
    let job = operator.jobs.open(&table, work, Vec::new(), scan.options()).await?;
    let tally = carry_out(&operator, &job, false).await?.unwrap_or_default();
    Ok(global.output.report(&tally, || describe(&tally))?)
}

fn preview(definition: &Definition, attributes: &[String], schema: &KeySchema, items: &[Item]) -> String {
    let needs = items.iter().map(|item| (item, native_need(definition, attributes, item))).collect_vec();
    let counts = needs.iter().counts_by(|(_, need)| match need {
        Need::Set(_) => "would be updated",
        Need::Nothing => "already have their keys",
        Need::Conflict => "already have other keys, and would be left",
        Need::Violation(_) => "cannot be held by a native GSI, and would be left",
        Need::Unmatched => "match no rule",
    });
    let mut lines = vec![format!("Of {} sampled:", count(items.len() as u64, "item", "items"))];
    lines.extend(counts.into_iter().sorted().rev().map(|(what, number)| format!("  {number} {what}")));
    let updates =
        needs.iter().filter_map(|(item, need)| if let Need::Set(set) = need { Some((item, set)) } else { None });
    lines.extend(
        updates.take(EXAMPLES).map(|(item, set)| format!("{} gains {}", show_key(&schema.key(item)), show_key(set))),
    );
    lines.join("\n")
}

fn describe(tally: &Tally) -> String {
    let items = |number| count(number, "item", "items");
    let mut lines = vec![format!(
        "Read {} and updated {}, with {}.",
        items(tally.items),
        tally.entries,
        units(tally.read_units, tally.write_units)
    )];
    if tally.violations > 0 {
        lines.push(format!("Left {} that a native GSI cannot hold, such as:", items(tally.violations)));
        lines.extend(tally.violation_examples.iter().map(|(key, reason)| format!("  {}: {reason}", show_key(key))));
    }
    if tally.conflicts > 0 {
        lines.push(format!("Left {} whose keys already differ, such as:", items(tally.conflicts)));
        lines.extend(tally.conflict_examples.iter().map(|key| format!("  {}", show_key(key))));
    }
    lines.join("\n")
}
