//! One item: the entries that it should have, whether it has them, and why a rule gave none.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;
use xgsi_core::{Entry, EntryKey, Index, IndexId, Item, Value, catalog::State, diff::Write, printable, totals::Group};
use xgsi_shared::internal::PATIENCE;

use crate::{
    Error,
    aws::Store,
    job::out_of_time,
    maintain::{Comparer, Drift, Target, Verdict},
    refuse,
};

#[derive(Debug, Serialize)]
pub struct Inspection {
    /// Whether the base table has the item.
    pub exists: bool,
    pub indexes: Vec<IndexView>,
}

#[derive(Debug, Serialize)]
pub struct IndexView {
    #[serde(flatten)]
    pub id: IndexId,
    pub state: State,
    pub rules: Vec<RuleView>,
    pub entries: Vec<EntryView>,
}

/// One key that a rule gives, or its reason for giving none.
#[derive(Debug, Serialize)]
pub struct RuleView {
    pub entity: Option<String>,
    pub key: Option<Vec<Value>>,
    pub reason: Option<String>,
}

/// One row that the item should have.
#[derive(Debug, Serialize)]
pub struct EntryView {
    pub key: EntryKey,
    pub violation: Option<String>,
    /// `None` if the stored row is right.
    pub drift: Option<Drift>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adds: Option<ShareView>,
}

/// What an entry adds to its key's totals, beside 1 to the count.
#[derive(Debug, Serialize)]
pub struct ShareView {
    pub bucket: Option<Value>,
    pub sum: BTreeMap<String, String>,
}

fn share_view(index: &Index, entry: &Entry) -> Option<ShareView> {
    let (paths, amounts) = (&index.definition.totals.as_ref()?.sum, entry.share()?.split(' ').skip(1));
    let sum = paths.iter().map(ToString::to_string).zip(amounts.map(str::to_owned)).collect();
    Some(ShareView { bucket: Group::of(index, &entry.key)?.bucket(index), sum })
}

fn rule_views(index: &Index, item: &Item) -> Vec<RuleView> {
    let views = index.definition.rules.iter().flat_map(|rule| {
        rule.keys(item).map(|key| RuleView {
            entity: rule.name.clone(),
            reason: key.as_ref().err().map(ToString::to_string),
            key: key.ok().map(|parts| parts.into_iter().map(|part| part.into_owned()).collect()),
        })
    });
    views.collect()
}

pub struct Inspector {
    pub(super) store: Store,
    pub(super) comparer: Comparer,
}

impl Inspector {
    /// An entry under a key that the item no longer yields cannot be looked up from the item; only verify finds it.
    pub async fn inspect(&self, key: &Item) -> Result<Inspection, Error> {
        let (schema, catalog) = (self.store.base_table().await?.key(), self.store.catalog.refresh().await?);
        let Some(id) = schema.id(key) else {
            let wanted =
                schema.0.iter().map(|attribute| format!("{} ({})", attribute.name, attribute.kind)).join(" and ");
            return refuse(format!("this is not a key of the table, which needs {}", printable(&wanted)));
        };
        let fetched = self.store.control.api.get_many(&self.store.control.base, vec![schema.key(key)], PATIENCE).await;
        fetched.fault.map_or(Ok(()), Err)?;
        let mut indexes = Vec::new();
        for (item, index) in
            fetched.found.iter().cartesian_product(catalog.maintained().map(|live| &*live.index).collect_vec())
        {
            let entries = index.entries(item, &id);
            let targets =
                entries.iter().map(|entry| Target::new(index, item, Write::Put { entry: entry.clone() })).collect_vec();
            let verdicts =
                self.comparer.judge(&targets.iter().collect_vec(), self.store.clock().after(PATIENCE * 8)).await;
            let mut views = Vec::new();
            for (entry, verdict) in entries.iter().zip(verdicts.each) {
                let drift = match verdict {
                    Some(Verdict::Agrees) => None,
                    Some(Verdict::Wrong(drift, _)) => Some(drift),
                    None => return Err(out_of_time(verdicts.failed.into_values().next()).into()),
                };
                views.push(EntryView {
                    key: entry.key.clone(),
                    violation: entry.violation().map(str::to_owned),
                    drift,
                    adds: share_view(index, entry),
                });
            }
            indexes.push(IndexView {
                id: index.id.clone(),
                state: catalog.state(&index.id),
                rules: rule_views(index, item),
                entries: views,
            });
        }
        Ok(Inspection { exists: !fetched.found.is_empty(), indexes })
    }
}
