//! Lays the entries of items that were read just now over the stored ones, which may lag.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use itertools::Itertools;

use super::{
    QueryError, Request, invalid,
    machine::Asker,
    merge::{Merge, Row},
    plan::Plan,
    span::Position,
};
use crate::{
    Item, ItemId,
    limits::{BATCH_READS, FRESH_ITEMS},
};

/// Reads base items consistently. One that does not exist is left out.
pub(super) async fn read_items(asker: &Asker, plan: &Plan<'_>, keys: BTreeMap<ItemId, Item>) -> BTreeMap<ItemId, Item> {
    let keys = keys.into_values().collect_vec();
    let answers = asker.ask(keys.chunks(BATCH_READS).map(|keys| Request::Get(keys.to_vec())).collect()).await;
    let items = answers.into_iter().flat_map(|answer| answer.items);
    items.filter_map(|item| Some((plan.index.key_schema.id(&item)?, item))).collect()
}

pub(super) struct Overlay<'a> {
    plan: &'a Plan<'a>,
    stored: Merge<'a>,
    /// The next stored row, once it has been looked at.
    peeked: Option<Row>,
    /// The items whose stored rows do not count.
    replaced: BTreeSet<ItemId>,
    /// What counts for them, in order.
    fresh: VecDeque<Row>,
}

/// The rows that the plan would read for an item, if the index had caught up with it.
fn rows_of(plan: &Plan, id: &ItemId, item: &Item) -> Vec<Row> {
    let (entries, shard) = (plan.index.entries(item, id), plan.index.shard(id));
    let partitions = plan.terms.iter().map(|term| term.keys_in(shard).collect_vec()).collect_vec();
    let read =
        entries.iter().filter(|entry| !entry.key.violation && partitions.iter().flatten().contains(&entry.key.pk));
    let mut rows = Vec::new();
    for same in read.into_group_map_by(|entry| &entry.key.sk).into_values() {
        let holding = partitions.iter().positions(|all| all.iter().all(|pk| same.iter().any(|it| it.key.pk == *pk)));
        let mut item = same[0].to_row();
        same[1..].iter().for_each(|other| item.fill_from(&other.to_row()));
        let position = Position::take(&mut item);
        let terms = plan.wanting(holding.fold(0, |bits, at| bits | 1 << at), &position);
        rows.extend((terms != 0).then_some(Row { position, item, terms }));
    }
    rows
}

impl<'a> Overlay<'a> {
    pub async fn new(asker: &'a Asker, plan: &'a Plan<'a>, keys: &[Item]) -> Result<Self, QueryError> {
        if keys.len() > FRESH_ITEMS {
            return invalid(format!("a query reads at most {FRESH_ITEMS} fresh items"));
        }
        let schema = &plan.index.key_schema;
        let Some(keys) =
            keys.iter().map(|key| Some((schema.id(key)?, schema.key(key)))).collect::<Option<BTreeMap<_, _>>>()
        else {
            return invalid(format!(
                "a fresh key is not a key of the table, which has {}",
                schema.names().join(" and ")
            ));
        };
        let replaced = keys.keys().cloned().collect();
        let items = read_items(asker, plan, keys).await;
        let mut fresh = items.iter().flat_map(|(id, item)| rows_of(plan, id, item)).collect_vec();
        fresh.sort_by_cached_key(|row| row.position.exact().into_owned());
        if plan.descending {
            fresh.reverse();
        }
        Ok(Self { plan, stored: Merge::new(asker, plan), peeked: None, replaced, fresh: fresh.into() })
    }

    /// Whether there is certainly nothing more.
    pub fn is_finished(&self) -> bool {
        self.peeked.is_none() && self.fresh.is_empty() && self.stored.is_finished()
    }

    /// Whether the next row needs a request.
    pub fn must_read(&self) -> bool {
        self.peeked.is_none() && self.stored.must_read()
    }

    /// As [`Merge::next`].
    pub async fn next(&mut self, wanted: Option<usize>) -> Result<Option<Row>, QueryError> {
        if self.replaced.is_empty() {
            return self.stored.next(wanted).await;
        }
        let wanted = wanted.map(|wanted| wanted.saturating_add(self.replaced.len().min(wanted)));
        while self.peeked.is_none()
            && let Some(row) = self.stored.next(wanted).await?
        {
            let is_replaced = self.plan.index.key_schema.id(&row.item).is_some_and(|id| self.replaced.contains(&id));
            self.peeked = (!is_replaced).then_some(row);
        }
        let comes_first = |fresh: &mut Row| {
            self.peeked
                .as_ref()
                .is_none_or(|stored| self.plan.precedes(&fresh.position.exact(), &stored.position.exact()))
        };
        Ok(self.fresh.pop_front_if(comes_first).or_else(|| self.peeked.take()))
    }
}
