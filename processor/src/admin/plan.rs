//! `plan`: what `apply` would do, and what a sample says of it.

use itertools::Itertools;
use xgsi_core::{Config, Index, IndexId, catalog::State, entry::RESERVED, table::Table};

use super::{
    estimate::{Estimate, Sample},
    steps::{Step, steps},
};
use crate::{
    Error,
    aws::Store,
    job::{Options, Work},
    refuse,
};

/// What `apply` would do.
pub struct Plan {
    pub table: Table,
    pub steps: Vec<Step>,
    pub sample: Sample,
    /// One for each step that makes a new generation.
    pub estimates: Vec<Estimate>,
    /// The indexes whose active generation has entries for the sample.
    serving: Vec<String>,
}

impl Plan {
    /// Refuses a definition that the data shows to be a mistake.
    pub fn check(&self, activate: bool) -> Result<(), Error> {
        for Estimate { index, violation_examples, .. } in self.estimates.iter().filter(|it| it.entries == 0) {
            if let Some(example) = violation_examples.first() {
                return refuse(format!(
                    "every sampled item that index {index} takes is a violation ({}); correct the definition",
                    example.reason
                ));
            }
            if activate && self.serving.contains(index) {
                return refuse(format!(
                    "index {index} has entries now, and its new definition gives none for the sample; correct it, \
                     or build it with --no-activate and switch with `xgsi activate`"
                ));
            }
        }
        Ok(())
    }
}

/// The base table, if xgsi can index it.
pub(super) async fn streamed_table(store: &Store) -> Result<Table, Error> {
    let table = store.base_table().await?;
    if let Some(name) = table.key().names().find(|name| RESERVED.contains(name)) {
        return refuse(format!(
            "the table's key attribute {name} has a name that xgsi uses in its entries, so this table cannot be indexed"
        ));
    }
    let update = format!("aws dynamodb update-table --table-name {} --stream-specification", table.table_name);
    let enable = format!("{update} StreamEnabled=true,StreamViewType=NEW_AND_OLD_IMAGES");
    match (table.usable_stream(), table.stream_view()) {
        (Some(_), _) => Ok(table),
        (None, None) => refuse(format!(
            "table {} has no stream, and xgsi never changes a table's settings; turn it on:\n  {enable}",
            table.table_name
        )),
        (None, Some(view)) => refuse(format!(
            "the table's stream is {view}, but xgsi needs NEW_AND_OLD_IMAGES; replace it, which also affects its other readers:\n  {update} StreamEnabled=false\n  {enable}"
        )),
    }
}

/// Looks, and writes nothing.
pub struct Planner {
    pub(super) store: Store,
}

impl Planner {
    /// Compares the file with the catalog, and tries new definitions on up to `sample_size` items. Writes nothing.
    pub async fn plan(&self, config: &Config, sample_size: usize, options: Options) -> Result<Plan, Error> {
        let (table, catalog) = (streamed_table(&self.store).await?, self.store.catalog.refresh().await?);
        if let Some(settle) = config.settle.filter(|settle| catalog.settings.is_some() && *settle != catalog.settle()) {
            let (wanted, fixed) = (settle.as_secs(), catalog.settle().as_secs());
            return refuse(format!(
                "`settle` is {wanted}s in the file, but the first apply fixed it at {fixed}s; write settle = \"{fixed}s\""
            ));
        }
        let steps = steps(config, &catalog, &table.key());
        let new = steps.iter().filter(|step| step.is_new()).collect_vec();
        let reads = options.rates(&table, &Work::Rescan, None).reads;
        let sample = if new.is_empty() { Sample::default() } else { self.sample(&table, sample_size, reads).await? };
        let estimate = |step: &&Step| {
            let id = IndexId { index: step.index.clone(), generation: 1 };
            Estimate::new(&Index::new(&config.table, id, config.indexes[&step.index].clone(), table.key()), &sample)
        };
        let active =
            catalog.maintained().map(|live| &*live.index).filter(|index| catalog.state(&index.id) == State::Active);
        let has_entries = |index: &&Index| Estimate::new(index, &sample).entries > 0;
        let serving = active.filter(has_entries).map(|index| index.id.index.clone()).collect();
        Ok(Plan { estimates: new.iter().map(estimate).collect(), serving, table, steps, sample })
    }
}
