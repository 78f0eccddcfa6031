//! The entries that an item yields. The stream, backfill, recheck, verify and fetch all use [`Index::entries`].
//!
//! They depend on the item and the definition alone, come in order of key with no key twice, and each fits DynamoDB.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize, Serializer, ser::SerializeMap};
use smallvec::SmallVec;

use crate::{
    IndexId, Item, ItemId, KeySchema, Value,
    definition::{Definition, KeyValues, NoKey, Placeholder, Rule},
    json::Text,
    key::{self, PK, SK},
    limits::ITEM_BYTES,
    names::{control_table, derived_table, totals_table},
    totals::Group,
};

/// Holds the whole encoded sort value when `xgsi_sk` cannot.
pub const ORDER: &str = "xgsi_order";
/// Marks an entry that holds only keys, and whose item must be fetched.
pub const FETCH: &str = "xgsi_fetch";
/// Holds the reason in a violation's row.
pub const VIOLATION: &str = "xgsi_violation";
/// Holds what an entry adds to the totals, in an index that has them. Only there is the name reserved.
pub const SHARE: &str = "xgsi_total";
/// Attributes that xgsi adds to entries.
pub const RESERVED: [&str; 5] = [PK, SK, ORDER, FETCH, VIOLATION];

/// Where a row is. A violation is a row like any entry, kept by the same protocol, but in the control table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct EntryKey {
    /// Whether the row is a violation.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub violation: bool,
    /// `xgsi_pk`.
    pub pk: String,
    /// `xgsi_sk`.
    pub sk: String,
}

impl EntryKey {
    /// The key of a row that was read back.
    pub fn of(row: &Item, violation: bool) -> Option<Self> {
        Self::parts(row).map(|(pk, sk)| Self { violation, pk: pk.to_owned(), sk: sk.to_owned() })
    }

    /// A row's `xgsi_pk` and `xgsi_sk`.
    pub fn parts(row: &Item) -> Option<(&str, &str)> {
        row.text(PK).zip(row.text(SK))
    }

    /// The key as DynamoDB takes it.
    pub fn to_item(&self) -> Item {
        Item::from_iter([(PK, self.pk.as_str()), (SK, self.sk.as_str())])
    }
}

/// A definition bound to a table: everything needed to derive entries.
#[derive(Debug)]
pub struct Index {
    /// Its name and generation.
    pub id: IndexId,
    /// Its definition.
    pub definition: Definition,
    /// The base table's key.
    pub key_schema: KeySchema,
    /// The derived table's name.
    pub table: String,
    /// The name of the table that holds its totals, if it has any.
    pub totals_table: Option<String>,
    control_table: String,
    /// The top-level scalars that each rule's key names.
    named: Vec<BTreeSet<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Content {
    /// The projection, and the attributes named by the rules whose bits are set.
    Projected(u128),
    /// Keys only: the projection is too large, or holds one of xgsi's own names.
    Fetch,
    Violation(String),
}

/// A row that should exist. It borrows its attributes from the item, and serializes as DynamoDB JSON.
#[derive(Clone, Debug)]
pub struct Entry<'a> {
    /// Where it belongs.
    pub key: EntryKey,
    /// Its size, to within a few bytes.
    pub size: usize,
    order: Option<String>,
    content: Content,
    share: Option<Arc<str>>,
    index: &'a Index,
    item: &'a Item,
}

impl Index {
    /// Binds a definition to the base table `table`.
    pub fn new(table: &str, id: IndexId, definition: Definition, key_schema: KeySchema) -> Self {
        let named = |rule: &Rule| {
            // Text that is cut into words would otherwise be paid for once for each.
            let paths = rule.placeholders().filter(|it| !it.has_fan()).flat_map(Placeholder::paths);
            paths.filter(|path| path.is_top_level()).map(|path| path.attribute().to_owned()).collect()
        };
        let derived = derived_table(table, &id.index, id.generation);
        Self {
            totals_table: definition.totals.as_ref().map(|_| totals_table(&derived)),
            named: definition.rules.iter().map(named).collect(),
            table: derived,
            control_table: control_table(table),
            id,
            definition,
            key_schema,
        }
    }

