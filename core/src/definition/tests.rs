use serde_json::json;

use super::*;
use crate::{Item, Value};

const FILE: &str = r#"table = "App"
settle = "2m"

[tables]
tags = { team = "données" }

[index.Lookup]
projection = ["Prénom", "Total"]
shards = 8
sum = ["price", "meta.net"]
bucket = "prefix:2"

[index.Lookup.entity.order]
when = """begins_with(SK, 'ORDER#')
  AND état <> 'ARCHIVÉ'"""
partition = "STATUS#{état}"
sort = ["{meta.region}", "{price:N}"]
"#;

fn parse(text: &str) -> Result<Config, String> {
    Config::parse(text, "xgsi.toml").map_err(|error| error.to_string())
}

fn refusal(section: &str) -> String {
    parse(&format!("table = 'App'\n[index.It]\nprojection = 'all'\n{section}")).unwrap_err()
}

fn sample() -> Item {
    let item = json!({
        "s": {"S": "abc"}, "n": {"N": "10"}, "null": {"NULL": true}, "flag": {"BOOL": true}, "set": {"NS": ["1", "2"]},
        "m": {"M": {"l": {"L": [{"S": "x"}, {"N": "5"}, {"M": {"a": {"S": "1"}, "b": {"S": "2"}}}]}}}, "it's \"q\"": {"S": "o'k"},
    });
    serde_json::from_value(item).unwrap()
}

#[test]
fn a_file_means_the_same_however_an_editor_saved_it() {
    let clean = parse(FILE).unwrap();
    assert_eq!((clean.settle, clean.indexes["Lookup"].shards), (Some(Duration::from_secs(120)), 8));
    for saved in [
        format!("\u{feff}{FILE}"),
        FILE.replace('\n', "\r\n"),
        FILE.replace('\n', "  \n\t"),
        FILE.replace(" = ", "=").replace("{price:N}", "{ price : N }").replace("AND", "and"),
        FILE.trim_end().to_owned(),
    ] {
        assert_eq!(parse(&saved), Ok(clean.clone()), "{saved:?}");
    }
}

#[test]
fn a_definition_survives_being_stored() {
    let definition = &parse(FILE).unwrap().indexes["Lookup"];
    assert_eq!(&serde_json::from_str::<Definition>(&crate::to_json(definition)).unwrap(), definition);
}

