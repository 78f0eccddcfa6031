//! How far a reader of one shard has come. DynamoDB never says that a shard has no more records.

use std::time::Duration;

use xgsi_core::time::Time;

use crate::aws::Record;

/// Empty pages in a row before they count as evidence.
const EMPTY_PAGES: usize = 3;
/// How much of a shard one empty page is taken to have passed over, at most.
const EMPTY_PAGE_SPAN: Duration = Duration::from_secs(300);

/// The evidence of a shard's pages.
#[derive(Default)]
pub struct Tail {
    /// No record from before this is left to read.
    pub through: Time,
    /// When each of the last empty pages in a row was asked for.
    empty_pages: Vec<Time>,
}

impl Tail {
    pub fn new(through: Time) -> Self {
        Self { through, empty_pages: Vec::new() }
    }

    /// Takes in a page, which was asked for at `asked_at`. Tells whether the reader has reached the shard's end.
    pub fn saw(&mut self, records: &[Record], asked_at: Time) -> bool {
        if !records.is_empty() {
            self.empty_pages.clear();
            self.through =
                self.through.max(records.iter().rev().find_map(|it| it.at).unwrap_or_default().min(asked_at));
            return false;
        }
        self.empty_pages.push(asked_at);
        if self.empty_pages.len() < EMPTY_PAGES {
            return false;
        }
        let quiet_since = self.empty_pages.remove(0);
        self.through = self.through.max(quiet_since.min(self.through + EMPTY_PAGE_SPAN));
        self.through >= quiet_since
    }
}
