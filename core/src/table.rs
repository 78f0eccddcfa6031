//! A table as `DescribeTable` gives it.

use serde::{Deserialize, de::IgnoredAny};

use crate::{KeySchema, Scalar, definition::Projection, key::KeyAttribute};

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
    warm_throughput: Throughput,
    replicas: Vec<IgnoredAny>,
    global_table_version: String,
    multi_region_consistency: String,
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
    provisioned_throughput: Throughput,
    on_demand_throughput: Throughput,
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
    #[serde(rename = "ReadCapacityUnits", alias = "MaxReadRequestUnits", alias = "ReadUnitsPerSecond")]
    reads: f64,
    #[serde(rename = "WriteCapacityUnits", alias = "MaxWriteRequestUnits", alias = "WriteUnitsPerSecond")]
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

    /// Whether it is paid for by the request, and so grows with its load.
    pub fn is_on_demand(&self) -> bool {
        self.billing_mode_summary.billing_mode == "PAY_PER_REQUEST"
    }

    fn billed<'a>(&self, on_demand: &'a Throughput, provisioned: &'a Throughput) -> &'a Throughput {
        if self.is_on_demand() { on_demand } else { provisioned }
    }

    /// The most read units and write units that it serves in a second, where that is set.
    pub fn capacity(&self) -> [Option<f64>; 2] {
        self.billed(&self.on_demand_throughput, &self.provisioned_throughput).units()
    }

    /// The read units and write units that it can serve in a second without first growing, where that is known.
    pub fn warm_capacity(&self) -> [Option<f64>; 2] {
        self.warm_throughput.units()
    }

    /// The write units a second at which setting these attributes throttles, where any limit is set.
    /// A native GSI that holds one of them is written too, and throttles the table when it cannot keep up.
    pub fn write_capacity_for(&self, attributes: &[String]) -> Option<f64> {
        let written = self.global_secondary_indexes.iter().filter(|index| attributes.iter().any(|it| index.holds(it)));
        let limits = written.map(|it| self.billed(&it.on_demand_throughput, &it.provisioned_throughput).units()[1]);
        limits.chain([self.capacity()[1]]).flatten().min_by(f64::total_cmp)
    }

    /// Whether it is a global table on which the last writer wins, so that a condition sees only this Region.
    pub fn is_eventually_replicated(&self) -> bool {
        // The first version of global tables lists no replicas.
        let is_global = !self.replicas.is_empty() || self.global_table_version == "2017.11.29";
        is_global && self.multi_region_consistency != "STRONG"
    }

    /// Its KMS key, unless AWS owns the key.
    pub fn kms_key(&self) -> Option<&str> {
        self.encryption.key.as_deref()
    }
}

impl Throughput {
    fn units(&self) -> [Option<f64>; 2] {
        [self.reads, self.writes].map(|units| (units > 0.0).then_some(units))
    }
}

impl NativeIndex {
    fn holds(&self, attribute: &str) -> bool {
        self.key_schema.iter().any(|element| element.attribute_name == attribute) || self.projection().holds(attribute)
    }

    /// What it projects.
    pub fn projection(&self) -> Projection {
        match self.projection.projection_type.as_str() {
            "ALL" => Projection::All,
            "INCLUDE" => Projection::Include(self.projection.non_key_attributes.iter().cloned().collect()),
            _ => Projection::KeysOnly,
        }
    }
}
