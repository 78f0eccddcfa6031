//! Makes and deletes xgsi's own tables, and proves by their tags that they are its own.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use serde_json::json;
use xgsi_core::{
    definition::TableSettings,
    fault::{Allow, Fault, FaultKind},
    key::{PK, SK},
    table::Table,
};

use crate::{Error, aws::Store, refuse};

const TABLE_TAG: &str = "xgsi:table";
const CATALOG_TAG: &str = "xgsi:catalog";
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const CREATION_TIME: Duration = Duration::from_secs(600);
/// Tags are eventually consistent, so those of a table that someone has just made are asked for again.
const TAG_ATTEMPTS: usize = 5;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Tags {
    tags: Vec<Tag>,
    next_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Tag {
    key: String,
    value: String,
}

/// The tags that show whose a table is.
pub type Proof<'a> = BTreeMap<&'a str, &'a str>;

fn create_request(name: &str, base: &Table, settings: &TableSettings, proof: &Proof) -> serde_json::Value {
    let tags = settings.tags.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain(proof.clone());
    let mut request = json!({
        "TableName": name,
        "KeySchema": [{"AttributeName": PK, "KeyType": "HASH"}, {"AttributeName": SK, "KeyType": "RANGE"}],
        "AttributeDefinitions": [{"AttributeName": PK, "AttributeType": "S"}, {"AttributeName": SK, "AttributeType": "S"}],
        "BillingMode": if settings.provisioned { "PROVISIONED" } else { "PAY_PER_REQUEST" },
        "DeletionProtectionEnabled": settings.deletion_protection,
        "Tags": Vec::from_iter(tags.map(|(key, value)| json!({"Key": key, "Value": value}))),
    });
    let [section, reads, writes] = match settings.provisioned {
        true => ["ProvisionedThroughput", "ReadCapacityUnits", "WriteCapacityUnits"],
        false => ["OnDemandThroughput", "MaxReadRequestUnits", "MaxWriteRequestUnits"],
    };
    for (field, units) in [(reads, settings.read_units), (writes, settings.write_units)] {
        units.into_iter().for_each(|units| request[section][field] = json!(units));
    }
    for (field, units) in
        [("ReadUnitsPerSecond", settings.warm_read_units), ("WriteUnitsPerSecond", settings.warm_write_units)]
    {
        units.into_iter().for_each(|units| request["WarmThroughput"][field] = json!(units));
    }
    if let Some(key) = base.kms_key() {
        request["SSESpecification"] = json!({"Enabled": true, "SSEType": "KMS", "KMSMasterKeyId": key});
    }
    request
}

/// The control table and the derived tables, as tables.
#[derive(Clone)]
pub struct OwnTables {
    pub(super) store: Store,
}

impl OwnTables {
    /// Makes the table unless xgsi already has, and waits until it is ready.
    pub async fn ensure_table(
        &self,
        name: &str,
        base: &Table,
        settings: &TableSettings,
        proof: &Proof<'_>,
    ) -> Result<Table, Error> {
        let api = &self.store.control.api;
        let mut is_new = false;
        let deadline = self.store.clock().after(CREATION_TIME);
        while !self.store.clock().has_passed(deadline) {
            match api.describe(name).await.allow(FaultKind::Missing)? {
                Some(table) if matches!(table.table_status.as_str(), "ACTIVE" | "UPDATING") => {
                    if !is_new {
                        self.prove_own(&table, proof).await?;
                    }
                    return Ok(table);
                }
                None if !is_new => {
                    let request = create_request(name, base, settings, proof);
                    is_new = api.run("CreateTable", &request).await.allow(FaultKind::Conflict)?.is_some();
                    tokio::time::sleep(POLL_INTERVAL / 50).await;
                }
                _ => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
        refuse(format!("table {name} is still not ready after 10 minutes; run the command again"))
    }

    pub async fn prove_own(&self, table: &Table, proof: &Proof<'_>) -> Result<(), Error> {
        for _ in 0..TAG_ATTEMPTS {
            let tags = self.tags(table).await?;
            if proof.iter().all(|(key, value)| tags.iter().any(|tag| (&*tag.key, &*tag.value) == (key, value))) {
                return Ok(());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        let name = &table.table_name;
        refuse(format!(
            "table {name} exists, but its tags do not show that it is this catalog's own, so xgsi will not touch it; move or delete it yourself"
        ))
    }

    /// The id of the catalog for which xgsi made this derived table, if it made it for this base table at all.
    pub async fn made_for(&self, table: &Table) -> Result<Option<String>, Fault> {
        let tags = self.tags(table).await?;
        let value = |key: &str| tags.iter().find(|tag| tag.key == key).map(|tag| tag.value.clone());
        Ok(value(CATALOG_TAG).filter(|_| value(TABLE_TAG).as_deref() == Some(&self.store.control.base)))
    }

    async fn tags(&self, table: &Table) -> Result<Vec<Tag>, Fault> {
        let (mut tags, mut request) = (Vec::new(), json!({"ResourceArn": table.table_arn}));
        loop {
            let page: Tags = self.store.control.api.call("ListTagsOfResource", &request).await?;
            tags.extend(page.tags);
            match page.next_token {
                Some(token) => request["NextToken"] = json!(token),
                None => return Ok(tags),
            }
        }
    }

    /// The tags of the control table, or with `catalog_id` those of a derived table.
    pub fn proof<'a>(&'a self, catalog_id: Option<&'a str>) -> Proof<'a> {
        [(TABLE_TAG, &*self.store.control.base)].into_iter().chain(catalog_id.map(|id| (CATALOG_TAG, id))).collect()
    }

    /// Makes the control table. It is always on-demand, since the work queue's load comes in bursts.
    pub async fn ensure_control_table(&self, base: &Table, settings: &TableSettings) -> Result<(), Error> {
        let (tags, deletion_protection) = (settings.tags.clone(), settings.deletion_protection);
        let settings = TableSettings { tags, deletion_protection, ..TableSettings::default() };
        self.ensure_table(&self.store.control.table, base, &settings, &self.proof(None)).await.map(drop)
    }
}
