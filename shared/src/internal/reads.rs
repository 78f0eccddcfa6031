//! The DynamoDB reads that several parts of xgsi make.

use std::time::Duration;

use backon::BackoffBuilder;
use serde::Deserialize;
use serde_json::json;
use xgsi_core::{
    Item,
    fault::{Fault, FaultKind},
    rows::{BatchGot, batch_get},
    table::Table,
};

use super::Api;

/// The longest pause between reads that each get some of their keys.
const PROGRESS_PAUSE: Duration = Duration::from_millis(250);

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

impl Fetched {
    /// The items that exist, unless any key could not be read.
    pub fn all(self) -> Result<Vec<Item>, Fault> {
        self.fault.map_or(Ok(self.found), Err)
    }
}

impl Api {
    /// Reads up to 100 distinct keys consistently, and gives up after `patience` without progress.
    pub async fn get_many(&self, table: &str, keys: Vec<Item>, patience: Duration) -> Fetched {
        let mut fetched = Fetched { unread: keys, ..Fetched::default() };
        let (mut deadline, mut pauses) = (self.clock.after(patience), self.backoff().build());
        while !fetched.unread.is_empty() {
            let body = batch_get(table, &fetched.unread);
            let asked = fetched.unread.len();
            let fault = match self.attempt::<BatchGot>("BatchGetItem", body.into()).await {
                Ok(got) => {
                    fetched.unread = got.add_to(&mut fetched.found, &mut fetched.units);
                    if fetched.unread.is_empty() {
                        break;
                    }
                    if fetched.unread.len() < asked {
                        tokio::time::sleep(pauses.next().unwrap_or_default().min(PROGRESS_PAUSE)).await;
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
