//! Everything that is printed goes through here, so that users' text cannot steer a terminal.

use std::{
    cmp::Reverse,
    io::{self, Write},
};

use anyhow::{Result, bail};
use comfy_table::{Table, presets};
use itertools::Itertools;
use serde::Serialize;
use xgsi_core::{Item, printable, steers_display, to_json};

use crate::{
    args::Form,
    values::{PlainItem, show},
};

/// Longer cells are cut. The JSON forms cut nothing.
const CELL_CHARACTERS: usize = 100;
/// Beside the key. The rarer attributes share one more column, so that a table's size follows its items'.
const COLUMNS: usize = 40;

fn safe_lines(text: &str) -> String {
    text.split('\n').map(printable).join("\n")
}

/// Prints a result, or part of one.
pub fn say(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", safe_lines(text))
}

/// Prints progress or advice. Nothing depends on its being read.
pub fn note(text: &str) {
    writeln!(io::stderr(), "{}", safe_lines(text)).ok();
}

/// JSON on one line, with escapes also for the characters that JSON allows raw and terminals act on.
pub fn json(value: &impl Serialize) -> String {
    let json = to_json(value);
    if json.bytes().all(|byte| byte < 0x7f) {
        return json;
    }
    let escape = |it: char| if steers_display(it) { format!("\\u{:04x}", u32::from(it)) } else { it.to_string() };
    json.chars().map(escape).collect()
}

/// Aligned columns.
pub fn table<Cell: AsRef<str>>(
    header: &[&str],
    rows: impl IntoIterator<Item = impl IntoIterator<Item = Cell>>,
) -> String {
    let fit = |cell: &str| match cell.char_indices().nth(CELL_CHARACTERS) {
        Some((end, _)) => printable(&cell[..end]) + "…",
        None => printable(cell),
    };
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header.iter().map(|cell| fit(cell)));
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| fit(cell.as_ref())).collect_vec()));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

fn item_table<'a>(items: &'a [Item], leading: impl Iterator<Item = &'a str>) -> String {
    let (leading, counts) = (leading.collect_vec(), items.iter().flat_map(Item::iter).counts_by(|(name, _)| name));
    let others = counts.iter().filter(|(name, _)| !leading.contains(name));
    let commonest = others.k_smallest_by_key(COLUMNS, |(name, count)| (Reverse(**count), **name));
    let columns = leading.iter().copied().chain(commonest.map(|(name, _)| *name).sorted()).collect_vec();
    let has_more = counts.keys().any(|name| !columns.contains(name));
    let row = |item: &'a Item| {
        let rest = || item.iter().filter(|(name, _)| !columns.contains(name));
        let more = has_more.then(|| rest().map(|(name, value)| format!("{name}={}", show(value))).join(", "));
        columns.iter().map(|name| item.get(name).map(show).unwrap_or_default()).chain(more)
    };
    table(&columns.iter().copied().chain(has_more.then_some("…")).collect_vec(), items.iter().map(row))
}

impl Form {
    /// Prints a command's result: as one line of JSON, or as `describe` words it.
    pub fn report(self, result: &impl Serialize, describe: impl FnOnce() -> String) -> io::Result<()> {
        say(&if self == Self::Table { describe() } else { json(result) })
    }

    /// Prints items: one a line in the JSON forms, or as a table that starts with the `leading` columns.
    pub fn items<'a>(self, items: &'a [Item], leading: impl Iterator<Item = &'a str>) -> io::Result<()> {
        let text = match self {
            _ if items.is_empty() => return Ok(()),
            Self::Json => items.iter().map(|item| json(&PlainItem(item))).join("\n"),
            Self::DynamodbJson => items.iter().map(json).join("\n"),
            Self::Table => item_table(items, leading),
        };
        writeln!(io::stdout(), "{text}")
    }
}

/// Goes on only with `--yes`, or with a yes typed in.
pub fn confirm(yes: bool, question: &str) -> Result<()> {
    if yes {
        return Ok(());
    }
    write!(io::stderr(), "{} [y/N] ", safe_lines(question))?;
    match io::stdin().lines().next().transpose()? {
        Some(answer) if ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) => Ok(()),
        Some(_) => bail!("nothing was changed"),
        None => bail!("no answer was given, so nothing was changed; give --yes to go on without being asked"),
    }
}

/// Such as `1 item` and `2 items`.
pub fn count(number: u64, one: &str, many: &str) -> String {
    format!("{} {}", indicatif::HumanCount(number), if number == 1 { one } else { many })
}

/// What something costs.
pub fn units(reads: f64, writes: f64) -> String {
    let writes = count(writes.ceil() as u64, "write unit", "write units");
    format!("{} and {writes}", count(reads.ceil() as u64, "read unit", "read units"))
}
