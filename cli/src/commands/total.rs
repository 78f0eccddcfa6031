//! `xgsi total`.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;
use serde_json::{json, value::RawValue};
use xgsi_core::{Total, Value};

use super::query::select;
use crate::{
    args::{Form, Global, KeyArguments},
    output::{json, note, say, table},
    values::{Plain, show},
};

/// Sums go out as they are spelled, since they may have more digits than any number type.
#[derive(Serialize)]
struct PlainTotal<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    bucket: Option<Plain<'a>>,
    count: u64,
    sum: BTreeMap<&'a str, Box<RawValue>>,
}

pub async fn run(global: &Global, keys: &KeyArguments, by_bucket: bool) -> Result<()> {
    let reader = global.reader().await?;
    let query = select(&reader, keys).await?;
    let totals = if by_bucket { reader.totals_by_bucket(&query).await? } else { vec![reader.total(&query).await?] };
    match (global.output, totals.first()) {
        (Form::Table, None) => note("No entries."),
        (Form::Table, Some(first)) => {
            let header = by_bucket.then_some("bucket").into_iter().chain(["count"]);
            say(&table(&header.chain(first.sum.keys().map(String::as_str)).collect_vec(), totals.iter().map(cells)))?;
        }
        (Form::Json, _) => totals.iter().try_for_each(|total| anyhow::Ok(say(&json(&plain(total)?))?))?,
        (Form::DynamodbJson, _) => totals.iter().try_for_each(|total| say(&json(&typed(total))))?,
    }
    Ok(())
}

fn cells(total: &Total) -> impl Iterator<Item = String> {
    let sums = total.sum.values().map(|sum| sum.as_str().to_owned());
    total.bucket.iter().map(show).chain([total.count.to_string()]).chain(sums)
}

fn plain(total: &Total) -> serde_json::Result<PlainTotal<'_>> {
    let sums = total.sum.iter().map(|(path, sum)| Ok((path.as_str(), RawValue::from_string(sum.as_str().to_owned())?)));
    Ok(PlainTotal {
        bucket: total.bucket.as_ref().map(Plain),
        count: total.count,
        sum: sums.collect::<serde_json::Result<_>>()?,
    })
}

fn typed(total: &Total) -> serde_json::Value {
    let sums = Value::M(total.sum.iter().map(|(path, sum)| (path.as_str(), sum.clone())).collect());
    let mut typed = json!({"count": {"N": total.count.to_string()}, "sum": sums});
    total.bucket.iter().for_each(|bucket| typed["bucket"] = json!(bucket));
    typed
}
