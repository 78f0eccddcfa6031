use serde_json::json;

use super::*;
use crate::{
    Config, Scalar,
    diff::{Images, Write, diff},
    key::KeyAttribute,
};

fn index(section: &str) -> Index {
    let config = Config::parse(&format!("table = 'App'\n[index.It]\n{section}"), "xgsi.toml").unwrap();
    let schema = KeySchema(vec![KeyAttribute { name: "id".into(), kind: Scalar::S }]);
    Index::new("App", IndexId { index: "It".into(), generation: 1 }, config.indexes["It"].clone(), schema)
}

fn item(mut attributes: serde_json::Value) -> Item {
    attributes["id"] = json!({"S": "1"});
    serde_json::from_value(attributes).unwrap()
}

fn id(index: &Index) -> ItemId {
    index.key_schema.id(&item(json!({}))).unwrap()
}

fn rows(index: &Index, item: &Item) -> Vec<serde_json::Value> {
    index.entries(item, &id(index)).iter().map(|entry| json!(entry)).collect()
}

/// Each entry's partition key, or its violation.
fn keys(section: &str, attributes: serde_json::Value) -> Vec<String> {
    let (index, item) = (index(&format!("projection = 'all'\n{section}")), item(attributes));
    index
        .entries(&item, &id(&index))
        .iter()
        .map(|it| it.violation().map_or(it.key.pk.clone(), |why| format!("! {why}")))
        .collect()
}

/// `+key` or `-key` for each write, and `?` after one that must be noted.
fn writes(index: &Index, run: &[Images]) -> Vec<String> {
    let describe = |change: crate::diff::KeyChange| {
        let (sign, key) = (if let Write::Put { .. } = change.write { "+" } else { "-" }, change.write.key());
        format!(
            "{sign}{}{}",
            if key.violation { "violation" } else { &key.pk },
            if change.supersedes { "?" } else { "" }
        )
    };
    diff(index, &id(index), run.iter().copied()).into_iter().map(describe).collect()
}

#[test]
fn values_pass_through_exactly() {
    let attributes = json!({
        "k": {"B": "AQID"}, "map": {"M": {}}, "list": {"L": []}, "both": {"L": [{"M": {}}]}, "text": {"S": ""}, "null": {"NULL": true},
        "big": {"N": "12345678901234567890123456789012345678"}, "bytes": {"BS": ["AQID"]}, "flag": {"BOOL": false},
    });
    let mut expected = json!(item(attributes.clone()));
    assert!(attributes.as_object().unwrap().iter().all(|(name, value)| expected[name] == *value));
    (expected["xgsi_pk"], expected["xgsi_sk"]) = (json!({"S": "010203"}), json!({"S": "1"}));
    assert_eq!(rows(&index("partition = '{k:B}'\nprojection = 'all'"), &item(attributes)), [expected]);
}

#[test]
fn an_entry_holds_the_base_key_the_scalars_that_its_key_names_and_the_projection() {
    let item = item(json!({"a": {"S": "A"}, "m": {"M": {"b": {"S": "B"}}}, "c": {"S": "C"}, "d": {"S": "D"}}));
    for (projection, expected) in [("'keys_only'", "a id"), ("['c', 'absent']", "a c id"), ("'all'", "a c d id m")] {
        let index = index(&format!("partition = 'X#{{a|lower}}'\nsort = '{{m.b}}'\nprojection = {projection}"));
        assert_eq!(
            Vec::from_iter(index.entries(&item, &id(&index))[0].attributes().map(|it| it.0)).join(" "),
            expected
        );
    }
}

#[test]
fn templates_compute_keys() {
    let item = json!({
        "e": {"S": "Éa@X"}, "n": {"N": "42.0"}, "s": {"S": "7"}, "GSI1-PK": {"S": "g"}, "a b": {"S": "q"},
        "l": {"L": [{"M": {"x": {"S": "p"}, "y": {"S": "1"}}}, {"M": {"x": {"S": "r"}, "y": {"S": "2"}}}, {"M": {}}]},
    });
    for (template, expected) in [
        ("{e|lower}", "éa@x"),
        ("{e|upper|prefix:2}", "ÉA"),
        ("N#{n:N}", "N#42"),
        ("{n:N|pad:4}{s|number|pad:2}", "004207"),
        ("{{{GSI1-PK}}}{\"a b\"}", "{g}q"),
        ("{l[1].x}", "r"),
        ("{l[].x}/{l[].y}", "p/1 r/2"),
        ("ALL", "ALL"),
    ] {
        assert_eq!(keys(&format!("partition = '{template}'"), item.clone()).join(" "), expected);
    }
}

