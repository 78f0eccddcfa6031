//! The DynamoDB reads that several parts of xgsi make.

use std::{collections::BTreeMap, time::Duration};

use backon::BackoffBuilder;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Api, Fault, FaultKind};
use crate::{Item, KeySchema, Scalar, key::KeyAttribute, to_json};

/// Capacity that a call consumed.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Capacity {
    /// Read or write units.
    #[serde(rename = "CapacityUnits", default)]
    pub units: f64,
}

/// One page of a `Query` or `Scan`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Rows {
    /// The rows.
    pub items: Vec<Item>,
    /// Where the next page starts, unless this is the last.
    pub last_evaluated_key: Option<Item>,
    /// What it cost, if the request asked.
    pub consumed_capacity: Capacity,
    /// How many rows matched.
    pub count: u64,
}

/// The result of [`Api::get_many`]. A key in neither list is absent from the table.
#[derive(Debug, Default)]
pub struct Fetched {
    /// The items that exist.
    pub found: Vec<Item>,
    /// The keys that could not be read.
    pub unread: Vec<Item>,
    /// Why, if any could not.
    pub fault: Option<Fault>,
    /// Read units consumed.
    pub units: f64,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Keys<K> {
    keys: K,
    #[serde(skip_deserializing)]
    consistent_read: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct BatchGet<'a> {
    request_items: BTreeMap<&'a str, Keys<&'a [Item]>>,
    return_consumed_capacity: &'static str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct BatchGot {
    responses: BTreeMap<String, Vec<Item>>,
    unprocessed_keys: BTreeMap<String, Keys<Vec<Item>>>,
    consumed_capacity: Vec<Capacity>,
}

impl Api {
    /// Reads up to 100 distinct keys consistently, and gives up after `patience` without progress.
    pub async fn get_many(&self, table: &str, keys: Vec<Item>, patience: Duration) -> Fetched {
        let mut fetched = Fetched { unread: keys, ..Fetched::default() };
        let (mut deadline, mut pauses) = (self.clock.after(patience), self.backoff().build());
        while !fetched.unread.is_empty() {
            let request_items = [(table, Keys { keys: &fetched.unread[..], consistent_read: true })].into();
            let body = to_json(&BatchGet { request_items, return_consumed_capacity: "TOTAL" });
            let asked = fetched.unread.len();
            let fault = match self.attempt::<BatchGot>("BatchGetItem", body.into()).await {
                Ok(got) => {
                    fetched.found.extend(got.responses.into_values().flatten());
                    fetched.unread = got.unprocessed_keys.into_values().flat_map(|left| left.keys).collect();
                    fetched.units += got.consumed_capacity.iter().map(|used| used.units).sum::<f64>();
                    if fetched.unread.len() < asked {
                        deadline = self.clock.after(patience);
                        continue;
                    }
                    Fault::new(FaultKind::Throttled, "BatchGetItem", "keys were left unprocessed")
                }
                Err(fault) => fault,
            };
            match pauses.next().filter(|pause| fault.is_passing() && *pause < self.clock.left(deadline)) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return Fetched { fault: Some(fault), ..fetched },
            }
        }
        fetched
    }

    /// The table's description.
    pub async fn describe(&self, table: &str) -> Result<Table, Fault> {
        #[derive(Deserialize)]
        struct Answer {
            #[serde(rename = "Table")]
            table: Table,
        }
        Ok(self.call::<Answer>("DescribeTable", &json!({"TableName": table})).await?.table)
    }
}

