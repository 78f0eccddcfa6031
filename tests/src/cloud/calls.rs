//! Reads a request, and carries it out.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
};

use serde::{Deserialize, Serialize};
use serde_json::json;
use xgsi_core::{Item, time::Time, to_json};

use super::{
    Answer, BASE, CONTROL, Cloud, QUEUE_URL, Skip,
    queue::Entry,
    table::{Table, Unsorted, read_units},
};

pub(super) const MISSING: &str = "ResourceNotFoundException";
pub(super) const INVALID: &str = "ValidationException";

/// The fields of every request but the batches.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Request {
    table_name: String,
    resource_arn: String,
    exclusive_start_table_name: String,
    #[serde(alias = "Key")]
    item: Item,
    condition_expression: Option<String>,
    expression_attribute_values: Item,
    exclusive_start_key: Option<Item>,
    limit: Option<usize>,
    segment: u64,
    scan_index_forward: Option<bool>,
    total_segments: Option<u64>,
    tags: serde_json::Value,
    queue_url: String,
    entries: Vec<Entry>,
    pub stream_arn: String,
    pub exclusive_start_shard_id: Option<String>,
    pub shard_filter: serde_json::Value,
    pub shard_id: String,
    pub sequence_number: Option<String>,
    pub shard_iterator: String,
    pub shard_iterator_type: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Named<'a> {
    table_name: &'a str,
}

#[derive(Deserialize)]
struct Batch<T> {
    #[serde(rename = "RequestItems")]
    tables: BTreeMap<String, T>,
}

#[derive(Deserialize, Serialize)]
enum Write {
    PutRequest {
        #[serde(rename = "Item")]
        item: Item,
    },
    DeleteRequest {
        #[serde(rename = "Key")]
        key: Item,
    },
}

impl Write {
    fn row(&self) -> &Item {
        let (Self::PutRequest { item: row } | Self::DeleteRequest { key: row }) = self;
        row
    }
}

#[derive(Default, Deserialize, Serialize)]
struct Keys {
    #[serde(rename = "Keys")]
    keys: Vec<Item>,
}

fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, &'static str> {
    serde_json::from_slice(body).map_err(|_| INVALID)
}

fn check_batch<'a>(
    table: &Table,
    rows: impl ExactSizeIterator<Item = &'a Item>,
    most: usize,
) -> Result<(), &'static str> {
    let count = rows.len();
    let distinct: BTreeSet<_> = rows.filter_map(|row| table.place(row)).collect();
    ((1..=most).contains(&count) && distinct.len() == count).then_some(()).ok_or(INVALID)
}

