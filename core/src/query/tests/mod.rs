mod random;
mod store;
mod totals;

use itertools::Itertools;

use self::store::Store;
use crate::{Item, Query, Value};

const LOOKUP: &str = r#"projection = 'keys_only'
[index.It.entity.user]
when = "kind = 'user'"
partition = 'EMAIL#{email|lower}'
sort = '{id}'
[index.It.entity.order]
when = "kind = 'order'"
partition = 'STATUS#{status}'
sort = '{created_at|time}'
[index.It.entity.ticket]
when = "kind = 'ticket'"
partition = 'TICKET#{status}'
sort = '{opened_at}'"#;

fn item<const N: usize>(attributes: [(&str, &str); N]) -> Item {
    Item::from_iter(attributes)
}

fn lookup() -> Store {
    Store::new(
        LOOKUP,
        [
            item([("id", "u"), ("kind", "user"), ("email", "ann@example.com")]),
            item([("id", "o1"), ("kind", "order"), ("status", "NEW"), ("created_at", "2026-12-31T23:30:00-01:00")]),
            item([("id", "o2"), ("kind", "order"), ("status", "NEW"), ("created_at", "2026-12-31")]),
            item([("id", "t"), ("kind", "ticket"), ("status", "NEW"), ("opened_at", "Monday")]),
        ],
    )
}

fn tagged(count: usize, tags: impl Fn(usize) -> Vec<String>) -> Store {
    let item = |id| {
        let tags = Value::L(tags(id).into_iter().map(Value::from).collect());
        Item::from_iter([("id", format!("{id:06}").into()), ("tags", tags)])
    };
    Store::new("partition = '{tags[]}'\nprojection = 'keys_only'", (0..count).map(item))
}

#[test]
fn the_rule_is_the_one_that_the_condition_binds() {
    let mut store = lookup();
    let mut ids = |query| store.ids(query).unwrap();
    assert_eq!(ids(Query::matching("It", "email = 'Ann@Example.com'")), ["u"]);
    assert_eq!(ids(Query::matching("It", "email = :it").bind(":it", "' OR email = 'ann@example.com")), [""; 0]);
    assert_eq!(ids(Query::matching("It", "status = 'NEW' AND created_at >= '2027-01'")), ["o1"]);
    assert_eq!(ids(Query::matching("It", "status = 'NEW'").entity("ticket")), ["t"]);
    assert_eq!(ids(Query::matching("It", "xgsi_pk = 'STATUS#NEW' AND xgsi_sk < '2027'")), ["o2"]);
    assert_eq!(store.items_fetched, 0);
}

#[test]
fn what_the_key_cannot_answer_is_refused_with_what_it_can() {
    let mut store = lookup();
    for (condition, problem) in [
        ("status = 'NEW'", "different keys: order, ticket; choose one with --entity"),
        ("email = 'secret' AND age > 3", "age is not a key attribute"),
        ("email > 'secret'", "must test email with ="),
        ("email <> 'secret'", "a key answers only"),
        ("email = \"secret\"", "text goes in single quotes"),
        ("email = 'secret' OR status = 'NEW'", "no one key has all of these attributes"),
        ("email = 7", "email must be compared with a value of type S, not N"),
        ("status = 'NEW' AND created_at > 'secret'", "created_at is compared with text that is not a time"),
        ("created_at > '2027'", "can test email with =, then id (user); or status with =, then created_at (order)"),
        ("email = ", "invalid condition, at byte 8"),
    ] {
        let error = store.ids(Query::matching("It", condition)).unwrap_err().to_string();
        assert!(error.contains(problem) && !error.contains("secret"), "{condition}: {error}");
    }
    let error = store.ids(Query::matching("It", "status = 'NEW'").entity("bill")).unwrap_err().to_string();
    assert!(error.ends_with("no entity bill; it has user, order, ticket"), "{error}");
    assert_eq!(store.rounds, 0);
}

