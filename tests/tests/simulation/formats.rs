//! The stored formats, as `docs/formats.md` gives them to other programs and to later releases.

use itertools::Itertools;
use serde::Deserialize;
use xgsi_core::{Config, Index, IndexId, Item, KeySchema, Value, key::KeyAttribute};
use xgsi_processor::queue::Message;

#[derive(Deserialize)]
struct Vector {
    partition: Vec<Value>,
    sort: Vec<Value>,
    base_key: Vec<Value>,
    shards: u32,
    xgsi_pk: String,
    xgsi_sk: String,
}

#[test]
fn keys_are_those_of_the_published_vectors() {
    for line in include_str!("../../../docs/key-vectors.jsonl").lines() {
        let vector: Vector = serde_json::from_str(line).unwrap();
        let named = |stem: &str, values: &[Value]| {
            values.iter().enumerate().map(|(at, it)| (format!("{stem}{at}"), it.clone())).collect_vec()
        };
        let [partition, sort, key] =
            [named("p", &vector.partition), named("s", &vector.sort), named("k", &vector.base_key)];
        let settings = [("partition", &partition), ("sort", &sort)]
            .into_iter()
            .filter(|(_, parts)| !parts.is_empty())
            .map(|(setting, parts)| {
                format!(
                    "{setting} = {:?}\n",
                    parts.iter().map(|(name, value)| format!("{{{name}:{}}}", value.tag())).collect_vec()
                )
            });
        let file = format!(
            "table = 'App'\n[index.It]\nprojection = 'all'\nshards = {}\n{}",
            vector.shards,
            settings.format("")
        );
        let schema = KeySchema(
            key.iter().map(|(name, it)| KeyAttribute { name: name.clone(), kind: it.scalar().unwrap() }).collect(),
        );
        let index = Index::new(
            "App",
            IndexId { index: "It".into(), generation: 1 },
            Config::parse(&file, "").unwrap().indexes["It"].clone(),
            schema,
        );
        let item = Item::from_iter([partition, sort, key].concat());
        let made = index.entries(&item, &index.key_schema.id(&item).unwrap()).remove(0).key;
        assert_eq!((made.pk, made.sk), (vector.xgsi_pk, vector.xgsi_sk));
    }
}

#[derive(Deserialize)]
struct FilterVector {
    sort: String,
    item: Item,
    xgsi_sk: Vec<String>,
}

#[test]
fn filters_give_the_keys_of_the_published_vectors() {
    for line in include_str!("../../../docs/filter-vectors.jsonl").lines() {
        let FilterVector { sort, item, xgsi_sk } = serde_json::from_str(line).unwrap();
        let file = format!("table = 'App'\n[index.It]\nprojection = 'all'\npartition = 'A'\nsort = {sort:?}");
        let definition = Config::parse(&file, "").unwrap().indexes["It"].clone();
        let schema = KeySchema(vec![KeyAttribute { name: "id".into(), kind: xgsi_core::Scalar::S }]);
        let index = Index::new("App", IndexId { index: "It".into(), generation: 1 }, definition, schema);
        let entries = index.entries(&item, &index.key_schema.id(&item).unwrap());
        assert_eq!(entries.into_iter().map(|entry| entry.key.sk).collect_vec(), xgsi_sk, "{sort}");
    }
}

#[test]
fn the_documented_messages_are_readable() {
    let messages = include_str!("../../../docs/formats.md")
        .lines()
        .filter(|line| line.starts_with(r#"{"format":1"#))
        .collect_vec();
    assert_eq!(messages.len(), 3);
    for message in messages {
        assert!(Message::parse(message).is_some(), "{message}");
        assert!(Message::parse(&message.replace(r#""format":1"#, r#""format":2"#)).is_none());
    }
}
