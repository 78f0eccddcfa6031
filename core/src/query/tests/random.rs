//! Random definitions and conditions, against a plain filter and sort that uses none of xgsi's logic.

use std::cmp::Ordering;

use fastrand::Rng;
use itertools::Itertools;

use super::store::Store;
use crate::{Item, Query, Value};

type Predicate = Box<dyn Fn(&Item) -> bool>;
/// A condition's text, and what it means.
type Clause = (String, Predicate);

const JOINED: [&str; 5] = ["a", "a#b", "b", "b#a", "a!"];
const WORDS: [&str; 6] = ["Red", "réd", "redder", "reed", "SHOE", "a"];
const NAMES: [&str; 6] = ["Ann", "ann", "Anna", "Ånna", "Bo", "b\u{1}"];

fn pick<'a>(rng: &mut Rng, from: &[&'a str]) -> &'a str {
    from[rng.usize(..from.len())]
}

fn some<'a>(rng: &mut Rng, from: &[&'a str], least: usize) -> Vec<&'a str> {
    (0..rng.usize(least..=3)).map(|_| pick(rng, from)).collect()
}

fn long(rng: &mut Rng) -> String {
    format!("{}{}", "x".repeat([1, 470, 930][rng.usize(..3)]), pick(rng, &["a", "b", "c"]))
}

fn random_item(id: usize, rng: &mut Rng) -> Item {
    let mut item = Item::from_iter([("id", format!("{id:03}")), ("long", long(rng))]);
    item.insert("status", pick(rng, &["NEW", "PAID", "SENT"]));
    item.insert("email", pick(rng, &["Ann@x", "ann@X", "NEW"]));
    item.insert("tags", Value::L(some(rng, &["x", "y", "z"], 0).into_iter().map(Value::from).collect()));
    item.insert("title", some(rng, &WORDS, 1).join(" "));
    item.insert("csv", some(rng, &["x", "y", "z"], 0).join(" , "));
    item.insert("map", Value::M(some(rng, &["x", "y", "z"], 0).into_iter().unique().map(|it| (it, 1)).collect()));
    item.insert("SK", format!("{}#{}#{}", pick(rng, &["O", "U"]), pick(rng, &["1", "2"]), pick(rng, &["7", "8"])));
    ["a", "b", "c", "d"].into_iter().for_each(|name| item.insert(name, pick(rng, &JOINED)));
    item.insert("at", format!("2027-01-0{}T{:02}:00:00+02:00", rng.u8(5..7), rng.u8(..4)));
    item.insert("ms", 1_799_107_200_000 + rng.i64(0..4) * 43_200_000);
    ["rank", "score"].into_iter().for_each(|name| item.insert(name, rng.i64(-12..12)));
    item.insert("name", pick(rng, &NAMES));
    item.insert("sizes", Value::L((0..rng.u8(1..4)).map(|_| rng.i64(0..4).into()).collect()));
    if rng.bool() {
        item.insert("nick", pick(rng, &["none", "al"]));
    }
    item
}

fn text<'a>(item: &'a Item, name: &str) -> &'a str {
    item.text(name).unwrap_or("none")
}

fn whole(value: &Value) -> i64 {
    if let Value::N(number) = value { number.as_str().parse().unwrap() } else { unreachable!() }
}

fn plain(text: &str) -> String {
    text.to_lowercase().replace('é', "e").replace('å', "a")
}

fn clause(text: String, holds: impl Fn(&Item) -> bool + 'static) -> Clause {
    (text, Box::new(holds))
}

fn joined(word: &'static str, clauses: Vec<Clause>) -> Clause {
    let (texts, all): (Vec<_>, Vec<_>) = clauses.into_iter().unzip();
    let holds = move |item: &Item| match word {
        "AND" => all.iter().all(|holds| holds(item)),
        _ => all.iter().any(|holds| holds(item)),
    };
    clause(format!("({})", texts.join(&format!(" {word} "))), holds)
}

