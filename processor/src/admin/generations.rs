//! Switching between generations, and dropping them.

use itertools::Itertools;
use serde_json::json;
use xgsi_core::{
    IndexId, QueryError,
    catalog::{Catalog, DEFINITIONS, INDEXES, Lineage, Phase, State},
    fault::{Allow, FaultKind},
};

use super::tables::OwnTables;
use crate::{Error, aws::Store, refuse};

/// Acts on generations that exist.
#[derive(Clone)]
pub struct Generations {
    pub(super) store: Store,
    pub(super) tables: OwnTables,
}

impl Generations {
    /// An index's generations, or an error that suggests the name that was meant.
    pub fn lineage<'a>(&self, catalog: &'a Catalog, name: &str) -> Result<&'a Lineage, Error> {
        let lineage =
            catalog.indexes.get(name).filter(|it| it.generations.values().any(|it| it.phase != Phase::Dropped));
        lineage.ok_or_else(|| {
            Error::Refused(QueryError::unknown_index(&self.store.control.base, name, catalog).to_string())
        })
    }

    /// The whole generations of one index or of all, which can be verified or scanned again.
    pub async fn ready_generations(&self, name: Option<&str>) -> Result<Vec<IndexId>, Error> {
        let catalog = self.store.catalog.refresh().await?;
        name.map(|name| self.lineage(&catalog, name)).transpose()?;
        let ready =
            catalog.maintained().filter(|live| live.generation.is_repairable()).map(|live| live.index.id.clone());
        match Vec::from_iter(ready.filter(|id| name.is_none_or(|name| id.index == name))) {
            ready if ready.is_empty() => {
                refuse("there is no finished index to work on; see `xgsi status`, and run `xgsi apply`")
            }
            ready => Ok(ready),
        }
    }

    /// Makes readers use this generation. They follow within a quarter of `settle`.
    /// A newer one that a person leaves this way counts as rolled back.
    pub async fn activate(&self, id: &IndexId) -> Result<(), Error> {
        self.switch(id, true).await
    }

    pub(super) async fn switch(&self, id: &IndexId, is_by_hand: bool) -> Result<(), Error> {
        self.lineage(&*self.store.catalog.refresh().await?, &id.index)?;
        let switch = |lineage: Option<Lineage>| {
            let mut lineage = lineage.filter(|lineage| lineage.state(id.generation) == State::Retired)?;
            for (number, generation) in &mut lineage.generations {
                generation.is_rolled_back |= is_by_hand && lineage.active == Some(*number);
                generation.is_rolled_back &= *number > id.generation;
            }
            Some(Lineage { active: Some(id.generation), ..lineage })
        };
        let (name, number) = (&id.index, id.generation);
        match self.store.control.update(INDEXES, name, switch).await?.unwrap_or_default().state(number) {
            State::Active => Ok(()),
            State::Stale => {
                refuse(format!("generation {number} of {name} is stale; run `xgsi verify {name} --repair` first"))
            }
            State::Building => {
                refuse(format!("generation {number} of {name} is still building; `xgsi apply` finishes it"))
            }
            _ => refuse(format!("{name} has no generation {number}; `xgsi status` lists those that it has")),
        }
    }

    /// The generations that a drop would remove: one, or all of the index's.
    pub async fn droppable(&self, name: &str, generation: Option<u32>) -> Result<Vec<IndexId>, Error> {
        let catalog = self.store.catalog.refresh().await?;
        let leftovers = self.tables.leftovers(&catalog).await?.into_iter().filter(|it| it.id.index == name);
        let leftovers = leftovers.map(|leftover| leftover.id.generation).collect_vec();
        let lineage = match self.lineage(&catalog, name) {
            Err(_) if !leftovers.is_empty() => &Lineage::default(),
            found => found?,
        };
        let present =
            lineage.generations.iter().filter(|(_, it)| it.phase != Phase::Dropped).map(|(number, _)| *number);
        let present = present.chain(leftovers).sorted().dedup();
        let chosen = Vec::from_iter(present.filter(|number| generation.is_none_or(|wanted| wanted == *number)));
        match generation {
            Some(number) if chosen.is_empty() => {
                refuse(format!("{name} has no generation {number}; `xgsi status` lists those that it has"))
            }
            Some(number) if lineage.active == generation && lineage.live().count() > 1 => refuse(format!(
                "generation {number} of {name} is being served; `xgsi activate` another first, or drop the whole index"
            )),
            _ => Ok(chosen.into_iter().map(|generation| IndexId { index: name.to_owned(), generation }).collect()),
        }
    }

    /// Stops keeping a generation up, and deletes its tables. A drop that is cut short can be run again.
    pub async fn drop_generation(&self, id: &IndexId) -> Result<(), Error> {
        let (catalog, api) = (self.store.catalog.refresh().await?, &self.store.control.api);
        let mut tables = self.tables.of_generation(id).await?;
        tables.retain(|table| table.table_status != "DELETING");
        for table in &tables {
            let name = &table.table_name;
            if self.tables.made_for(table).await?.is_none() {
                return refuse(format!(
                    "the tags of table {name} do not show that xgsi made it, as after a restore, so xgsi will not touch it; \
                     delete it yourself, and run this again"
                ));
            }
            if table.deletion_protection_enabled {
                return refuse(format!(
                    "table {name} has deletion protection; turn it off first:\n  aws dynamodb update-table --table-name {name} --no-deletion-protection-enabled"
                ));
            }
        }
        if catalog.generation(id).is_some() {
            self.set_phase(id, Phase::Dropping).await?;
        }
        for table in &tables {
            api.run("DeleteTable", &json!({"TableName": table.table_name})).await.allow(FaultKind::Missing)?;
        }
        if catalog.settings.is_none() {
            return Ok(());
        }
        self.store.control.empty(&id.violations_partition()).await?;
        self.store.control.delete(DEFINITIONS, &id.to_string()).await?;
        self.set_phase(id, Phase::Dropped).await
    }

    async fn set_phase(&self, id: &IndexId, phase: Phase) -> Result<(), Error> {
        let change = |lineage: Option<Lineage>| {
            let mut lineage = lineage?;
            lineage.generations.get_mut(&id.generation)?.phase = phase;
            lineage.active.take_if(|active| *active == id.generation);
            Some(lineage)
        };
        self.store.control.update(INDEXES, &id.index, change).await?;
        Ok(self.store.catalog.refresh().await.map(drop)?)
    }
}