/// A page, and what it cost. As in DynamoDB, a full page has a last key even if nothing follows.
fn page<'a>(table: &Table, mut rows: impl Iterator<Item = &'a Item>, limit: Option<usize>) -> (String, f64) {
    let (mut items, mut bytes, mut is_full) = (Vec::new(), 0, false);
    while !is_full && let Some(row) = rows.next() {
        items.push(Unsorted(row));
        bytes += row.size();
        is_full = Some(items.len()) == limit || bytes >= 1 << 20;
    }
    let last =
        items.last().filter(|_| is_full).map(|row| format!(r#","LastEvaluatedKey":{}"#, to_json(&table.key_of(row.0))));
    let (units, count, last) = (read_units(bytes), items.len(), last.unwrap_or_default());
    (
        format!(
            r#"{{"Items":{},"Count":{count},"ConsumedCapacity":{{"CapacityUnits":{units}}}{last}}}"#,
            to_json(&items)
        ),
        units,
    )
}

impl Cloud {
    pub fn handle(&mut self, operation: &str, body: &[u8], now: Time, skip: Skip) -> Answer {
        self.error_body = serde_json::Value::Null;
        let is_of_index = || parse::<Named>(body).is_ok_and(|it| it.table_name != CONTROL && it.table_name != BASE);
        let answer = match operation {
            "TransactWriteItems" => parse(body).and_then(|transaction| self.transact(transaction, now, skip)),
            "PutItem" | "DeleteItem" | "UpdateItem" if is_of_index() => {
                parse(body).and_then(|it| self.write_one(it, now, skip))
            }
            "BatchWriteItem" => parse(body).and_then(|batch| self.write_many(batch, skip)),
            "BatchGetItem" => parse(body).and_then(|batch| self.read_many(batch, skip)),
            _ => parse(body).and_then(|request| self.carry_out(operation, request, now, skip)),
        };
        if answer == Err(INVALID) {
            self.breaches.push(format!("{operation} {:.400}", String::from_utf8_lossy(body)));
        }
        answer
    }

    fn carry_out(&mut self, operation: &str, request: Request, now: Time, skip: Skip) -> Answer {
        let queue = if request.queue_url == QUEUE_URL { &mut self.queue } else { &mut self.dead_letters };
        match operation {
            "SendMessageBatch" => queue.send_batch(request.entries, now, skip).ok_or(INVALID),
            "ReceiveMessage" => Ok(queue.receive_call(now)),
            "DeleteMessageBatch" => Ok(queue.delete_call(&request.entries)),
            "DescribeStream" => self.stream.describe(&request, now),
            "GetShardIterator" => self.stream.open(&request, now),
            "GetRecords" => self.stream.read(&request, now, skip),
            "ListTagsOfResource" => {
                let table = request.resource_arn.rsplit('/').next().and_then(|name| self.tables.get(name));
                Ok(json!({"Tags": table.ok_or(MISSING)?.tags}).to_string())
            }
            "CreateTable" if self.tables.contains_key(&request.table_name) => Err("ResourceInUseException"),
            "CreateTable" => {
                self.create(&request.table_name, request.tags);
                Ok(String::new())
            }
            "DeleteTable" => self.tables.remove(&request.table_name).map(|_| String::new()).ok_or(MISSING),
            "ListTables" => {
                let later = self.tables.keys().filter(|name| **name > request.exclusive_start_table_name);
                let names = Vec::from_iter(later.take(100));
                Ok(json!({"TableNames": names, "LastEvaluatedTableName": names.get(99)}).to_string())
            }
            "DescribeTable" => self.describe(&request.table_name),
            _ => on_rows(self.tables.get_mut(&request.table_name).ok_or(MISSING)?, operation, request),
        }
    }

    fn describe(&self, name: &str) -> Answer {
        let table = self.tables.get(name).ok_or(MISSING)?;
        let [partition, sort] = table.key;
        let mut description = json!({
            "TableName": name, "TableId": table.id, "TableStatus": "ACTIVE", "ItemCount": table.rows.len(),
            "TableArn": format!("arn:aws:dynamodb:us-east-1:000000000000:table/{name}"),
            "KeySchema": [{"AttributeName": partition, "KeyType": "HASH"}, {"AttributeName": sort, "KeyType": "RANGE"}],
            "AttributeDefinitions": table.key.map(|name| json!({"AttributeName": name, "AttributeType": "S"})),
            "StreamSpecification": {"StreamEnabled": name == BASE, "StreamViewType": "NEW_AND_OLD_IMAGES"},
            "LatestStreamArn": self.stream.arn,
        });
        table.settings.iter().for_each(|(name, value)| description[name] = value.clone());
        Ok(format!(r#"{{"Table":{description}}}"#))
    }

    fn write_many(&mut self, batch: Batch<Vec<Write>>, skip: Skip) -> Answer {
        let mut left: BTreeMap<String, Vec<Write>> = BTreeMap::new();
        for (name, writes) in batch.tables {
            let table = self.tables.get_mut(&name).ok_or(MISSING)?;
            check_batch(table, writes.iter().map(Write::row), 25)?;
            let first = writes[0].row().text("xgsi_pk").unwrap_or_default().to_owned();
            for write in writes {
                match write {
                    _ if skip(&name) => left.entry(name.clone()).or_default().push(write),
                    Write::PutRequest { item } => drop(table.write(&table.key_of(&item), Some(item))),
                    Write::DeleteRequest { key } => drop(table.write(&key, None)),
                }
            }
            self.check_totals(&name, &first);
        }
        Ok(format!(r#"{{"UnprocessedItems":{}}}"#, to_json(&left)))
    }

    fn read_many(&mut self, batch: Batch<Keys>, skip: Skip) -> Answer {
        let (mut found, mut left) = (BTreeMap::<&str, Vec<_>>::new(), BTreeMap::<&str, Keys>::new());
        let (mut units, mut bytes) = (0.0, 0);
        for (name, Keys { keys }) in &batch.tables {
            let table = self.tables.get_mut(name).ok_or(MISSING)?;
            check_batch(table, keys.iter(), 100)?;
            for key in keys {
                if skip(name) || bytes > (16 << 20) - 409_600 {
                    left.entry(name).or_default().keys.push(key.clone());
                    continue;
                }
                let (item, cost) = table.read(key);
                (units, bytes) = (units + cost, bytes + item.as_ref().map_or(0, Item::size));
                found.entry(name).or_default().extend(item.map(Unsorted));
            }
        }
        let (found, left) = (to_json(&found), to_json(&left));
        Ok(format!(
            r#"{{"Responses":{found},"UnprocessedKeys":{left},"ConsumedCapacity":[{{"CapacityUnits":{units}}}]}}"#
        ))
    }
}

fn on_rows(table: &mut Table, operation: &str, request: Request) -> Answer {
    let (value, after) = (|name| request.expression_attribute_values.text(name), request.exclusive_start_key.as_ref());
    let (answer, units) = match operation {
        "Scan" => {
            page(table, table.segment_after(request.segment, request.total_segments.unwrap_or(1), after), request.limit)
        }
        "Query" => {
            let (lower, upper, is_forward) =
                (value(":lower"), value(":upper").or(value(":now")), request.scan_index_forward != Some(false));
            let after = after.and_then(|key| key.text(table.key[1]));
            let given = Vec::from_iter([lower, after, upper].into_iter().flatten());
            if !given.is_sorted() || given.iter().any(|sort| !(1..=1024).contains(&sort.len())) {
                return Err(INVALID);
            }
            let [mut lower, mut upper] = [lower, upper].map(|bound| bound.map_or(Bound::Unbounded, Bound::Included));
            if let Some(after) = after {
                *(if is_forward { &mut lower } else { &mut upper }) = Bound::Excluded(after);
            }
            let rows = table.between(value(":pk").ok_or(INVALID)?, lower, upper);
            let rows: Box<dyn Iterator<Item = _>> = if is_forward { Box::new(rows) } else { Box::new(rows.rev()) };
            let mut count = 0;
            let page = page(table, rows.inspect(|_| count += 1), request.limit);
            table.rows_queried += count;
            page
        }
        "GetItem" => (format!(r#"{{"Item":{}}}"#, to_json(&table.read(&request.item).0)), 0.0),
        "PutItem" | "DeleteItem" => {
            let revision =
                table.rows.get(&table.place(&request.item).ok_or(INVALID)?).and_then(|row| row.text("revision"));
            if request.condition_expression.is_some() && revision != value(":read") && revision != value(":new") {
                table.write_units += 1.0;
                return Err("ConditionalCheckFailedException");
            }
            table.write(&request.item, (operation == "PutItem").then(|| request.item.clone()));
            ("{}".to_owned(), 0.0)
        }
        _ => return Err(INVALID),
    };
    table.read_units += units;
    Ok(answer)
}
