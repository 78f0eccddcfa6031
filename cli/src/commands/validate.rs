//! `xgsi validate`.

use std::{
    fs::File,
    io::{ErrorKind, Read},
    path::Path,
};

use anyhow::{Result, bail};
use itertools::Itertools;
use serde::Serialize;
use xgsi_core::{
    Item,
    preview::{Preview, Previewer},
};
use xgsi_processor::admin::warnings;

use crate::{args::Global, failure::Usage, items, output::count, values::show_parts};

const ITEM_FILE_BYTES: u64 = 64 << 20;

#[derive(Serialize)]
struct Report {
    indexes: Vec<String>,
    /// For each item, in the file's order.
    items: Vec<Vec<Preview>>,
    warnings: Vec<String>,
}

fn read_items(path: &Path) -> Result<Vec<Item>> {
    let (refuse, mut text) = (|problem: String| Usage(format!("{}: {problem}", path.display())), String::new());
    let read = File::open(path).and_then(|file| file.take(ITEM_FILE_BYTES + 1).read_to_string(&mut text));
    let explain = |error: std::io::Error| match error.kind() {
        ErrorKind::InvalidData => refuse("the file is not UTF-8; unzip it, or save it again as UTF-8".into()),
        _ => refuse(error.to_string()),
    };
    if read.map_err(explain)? as u64 > ITEM_FILE_BYTES {
        bail!(refuse("the file is larger than 64 MiB; give a sample of it".into()));
    }
    match items::parse(&text).map_err(refuse)? {
        items if items.is_empty() => bail!(refuse("the file holds no item".into())),
        items => Ok(items),
    }
}

pub fn run(global: &Global, items: Option<&Path>) -> Result<()> {
    let (config, items) = (global.file()?, items.map(read_items).transpose()?.unwrap_or_default());
    let previewer = Previewer::new(&config);
    let of_index = |(name, definition)| warnings(definition, &items).into_iter().map(move |it| format!("{name}: {it}"));
    let report = Report {
        indexes: config.indexes.keys().cloned().collect(),
        items: items.iter().map(|item| previewer.of(item)).collect(),
        warnings: config.indexes.iter().flat_map(of_index).collect(),
    };
    Ok(global.output.report(&report, || describe(&report, &global.config))?)
}

fn describe(report: &Report, path: &Path) -> String {
    let line = |preview: &Preview| match preview {
        Preview::Violation { index, violation } => format!("  {index}: violation: {violation}"),
        Preview::Entry { index, entity, partition, sort } => {
            let entity = entity.iter().map(|name| format!(" ({name})")).join("");
            format!("  {index}{entity}: {}", show_parts(&[&partition[..], sort].concat()))
        }
    };
    let items = report.items.iter().enumerate().map(|(at, previews)| {
        format!("item {}\n{}", at + 1, previews.iter().map(line).pad_using(1, |_| "  no entry".into()).join("\n"))
    });
    let verdict =
        format!("{} is valid, with {}.", path.display(), count(report.indexes.len() as u64, "index", "indexes"));
    items.chain(report.warnings.iter().map(|warning| format!("warning: {warning}"))).chain([verdict]).join("\n")
}
