//! `xgsi inspect`.

use anyhow::Result;
use itertools::Itertools;
use xgsi_processor::admin::IndexView;

use crate::{
    args::Global,
    output::json,
    values::{parse_key, show, show_parts},
};

pub async fn run(global: &Global, key: &str) -> Result<()> {
    let operator = global.operator().await?;
    let inspection = operator.inspector.inspect(&parse_key(key, &operator.store.base_table().await?.key())?).await?;
    Ok(global.output.report(&inspection, || match &inspection.indexes[..] {
        _ if !inspection.exists => {
            "The table has no such item, so it should have no entries; `xgsi verify` finds any that are left.".into()
        }
        [] => "The item exists, and the table has no xgsi indexes.".into(),
        indexes => indexes.iter().map(describe).join("\n\n"),
    })?)
}

fn describe(view: &IndexView) -> String {
    let rules = view.rules.iter().map(|rule| {
        let outcome = match &rule.key {
            Some(key) => format!("gives {}", show_parts(key)),
            None => format!("gives nothing: {}", rule.reason.as_deref().unwrap_or_default()),
        };
        format!("  {} {outcome}", rule.entity.as_ref().map_or("its rule".to_owned(), |name| format!("rule {name}")))
    });
    let entries = view.entries.iter().map(|entry| {
        let state = entry.drift.map_or("stored", |drift| drift.name());
        let adds = entry.adds.as_ref().map(|share| {
            let sums = share.sum.iter().map(|(path, amount)| format!(", {amount} to {path}")).join("");
            let bucket = share.bucket.iter().map(|bucket| format!(", in bucket {}", show(bucket))).join("");
            format!("\n    adds 1 to the count{sums}{bucket}")
        });
        match &entry.violation {
            Some(reason) => format!("  violation, {state}: {reason}"),
            None => {
                format!("  entry, {state}: {} {}{}", json(&entry.key.pk), json(&entry.key.sk), adds.unwrap_or_default())
            }
        }
    });
    [format!("{} generation {} ({})", view.id.index, view.id.generation, view.state.name())]
        .into_iter()
        .chain(rules)
        .chain(entries)
        .join("\n")
}
