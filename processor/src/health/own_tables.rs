//! Notices that one of xgsi's own tables was lost. A table that is made again or restored has a new id.

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use xgsi_core::{
    catalog::{Catalog, Cause, Generation, INDEXES, Lineage, Live, Source},
    control::Body,
    fault::{Allow, Fault, FaultKind},
    time::Time,
};

use super::losses::Losses;
use crate::aws::log_fault;

/// The control table's partition, and its one row, that tells of records that met no catalog.
const DROPPED: [&str; 2] = ["violation#dropped", "records"];

#[derive(Serialize, Deserialize)]
struct Dropped {
    /// When the catalog was found missing.
    at: Time,
}

impl Body for Dropped {}

impl Losses {
    /// Records must be let go while there is no catalog, as before the first `apply`. If the control table was only
    /// emptied, and its rows are put back, this is what tells of them.
    pub async fn record_drop(&self, catalog: &Catalog) -> Result<(), Fault> {
        let dropped = Dropped { at: catalog.read_at };
        self.store.control.put(DROPPED[0], DROPPED[1], &dropped).await.allow(FaultKind::Missing).map(drop)
    }

    pub async fn check_own_tables(&self, catalog: &Catalog, source: &Source) -> Result<(), Fault> {
        // Deliveries that the catalog has forgotten would look like waiting records. The repair covers them.
        let restore = |source: &mut Source| {
            (source.read_at, source.restored_at) = (source.read_at.max(self.store.now()), Some(self.store.now()));
        };
        if let Some(row) = self.store.control.get::<Dropped>(DROPPED[0], DROPPED[1]).await? {
            let existed = |generation: &Generation| generation.published_at + catalog.longest_window() < row.body.at;
            self.mark_where(Cause::ControlReplaced, |_, generation| existed(generation)).await?;
            self.change_source(|source| source.read_at = source.read_at.max(row.body.at)).await?;
            self.store.control.delete_unchanged(DROPPED[0], DROPPED[1], &row.revision).await?;
        }
        if let Some(id) = self.table_id(&self.store.control.table).await? {
            let record = |source: &mut Source| source.control_id = Some(id.clone());
            match &source.control_id {
                Some(known) if *known == id => {}
                Some(_) => {
                    self.lose(Cause::ControlReplaced, restore).await?;
                    self.change_source(record).await?;
                }
                None => self.change_source(record).await?,
            }
        }
        try_join_all(catalog.live.values().map(|live| self.check_derived(live))).await.map(drop)
    }

    async fn check_derived(&self, Live { index, generation }: &Live) -> Result<(), Fault> {
        let ids: Option<Vec<_>> =
            try_join_all(index.tables().map(|name| self.table_id(name))).await?.into_iter().collect();
        let is_gone = ids.iter().flatten().any(|id| id == Generation::NO_TABLE);
        let id = ids.map(|ids| if is_gone { Generation::NO_TABLE.to_owned() } else { ids.join(" ") });
        if id.is_none() || id == generation.table_id {
            return Ok(());
        }
        if generation.table_id.is_none() && id.as_deref() != Some(Generation::NO_TABLE) {
            let record = |lineage: Option<Lineage>| {
                let mut lineage = lineage?;
                lineage.generations.get_mut(&index.id.generation)?.table_id.get_or_insert(id.clone()?);
                Some(lineage)
            };
            return self.store.control.update(INDEXES, &index.id.index, record).await.map(drop);
        }
        let is_replaced = |other: &_, generation: &mut Generation| {
            let is_replaced = *other == index.id && std::mem::replace(&mut generation.table_id, id.clone()) != id;
            generation.are_totals_doubted |= is_replaced && index.totals_table.is_some();
            is_replaced
        };
        self.mark_where(Cause::DerivedReplaced, is_replaced).await
    }

    /// `None` if these credentials may not ask, which stops no other check.
    async fn table_id(&self, name: &str) -> Result<Option<String>, Fault> {
        let described = self.store.control.api.describe(name).await.allow(FaultKind::Missing);
        let table = described.inspect_err(|fault| log_fault("check a table", fault)).allow(FaultKind::Denied)?;
        Ok(table.map(|table| table.map_or(Generation::NO_TABLE.to_owned(), |table| table.table_id)))
    }
}
