//! Reads and checks `xgsi.toml`.

use std::time::Duration;

use indexmap::IndexMap;
use itertools::Itertools;
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{
    Bucket, Condition, Config, Definition, DefinitionError, KeyHalf, LONGEST_SETTLE, Projection, Rule, SHORTEST_SETTLE,
    TableSettings, Template, Totals, diagnostic::Problem, document::Node,
};
use crate::{
    limits,
    names::{derived_table, totals_table},
};

impl Config {
    /// Parses the text of a definitions file. `path` only labels errors.
    ///
    /// ```
    /// let text = r#"
    ///     table = "App"
    ///     [index.ByEmail]
    ///     partition = "{email|lower}"
    ///     projection = "keys_only"
    /// "#;
    /// assert!(xgsi_core::Config::parse(text, "xgsi.toml")?.indexes.contains_key("ByEmail"));
    /// # Ok::<(), xgsi_core::definition::DefinitionError>(())
    /// ```
    pub fn parse(text: &str, path: &str) -> Result<Self, DefinitionError> {
        if text.len() > limits::FILE_BYTES {
            return Err(DefinitionError::of_file(
                path,
                "the file is larger than 1 MiB",
                "check that it is the right file",
            ));
        }
        let document = DeTable::parse(text).map_err(|error| Problem {
            span: error.span().unwrap_or_default(),
            problem: error.message().to_owned(),
            fix: syntax_fix(text, error.span().unwrap_or_default().start).to_owned(),
        });
        let config = document.and_then(|table| {
            let value = Spanned::new(0..0, DeValue::Table(table.into_inner()));
            config(Node { key: "", value: &value, file: text })
        });
        config.map_err(|problem| DefinitionError::at(problem, path, text))
    }
}

/// The likely cause of a TOML error, from the line that it is on.
fn syntax_fix(text: &str, offset: usize) -> &'static str {
    let start = text[..text.floor_char_boundary(offset)].rfind('\n').map_or(0, |at| at + 1);
    match text[start..].lines().next().unwrap_or_default() {
        line if line.contains(|it: char| it.is_whitespace() && !it.is_ascii()) => {
            "this line has a no-break or other special space; retype it"
        }
        line if line.starts_with("```") => "remove the Markdown fence",
        line if line.trim_end().ends_with('=') => "give this setting a value, or remove the line",
        _ => "this is not valid TOML; write each setting as name = \"text\", with straight quotes",
    }
}

fn config(root: Node) -> Result<Config, Problem> {
    let [table, settle, auto_repair, tables, index] =
        root.fields(["table", "settle", "auto_repair", "tables", "index"])?;
    let name = table.map(table_name).transpose()?.unwrap_or_default();
    let mut indexes = IndexMap::new();
    for node in named_sections(index, limits::INDEXES, "indexes")? {
        let (definition, derived) = (definition(node)?, derived_table(name, node.key, 9999));
        let longest = if definition.totals.is_some() { totals_table(&derived) } else { derived };
        if longest.len() > limits::TABLE_NAME_BYTES {
            return Err(node.refuse("this index's table name would be over 255 bytes", "shorten the index's name"));
        }
        indexes.insert(node.key.to_owned(), definition);
    }
    Ok(Config {
        table: name.to_owned(),
        settle: settle.map(settle_time).transpose()?,
        auto_repair: auto_repair.map(|node| node.flag()).transpose()?.unwrap_or(true),
        tables: tables.map(table_settings).transpose()?.unwrap_or_default(),
        indexes,
    })
}

fn table_name(node: Node<'_>) -> Result<&str, Problem> {
    let is_name =
        |name: &&str| name.len() >= 3 && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-.".contains(&it));
    let fix = "use 3 or more letters, digits, _, - and ., with no spaces";
    Some(node.text()?).filter(is_name).ok_or_else(|| node.refuse("this is not a table's name", fix))
}

fn named_sections<'a>(parent: Option<Node<'a>>, limit: usize, what: &str) -> Result<Vec<Node<'a>>, Problem> {
    let sections = parent.map(|node| node.children()).transpose()?.unwrap_or_default();
    if let Some(extra) = sections.get(limit) {
        return Err(extra.refuse(format!("there are more than {limit} {what}"), "remove or merge some"));
    }
    let is_name = |name: &str| {
        (1..=limits::NAME_BYTES).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    };
    match sections.iter().find(|section| !is_name(section.key)) {
        Some(bad) => {
            Err(bad.refuse(format!("`{}` cannot be a name", bad.key), "use up to 64 ASCII letters, digits, _ and -"))
        }
        None => Ok(sections),
    }
}