#[test]
fn an_error_shows_the_line_and_the_fix() {
    let expected = r#"unknown key `partiton`
 --> xgsi.toml:4:1
  |
4 | partiton = "{a}"
  | ^^^^^^^^
  |
  = help: did you mean `partition`?"#;
    assert_eq!(refusal(r#"partiton = "{a}""#), expected);
}

#[test]
fn each_mistake_is_named() {
    for (section, expected) in [
        ("sort = '{a}'", "has no partition key"),
        ("partition = '{a'", "close it with }"),
        ("partition = '{a:X}'", "S, N or B"),
        ("partition = '{a|title}'", "not a filter"),
        ("partition = '{a:S|pad:3}'", "takes a number"),
        ("partition = '{a|floor:10|words}'", "takes a string"),
        ("partition = '{a|desc}'", "desc reverses a whole part of the sort key"),
        ("partition = 'A'\nsort = 'T#{a|desc}'", "with no other text"),
        ("partition = 'A'\nsort = '{a|desc|lower}'", "put it last"),
        ("partition = '{a|words}'\nsort = '{b[]}'", "would multiply"),
        ("partition = '{a|prefixes:5:2}'", "the shorter first"),
        ("partition = '{a|floor:0}'", "above 0"),
        ("partition = '{a|split}'", "takes a separator"),
        ("partition = '{a|time:us}'", "ms or s"),
        ("partition = '{a|lower|keys}'", "put it first"),
        ("partition = '{a|lower|or:0}'", "another type"),
        ("partition = 'A'\nsum = ['{total}']", "with no braces"),
        ("partition = 'A'\nsum = ['total']\ncount = false", "sums need the count"),
        ("partition = 'A'\nsort = '{a}'\nbucket = 'value'", "add count = true"),
        ("partition = 'A'\ncount = true\nbucket = 'value'", "add sort"),
        ("partition = 'A'\nsort = '{a}'\ncount = true\nbucket = 'floor:10'", "takes type N"),
        ("partition = 'A'\nsort = '{a}'\ncount = true\nbucket = 'day'", "not a kind of bucket"),
        ("partition = 'A#{a:B}'", "binary value cannot be joined"),
        ("partition = '{a} '", "starts or ends with a space"),
        ("partition = 'A'\nsort = 'T#{total:N}'", "900 would come after 2800"),
        ("partition = '{a[]}'\nsort = '{b[]}'", "two different lists"),
        ("partition\u{a0}= 'A'", "no-break"),
        ("partition = '{e\u{301}tat}'", "apart from its letter"),
        ("partition = 'A'\nwhen = 'a == 1'", "write ="),
        ("partition = 'A'\nshards = 0", "from 1 to 256"),
        ("partition = “A”", "straight quotes"),
        ("partition = 'A'\nwhen = 'a = ‘x’'", "straight single quotes"),
        ("partition = 'A'\nwhen = 'day > 2024-06-01'", "not a number"),
        ("partition = 'A'\nwhen = 'a = :value'", "no :placeholders"),
        ("partition = 'A'\nwhen = 'a = 1 b = 2'", "AND or OR"),
        ("[index.It.entity.a]\npartition = '{a}'\n[index.It.entity.b]\npartition = '{b:N}'", "same number and types"),
    ] {
        let error = refusal(section);
        assert!(error.contains(expected) && error.contains("--> xgsi.toml:") && error.contains("help:"), "{error}");
    }
}

#[test]
fn what_is_past_a_limit_is_refused() {
    let indexes =
        |count| String::from_iter((0..count).map(|at| format!("[index.I{at}]\npartition = 'A'\nprojection = 'all'\n")));
    assert_eq!(parse(&format!("table = 'App'\n{}", indexes(200))).unwrap().indexes.len(), 200);
    assert!(parse(&format!("table = 'App'\n{}", indexes(201))).unwrap_err().contains("more than 200 indexes"));
    assert!(parse(&"#".repeat((1 << 20) + 1)).unwrap_err().contains("larger than 1 MiB"));
    assert!(parse(&format!("table = {}", "[".repeat(100_000))).is_err());
    assert!(refusal(&format!("partition = 'A'\nwhen = '{}'", "(".repeat(8000))).contains("more than 32 levels"));
    assert!(refusal(&format!("partition = '{{a{}}}'", ".a".repeat(33))).contains("at most 32 steps"));
    assert!(refusal(&format!("partition = '{}'", "a".repeat(8193))).contains("longer than 8,192 bytes"));
}

#[test]
fn an_error_cannot_steer_a_terminal() {
    assert!(!refusal("\"\\u001b[2J\u{9b}\u{202e}\" = 1").chars().any(|it| it != '\n' && crate::steers_display(it)));
}

#[test]
fn conditions_follow_the_truth_table() {
    let holds = |text: &str| Condition::parse(text).unwrap().false_clause(&sample()).is_none();
    let true_ones = [
        "n = 1e1 AND s > 'ab' AND flag = true AND n > 9",
        "gone <> 1 AND \"null\" <> 1 AND s <> 1",
        "NOT gone = 1 AND NOT s < 1",
        "gone IS MISSING AND \"null\" IS NOT MISSING AND \"null\" IS NULL AND gone IS NOT NULL",
        "attribute_exists(s) AND attribute_not_exists(m.gone) AND attribute_type(set, 'NS')",
        "n BETWEEN 10 AND 11 AND n NOT BETWEEN 1 AND 2 AND s IN ['x', 'abc'] AND gone NOT IN ('x')",
        "begins_with(s, 'ab') AND contains(s, 'bc') AND contains(set, 2.0) AND contains(m.l, 'x')",
        "size(s) = 3 AND size(m.l) = 3 AND m.l[1] < n",
        "n = 1 AND s = 'x' OR flag = true",
        "\"it's \"\"q\"\"\" = 'o''k'",
    ];
    let false_ones = [
        "gone = 1",
        "gone < 1",
        "gone = gone",
        "\"null\" < 1",
        "s >= 1",
        "n = '10'",
        "gone IS NULL",
        "size(n) >= 0",
        "begins_with(n, '1')",
        "n = 1 AND (s = 'x' OR flag = true)",
    ];
    true_ones.iter().for_each(|text| assert!(holds(text), "{text}"));
    false_ones.iter().for_each(|text| assert!(!holds(text), "{text}"));
}

#[test]
fn a_mismatch_names_its_clause() {
    assert_eq!(
        Condition::parse("n = 10 AND s = 'x' AND flag = true").unwrap().false_clause(&sample()),
        Some("s = 'x'")
    );
}

fn bindings() -> Bindings {
    let names = [("#k", "a.b"), ("#m", "m")].map(|(alias, name)| (alias.to_owned(), name.into()));
    Bindings { names: names.into(), values: ["a", "b"].map(|it| (format!(":{it}"), Value::from(it).into())).into() }
}

#[test]
fn a_projection_keeps_nested_parts_and_closes_lists_up() {
    let picked = bindings().selection("#m.l[2].b, s, m.l[0], gone, n.inner").unwrap().apply(sample());
    assert_eq!(
        json!(picked),
        json!({"s": {"S": "abc"}, "m": {"M": {"l": {"L": [{"S": "x"}, {"M": {"b": {"S": "2"}}}]}}}})
    );
}

#[test]
fn a_value_or_name_that_an_expression_repeats_is_held_once() {
    let bindings = bindings();
    let _filter = bindings.filter(&format!("#k IN ({})", [":a"; 1200].join(","))).unwrap();
    let sharers =
        [std::sync::Arc::strong_count(&bindings.values[":a"]), std::sync::Arc::strong_count(&bindings.names["#k"])];
    assert_eq!(sharers, [1201; 2]);
}

#[test]
fn a_value_that_a_filter_cannot_take_is_a_violation_that_does_not_quote_it() {
    let item = Item::from_iter([("s", Value::from("secret")), ("n", 1_799_173_800_000.into())]);
    for (template, expected) in [
        ("{s|time}", "`s` is not an ISO 8601 date or time"),
        ("{n|time}", "for a number, write time:ms or time:s"),
        ("{n|time:s}", "is it in seconds (time:s) or milliseconds (time:ms)?"),
        ("{s|floor:10}", "`s` has type S, not N"),
        ("{s|keys}", "`s` has type S, not M"),
        ("{n|words}", "`n` has type N, not S"),
        ("{gone|or:n}", "`n` has type N, not S"),
    ] {
        let rule = Rule::new(None, None, vec![Template::parse(template, KeyHalf::Partition).unwrap()], vec![]).unwrap();
        let Some(Err(NoKey::Violation(reason))) = rule.keys(&item).next() else { panic!("{template}") };
        assert!(reason.contains(expected) && !reason.contains("secret") && !reason.contains("1799"), "{reason}");
    }
}