    /// Its derived table, and that of its totals if it has any.
    pub fn tables(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.table.as_str()).chain(self.totals_table.as_deref())
    }

    /// The table that holds the row with this key.
    pub fn table_for(&self, key: &EntryKey) -> &str {
        if key.violation { &self.control_table } else { &self.table }
    }

    /// Every row that the item yields, in order of key: its entries, then its violation if it has one.
    pub fn entries<'a>(&'a self, item: &'a Item, id: &ItemId) -> Vec<Entry<'a>> {
        let mut entries = Vec::with_capacity(1);
        let mut violation = None;
        let (shard, most) = (self.shard(id), self.definition.max_entries);
        'rules: for (at, rule) in self.definition.rules.iter().enumerate() {
            for values in rule.keys(item) {
                let key = values.and_then(|values| {
                    encode(&values, rule, shard, id)
                        .ok_or_else(|| NoKey::Violation("a key is not a valid number".into()))
                });
                let key = key.and_then(|key| match self.totals_table.is_some() && Group::of(self, &key.0).is_none() {
                    true => Err(NoKey::Violation("the first sort part is too long for a bucket".into())),
                    false => Ok(key),
                });
                match key {
                    Ok((key, order)) => entries.push(self.row(item, key, order, Content::Projected(1 << at))),
                    Err(NoKey::Violation(reason)) if violation.is_none() => {
                        violation = Some(rule.name.iter().fold(reason, |reason, name| format!("{name}: {reason}")));
                    }
                    Err(_) => {}
                }
                // An item with far too many is given up before they fill the memory.
                if entries.len() > 2 * most && collapse(&mut entries) > most {
                    break 'rules;
                }
            }
        }
        if collapse(&mut entries) > most {
            entries.clear();
            violation = Some(format!("the item has more than {most} entries (max_entries)"));
        }
        if let Some(totals) = self.definition.totals.as_ref().filter(|_| !entries.is_empty()) {
            let (share, unfit) = totals.share(item);
            let share = Arc::<str>::from(share);
            entries.iter_mut().for_each(|entry| entry.share = Some(share.clone()));
            violation = violation.or(unfit);
        }
        if let Some(reason) = violation {
            let (sk, _) = key::sort_key(String::new(), id);
            let key = EntryKey { violation: true, pk: self.id.violations_partition(), sk };
            entries.push(self.row(item, key, None, Content::Violation(reason)));
        }
        measure(&mut entries);
        debug_assert!(entries.is_sorted_by(|one, two| one.key < two.key));
        debug_assert!(entries.iter().all(|entry| entry.size <= ITEM_BYTES));
        entries
    }

    fn row<'a>(&'a self, item: &'a Item, key: EntryKey, order: Option<String>, content: Content) -> Entry<'a> {
        Entry { key, size: 0, order, content, share: None, index: self, item }
    }

    /// Each shard, as its partition keys name it.
    pub(crate) fn shards(&self) -> impl Iterator<Item = Option<u32>> + Clone + use<> {
        let shards = self.definition.shards;
        (0..shards).map(move |shard| (shards > 1).then_some(shard))
    }

    pub(crate) fn shard(&self, id: &ItemId) -> Option<u32> {
        (self.definition.shards > 1).then(|| id.shard(self.definition.shards))
    }

    /// Where the entry with these values of a rule belongs.
    pub(crate) fn key_of(&self, values: &KeyValues, rule: &Rule, id: &ItemId) -> Option<EntryKey> {
        Some(encode(values, rule, self.shard(id), id)?.0)
    }

    /// Each key that one rule gives the item, with its whole sort value if that is long.
    pub(crate) fn keys_by(
        &self,
        rule: &Rule,
        item: &Item,
        id: &ItemId,
    ) -> impl Iterator<Item = (EntryKey, Option<String>)> {
        let shard = self.shard(id);
        rule.keys(item).flatten().filter_map(move |values| encode(&values, rule, shard, id))
    }

    /// Whether an entry by the rules whose bits are set holds the attribute if its item does.
    pub(crate) fn projects(&self, name: &str, rules: u128) -> bool {
        self.definition.projection.holds(name)
            || self.is_base_key(name)
            || self.named.iter().enumerate().any(|(at, named)| rules >> at & 1 == 1 && named.contains(name))
    }

    /// Whether every entry under this partition key holds the attribute if its item does.
    pub fn always_projects(&self, name: &str, partition: &[Value]) -> bool {
        let mut candidates = self.definition.rules.iter().enumerate().filter(|(_, rule)| rule.could_give(partition));
        self.projects(name, u128::MAX) && candidates.all(|(at, _)| self.projects(name, 1 << at))
    }

    fn is_base_key(&self, name: &str) -> bool {
        self.key_schema.names().any(|key| key == name)
    }

    /// What a reader gets for the item's entry at `key`, even if the stored entry holds only keys.
    pub(crate) fn projected(&self, item: &Item, id: &ItemId, key: &EntryKey) -> Option<Item> {
        let yields = |rule: &Rule| self.keys_by(rule, item, id).any(|made| made.0 == *key);
        let matching = self.definition.rules.iter().enumerate().filter(|(_, rule)| yields(rule));
        let rules = matching.map(|(at, _)| 1 << at).reduce(|all: u128, bit| all | bit)?;
        Some(
            item.iter()
                .filter(|(name, _)| self.projects(name, rules))
                .map(|(name, value)| (name, value.clone()))
                .collect(),
        )
    }
}