const PARTITIONS: [&str; 11] = [
    "{status}",
    "{email|upper}",
    "{SK|split:'#':1}",
    "{a}#{b}",
    "D#{at|time|prefix:10}",
    "{rank|floor:10}",
    "{nick|or:'none'}",
    "{tags[]}",
    "T#{csv|split:','}",
    "{map|keys}",
    "{title|fold|words|prefixes:2:3}",
];
/// The first of those that give several values.
const MANY: usize = 7;

fn partition_clause(part: usize, rng: &mut Rng) -> Clause {
    let equals = |name: &'static str, value: &'static str| {
        clause(format!("{name} = '{value}'"), move |item| text(item, name) == value)
    };
    let member = pick(rng, &["x", "y", "z"]);
    let contains = |name: &str| format!("contains({name}, '{member}')");
    match part {
        0 => {
            let any = some(rng, &["NEW", "PAID", "SENT", "LOST"], 1);
            clause(format!("status IN ['{}']", any.join("', '")), move |item| any.contains(&text(item, "status")))
        }
        1 => {
            let email = pick(rng, &["ANN@x", "new"]);
            clause(format!("'{email}' = email"), move |item| text(item, "email").eq_ignore_ascii_case(email))
        }
        2 => match rng.u8(..3) {
            0 => equals("SK", "O#1#7"),
            1 => clause("begins_with(SK, 'U#2#')".into(), |item| text(item, "SK").starts_with("U#2#")),
            _ => clause("contains(SK, '1')".into(), |item| text(item, "SK").contains("#1#")),
        },
        3 => joined("AND", vec![equals("a", pick(rng, &JOINED)), equals("b", pick(rng, &JOINED))]),
        4 => clause("begins_with(at, '2027-01-05')".into(), |item| {
            ("2027-01-05T02".."2027-01-06T02").contains(&text(item, "at"))
        }),
        5 => {
            let low = rng.i64(-1..=1) * 10;
            let holds = move |item: &Item| (low..low + 10).contains(&whole(item.get("rank").unwrap()));
            clause(format!("rank >= {low} AND rank < {}", low + 10), holds)
        }
        6 => equals("nick", pick(rng, &["none", "al"])),
        7 => {
            clause(contains("tags"), move |item| item.get("tags").unwrap().members().unwrap().contains(&member.into()))
        }
        8 => clause(contains("csv"), move |item| text(item, "csv").contains(member)),
        9 => clause(
            contains("map"),
            move |item| matches!(item.get("map"), Some(Value::M(map)) if map.get(member).is_some()),
        ),
        _ => {
            let typed =
                (0..rng.usize(1..3)).map(|_| pick(rng, &["RE", "red", "rÉdd", "sho", "shoe", "a"])).collect_vec();
            let has = |item: &Item, start: &str| {
                plain(text(item, "title")).split(' ').any(|it| it.starts_with(&plain(start)))
            };
            clause(format!("contains(title, '{}')", typed.join(" ")), move |item| typed.iter().all(|it| has(item, it)))
        }
    }
}

const SORTS: [&str; 8] = [
    "{score:N}",
    "{score:N|desc}",
    "{name|fold}",
    "{name|fold|desc}",
    "{ms|time:ms}",
    "{long}",
    "{long|desc}",
    "X#{c}#{d}",
];

/// What a sort part orders by.
fn sort_value(part: usize, item: &Item) -> (i64, String) {
    match part {
        0 | 1 => (whole(item.get("score").unwrap()), String::new()),
        2 | 3 => (0, plain(text(item, "name"))),
        4 => (whole(item.get("ms").unwrap()), String::new()),
        5 | 6 => (0, text(item, "long").to_owned()),
        _ => (0, format!("{}#{}", text(item, "c"), text(item, "d"))),
    }
}

