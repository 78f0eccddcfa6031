//! Reads a sample of the base table from all over its key space.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use xgsi_core::{Item, fault::Fault, rows::Rows, table::Table};

use super::{estimate::Sample, plan::Planner};
use crate::aws::{Pacer, Rate};

/// How many items `apply` tries a definition on.
pub const SAMPLE_ITEMS: usize = 1000;
/// Items that share a partition key come together, so a sample needs many starting points.
const SEGMENTS: usize = 32;
const SAMPLE_BYTES: usize = 32 << 20;

impl Planner {
    /// About `size` items; the whole table if it has no more.
    pub async fn sample(&self, table: &Table, size: usize, rate: Rate) -> Result<Sample, Fault> {
        let (pacer, mut items, mut bytes) = (Pacer::new(rate.0), Vec::new(), 0);
        let mut open: Vec<(usize, Option<Item>)> = (0..SEGMENTS.min(size)).map(|segment| (segment, None)).collect();
        let segments = open.len();
        while !open.is_empty() && items.len() < size && bytes < SAMPLE_BYTES {
            let limit = (size - items.len()).div_ceil(open.len());
            let pages = stream::iter(std::mem::take(&mut open)).map(async |(segment, after)| {
                let mut request = json!({
                    "TableName": table.table_name, "Segment": segment, "TotalSegments": segments, "Limit": limit,
                    "ReturnConsumedCapacity": "TOTAL",
                });
                after.into_iter().for_each(|after| request["ExclusiveStartKey"] = json!(after));
                pacer.take(0.5, Duration::MAX).await;
                let page: Rows = self.store.control.api.call("Scan", &request).await?;
                pacer.correct(page.consumed_capacity.units - 0.5);
                Ok::<_, Fault>((segment, page))
            });
            for (segment, page) in pages.buffered(4).try_collect::<Vec<_>>().await? {
                bytes += page.items.iter().map(Item::size).sum::<usize>();
                items.extend(page.items);
                open.extend(page.last_evaluated_key.map(|after| (segment, Some(after))));
            }
        }
        let table_items = if open.is_empty() { items.len() as u64 } else { table.item_count.max(items.len() as u64) };
        Ok(Sample { items, table_items, is_whole: open.is_empty() })
    }
}