#[test]
fn absent_and_null_keys_are_sparse_and_unusable_ones_are_violations() {
    let plain = "partition = '{k}'";
    assert_eq!(keys(plain, json!({})), [""; 0]);
    assert_eq!(keys(plain, json!({"k": {"NULL": true}})), [""; 0]);
    assert_eq!(keys(plain, json!({"k": {"S": ""}})), ["! `k` is empty"]);
    assert_eq!(keys(plain, json!({"k": {"N": "1"}})), ["! `k` has type N, not S; if that is meant, write {k:N}"]);
    assert_eq!(keys(plain, json!({"k": {"S": "x".repeat(2049)}})), ["! `{k}` is longer than 2048 bytes"]);
    for number in ["-1", "1.5", "100"] {
        assert!(
            keys("partition = '{k:N|pad:2}'", json!({"k": {"N": number}}))[0]
                .starts_with("! `k` is not a whole number")
        );
    }
}

#[test]
fn identical_entries_collapse_and_too_many_are_a_violation() {
    assert_eq!(keys("partition = '{tags[]}'", json!({"tags": {"L": [{"S": "a"}, {"S": "a"}]}})), ["a"]);
    let twice = "[index.It.entity.one]\npartition = '{a}'\n[index.It.entity.two]\npartition = '{b}'";
    assert_eq!(keys(twice, json!({"a": {"S": "x"}, "b": {"S": "x"}})), ["x"]);
    assert_eq!(keys(twice, json!({"a": {"S": "x"}, "b": {"S": "y"}})), ["x", "y"]);
    let tags = |count: usize| json!({"tags": {"SS": Vec::from_iter((0..count).map(|tag| tag.to_string()))}});
    assert_eq!(keys("partition = '{tags[]}'", tags(1000)).len(), 1000);
    assert_eq!(keys("partition = '{tags[]}'", tags(1001)), ["! the item has more than 1000 entries (max_entries)"]);
}

#[test]
fn an_entry_that_would_not_fit_or_would_clash_holds_only_keys() {
    let index = index("partition = 'ALL'\nprojection = 'all'");
    for attributes in [json!({"blob": {"S": "x".repeat(ITEM_BYTES - 7)}}), json!({"xgsi_pk": {"S": "theirs"}})] {
        let marker =
            json!({"xgsi_pk": {"S": "ALL"}, "xgsi_sk": {"S": "1"}, "xgsi_fetch": {"S": "base"}, "id": {"S": "1"}});
        assert_eq!(rows(&index, &item(attributes)), [marker]);
    }
}

#[test]
fn a_change_writes_only_the_keys_that_it_alters() {
    let index = index("partition = '{k}'\nprojection = ['set']");
    let state = |key: serde_json::Value, set: [&str; 2], other: &str| {
        item(json!({"k": key, "set": {"SS": set}, "other": {"S": other}}))
    };
    let first = state(json!({"S": "a"}), ["x", "y"], "1");
    let to = |next: Item| writes(&index, &[(Some(&first), Some(&next))]);
    assert_eq!(writes(&index, &[(None, Some(&first))]), ["+a"]);
    assert_eq!(to(state(json!({"S": "a"}), ["y", "x"], "2")), [""; 0]);
    assert_eq!(to(state(json!({"S": "a"}), ["x", "z"], "1")), ["+a?"]);
    assert_eq!(to(state(json!({"S": "b"}), ["x", "y"], "1")), ["-a?", "+b"]);
    assert_eq!(to(item(json!({}))), ["-a?"]);
    assert_eq!(to(item(json!({"k": {"NULL": true}}))), ["-a?"]);
    assert_eq!(to(item(json!({"k": {"S": ""}}))), ["-a?", "+violation"]);
}

#[test]
fn a_run_writes_each_key_once_even_if_it_ends_where_it_began() {
    let index = index("partition = '{k}'\nprojection = 'keys_only'");
    let [a, b] = ["a", "b"].map(|key| item(json!({"k": {"S": key}})));
    assert_eq!(writes(&index, &[(None, Some(&a)), (Some(&a), None)]), ["-a?"]);
    assert_eq!(writes(&index, &[(Some(&a), Some(&b)), (Some(&b), Some(&a))]), ["+a?", "-b?"]);
}