/// With `is_equal`, one that the next part may follow.
fn sort_clause(part: usize, is_equal: bool, rng: &mut Rng) -> Clause {
    let other = random_item(0, rng);
    let (name, literal) = match part {
        0 | 1 => ("score", whole(other.get("score").unwrap()).to_string()),
        2 | 3 => ("name", format!("'{}'", text(&other, "name"))),
        4 if rng.bool() => ("ms", whole(other.get("ms").unwrap()).to_string()),
        4 => {
            let halves = (whole(other.get("ms").unwrap()) - 1_799_107_200_000) / 43_200_000;
            ("ms", format!("'2027-01-0{}T{:02}:00+01:00'", 5 + halves / 2, 1 + halves % 2 * 12))
        }
        5 | 6 => ("long", format!("'{}'", text(&other, "long"))),
        _ => ("c", format!("'{}'", pick(rng, &["a", "b"]))),
    };
    let own = move |item: &Item| if name == "c" { (0, text(item, "c").to_owned()) } else { sort_value(part, item) };
    let asked = if name == "c" { (0, literal.trim_matches('\'').to_owned()) } else { own(&other) };
    let signs: [(&str, fn(_) -> _); 5] = [
        ("=", Ordering::is_eq),
        ("<", Ordering::is_lt),
        ("<=", Ordering::is_le),
        (">", Ordering::is_gt),
        (">=", Ordering::is_ge),
    ];
    if !is_equal && !asked.1.is_empty() && rng.u8(..4) == 0 {
        return clause(format!("begins_with({name}, {literal})"), move |item| own(item).1.starts_with(&asked.1));
    }
    let (sign, fits) = signs[if is_equal { 0 } else { rng.usize(..5) }];
    let first = clause(format!("{name} {sign} {literal}"), move |item| fits(own(item).cmp(&asked)));
    match name {
        "c" if is_equal => joined("AND", vec![first, clause("d = 'b#a'".into(), |item| text(item, "d") == "b#a")]),
        _ => first,
    }
}

fn alternative(partition: &[usize], sort: &[usize], rng: &mut Rng) -> Clause {
    let mut clauses = partition.iter().map(|part| partition_clause(*part, rng)).collect_vec();
    clauses.extend(
        partition
            .iter()
            .filter(|part| **part >= MANY && rng.bool())
            .collect_vec()
            .into_iter()
            .map(|part| partition_clause(*part, rng)),
    );
    let tested = rng.usize(..=sort.len());
    clauses.extend(sort[..tested].iter().enumerate().map(|(at, part)| sort_clause(*part, at + 1 < tested, rng)));
    rng.shuffle(&mut clauses);
    joined("AND", clauses)
}

fn check_seed(seed: u64) -> usize {
    let rng = &mut Rng::with_seed(seed);
    let mut partition = vec![rng.usize(..PARTITIONS.len())];
    partition.extend((partition[0] > 0 && rng.u8(..4) == 0).then_some(0));
    let attribute = |part: &usize| [0, 0, 1, 1, 2, 3, 3, 4][*part];
    let sort = (0..rng.usize(..3)).map(|_| rng.usize(..SORTS.len())).unique_by(attribute).collect_vec();
    let spell = |parts: &[usize], all: &[&str]| format!("{:?}", parts.iter().map(|at| all[*at]).collect_vec());
    let sorted = if sort.is_empty() { String::new() } else { format!("sort = {}", spell(&sort, &SORTS)) };
    let (shards, projection) = (rng.u8(1..4), pick(rng, &["all", "keys_only"]));
    let mut definition = format!("shards = {shards}\nprojection = '{projection}'\n");
    // A rival rule puts other items under the same keys.
    if partition == [1] {
        definition +=
            &format!("[index.It.entity.rival]\npartition = '{{status}}'\n{sorted}\n[index.It.entity.asked]\n");
    }
    definition += &format!("partition = {}\n{sorted}", spell(&partition, &PARTITIONS));
    let mut store = Store::new(&definition, (0..rng.usize(..150)).map(|id| random_item(id, rng)).collect_vec());

    // The index has not heard of these changes.
    let fresh = (0..rng.usize(..40)).filter(|_| seed.is_multiple_of(3)).map(|_| rng.usize(..160)).collect_vec();
    for item in fresh.iter().map(|id| random_item(*id, rng)).collect_vec() {
        let id = text(&item, "id").to_owned();
        drop(if rng.u8(..4) == 0 { store.base.remove(&id) } else { store.base.insert(id, item) });
    }

    let (condition, holds) = joined("OR", (0..rng.usize(1..3)).map(|_| alternative(&partition, &sort, rng)).collect());
    let order = |one: &&Item, two: &&Item| {
        let by_part = |part: &usize| {
            let order = sort_value(*part, one).cmp(&sort_value(*part, two));
            if SORTS[*part].contains("desc") { order.reverse() } else { order }
        };
        sort.iter().map(by_part).fold(Ordering::Equal, Ordering::then)
    };
    let base = store.base.clone();
    let expected = base.values().filter(|item| holds(item)).sorted_by(order).collect_vec();
    for limit in [None, Some(1), Some(2), Some(rng.usize(1..=expected.len() + 1))] {
        let mut query = Query::matching("It", &condition);
        query.fresh = fresh.iter().map(|id| Item::from_iter([("id", format!("{id:03}"))])).collect();
        (query.limit, query.descending, query.fetch) = (limit, rng.bool(), rng.u8(..4) == 0);
        let context = format!("seed {seed}, limit {limit:?}: {condition:.300}\n{definition}");
        let mut ids = store.ids(query.clone()).unwrap_or_else(|error| panic!("{error}; {context}"));
        if query.descending {
            ids.reverse();
        }
        // Ties among long sort values come in no stated order.
        assert!(ids.iter().map(|id| &base[id]).is_sorted_by(|one, two| order(one, two).is_le()), "{context}");
        let wanted = expected.iter().map(|item| text(item, "id")).sorted().collect_vec();
        assert_eq!(ids.iter().sorted().collect_vec(), wanted, "{context}");
    }
    expected.len()
}

