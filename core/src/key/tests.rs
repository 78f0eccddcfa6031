use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::definition::KeyHalf;

fn schema() -> KeySchema {
    KeySchema(["PK", "SK"].map(|name| KeyAttribute { name: name.into(), kind: Scalar::S }).into())
}

fn id(partition: &str, sort: &str) -> ItemId {
    schema().id(&Item::from_iter([("PK", partition), ("SK", sort)])).unwrap()
}

fn number(text: &str) -> Value {
    Value::N(text.parse().unwrap())
}

fn templates(parts: &[Value], filter: &str) -> Vec<Template> {
    parts
        .iter()
        .map(|part| Template::parse(&format!("{{it:{}{filter}}}", part.tag()), KeyHalf::Sort).unwrap())
        .collect()
}

fn encode_parts(parts: &[Value]) -> Option<String> {
    encode_sort(parts, &templates(parts, ""))
}

fn sk(parts: &[Value], id: &ItemId) -> String {
    sort_key(encode_parts(parts).unwrap(), id).0
}

/// Heavy in the characters that the encoding itself uses.
fn text() -> impl Strategy<Value = String> {
    let alphabet = vec!['\0', '\u{1}', '\u{2}', '\u{3}', '#', '0', '1', 'a', 'é', '\u{ffff}', char::MAX];
    prop::collection::vec(prop::sample::select(alphabet), 1..5).prop_map(String::from_iter)
}

/// A number, and the same value in thousandths.
fn exact_number() -> impl Strategy<Value = (Value, i128)> {
    (-2000_i128..2000, 0_u32..30).prop_map(|(digits, zeros)| {
        (number(&format!("{digits}e{}", i64::from(zeros) - 3)), digits * 10_i128.pow(zeros))
    })
}

/// Key parts of all three types, and a tuple that sorts as DynamoDB sorts them.
fn parts() -> impl Strategy<Value = (Vec<Value>, (String, i128, Vec<u8>))> {
    let bytes = prop::collection::vec(prop::sample::select(vec![0, 1, 0x7f, 0x80, 0xff]), 1..3);
    let text = prop_oneof![Just("a".to_owned()), text()];
    let number = prop_oneof![Just((number("0"), 0)), exact_number()];
    (text, number, bytes).prop_map(|(text, (number, value), bytes)| {
        (vec![text.as_str().into(), number, bytes.clone().into()], (text, value, bytes))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn sort_keys_order_by_value_and_then_by_base_key(one in parts(), two in parts(), ids in [[text(), text()], [text(), text()]]) {
        let [first, second] = [(&one, &ids[0]), (&two, &ids[1])].map(|(parts, key)| sk(&parts.0, &id(&key[0], &key[1])));
        prop_assert_eq!(first.cmp(&second), (&one.1, &ids[0]).cmp(&(&two.1, &ids[1])));
        prop_assert!(!first.contains('\0'));
    }

    #[test]
    fn partition_keys_are_equal_only_for_equal_parts_and_shards(one in parts(), two in parts(), shards in [0..12_u32, 0..12]) {
        let [first, second] = [(&one, shards[0]), (&two, shards[1])].map(|(parts, shard)| partition_key(parts.0.iter(), Some(shard)));
        prop_assert_eq!(first == second, one.1 == two.1 && shards[0] == shards[1]);
    }

    #[test]
    fn parts_decode_to_themselves((values, _) in parts()) {
        for templates in ["", "|desc"].map(|filter| templates(&values, filter)) {
            prop_assert_eq!(decode_sort(&encode_sort(&values, &templates).unwrap(), &templates), Some(values.clone()));
        }
    }

    #[test]
    fn desc_reverses_the_order((one, _) in parts(), (two, _) in parts()) {
        let order = |filter| encode_sort(&one, &templates(&one, filter)).cmp(&encode_sort(&two, &templates(&two, filter)));
        prop_assert_eq!(order("|desc"), order("").reverse());
    }

    #[test]
    fn long_keys_fit_and_never_collide(length in 880..1020_usize, id_length in 1..1000_usize, tails in [[text(), text()], [text(), text()]]) {
        let keys = tails.each_ref().map(|[value, base]| {
            let id = id(&"p".repeat(id_length * 2), &format!("{}{base}", "s".repeat(id_length)));
            (sk(&[format!("{}{value}", "v".repeat(length)).into()], &id), id)
        });
        prop_assert!(keys.iter().all(|(key, id)| key.len() <= SORT_KEY_BYTES && id.owns(key)));
        prop_assert_eq!(keys[0].0 == keys[1].0, tails[0] == tails[1]);
    }
}

#[test]
fn numbers_sort_by_value_to_the_last_digit() {
    let (nines, id) = ("9".repeat(38), id("a", "b"));
    let ascending = [
        &format!("-{nines}e88"),
        "-5",
        "-1.55",
        "-1.5",
        "-1e-130",
        "0",
        "1e-130",
        "1.5",
        "900",
        "2800",
        "9007199254740992",
        "9007199254740993",
        &nines,
        &format!("{nines}e88"),
    ];
    assert!(ascending.map(|text| sk(&[number(text)], &id)).is_sorted_by(|one, two| one < two));
}

#[test]
fn spellings_of_one_number_are_one_key() {
    for spellings in [["1000", "1e3", "+01000.0"], ["0", "-0", "0e5"], [".5", "0.50", "5E-1"]] {
        assert!(spellings.iter().all(|text| encode_parts(&[number(text)]) == encode_parts(&[number(spellings[0])])));
    }
}

#[test]
fn numbers_that_dynamodb_refuses_are_refused() {
    for text in
        ["", "NaN", "1 ", "inf", "1_000", ".-5", ".+5", "1e126", "1e-131", "1e99999999999999999999", &"1".repeat(39)]
    {
        assert!(text.parse::<Number>().is_err(), "{text}");
    }
}

#[test]
fn base_keys_that_join_to_the_same_text_stay_apart() {
    assert_ne!(sk(&["x".into()], &id("A#", "B")), sk(&["x".into()], &id("A", "#B")));
}

#[test]
fn one_string_without_shards_is_its_own_partition_key() {
    let value = Value::from("a\u{1}b");
    assert_eq!(partition_key([&value].into_iter(), None).unwrap(), "a\u{1}b");
    let longest = Value::from("\0".repeat(PARTITION_KEY_BYTES));
    assert!(partition_key([&longest].into_iter(), Some(255)).unwrap().len() <= PARTITION_KEY_BYTES);
}

#[test]
fn numbers_compare_by_value_where_floats_tie() {
    let ascending =
        ["-9007199254740993", "-9007199254740992", "-1e-130", "0", "0.1", "0.10000000000000000001", "9", "10"];
    for (one, two) in (0..ascending.len()).flat_map(|one| (0..ascending.len()).map(move |two| (one, two))) {
        assert_eq!(number(ascending[one]).compare(&number(ascending[two])), Some(one.cmp(&two)));
    }
    for [one, two] in [["0", "-0"], ["1000", "+1e3"], [".5", "0.50"], ["5.", "5"], ["-0e5", "0.0"]] {
        assert_eq!(number(one), number(two));
    }
}
