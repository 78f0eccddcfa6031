//! One base table's side of DynamoDB.

use std::{sync::Arc, time::Duration};

use xgsi_core::{
    fault::{Allow, FaultKind},
    table::Table,
    time::Time,
};
use xgsi_shared::internal::{Api, CatalogCache, Clock, Control};

use crate::{Error, refuse};

/// The control table and the cached catalog. Clones share the cache.
#[derive(Clone)]
pub struct Store {
    pub control: Control,
    pub catalog: Arc<CatalogCache>,
}

impl Store {
    pub fn new(dynamo: &Api, table: &str) -> Self {
        let control = Control::new(dynamo.clone(), table);
        Self { catalog: Arc::new(CatalogCache::new(control.clone())), control }
    }

    pub fn clock(&self) -> &dyn Clock {
        &*self.control.api.clock
    }

    pub fn now(&self) -> Time {
        self.clock().now()
    }

    pub async fn sleep_until(&self, time: Time) {
        while self.now() < time {
            tokio::time::sleep(time.since(self.now()).max(Duration::from_millis(1))).await;
        }
    }

    /// The base table, or an error that says what to check.
    pub async fn base_table(&self) -> Result<Table, Error> {
        let name = &self.control.base;
        match self.control.api.describe(name).await.allow(FaultKind::Missing)? {
            Some(table) => Ok(table),
            None => refuse(format!(
                "there is no table {name} here; check its name, the Region (--region) and the account (--profile)"
            )),
        }
    }
}
