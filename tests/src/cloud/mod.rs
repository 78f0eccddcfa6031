//! DynamoDB, its stream and SQS as plain data. They enforce AWS's limits and count its bill, and
//! understand just the requests that xgsi makes. Time and faults come from the caller.

mod calls;
pub mod queue;
pub mod server;
pub mod stream;
pub mod table;
mod totals;
pub mod transactions;

use std::collections::BTreeMap;

use xgsi_core::{Item, time::Time};

use self::{queue::Queue, stream::Stream, table::Table, transactions::Contention};

/// The base table, keyed by the strings `PK` and `SK`.
pub const BASE: &str = "App";
pub const CONTROL: &str = "App.xgsi";
pub const QUEUE_URL: &str = "http://127.0.0.1/000000000000/work";
pub const DEAD_LETTER_URL: &str = "http://127.0.0.1/000000000000/dead";

/// An answer's body, or an error code.
pub type Answer = Result<String, &'static str>;

/// Decides, for each member of a batch on the named table or queue, whether it is left undone.
pub type Skip<'a> = &'a mut dyn FnMut(&str) -> bool;

pub struct Cloud {
    pub tables: BTreeMap<String, Table>,
    pub stream: Stream,
    pub queue: Queue,
    pub dead_letters: Queue,
    /// Requests that broke one of AWS's limits, or left totals apart from their entries. xgsi must never send one.
    pub breaches: Vec<String>,
    pub contention: Contention,
    /// Whether totals are compared with entries after each write, which only the oracle's indexes allow.
    pub checks_totals: bool,
    /// What the answer to the last request held beside its error code.
    pub error_body: serde_json::Value,
    tables_made: u64,
}

impl Default for Cloud {
    fn default() -> Self {
        let tables = [(BASE.to_owned(), Table::new(BASE, ["PK", "SK"]))].into();
        Self {
            tables,
            stream: Stream::new(1),
            queue: Queue::default(),
            dead_letters: Queue::default(),
            breaches: Vec::new(),
            contention: Contention::default(),
            checks_totals: false,
            error_body: serde_json::Value::Null,
            tables_made: 0,
        }
    }
}

impl Cloud {
    pub fn table(&mut self, name: &str) -> &mut Table {
        self.tables.get_mut(name).unwrap_or_else(|| panic!("no table {name}"))
    }

    /// Makes a table from a copy, in place of any of that name. As on AWS, it has a new id.
    pub fn restore(&mut self, name: &str, copy: Table) {
        self.tables_made += 1;
        self.tables.insert(name.to_owned(), Table { id: self.tables_made.to_string(), is_restored: true, ..copy });
    }

    /// Makes an empty table with xgsi's key.
    pub fn create(&mut self, name: &str, tags: serde_json::Value) {
        self.restore(name, Table { tags, ..Table::new("", ["xgsi_pk", "xgsi_sk"]) });
        self.table(name).is_restored = false;
    }

    /// The application's put or delete, which the stream records if it changes anything.
    pub fn change(&mut self, key: &Item, new: Option<Item>, now: Time) {
        let old = self.table(BASE).write(key, new.clone());
        if old != new {
            let key = self.tables[BASE].key_of(key);
            self.stream.append(&key, old, new, now);
        }
    }

    /// When each message in the control table's queue falls due.
    pub fn queued_rows(&self) -> Vec<Time> {
        let rows = self.tables.get(CONTROL).into_iter().flat_map(|control| control.rows.values());
        let rows = rows.filter(|row| row.text("xgsi_pk").is_some_and(|lane| lane.starts_with("queue")));
        rows.filter_map(|row| row.text("xgsi_sk")?.split('#').next()?.parse().ok().map(Time)).collect()
    }
}
