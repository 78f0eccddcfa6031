//! Queries by attribute: rows and units read, counted by the simulated cloud, and the time that filters take.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use aws_sdk_dynamodb::Client;
use fastrand::Rng;
use itertools::Itertools;
use xgsi::engine::emulator_config;
use xgsi_core::{Index, IndexId, Item, KeySchema, Query, Scalar, Value, key::KeyAttribute};
use xgsi_shared::Reader;
use xgsi_tests::{
    cloud::{BASE, table::Table},
    sim::World,
};

use crate::{
    query::pair,
    report::{GOALS, header, median, row},
    rig::{Rig, config, fill, in_simulation, install},
    workload::{DERIVED, INDEX, ITEM_BYTES, order},
};

const ITEMS: usize = 100_000;
const WORDS: f64 = 5000.0;
const CATALOG: &str = "
[index.ByTag]
partition = '{tags[]}'
projection = 'keys_only'
[index.ByStatus]
partition = '{status}'
sort = '{created_at}'
projection = 'keys_only'
[index.Search]
partition = '{title|fold|words}'
projection = 'keys_only'
";

/// Titles have five words, whose frequencies fall with their rank as in Zipf's law.
fn product(number: usize, rng: &mut Rng) -> Item {
    let mut item = order(number, &format!("S{}", rng.u8(..10)), 100, ITEM_BYTES);
    item.insert("title", (0..5).map(|_| format!("w{}", WORDS.powf(rng.f64()) as u32)).join(" "));
    let tags = ["common"].into_iter().chain((number % 1000 == 617).then_some("rare"));
    item.insert("tags", Value::L(tags.map(Value::from).collect()));
    item
}

/// What the work reads from every table but the control table: rows, and units at the price of consistent reads.
pub async fn reads<T>(world: &World, work: impl Future<Output = T>) -> (T, f64, f64) {
    let sum = |field: fn(&Table) -> f64| {
        world.state().cloud.tables.iter().filter(|(name, _)| *name != "App.xgsi").map(|(_, it)| field(it)).sum::<f64>()
    };
    let spent = || (sum(|table| table.rows_queried as f64), sum(|table| table.read_units));
    let (before, result, after) = (spent(), work.await, spent());
    (result, after.0 - before.0, after.1 - before.1)
}

async fn costs() {
    let (world, rng) = (World::new(1, 60), &mut Rng::with_seed(1));
    install(&world, CATALOG).await;
    let items = (0..ITEMS).map(|number| product(number, rng)).collect_vec();
    fill(&world, &items).await;
    let (reader, scan) = (world.reader(), items.iter().map(Item::size).sum::<usize>() as f64 / 4096.0);
    let count = async |query: Query| reader.all::<serde_json::Value>(&query).await.expect("an answer").len();

    let both = Query::matching("ByTag", "contains(tags, 'common') AND contains(tags, 'rare')");
    let (found, rows, _) = reads(&world, count(both)).await;
    assert_eq!(found, 100);
    row("Rows read for `AND` of a tag on 100 items and one on 100,000", &[rows, 3000.0, 600.0]);

    let any = format!("status IN [{}]", (0..10).map(|it| format!("'S{it}'")).join(", "));
    let (mut query, mut pages) = (Query::matching("ByStatus", any).limit(20), Vec::new());
    for _ in 0..100 {
        let (page, rows, _) = reads(&world, reader.page(&query)).await;
        query.cursor = page.expect("a page").cursor;
        pages.push(rows);
    }
    row(
        "Rows read for a page of 20 from `IN` of 10 partitions, mean of 100 pages",
        &[pages.iter().sum::<f64>() / 100.0, 200.0, 60.0],
    );
    row("The same, worst page", &[pages.into_iter().fold(0.0, f64::max)]);

    // People search for words as often as titles have them.
    let (mut first_pages, mut wholes) = (Vec::new(), Vec::new());
    for item in items.iter().step_by(ITEMS / 101) {
        let words = item.text("title").expect("a title").split(' ').unique().take(2).collect_vec();
        let query = Query::matching("Search", format!("contains(title, '{}')", words.join(" ")));
        first_pages.push(reads(&world, count(query.clone().limit(20))).await.2);
        let (found, _, units) = reads(&world, count(query)).await;
        let has_both =
            |item: &&Item| words.iter().all(|word| item.text("title").is_some_and(|it| it.split(' ').contains(word)));
        assert_eq!(found, items.iter().filter(has_both).count());
        wholes.push(units);
    }
    let worst = wholes.iter().copied().fold(0.0, f64::max);
    row(
        "A filtered Scan's read units over a two-word search's, all results, median of 102",
        &[scan / median(wholes), 100.0, 1000.0],
    );
    row("The same, worst search", &[scan / worst]);
    row("The same, first 20 results, median", &[scan / median(first_pages)]);
}

