//! Derived tables that nothing keeps up: those of a `drop` that was cut short, or of a catalog that was lost.
//! They cost money and hold copies of items, so they are shown; their rows are of unknown age, so none is adopted.

use serde::{Deserialize, Serialize};
use serde_json::json;
use xgsi_shared::{
    IndexId,
    api::{Allow, Fault, FaultKind, Rows},
    catalog::{Blueprint, Catalog, DEFINITIONS, Phase, Settings},
    names::{derived_table, generation_named},
};

use crate::Processor;

#[derive(Debug, Serialize)]
pub struct Leftover {
    #[serde(flatten)]
    pub id: IndexId,
    pub table: String,
    /// Whether a `drop` began on it. If not, the catalog has lost it.
    pub is_half_dropped: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Listed {
    table_names: Vec<String>,
    last_evaluated_table_name: Option<String>,
}

impl Processor {
    pub(super) async fn leftovers(&self, catalog: &Catalog) -> Result<Vec<Leftover>, Fault> {
        let leftover = |id: IndexId, is_half_dropped| Leftover {
            table: derived_table(&self.control.base, &id.index, id.generation),
            id,
            is_half_dropped,
        };
        let mut leftovers = Vec::new();
        for (index, lineage) in &catalog.indexes {
            let dropping = lineage.generations.iter().filter(|(_, it)| it.phase == Phase::Dropping);
            leftovers
                .extend(dropping.map(|(&generation, _)| leftover(IndexId { index: index.clone(), generation }, true)));
        }
        for id in self.named_tables().await.allow(FaultKind::Denied)?.unwrap_or_default() {
            if catalog.generation(&id).is_none_or(|it| it.phase == Phase::Dropped)
                && self.is_orphan(catalog, &id).await?
            {
                leftovers.push(leftover(id, false));
            }
        }
        Ok(leftovers)
    }

    /// The generations that tables are named for.
    async fn named_tables(&self) -> Result<Vec<IndexId>, Fault> {
        let (mut ids, mut after) = (Vec::new(), Some(self.control.table.to_string()));
        while let Some(start) = after.filter(|name| name.starts_with(&*self.control.table)) {
            let page: Listed = self.control.api.call("ListTables", &json!({"ExclusiveStartTableName": start})).await?;
            ids.extend(page.table_names.iter().filter_map(|name| generation_named(&self.control.base, name)));
            after = page.last_evaluated_table_name;
        }
        Ok(ids)
    }

    /// Whether xgsi made the table of a generation that the catalog lacks, and no `apply` is about to publish it.
    async fn is_orphan(&self, catalog: &Catalog, id: &IndexId) -> Result<bool, Fault> {
        let name = derived_table(&self.control.base, &id.index, id.generation);
        let table = self.control.api.describe(&name).await.allow(FaultKind::Missing)?;
        let Some(table) = table.filter(|table| table.table_status == "ACTIVE") else { return Ok(false) };
        let Some(made_for) = self.made_for(&table).await? else { return Ok(false) };
        let is_next = catalog.settings.as_ref().is_some_and(|settings| settings.catalog_id == made_for)
            && catalog.indexes.get(&id.index).and_then(|it| it.generations.keys().max()) < Some(&id.generation);
        Ok(!is_next || self.control.get::<Blueprint>(DEFINITIONS, &id.to_string()).await?.is_none())
    }

    /// Whether a new generation must pass this number over, since an earlier one's table still has it.
    pub(super) async fn is_leftover(&self, id: &IndexId, settings: &Settings) -> Result<bool, Fault> {
        let (api, name) = (&self.control.api, derived_table(&self.control.base, &id.index, id.generation));
        let table = api.describe(&name).await.allow(FaultKind::Missing)?;
        let Some(table) = table.filter(|table| table.table_status != "CREATING") else { return Ok(false) };
        match self.made_for(&table).await? {
            Some(catalog_id) if catalog_id == settings.catalog_id => {
                let scan = json!({"TableName": name, "Limit": 1, "ConsistentRead": true});
                // Nothing is written to a table before it is published, so the rows are looked for first.
                let has_rows = !api.call::<Rows>("Scan", &scan).await?.items.is_empty();
                Ok(has_rows && self.catalog.refresh().await?.generation(id).is_none())
            }
            other => Ok(other.is_some()),
        }
    }
}
