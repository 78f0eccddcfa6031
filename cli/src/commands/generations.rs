//! `xgsi activate` and `xgsi drop`.

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;
use xgsi_core::{IndexId, names::derived_table};

use crate::{args::Global, output::confirm};

pub async fn activate(global: &Global, index: String, generation: u32) -> Result<()> {
    let (operator, id) = (global.operator().await?, IndexId { index, generation });
    operator.generations.activate(&id).await?;
    let seconds = operator.store.catalog.get().await?.longest_window().as_secs_f64().ceil();
    Ok(global.output.report(&id, || {
        format!("{} generation {generation} is active; readers follow within {seconds} s.", id.index)
    })?)
}

pub async fn drop(global: &Global, index: &str, generation: Option<u32>, yes: bool) -> Result<()> {
    let operator = global.operator().await?;
    let ids = operator.generations.droppable(index, generation).await?;
    let tables =
        ids.iter().map(|id| derived_table(&operator.store.control.base, &id.index, id.generation)).join(" and ");
    confirm(yes, &format!("Delete {tables}? The base table is not touched."))?;
    for id in &ids {
        operator.generations.drop_generation(id).await?;
    }
    Ok(global.output.report(&json!({"dropped": ids}), || format!("Deleted {tables}."))?)
}
