//! Random writes to a table with native GSIs and their twins, and then the same questions to both.

use fastrand::Rng;
use itertools::Itertools;
use serde_json::json;
use xgsi_core::{Item, Query, Value, table::Table};
use xgsi_tests::{sandbox::Sandbox, typed};

use crate::native::{self, Question, gsi, ranges};

/// The values that an attribute takes. They are few, so that ties are common.
type Pool = fn(&str) -> Vec<Value>;

fn ordinary(name: &str) -> Vec<Value> {
    let numbers = ["-5", "-0.001", "0", "1.5", "900", "1000", "2800", "9007199254740992", "9007199254740993"];
    let texts = ["a", "a#", "ab", "a\u{1}", "a\u{2}0", "a b", "B", "é", "\u{ffff}", "\u{10000}"];
    let bytes: [&[u8]; 7] = [&[0], &[0, 0], &[1, 2, 3], &[0x7f], &[0x80], &[0xff], &[0xff, 0xff]];
    let values = match &name[..1] {
        "n" => numbers.map(|number| Value::N(number.parse().unwrap())).to_vec(),
        "b" => bytes.map(|bytes| Value::B(bytes.to_vec())).to_vec(),
        _ => texts.map(Value::from).to_vec(),
    };
    if name.ends_with("Group") { values[..2].to_vec() } else { values }
}

/// Keys at DynamoDB's limits, and on both sides of the length at which xgsi shortens them.
fn longest(name: &str) -> Vec<Value> {
    let lengths: &[usize] =
        if name == "PK" || name.ends_with("Group") { &[2048] } else { &[463, 464, 926, 927, 928, 1024] };
    let texts =
        lengths.iter().cartesian_product(["a", "é", "\u{1}"]).map(|(length, end)| "k".repeat(length - end.len()) + end);
    texts.map(|text| if name.starts_with('b') { Value::B(text.into()) } else { text.into() }).collect()
}

async fn write_randomly(sandbox: &Sandbox, table: &Table, pool: Pool, rng: &mut Rng, count: usize) {
    let indexed = table.global_secondary_indexes.iter().flat_map(|native| table.index_key(native).concat());
    let names = indexed
        .map(|attribute| attribute.name)
        .filter(|name| !["PK", "SK"].contains(&name.as_str()))
        .unique()
        .collect_vec();
    for _ in 0..count {
        let key = Item::from_iter(["PK", "SK"].map(|name| (name, rng.choice(pool(name)).unwrap())));
        let extras =
            typed(json!({"extra": {"L": [{"M": {}}, {"N": rng.u8(..3).to_string()}]}, "other": {"SS": ["x", "y"]}}));
        let mut item: Item = key.clone().into_iter().chain(extras).collect();
        for name in &names {
            if rng.u8(..6) > 0 {
                item.insert(name, rng.choice(pool(name)).unwrap());
            }
        }
        sandbox.change(&key, (rng.u8(..6) > 0).then_some(item)).await;
    }
}

async fn same_answers(indexes: &[serde_json::Value], pool: Pool, writes: usize) {
    let (sandbox, rng) = (Sandbox::empty().await, &mut Rng::with_seed(7));
    let table = native::create(&sandbox, ["PK", "SK"], indexes).await;
    write_randomly(&sandbox, &table, pool, rng, writes).await;
    let _runner = sandbox.index(&native::twins(&table)).await;
    write_randomly(&sandbox, &table, pool, rng, writes).await;
    sandbox.xgsi("status --wait --check").await.exits(0);

    let reader = sandbox.reader();
    for native in &table.global_secondary_indexes {
        let ([partition, sort], mut found) = (table.index_key(native), 0);
        for bound in (0..=sort.len()).flat_map(|bound| [bound; 2]) {
            let mut pick = |name: &String| rng.choice(pool(name)).unwrap();
            let mut query = Query::default();
            query.partition = partition.iter().map(|attribute| pick(&attribute.name)).collect();
            query.equal = sort[..bound].iter().map(|attribute| pick(&attribute.name)).collect();
            for range in sort.get(bound).map_or(vec![None], |next| ranges(&pick(&next.name), &pick(&next.name))) {
                (query.range, query.descending) = (range, rng.bool());
                let question = Question { table: &table, native, query: query.clone() };
                found += question.compare(&sandbox, &reader, [1, 2, 7, 1000][rng.usize(..4)]).await;
            }
        }
        assert!(found > 10, "{} was hardly asked anything", native.index_name);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn twins_answer_as_native_indexes_do() {
    let indexes = [
        gsi("Strings", &["sGroup"], &["s"], "ALL"),
        gsi("Numbers", &["nGroup"], &["n"], "KEYS_ONLY"),
        gsi("Binaries", &["bGroup"], &["b"], "extra"),
        gsi("Unsorted", &["sGroup"], &[], "KEYS_ONLY"),
        gsi("Inverted", &["SK"], &["PK"], "extra"),
        gsi("Several", &["sGroup", "nGroup"], &["bGroup", "n", "s"], "ALL"),
    ];
    same_answers(&indexes, ordinary, 150).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn twins_answer_as_native_indexes_do_with_the_longest_keys() {
    let indexes = [gsi("Strings", &["sGroup"], &["s"], "ALL"), gsi("Binaries", &["bGroup"], &["b"], "KEYS_ONLY")];
    same_answers(&indexes, longest, 60).await;
}