/// What xgsi needs to know of a table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Table {
    /// Its name.
    pub table_name: String,
    /// Its ARN.
    pub table_arn: String,
    /// Differs for a table that was made again under the same name.
    pub table_id: String,
    /// `ACTIVE`, `CREATING` and so on.
    pub table_status: String,
    /// Updated about every six hours.
    pub item_count: u64,
    /// Updated about every six hours.
    pub table_size_bytes: u64,
    /// Whether DynamoDB would refuse to delete it.
    pub deletion_protection_enabled: bool,
    /// Its native GSIs.
    pub global_secondary_indexes: Vec<NativeIndex>,
    key_schema: Vec<KeyElement>,
    attribute_definitions: Vec<AttributeDefinition>,
    stream_specification: StreamSpecification,
    latest_stream_arn: Option<String>,
    billing_mode_summary: BillingModeSummary,
    provisioned_throughput: Throughput,
    on_demand_throughput: Throughput,
    #[serde(rename = "SSEDescription")]
    encryption: Encryption,
}

/// A native GSI.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct NativeIndex {
    /// Its name.
    pub index_name: String,
    key_schema: Vec<KeyElement>,
    projection: NativeProjection,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct NativeProjection {
    projection_type: String,
    non_key_attributes: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct KeyElement {
    attribute_name: String,
    key_type: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AttributeDefinition {
    attribute_name: String,
    attribute_type: Scalar,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct StreamSpecification {
    stream_enabled: bool,
    stream_view_type: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct BillingModeSummary {
    billing_mode: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Throughput {
    #[serde(rename = "ReadCapacityUnits", alias = "MaxReadRequestUnits")]
    reads: f64,
    #[serde(rename = "WriteCapacityUnits", alias = "MaxWriteRequestUnits")]
    writes: f64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Encryption {
    #[serde(rename = "KMSMasterKeyArn")]
    key: Option<String>,
}

impl Table {
    fn attributes(&self, schema: &[KeyElement], key_type: &str) -> Vec<KeyAttribute> {
        let define = |element: &KeyElement| {
            let found = self.attribute_definitions.iter().find(|it| it.attribute_name == element.attribute_name)?;
            Some(KeyAttribute { name: found.attribute_name.clone(), kind: found.attribute_type })
        };
        schema.iter().filter(|element| element.key_type == key_type).filter_map(define).collect()
    }

    /// Its key.
    pub fn key(&self) -> KeySchema {
        KeySchema([self.attributes(&self.key_schema, "HASH"), self.attributes(&self.key_schema, "RANGE")].concat())
    }

    /// The partition and sort attributes of one of its native GSIs.
    pub fn index_key(&self, index: &NativeIndex) -> [Vec<KeyAttribute>; 2] {
        ["HASH", "RANGE"].map(|key_type| self.attributes(&index.key_schema, key_type))
    }

    /// What its stream holds, if it has one.
    pub fn stream_view(&self) -> Option<&str> {
        let stream = &self.stream_specification;
        stream.stream_view_type.as_deref().filter(|_| stream.stream_enabled)
    }

    /// Its stream's ARN, if the stream is on and has both images.
    pub fn usable_stream(&self) -> Option<&str> {
        self.latest_stream_arn.as_deref().filter(|_| self.stream_view() == Some("NEW_AND_OLD_IMAGES"))
    }

    /// The most read units and write units that it serves in a second, where that is set.
    pub fn capacity(&self) -> [Option<f64>; 2] {
        let on_demand = self.billing_mode_summary.billing_mode == "PAY_PER_REQUEST";
        let throughput = if on_demand { &self.on_demand_throughput } else { &self.provisioned_throughput };
        [throughput.reads, throughput.writes].map(|units| (units > 0.0).then_some(units))
    }

    /// Its KMS key, unless AWS owns the key.
    pub fn kms_key(&self) -> Option<&str> {
        self.encryption.key.as_deref()
    }
}

impl NativeIndex {
    /// What it projects.
    pub fn projection(&self) -> crate::definition::Projection {
        use crate::definition::Projection;
        match self.projection.projection_type.as_str() {
            "ALL" => Projection::All,
            "INCLUDE" => Projection::Include(self.projection.non_key_attributes.iter().cloned().collect()),
            _ => Projection::KeysOnly,
        }
    }
}