#[test]
fn every_condition_gives_what_a_plain_filter_and_sort_give() {
    let answered = (0..600).map(check_seed).filter(|count| *count > 0).count();
    assert!(answered > 400, "only {answered} conditions had an answer");
}

#[test]
fn a_union_over_several_sort_keys_gives_each_item_at_its_first() {
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let definition = "partition = '{status}'\nsort = '{sizes[]:N}'\nshards = 2\nprojection = 'keys_only'";
        let mut store = Store::new(definition, (0..30).map(|id| random_item(id, rng)).collect_vec());
        let first_size = |item: &Item| item.get("sizes")?.members()?.iter().map(whole).filter(|size| *size > 0).min();
        let matching = store.base.values().filter(|item| text(item, "status") != "SENT");
        let expected = matching.filter_map(|item| Some((first_size(item)?, text(item, "id").to_owned()))).sorted();
        let query = Query::matching("It", "status IN ['NEW', 'PAID'] AND sizes > 0").limit(seed as usize + 1);
        assert_eq!(expected.map(|(_, id)| id).collect_vec(), store.ids(query).unwrap());
    }
}

#[test]
fn intersections_of_any_density_are_whole_at_every_page_size() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let odds = ["x", "y", "z"].map(|tag| (tag, [1, 2, 40][rng.usize(..3)]));
        let item = |id: usize| {
            // Density changes along the way.
            let tags =
                odds.iter().filter(|(_, odds)| rng.u32(..*odds) == 0 || id / 100 == 7).map(|(tag, _)| (*tag).into());
            Item::from_iter([("id", format!("{id:04}").into()), ("tags", Value::L(tags.collect()))])
        };
        let definition = format!("partition = '{{tags[]}}'\nshards = {}\nprojection = 'keys_only'", seed % 2 + 1);
        let mut store = Store::new(&definition, (0..1500).map(item).collect_vec());
        let has_all = |(_, item): &(&String, &Item)| item.get("tags").unwrap().members().unwrap().len() == 3;
        let mut expected = store.base.iter().filter(has_all).map(|(id, _)| id.clone()).collect_vec();
        let mut query = Query::matching("It", "contains(tags, 'x') AND contains(tags, 'y') AND contains(tags, 'z')");
        if rng.bool() {
            query = query.descending();
            expected.reverse();
        }
        assert_eq!(store.ids(query.limit(seed as usize * 3 + 1)).unwrap(), expected, "seed {seed}");
    }
}
