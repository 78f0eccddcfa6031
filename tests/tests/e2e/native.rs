//! Native GSIs as the oracle: making them, and asking them and xgsi the same question.

use itertools::Itertools;
use serde_json::json;
use xgsi_core::{
    Item, Query, Range, Value,
    rows::Rows,
    table::{NativeIndex, Table},
    to_json,
};
use xgsi_shared::internal::Api;
use xgsi_tests::sandbox::Sandbox;

pub fn key_schema(partition: &[&str], sort: &[&str]) -> serde_json::Value {
    let element = |role| move |name| json!({"AttributeName": name, "KeyType": role});
    partition.iter().map(element("HASH")).chain(sort.iter().map(element("RANGE"))).collect()
}

/// `projection` is `ALL`, `KEYS_ONLY`, or one attribute to include.
pub fn gsi(name: &str, partition: &[&str], sort: &[&str], projection: &str) -> serde_json::Value {
    let projection = match projection {
        "ALL" | "KEYS_ONLY" => json!({"ProjectionType": projection}),
        name => json!({"ProjectionType": "INCLUDE", "NonKeyAttributes": [name]}),
    };
    json!({"IndexName": name, "KeySchema": key_schema(partition, sort), "Projection": projection})
}

/// Makes the table. Key attributes are strings, but for those named `n…` and `b…`.
pub async fn create(sandbox: &Sandbox, key: [&str; 2], indexes: &[serde_json::Value]) -> Table {
    let elements = indexes.iter().flat_map(|index| index["KeySchema"].as_array().unwrap());
    let names = elements.map(|element| element["AttributeName"].as_str().unwrap()).chain(key).unique();
    let define = |name: &str| {
        let kind =
            [("n", "N"), ("b", "B"), ("", "S")].into_iter().find(|(start, _)| name.starts_with(start)).unwrap().1;
        json!({"AttributeName": name, "AttributeType": kind})
    };
    let (definitions, key) = (names.map(define).collect_vec(), key_schema(&key[..1], &key[1..]));
    sandbox
        .create_table(json!({"KeySchema": key, "AttributeDefinitions": definitions, "GlobalSecondaryIndexes": indexes}))
        .await;
    sandbox.describe().await
}

/// Each GSI's twin under its own name, and again with shards under that name and `Sharded`.
pub fn twins(table: &Table) -> String {
    let both = |native: &NativeIndex| {
        let twin = xgsi::twin_of(table, native);
        format!("{twin}{}shards = 3\n", twin.replacen("]", "Sharded]", 1))
    };
    table.global_secondary_indexes.iter().map(both).collect()
}

pub struct Question<'a> {
    pub table: &'a Table,
    pub native: &'a NativeIndex,
    pub query: Query,
}

impl Question<'_> {
    fn names(&self) -> [Vec<String>; 2] {
        self.table.index_key(self.native).map(|half| half.into_iter().map(|attribute| attribute.name).collect())
    }

    /// The query as DynamoDB's own request.
    pub fn request(&self) -> serde_json::Value {
        let (query, names) = (&self.query, self.names().concat());
        let mut values = query.partition.iter().chain(&query.equal).collect_vec();
        let (mut tests, at) = ((0..values.len()).map(|at| format!("#{at} = :{at}")).collect_vec(), values.len());
        if let Some(range) = &query.range {
            let (test, operands) = match range {
                Range::Lt(value) => (format!("#{at} < :{at}"), vec![value]),
                Range::Le(value) => (format!("#{at} <= :{at}"), vec![value]),
                Range::Gt(value) => (format!("#{at} > :{at}"), vec![value]),
                Range::Ge(value) => (format!("#{at} >= :{at}"), vec![value]),
                Range::BeginsWith(value) => (format!("begins_with(#{at}, :{at})"), vec![value]),
                Range::Between(low, high) => (format!("#{at} BETWEEN :{at} AND :{}", at + 1), vec![low, high]),
            };
            tests.push(test);
            values.extend(operands);
        }
        json!({
            "TableName": self.table.table_name,
            "IndexName": self.native.index_name,
            "KeyConditionExpression": tests.join(" AND "),
            "ExpressionAttributeNames": serde_json::Map::from_iter((0..tests.len()).map(|at| (format!("#{at}"), json!(names[at])))),
            "ExpressionAttributeValues": Item::from_iter(values.into_iter().enumerate().map(|(at, it)| (format!(":{at}"), it.clone()))),
            "ScanIndexForward": !query.descending,
        })
    }

    /// The items in their order, but for ties, which a native GSI puts in no set order.
    pub fn canonical(&self, items: &[Item]) -> Vec<String> {
        let [_, sort] = self.names();
        let ties = items.chunk_by(|one, two| sort.iter().all(|name| one.get(name) == two.get(name)));
        ties.flat_map(|tie| tie.iter().map(to_json).sorted()).collect()
    }

    /// Asserts that both twins answer as the native GSI does, in pages of this size. Gives the number of items.
    pub async fn compare(&self, sandbox: &Sandbox, reader: &xgsi_shared::Reader, page_size: usize) -> usize {
        let expected = self.canonical(&all_pages(&sandbox.services.dynamo, self.request()).await);
        for suffix in ["", "Sharded"] {
            let (mut query, mut items) = (self.query.clone().limit(page_size), Vec::new());
            query.index = format!("{}{suffix}", self.native.index_name);
            loop {
                let page = reader.page(&query).await.unwrap();
                assert!(page.items.len() <= page_size);
                items.extend(page.items);
                let Some(cursor) = page.cursor else { break };
                query.cursor = Some(cursor.to_string().parse().unwrap());
            }
            assert!(
                self.canonical(&items) == expected,
                "{} against {}: {:.600}",
                items.len(),
                expected.len(),
                format!("{query:?}")
            );
        }
        expected.len()
    }
}

pub async fn all_pages(api: &Api, mut request: serde_json::Value) -> Vec<Item> {
    let mut items = Vec::new();
    loop {
        let page: Rows = api.call("Query", &request).await.unwrap_or_else(|fault| panic!("{fault}: {request}"));
        items.extend(page.items);
        let Some(last) = page.last_evaluated_key else { return items };
        request["ExclusiveStartKey"] = json!(last);
    }
}

/// No condition, and every range that the two values can make.
pub fn ranges(one: &Value, two: &Value) -> Vec<Option<Range>> {
    let (low, high) = if one.compare(two).unwrap().is_le() { (one, two) } else { (two, one) };
    let start = match one {
        Value::S(text) => Some(Value::S(text.chars().take(text.chars().count().div_ceil(2)).collect())),
        Value::B(bytes) => Some(Value::B(bytes[..bytes.len().div_ceil(2)].to_vec())),
        _ => None,
    };
    let prefixes = start.into_iter().flat_map(|start| [start, one.clone()]).map(Range::BeginsWith);
    let simple = [Range::Lt, Range::Le, Range::Gt, Range::Ge].map(|range| range(one.clone()));
    simple
        .into_iter()
        .chain([Range::Between(low.clone(), high.clone())])
        .chain(prefixes)
        .map(Some)
        .chain([None])
        .collect()
}