/// A value of `settle`, such as `60s`, if it is in whole seconds and from 4 s to 15 minutes.
pub fn parse_settle(text: &str) -> Option<Duration> {
    let is_allowed = |time: &Duration| (SHORTEST_SETTLE..=LONGEST_SETTLE).contains(time) && time.subsec_nanos() == 0;
    humantime::parse_duration(text).ok().filter(is_allowed)
}

fn settle_time(node: Node) -> Result<Duration, Problem> {
    let time = node.text().ok().and_then(parse_settle);
    time.ok_or_else(|| node.refuse("`settle` must be whole seconds, from 4s to 15m", "write it like settle = \"60s\""))
}

fn table_settings(node: Node) -> Result<TableSettings, Problem> {
    let [tags, billing, read, write, warm_read, warm_write, protection] = node.fields([
        "tags",
        "billing",
        "read_units",
        "write_units",
        "warm_read_units",
        "warm_write_units",
        "deletion_protection",
    ])?;
    let units = |node: Option<Node>| node.map(|node| node.integer(1..=10_000_000)).transpose();
    let mut settings = TableSettings {
        read_units: units(read)?,
        write_units: units(write)?,
        warm_read_units: units(warm_read)?,
        warm_write_units: units(warm_write)?,
        deletion_protection: protection.map(|node| node.flag()).transpose()?.unwrap_or(false),
        ..TableSettings::default()
    };
    if let Some(billing) = billing {
        settings.provisioned = match billing.text()? {
            "on_demand" => false,
            "provisioned" if read.is_some() && write.is_some() => true,
            "provisioned" => {
                return Err(billing.refuse("provisioned tables need capacity", "add read_units and write_units"));
            }
            _ => return Err(billing.refuse("this is not a billing mode", "use \"on_demand\" or \"provisioned\"")),
        };
    }
    for tag in tags.map(|tags| tags.children()).transpose()?.unwrap_or_default() {
        if tag.key.starts_with("xgsi:") || tag.key.starts_with("aws:") {
            return Err(tag.refuse("tags that start with xgsi: or aws: are reserved", "rename the tag"));
        }
        settings.tags.insert(tag.key.to_owned(), tag.text()?.to_owned());
    }
    Ok(settings)
}

fn definition(node: Node) -> Result<Definition, Problem> {
    let [when, partition, sort, projected, shards, max_entries, entity, count, sum, bucket] = node.fields([
        "when",
        "partition",
        "sort",
        "projection",
        "shards",
        "max_entries",
        "entity",
        "count",
        "sum",
        "bucket",
    ])?;
    let entities = named_sections(entity, limits::RULES, "entity rules")?;
    let rules = match (entities.is_empty(), when.or(partition).or(sort)) {
        (true, _) => vec![rule(node, None, [when, partition, sort])?],
        (false, None) => entity_rules(&entities)?,
        (false, Some(stray)) => {
            let problem = format!("an index with entity rules has no `{}` of its own", stray.key);
            return Err(stray.refuse(problem, format!("move it into [index.{}.entity.NAME]", node.key)));
        }
    };
    let projected = projected.ok_or_else(|| {
        node.refuse("this index has no projection", "add projection = \"keys_only\", \"all\" or a list of attributes")
    })?;
    let definition = Definition {
        totals: totals([count, sum, bucket], rules[0].sort.first())?,
        rules,
        projection: projection(projected)?,
        shards: shards.map_or(Ok(1), |node| node.integer(1..=limits::SHARDS.into()))? as u32,
        max_entries: max_entries
            .map_or(Ok(limits::DEFAULT_ENTRIES as i64), |node| node.integer(1..=limits::ENTRIES as i64))?
            as usize,
    };
    if crate::to_json(&definition).len() > limits::DEFINITION_BYTES {
        return Err(node.refuse("this index's definition is larger than 256 KiB", "split it into two indexes"));
    }
    Ok(definition)
}