#[test]
fn a_key_that_keeps_part_of_a_value_answers_only_what_that_part_settles() {
    for (key, condition, problem) in [
        ("partition = '{name|prefix:2}'", "name = 'Ann'", "keyed only by its start"),
        ("partition = 'A'\nsort = '{score|floor:10}'", "score > 15", "keyed only by its start or its floor"),
        ("partition = '{title|words}'", "title = 'red shoe'", "answers only contains"),
        ("partition = '{title|words}'", "contains(title, '?!')", "has no word"),
        ("partition = '{title}'", "contains(title, 'red')", "is keyed whole"),
        ("partition = \"{SK|split:'#':1}\"", "SK = '17'", "give that alone with contains"),
        ("partition = \"{SK|split:'#':1}\"", "contains(SK, '#17')", "without a separator"),
        ("partition = '{at|time|prefix:10}'", "at = '2027-13-45'", "not a time"),
        ("partition = '{name|prefixes:2:4}'", "begins_with(name, 'A')", "needs 2 characters"),
        ("partition = 'A'\nsort = '{a}#{b}'", "a > 'x y'", "make it a part of its own"),
        ("partition = '{l[].a}'\nsort = '{l[].b}'", "l.a = 'x' AND l.a = 'y'", "one sort key"),
    ] {
        let mut store = Store::new(&format!("projection = 'all'\n{key}"), []);
        let error = store.ids(Query::matching("It", condition)).unwrap_err().to_string();
        assert!(error.contains(problem), "{condition}: {error}");
    }
    let items = [item([("id", "1"), ("name", "Anna")]), item([("id", "2"), ("name", "Andy")])];
    let mut store = Store::new("projection = 'all'\npartition = '{name|prefix:2}'\nsort = '{name}'", items);
    assert_eq!(store.ids(Query::matching("It", "begins_with(name, 'Ann')")).unwrap(), ["1"]);
    let items = [item([("id", "1"), ("at", "2027-01-04T23:59Z")]), item([("id", "2"), ("at", "2027-01-05T10:00Z")])];
    let mut store = Store::new("projection = 'all'\npartition = 'A'\nsort = '{at|time|prefix:10}'", items);
    assert_eq!(store.ids(Query::matching("It", "at >= '2027-01-05' AND at < '2028'")).unwrap(), ["2"]);
}

#[test]
fn a_condition_reads_at_most_a_hundred_partitions() {
    let mut store = tagged(1, |_| vec!["t99".into()]);
    let any_of =
        |count| Query::matching("It", format!("tags IN [{}]", (0..count).map(|it| format!("'t{it}'")).join(",")));
    assert_eq!(store.ids(any_of(100)).unwrap().len(), 1);
    assert!(store.ids(any_of(101)).unwrap_err().to_string().contains("more than 100"));
}

#[test]
fn an_intersection_costs_what_its_rarest_partition_does() {
    let mut store = tagged(20_000, |id| {
        Vec::from_iter(["common".into()].into_iter().chain((id % 200 == 7).then(|| "rare".into())))
    });
    let found = store.ids(Query::matching("It", "contains(tags, 'common') AND contains(tags, 'rare')")).unwrap();
    assert_eq!(found.len(), 100);
    assert!(store.rows_read < 600 && store.rounds < 20, "{} rows in {} rounds", store.rows_read, store.rounds);
}

#[test]
fn a_fetch_leaves_out_an_item_that_has_lost_one_of_the_values() {
    let mut store = tagged(2, |_| vec!["x".into(), "y".into()]);
    store.base.get_mut("000000").unwrap().insert("tags", Value::L(vec!["x".into()]));
    let both = Query::matching("It", "contains(tags, 'x') AND contains(tags, 'y')");
    assert_eq!(store.ids(both.fetch()).unwrap(), ["000001"]);
}

#[test]
fn a_page_from_many_shards_holds_and_reads_about_a_megabyte() {
    let padding = "x".repeat(3000);
    let items = (0..4000).map(|id| item([("id", &format!("{id:04}")), ("padding", &padding)]));
    let mut store = Store::new("partition = 'A'\nprojection = 'all'\nshards = 16", items);
    let page = store.page(&Query::new("It", "A")).unwrap();
    assert!(
        (150..360).contains(&page.items.len()) && store.rows_read < 600,
        "{} of {}",
        page.items.len(),
        store.rows_read
    );
    assert_eq!(store.ids(Query::new("It", "A")).unwrap().len(), 4000);
}

#[test]
fn a_condition_may_nest_as_deep_as_dynamodb_lets_it() {
    let nested = |depth| Query::matching("It", format!("{}tags = 'x'{}", "(".repeat(depth), ")".repeat(depth)));
    let mut store = tagged(1, |_| vec!["x".into()]);
    assert_eq!(store.ids(nested(300)).unwrap().len(), 1);
    assert!(store.ids(nested(4000)).unwrap_err().to_string().contains("more than 300 levels"));
}

#[test]
fn a_cursor_that_was_made_without_the_filters_is_refused() {
    let items = [item([("id", "1"), ("title", "Échelle")]), item([("id", "2"), ("title", "fig")])];
    let mut store = Store::new("partition = 'A'\nsort = '{title|fold}'\nprojection = 'all'", items);
    let mut cursor = store.page(&Query::new("It", "A").limit(1)).unwrap().cursor.unwrap();
    assert_eq!(store.ids(Query::new("It", "A").after(cursor.clone())).unwrap(), ["2"]);
    cursor.sort = vec!["Échelle".into()];
    assert!(store.ids(Query::new("It", "A").after(cursor)).unwrap_err().to_string().contains("filters"));
}
