//! `xgsi init`.

use std::{
    fs::File,
    io::{ErrorKind, Write},
};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use xgsi_core::{
    Scalar,
    definition::{Projection, spell_name},
    key::KeyAttribute,
    limits::NAME_BYTES,
    table::{NativeIndex, Table},
};

use crate::{
    args::Global,
    failure::Usage,
    output::{json, note},
};

/// An overloaded index, on the table's own key. Without a sort key, an attribute tells the kinds of item apart.
fn example(key: &[KeyAttribute]) -> String {
    let kind =
        key.get(1).filter(|sort| sort.kind == Scalar::S).map_or("kind".to_owned(), |sort| spell_name(&sort.name));
    let [user, order] =
        [format!("{kind} = 'PROFILE'"), format!("begins_with({kind}, 'ORDER')")].map(|when| json(&when));
    let id = json(&format!(
        "{{{}}}",
        spell_name(key.first().filter(|it| it.kind == Scalar::S).map_or("name", |it| &it.name))
    ));
    format!(
        r#"
# An overloaded index, with a rule for each kind of item:
#
# [index.Lookup]
# projection = "keys_only"
#
# [index.Lookup.entity.user]
# when = {user}
# partition = "EMAIL#{{email|lower}}"
# sort = {id}
#
# [index.Lookup.entity.order]
# when = {order}
# partition = "STATUS#{{status}}"
# sort = "{{created_at}}"
"#
    )
}

/// The section of `xgsi.toml` that gives the same answers as a native GSI.
pub fn twin_of(table: &Table, native: &NativeIndex) -> String {
    let template = |attribute: &KeyAttribute| match attribute.kind {
        Scalar::S => format!("{{{}}}", spell_name(&attribute.name)),
        kind => format!("{{{}:{kind}}}", spell_name(&attribute.name)),
    };
    let name: String = native.index_name.replace('.', "_").chars().take(NAME_BYTES).collect();
    // A JSON string is also a TOML string, and stays on one line.
    let mut section = format!("[index.{name}]\n");
    for (setting, attributes) in ["partition", "sort"].into_iter().zip(table.index_key(native)) {
        match &attributes.iter().map(template).collect_vec()[..] {
            [] => {}
            [one] => section += &format!("{setting} = {}\n", json(one)),
            several => section += &format!("{setting} = {}\n", json(&several)),
        }
    }
    let projection = match native.projection() {
        Projection::Include(names) => json(&names),
        other => json(&other),
    };
    section + &format!("projection = {projection}\n")
}

pub async fn run(global: &Global) -> Result<()> {
    if global.table.is_none() {
        bail!(Usage("name the table: xgsi init --table NAME".into()));
    }
    let (table, path) = (global.operator().await?.store.base_table().await?, global.config.display());
    let mut text = format!("table = {}\n{}", json(&table.table_name), example(&table.key().0));
    for native in &table.global_secondary_indexes {
        let twin = twin_of(&table, native).lines().map(|line| format!("# {line}\n")).join("");
        text += &format!("\n# The same as the native GSI {}:\n#\n{twin}", native.index_name);
    }
    match File::create_new(&global.config).and_then(|mut file| file.write_all(text.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{path} exists and was left alone; give another --config")
        }
        written => written.with_context(|| format!("cannot write {path}"))?,
    }
    note(&format!("Wrote {path}. Define an index there, then run `xgsi plan`."));
    if table.usable_stream().is_none() {
        note("The table needs a stream with NEW_AND_OLD_IMAGES; `xgsi plan` gives the command.");
    }
    Ok(())
}
