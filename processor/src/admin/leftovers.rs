//! Derived tables that nothing keeps up: those of a `drop` that was cut short, or of a catalog that was lost.
//! They cost money and hold copies of items, so they are shown; their rows are of unknown age, so none is adopted.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;
use xgsi_core::{
    IndexId,
    catalog::{Blueprint, Catalog, DEFINITIONS, Phase, Settings},
    fault::{Allow, Fault, FaultKind},
    names::{derived_table, generation_named, own_tables},
    rows::Rows,
    table::Table,
};

use super::tables::OwnTables;

#[derive(Debug, Serialize)]
pub struct Leftover {
    #[serde(flatten)]
    pub id: IndexId,
    pub table: String,
    /// Whether a `drop` began on it. If not, the catalog has lost it.
    pub is_half_dropped: bool,
}

impl Leftover {
    /// What it is, with the remedy.
    pub fn describe(&self) -> String {
        let Self { id, table, is_half_dropped } = self;
        let drop = format!("`xgsi drop {} --generation {}`", id.index, id.generation);
        match is_half_dropped {
            true => format!("the drop of table {table} was cut short; {drop} finishes it"),
            false => format!(
                "table {table} is not kept up, since the control table has lost it; \
             `xgsi apply` builds the index anew, and {drop} deletes this table"
            ),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Listed {
    table_names: Vec<String>,
    last_evaluated_table_name: Option<String>,
}

impl OwnTables {
    pub async fn leftovers(&self, catalog: &Catalog) -> Result<Vec<Leftover>, Fault> {
        let leftover = |id: IndexId, is_half_dropped| Leftover {
            table: derived_table(&self.store.control.base, &id.index, id.generation),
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
        let (mut ids, mut after) = (Vec::new(), Some(self.store.control.table.to_string()));
        while let Some(start) = after.filter(|name| name.starts_with(&*self.store.control.table)) {
            let page: Listed =
                self.store.control.api.call("ListTables", &json!({"ExclusiveStartTableName": start})).await?;
            ids.extend(page.table_names.iter().filter_map(|name| generation_named(&self.store.control.base, name)));
            after = page.last_evaluated_table_name;
        }
        Ok(ids.into_iter().unique().collect())
    }

    /// The tables that exist under a generation's names.
    pub async fn of_generation(&self, id: &IndexId) -> Result<Vec<Table>, Fault> {
        let mut tables = Vec::new();
        for name in own_tables(&self.store.control.base, id) {
            tables.extend(self.store.control.api.describe(&name).await.allow(FaultKind::Missing)?);
        }
        Ok(tables)
    }

    /// Whether xgsi made the table of a generation that the catalog lacks, and no `apply` is about to publish it.
    async fn is_orphan(&self, catalog: &Catalog, id: &IndexId) -> Result<bool, Fault> {
        let tables = self.of_generation(id).await?;
        let Some(table) = tables.iter().find(|table| table.table_status == "ACTIVE") else { return Ok(false) };
        let Some(made_for) = self.made_for(table).await? else { return Ok(false) };
        let is_next = catalog.settings.as_ref().is_some_and(|settings| settings.catalog_id == made_for)
            && catalog.indexes.get(&id.index).and_then(|it| it.generations.keys().max()) < Some(&id.generation);
        Ok(!is_next || self.store.control.get::<Blueprint>(DEFINITIONS, &id.to_string()).await?.is_none())
    }

    /// Whether a new generation must pass this number over, since an earlier one's table still has it.
    pub async fn is_leftover(&self, id: &IndexId, settings: &Settings) -> Result<bool, Fault> {
        for table in self.of_generation(id).await?.iter().filter(|table| table.table_status != "CREATING") {
            let is_taken = match self.made_for(table).await? {
                Some(catalog_id) if catalog_id == settings.catalog_id => {
                    let scan = json!({"TableName": table.table_name, "Limit": 1, "ConsistentRead": true});
                    // Nothing is written to a table before it is published, so the rows are looked for first.
                    let has_rows = !self.store.control.api.call::<Rows>("Scan", &scan).await?.items.is_empty();
                    has_rows && self.store.catalog.refresh().await?.generation(id).is_none()
                }
                other => other.is_some(),
            };
            if is_taken {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
