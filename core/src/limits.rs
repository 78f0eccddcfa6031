//! Every limit in one place: DynamoDB's, and those that xgsi sets itself.

use std::time::Duration;

/// DynamoDB's largest item, attribute names included.
pub const ITEM_BYTES: usize = 409_600;
/// DynamoDB's longest partition key value.
pub const PARTITION_KEY_BYTES: usize = 2048;
/// DynamoDB's longest sort key value.
pub const SORT_KEY_BYTES: usize = 1024;
/// Writes in one `BatchWriteItem`.
pub const BATCH_WRITES: usize = 25;
/// Keys in one `BatchGetItem`.
pub const BATCH_READS: usize = 100;
/// What DynamoDB reads for one page of a `Query` or `Scan`.
pub const PAGE_BYTES: usize = 1 << 20;
/// DynamoDB's longest table name.
pub const TABLE_NAME_BYTES: usize = 255;
/// A stream keeps records for 24 hours. With room for clocks that differ, one this old counts as lost.
pub const RETENTION: Duration = Duration::from_secs(24 * 3600 - 20 * 60);

/// Size of `xgsi.toml`.
pub const FILE_BYTES: usize = 1 << 20;
/// Indexes on one table.
pub const INDEXES: usize = 200;
/// Length of an index or entity name.
pub const NAME_BYTES: usize = 64;
/// Entity rules in one index. An entry keeps one bit for each.
pub const RULES: usize = u128::BITS as usize;
/// Parts in a partition key, and in a sort key.
pub const KEY_PARTS: usize = 8;
/// Length of one template or condition.
pub const EXPRESSION_BYTES: usize = 8192;
/// One index's definition as stored, which must fit in an item.
pub const DEFINITION_BYTES: usize = 256 << 10;
/// Depth of brackets and `NOT` in a condition, and steps in a path.
pub const NESTING: usize = 32;
/// Shards in one index. A query reads every one.
pub const SHARDS: u32 = 256;
/// `max_entries` when the file gives none.
pub const DEFAULT_ENTRIES: usize = 1000;
/// Highest `max_entries`.
pub const ENTRIES: usize = 10_000;
/// Filters in one placeholder.
pub const FILTERS: usize = 16;
/// The longest prefix that `prefixes` makes, in characters.
pub const PREFIX_CHARACTERS: usize = 64;
/// Paths in `sum`. An update of all their bands fits DynamoDB's 4 KB for an expression.
pub const SUMS: usize = 16;
/// Rows over which contending writers spread one key's totals.
pub const SLOTS: u8 = 64;
/// The first sort part of an index with buckets, as it is encoded. `xgsi_sk` holds that much whole.
pub const BUCKETED_PART_BYTES: usize = 900;
/// Actions in one `TransactWriteItems`.
pub const TRANSACTION_ACTIONS: usize = 100;
/// Items that one query reads afresh, and that a client remembers having written.
pub const FRESH_ITEMS: usize = 1000;
/// Levels of brackets in a request's expression. DynamoDB allows one this many operators.
pub const EXPRESSION_NESTING: usize = 300;
/// Partitions that one condition reads, shards apart.
pub const PARTITIONS: usize = 100;
/// What a query will hold to put entries in order whose sort keys differ only past the stored length.
pub const UNSORTED_RUN_BYTES: usize = 256 << 20;
/// Length of a cursor as text: room for the longest keys with every byte escaped.
pub const CURSOR_BYTES: usize = 256 << 10;