fn totals([count, sum, bucket]: [Option<Node>; 3], first_sort: Option<&Template>) -> Result<Option<Totals>, Problem> {
    let summands = sum.map(|node| node.one_or_many()).unwrap_or_default();
    if let Some(extra) = summands.get(limits::SUMS) {
        return Err(extra.refuse(format!("there are more than {} sums", limits::SUMS), "move some to another index"));
    }
    let sum: Vec<_> = summands.iter().map(|node| node.parse(Totals::summand)).try_collect()?;
    match (count, count.map(|node| node.flag()).transpose()?.unwrap_or(!sum.is_empty()), bucket) {
        (_, true, _) => {}
        (Some(count), false, _) if !sum.is_empty() => {
            return Err(count.refuse("sums need the count", "remove this line"));
        }
        (_, false, Some(bucket)) => return Err(bucket.refuse("a bucket divides totals", "add count = true, or a sum")),
        (_, false, None) => return Ok(None),
    }
    let fitted = |node: Node| {
        let bucket = node.parse(Bucket::parse)?;
        let part =
            first_sort.ok_or_else(|| node.refuse("a bucket divides the sort key", "add sort, or remove this line"))?;
        match bucket.takes().filter(|takes| *takes != part.kind()) {
            None => Ok(bucket),
            Some(takes) => Err(node.refuse(
                format!("this bucket takes type {takes}, but the first sort part has type {}", part.kind()),
                "use prefix:N for text, floor:N for a number, or value",
            )),
        }
    };
    Ok(Some(Totals::new(sum, bucket.map(fitted).transpose()?)))
}

fn entity_rules(entities: &[Node]) -> Result<Vec<Rule>, Problem> {
    let shape = |rule: &Rule| {
        let spell = |part: &Template| format!("{}{}", part.kind(), if part.is_descending() { " desc" } else { "" });
        let types = |parts: &[Template]| parts.iter().map(spell).join(", ");
        format!("partition [{}] and sort [{}]", types(&rule.partition), types(&rule.sort))
    };
    let mut rules: Vec<Rule> = Vec::new();
    for node in entities {
        let rule = rule(*node, Some(node.key), node.fields(["when", "partition", "sort"])?)?;
        if let Some(first) = rules.first().filter(|first| shape(first) != shape(&rule)) {
            let problem =
                format!("`{}` has {}, but `{}` has {}", node.key, shape(&rule), entities[0].key, shape(first));
            return Err(node.refuse(
                problem,
                "give every rule of an index the same number and types of parts, with desc on the same ones",
            ));
        }
        rules.push(rule);
    }
    Ok(rules)
}

fn rule(node: Node, name: Option<&str>, [when, partition, sort]: [Option<Node>; 3]) -> Result<Rule, Problem> {
    let partition = partition
        .ok_or_else(|| node.refuse("this has no partition key", "add one, like partition = \"{customerId}\""))?;
    let when = when.map(|when| when.parse(Condition::parse)).transpose()?;
    let sort_parts = sort.map(|sort| parts(sort, KeyHalf::Sort)).transpose()?.unwrap_or_default();
    Rule::new(name.map(str::to_owned), when, parts(partition, KeyHalf::Partition)?, sort_parts)
        .map_err(|error| sort.unwrap_or(partition).refuse(error.problem, error.fix))
}

fn parts(node: Node, half: KeyHalf) -> Result<Vec<Template>, Problem> {
    let parts = node.one_or_many();
    if !(1..=limits::KEY_PARTS).contains(&parts.len()) {
        return Err(node.refuse(format!("`{}` has {} parts", node.key, parts.len()), "give it from 1 to 8"));
    }
    parts.iter().map(|part| part.parse(|text| Template::parse(text, half))).collect()
}

fn projection(node: Node) -> Result<Projection, Problem> {
    const CHOICES: &str = "\"keys_only\", \"all\" or a list such as [\"Name\", \"Total\"]";
    let name = |member: &Node| match member.text()? {
        name if name.is_empty() || name.trim() != name => {
            Err(member.refuse("this name is empty, or starts or ends with a space", "give the attribute's exact name"))
        }
        name => Ok(name.to_owned()),
    };
    match node.value.get_ref() {
        DeValue::String(text) if text.eq_ignore_ascii_case("keys_only") => Ok(Projection::KeysOnly),
        DeValue::String(text) if text.eq_ignore_ascii_case("all") => Ok(Projection::All),
        DeValue::String(_) => Err(node.refuse("this is not a projection", format!("use {CHOICES}"))),
        DeValue::Array(names) if names.is_empty() => Ok(Projection::KeysOnly),
        DeValue::Array(_) => Ok(Projection::Include(node.one_or_many().iter().map(name).try_collect()?)),
        _ => Err(node.wrong_type(CHOICES)),
    }
}
