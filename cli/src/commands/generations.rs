//! `xgsi activate` and `xgsi drop`.

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;
use xgsi_shared::{IndexId, names::derived_table};

use crate::{args::Global, output::confirm};

pub async fn activate(global: &Global, index: String, generation: u32) -> Result<()> {
    let (processor, id) = (global.operator().await?, IndexId { index, generation });
    processor.activate(&id).await?;
    let seconds = processor.catalog.get().await?.window().as_secs_f64().ceil();
    Ok(global.output.report(&id, || {
        format!("{} generation {generation} is active; readers follow within {seconds} s.", id.index)
    })?)
}

pub async fn drop(global: &Global, index: &str, generation: Option<u32>, yes: bool) -> Result<()> {
    let processor = global.operator().await?;
    let ids = processor.droppable(index, generation).await?;
    let tables = ids.iter().map(|id| derived_table(&processor.control.base, &id.index, id.generation)).join(" and ");
    confirm(yes, &format!("Delete {tables}? The base table is not touched."))?;
    for id in &ids {
        processor.drop_generation(id).await?;
    }
    Ok(global.output.report(&json!({"dropped": ids}), || format!("Deleted {tables}."))?)
}
