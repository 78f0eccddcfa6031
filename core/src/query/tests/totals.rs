//! Totals of random ranges, against a plain filter and sum.

use std::collections::BTreeMap;

use fastrand::Rng;
use itertools::Itertools;

use super::store::Store;
use crate::{EntryKey, Item, Query, Value, query::total, totals::Group};

const NAMES: [&str; 7] = ["a", "ab", "abc", "abd", "b", "bé", "béa"];

/// Puts each entry's share in one of three slots of its group.
fn add_totals(store: &mut Store) {
    let entries = store.rows.values().flat_map(BTreeMap::values).cloned().collect_vec();
    for (at, entry) in entries.iter().enumerate() {
        let group = Group::of_row(&store.index, entry).unwrap();
        let key = EntryKey { violation: false, pk: group.pk, sk: format!("{}0{}", group.bucket, at % 3) };
        let partition = store.rows.entry((store.index.totals_table.clone().unwrap(), key.pk.clone())).or_default();
        let slot = partition.entry(key.sk.clone()).or_insert(key.to_item());
        slot.insert("n", whole(slot, "n") + 1);
        slot.insert("s0b7", whole(slot, "s0b7") + whole(entry, "paid") * 1_000_000_000_000);
    }
}

fn whole(item: &Item, name: &str) -> i64 {
    item.get(name).and_then(Value::as_number).map_or(0, |number| number.as_str().parse().unwrap())
}

fn random_item(id: usize, rng: &mut Rng) -> Item {
    let mut item = Item::from_iter([("id", id.to_string()), ("status", format!("S{}", rng.u8(..3)))]);
    item.insert("name", NAMES[rng.usize(..NAMES.len())]);
    ["score", "paid"].into_iter().for_each(|name| item.insert(name, rng.i64(-25..25)));
    item
}

#[test]
fn any_range_adds_up_to_what_its_items_do() {
    for seed in 0..1500 {
        let rng = &mut Rng::with_seed(seed);
        let kinds =
            [("score:N", "floor:10"), ("score:N", "value"), ("name", "prefix:2"), ("name", "value"), ("name", "")];
        let ((part, bucket), is_reversed) = (kinds[rng.usize(..5)], rng.bool());
        let definition = format!(
            "partition = '{{status}}'\nsort = ['{{{part}{}}}', '{{paid:N}}']\nprojection = ['paid']\nsum = 'paid'\nshards = {}\n{}",
            if is_reversed { "|desc" } else { "" },
            rng.u8(1..3),
            if bucket.is_empty() { String::new() } else { format!("bucket = '{bucket}'") },
        );
        let mut store = Store::new(&definition, (0..60).map(|id| random_item(id, rng)).collect_vec());
        add_totals(&mut store);

        let name = part.trim_end_matches(":N");
        let own =
            |item: &Item| (if name == "score" { whole(item, name) } else { 0 }, item.text(name).map(str::to_owned));
        let mut test = |signs: &[&'static str]| (signs[rng.usize(..signs.len())], own(&random_item(0, rng)));
        let tests = match seed % 4 {
            0 => vec![],
            1 => vec![test(&["=", "<", "<=", ">", ">="])],
            2 if name == "name" => vec![test(&["begins_with"])],
            _ => vec![test(&[">", ">="]), test(&["<"])],
        };
        let mut condition = ["status = 'S0'", "status IN ['S0', 'S1']"][seed as usize / 4 % 2].to_owned();
        let mut matching =
            store.base.values().filter(|it| condition.contains(it.text("status").unwrap())).cloned().collect_vec();
        for (sign, value) in tests {
            let literal = value.1.as_ref().map_or(value.0.to_string(), |text| format!("'{text}'"));
            condition += &if sign.len() > 2 {
                format!(" AND {sign}(name, {literal})")
            } else {
                format!(" AND {name} {sign} {literal}")
            };
            matching.retain(|item| match sign {
                "begins_with" => own(item).1.unwrap().starts_with(value.1.as_ref().unwrap()),
                _ => sign.contains(['<', '=', '>'][(own(item).cmp(&value) as i8 + 1) as usize]),
            });
        }
        let add_up =
            |items: &[&Item]| (items.len() as u64, items.iter().map(|it| whole(it, "paid")).sum::<i64>().to_string());
        let mut ask = |by_bucket| {
            let totals = store.drive(total(store.index.clone(), Query::matching("It", &condition), by_bucket)).unwrap();
            totals.into_iter().map(|it| (it.bucket, (it.count, it.sum["paid"].as_str().to_owned()))).collect_vec()
        };
        assert_eq!(ask(false), [(None, add_up(&matching.iter().collect_vec()))], "{condition}\n{definition}");
        if bucket.is_empty() {
            continue;
        }
        let bucket_of = |item: &&Item| match (own(item), bucket) {
            ((score, None), "floor:10") => (score.div_euclid(10) * 10, None),
            ((_, Some(text)), "prefix:2") => (0, Some(text.chars().take(2).collect())),
            (same, _) => same,
        };
        let buckets = matching.iter().into_group_map_by(bucket_of).into_iter().sorted_by(|one, two| one.0.cmp(&two.0));
        let mut expected = buckets
            .map(|((score, text), items)| (Some(text.map_or(score.into(), Value::from)), add_up(&items)))
            .collect_vec();
        if is_reversed {
            expected.reverse();
        }
        assert_eq!(ask(true), expected, "{condition}\n{definition}");
    }
}

fn scores() -> Store {
    let item = |id: i64| Item::from_iter([("id", Value::from(id.to_string())), ("score", id.into())]);
    let definition =
        "partition = 'A'\nsort = '{score:N}'\nprojection = 'keys_only'\ncount = true\nbucket = 'floor:100'";
    let mut store = Store::new(definition, (0..2000).map(item));
    add_totals(&mut store);
    store
}

#[test]
fn a_rank_reads_entries_in_one_bucket_only() {
    let mut store = scores();
    let above = store.drive(total(store.index.clone(), Query::matching("It", "score > 1049"), false)).unwrap();
    assert_eq!((above[0].count, store.rows_read, store.rounds), (950, 50 + 9 * 3, 1));
}

#[test]
fn half_of_a_fold_is_never_taken_for_the_total() {
    let mut store = scores();
    let slots = store.rows.get_mut(&(store.index.totals_table.clone().unwrap(), "A".into())).unwrap();
    let emptied = slots.values_mut().nth(1).unwrap();
    emptied.insert("n", 0);
    emptied.insert("m", 1);
    let error = store.drive(total(store.index.clone(), Query::new("It", "A"), false)).unwrap_err();
    assert!(error.to_string().contains("do not add up") && store.rounds > 1, "{error}");
}

#[test]
fn a_query_that_buckets_cannot_answer_is_added_up_from_its_entries() {
    let item = |id: i64| {
        let tags = Value::L(["x", "y", "z"].into_iter().take(id as usize).map(Value::from).collect());
        Item::from_iter([("id", Value::from(id.to_string())), ("paid", (id * 10).into()), ("tags", tags)])
    };
    let mut store = Store::new("partition = '{tags[]}'\nprojection = 'keys_only'\nsum = 'paid'", (1..4).map(item));
    for (word, count, sum) in [("OR", 3, "60"), ("AND", 2, "50")] {
        let query = Query::matching("It", format!("contains(tags, 'x') {word} contains(tags, 'y')"));
        let found = store.drive(total(store.index.clone(), query, false)).unwrap().remove(0);
        assert_eq!((found.count, found.sum["paid"].as_str()), (count, sum));
    }
}