fn encode(values: &KeyValues, rule: &Rule, shard: Option<u32>, id: &ItemId) -> Option<(EntryKey, Option<String>)> {
    let (partition, sort) = values.split_at(rule.partition.len());
    let pk = key::partition_key(partition.iter().map(AsRef::as_ref), shard)?;
    let (sk, order) = key::sort_key(key::encode_sort(sort.iter().map(AsRef::as_ref), &rule.sort)?, id);
    Some((EntryKey { violation: false, pk, sk }, order))
}

/// Sorts the entries, and makes one of those that share a key. Gives how many are left.
fn collapse(entries: &mut Vec<Entry>) -> usize {
    entries.sort_unstable_by(|left, right| left.key.cmp(&right.key));
    entries.dedup_by(|dropped, kept| {
        let same = dropped.key == kept.key;
        if let (true, Content::Projected(more), Content::Projected(rules)) = (same, &dropped.content, &mut kept.content)
        {
            *rules |= more;
        }
        same
    });
    entries.len()
}

/// Fills in sizes, and cuts down to keys any entry that DynamoDB could not hold.
fn measure(entries: &mut [Entry]) {
    let weigh = |entry: &Entry| {
        entry.attributes().fold((0, false), |(size, clashes), (name, value)| {
            (
                size + name.len() + value.size(),
                clashes || RESERVED.contains(&name) || entry.share.is_some() && name == SHARE,
            )
        })
    };
    // Entries of one rule hold the same attributes, so a large item is walked once, not once for each.
    let mut weighed = SmallVec::<_, 1>::new();
    for entry in entries {
        let known = weighed.iter().find(|(content, _)| *content == entry.content).map(|(_, weight)| *weight);
        let (size, clashes) = known.unwrap_or_else(|| weigh(entry));
        if known.is_none() {
            weighed.push((entry.content.clone(), (size, clashes)));
        }
        let own_size =
            |entry: &Entry| entry.own_attributes().map(|(name, text)| name.len() + text.len()).sum::<usize>();
        entry.size = size + own_size(entry);
        if clashes || entry.size > ITEM_BYTES {
            entry.content = Content::Fetch;
            entry.size = weigh(entry).0 + own_size(entry);
        }
    }
}

impl<'a> Entry<'a> {
    /// The attributes that it takes from the item.
    pub fn attributes(&self) -> impl Iterator<Item = (&'a str, &'a Value)> {
        self.item.iter().filter(|(name, _)| match self.content {
            Content::Projected(rules) => self.index.projects(name, rules),
            Content::Fetch | Content::Violation(_) => self.index.is_base_key(name),
        })
    }

    fn own_attributes(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let marker = match &self.content {
            Content::Projected(_) => None,
            Content::Fetch => Some((FETCH, "base")),
            Content::Violation(reason) => Some((VIOLATION, reason.as_str())),
        };
        let order = self.order.as_deref().map(|order| (ORDER, order));
        [(PK, self.key.pk.as_str()), (SK, self.key.sk.as_str())]
            .into_iter()
            .chain(order)
            .chain(marker)
            .chain(self.share().map(|share| (SHARE, share)))
    }

    /// What it adds to the totals: 1, and then each summand.
    pub fn share(&self) -> Option<&str> {
        self.share.as_deref()
    }

    /// The row as it is stored.
    pub fn to_row(&self) -> Item {
        let own = self.own_attributes().map(|(name, text)| (name, Value::from(text)));
        own.chain(self.attributes().map(|(name, value)| (name, value.clone()))).collect()
    }

    /// The item that yields it.
    pub fn item(&self) -> &'a Item {
        self.item
    }

    /// The reason, if this row is a violation.
    pub fn violation(&self) -> Option<&str> {
        if let Content::Violation(reason) = &self.content { Some(reason) } else { None }
    }

    /// Whether a stored row is exactly this entry.
    pub fn matches(&self, row: &Item) -> bool {
        let is_own = |name: &str| self.own_attributes().any(|(own, _)| own == name);
        self.own_attributes().all(|(name, text)| row.text(name) == Some(text))
            && self.attributes().eq(row.iter().filter(|(name, _)| !is_own(name)))
    }

    /// Whether two entries with one key hold the same.
    pub(crate) fn holds_same_as(&self, other: &Entry) -> bool {
        self.own_attributes().eq(other.own_attributes()) && self.attributes().eq(other.attributes())
    }

    /// The rules that made it, unless it is a marker or a violation.
    pub(crate) fn rules(&self) -> Option<u128> {
        if let Content::Projected(rules) = self.content { Some(rules) } else { None }
    }
}

impl Serialize for Entry<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        self.own_attributes().try_for_each(|(name, text)| map.serialize_entry(name, &Text::S(text)))?;
        self.attributes().try_for_each(|(name, value)| map.serialize_entry(name, value))?;
        map.end()
    }
}

#[cfg(test)]
mod tests;
