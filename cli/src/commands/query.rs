//! `xgsi query`.

use anyhow::Result;
use futures::TryStreamExt;
use itertools::Itertools;
use xgsi_core::{Query, Range, Scalar, Value};
use xgsi_shared::Reader;

use crate::{
    args::{Form, Global, KeyArguments, QueryArguments, RangeArguments},
    failure::Usage,
    output::{json, note, say},
    values,
};

pub async fn run(global: &Global, arguments: &QueryArguments) -> Result<()> {
    let reader = global.reader().await?;
    let mut query = select(&reader, &arguments.keys).await?;
    query.cursor = arguments.cursor.as_deref().map(str::parse).transpose()?;
    (query.limit, query.descending, query.fetch) = (arguments.limit, arguments.desc, arguments.fetch);
    let index = reader.index_for(&query).await?;
    query.fresh = arguments.fresh.iter().map(|key| values::parse_key(key, &index.key_schema)).try_collect()?;
    if arguments.explain {
        return Ok(reader.explain(&query).await?.iter().try_for_each(|request| say(&json(request)))?);
    }
    print(&reader, query, global.output).await
}

/// Prints each page as it comes, so that memory does not grow with the result.
pub async fn print(reader: &Reader, query: Query, form: Form) -> Result<()> {
    let (mut pages, mut cursor, mut is_empty) = (std::pin::pin!(reader.pages(query)), None, true);
    while let Some(page) = pages.try_next().await? {
        form.items(&page.items, page.index.key_schema.names())?;
        (cursor, is_empty) = (page.cursor, is_empty && page.items.is_empty());
    }
    match cursor {
        Some(cursor) => note(&format!("cursor: {cursor}")),
        None if is_empty && form == Form::Table => note("No entries."),
        None => {}
    }
    Ok(())
}

/// A value past the last part is read as a string, and the query client then says what is wrong.
fn typed(text: &str, types: &[Scalar], at: usize) -> Result<Value, Usage> {
    values::parse(text, types.get(at).copied().unwrap_or(Scalar::S))
}

fn range(arguments: &RangeArguments, value: impl Fn(&str) -> Result<Value, Usage>) -> Result<Option<Range>, Usage> {
    Ok(Some(match arguments {
        RangeArguments { lt: Some(text), .. } => Range::Lt(value(text)?),
        RangeArguments { le: Some(text), .. } => Range::Le(value(text)?),
        RangeArguments { gt: Some(text), .. } => Range::Gt(value(text)?),
        RangeArguments { ge: Some(text), .. } => Range::Ge(value(text)?),
        RangeArguments { begins_with: Some(text), .. } => Range::BeginsWith(value(text)?),
        RangeArguments { between, .. } => match &between[..] {
            [low, high] => Range::Between(value(low)?, value(high)?),
            _ => return Ok(None),
        },
    }))
}

/// The query for all the entries that the options name.
pub async fn select(reader: &Reader, arguments: &KeyArguments) -> Result<Query> {
    let mut query = Query::default();
    query.index.clone_from(&arguments.index);
    (query.condition, query.entity) = (arguments.condition.clone(), arguments.entity.clone());
    (query.generation, query.allow_stale) = (arguments.generation, arguments.allow_stale);
    let index = reader.index_for(&query).await?;
    let (partition, sort) = (index.definition.partition_types(), index.definition.sort_types());
    let parts =
        |texts: &[String], types| texts.iter().enumerate().map(|(at, text)| typed(text, types, at)).try_collect();
    query.partition = parts(&arguments.pk, &partition)?;
    query.equal = parts(&arguments.eq, &sort)?;
    query.range = range(&arguments.range, |text| typed(text, &sort, arguments.eq.len()))?;
    Ok(query)
}
