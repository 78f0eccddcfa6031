//! Reads, folds and mends the slots of a totals table.

use serde::de::IgnoredAny;
use xgsi_core::{
    EntryKey, Index,
    catalog::Catalog,
    fault::{Fault, FaultKind},
    rows::Rows,
    totals::{Amounts, Group, Slot, Stamp, Transaction, fold, mend},
};

use crate::aws::Store;

/// A move, a removal, and a look that finds nothing left, with room for one that met a writer.
const FOLD_STEPS: usize = 5;

pub struct TotalsTable<'a> {
    pub store: &'a Store,
    pub index: &'a Index,
}

impl TotalsTable<'_> {
    /// A group's slots, and the read units that they took.
    pub async fn slots(&self, group: &Group) -> Result<(Vec<Slot>, f64), Fault> {
        let table = self.index.totals_table.as_deref().expect("only an index with totals has groups");
        let rows: Rows = self.store.control.api.call("Query", &group.request(self.index, table, None, None)).await?;
        Ok((rows.items.iter().filter_map(Slot::of).collect(), rows.consumed_capacity.units))
    }

    /// Folds what is quiet. Unless it fails, a group without entries is left with no row.
    pub async fn tidy(&self, catalog: &Catalog, group: &Group) -> Result<(), Fault> {
        for _ in 0..FOLD_STEPS {
            let (slots, _) = self.slots(group).await?;
            let quiet_since = self.store.now() - catalog.window();
            let Some(step) = fold(self.index, group, &slots, quiet_since, self.stamp()) else { return Ok(()) };
            self.send(step).await?;
        }
        Err(Fault::new(FaultKind::Throttled, "A fold of totals", "their rows kept changing"))
    }

    /// Adds to slots what they lack. Gives `false` if they have changed since they were read.
    pub async fn mend(&self, group: &Group, slots: &[Slot], lacking: &Amounts) -> Result<bool, Fault> {
        self.send(mend(self.index, group, slots, lacking, self.stamp())).await
    }

    /// Deletes a row that no group can have, as a table from another definition may hold.
    pub async fn discard(&self, key: &EntryKey) -> Result<(), Fault> {
        let request = serde_json::json!({"TableName": self.index.totals_table, "Key": key.to_item()});
        self.store.control.api.run("DeleteItem", &request).await
    }

    fn stamp(&self) -> Stamp {
        Stamp::new(self.store.now(), self.store.clock().random())
    }

    /// One attempt: a stamp must not land twice.
    async fn send(&self, step: Transaction) -> Result<bool, Fault> {
        let (operation, body) = step.request();
        match self.store.control.api.attempt::<IgnoredAny>(operation, body.into()).await {
            Err(fault) if fault.reasons.iter().any(|reason| reason.is_unmet() || reason.is_contended()) => Ok(false),
            sent => sent.map(|_| true),
        }
    }
}