async fn beside_finished_keys() {
    let rig = Rig::new(INDEX).await;
    rig.put_entries(DERIVED, (0..2000).map(|number| order(number, "PENDING", 100, ITEM_BYTES)).collect_vec().iter());
    let reader = Reader::new(&Client::new(&emulator_config(&rig.url)), BASE);
    let page = async |query: Query| assert_eq!(reader.page(&query.limit(10)).await.expect("a page").items.len(), 10);
    let by_attribute = async || page(Query::matching("It", "status = 'PENDING' AND created_at >= '2024-06'")).await;
    let by_key = async || page(Query::new("It", "STATUS#PENDING").range(xgsi_core::Range::Ge("2024-06".into()))).await;
    let [one, other] = pair(500, by_attribute, by_key).await;
    row("Time of a page of 10 by `--where`, over that by finished key", &[one / other, 1.05, 1.01]);
    *rig.server.delay.lock() = Duration::ZERO;
    let [one, other] = pair(5000, by_attribute, by_key).await;
    row("The same, from a sink with no delay", &[one / other]);
}

/// Microseconds to derive an item's entries, or its violation.
fn derive(filter: &str, value: Value) -> f64 {
    let definition =
        config(&format!("[index.It]\npartition = 'A'\nsort = \"{{v|{filter}}}\"\nprojection = 'keys_only'"));
    let schema = KeySchema(vec![KeyAttribute { name: "id".into(), kind: Scalar::S }]);
    let index =
        Index::new(BASE, IndexId { index: "It".into(), generation: 1 }, definition.indexes["It"].clone(), schema);
    let item = Item::from_iter([("id", "K".into()), ("v", value)]);
    let id = index.key_schema.id(&item).expect("a key");
    median((0..101).map(|_| {
        let began = Instant::now();
        assert!(!black_box(index.entries(&item, &id)).is_empty());
        began.elapsed().as_secs_f64() * 1e6
    }))
}

fn filters() {
    header("Deriving one item's entries, in microseconds", &["Filter", "Short value", "100 KB"]);
    let text = |bytes: usize| {
        let words = (0..)
            .map(|it| format!("Café{},x#", it % 400))
            .scan(0, |size, word| (*size < bytes).then(|| (*size += word.len() + 1, word).1));
        Value::from({ words }.join(" "))
    };
    let map = |keys: usize| Value::M((0..keys).map(|it| (format!("key{it}"), "v".repeat(92))).collect());
    for filter in [
        "lower",
        "fold",
        "split:'#':-2",
        "split:','",
        "words",
        "prefixes:2:12",
        "fold|words|prefixes:2:6",
        "or:'x'",
        "desc",
    ] {
        row(&format!("`{}`", filter.replace('|', "\\|")), &[derive(filter, text(30)), derive(filter, text(100_000))]);
    }
    row("`keys`", &[derive("keys", map(3)), derive("keys", map(1000))]);
    row("`time`", &[derive("time", "2027-01-05T19:30:00+01:00".into()), derive("time", text(100_000))]);
    for filter in ["time:ms", "floor:100"] {
        row(&format!("`{filter}`"), &[derive(filter, 1_799_173_800_001.into()), derive(filter, text(100_000))]);
    }
}

pub async fn run() {
    header("Queries by attribute", GOALS);
    in_simulation(costs);
    beside_finished_keys().await;
    filters();
}
