//! `plan`: what `apply` would do, and what a sample says of it.

use itertools::Itertools;
use xgsi_core::{
    Config, Index, IndexId, catalog::State, definition::DEFAULT_SETTLE, entry::RESERVED, fault::Fault, table::Table,
};

use super::{
    bill::{Bill, Usage},
    estimate::{Estimate, Sample, key_changes},
    steps::{Action, Step, changed_settings, steps},
    traffic::Traffic,
};
use crate::{
    Error,
    aws::{Store, Streams},
    job::{Options, Work},
    refuse,
};

/// What `apply` would do.
pub struct Plan {
    pub table: Table,
    pub steps: Vec<Step>,
    /// What changes in the settings that all indexes share.
    pub settings: Vec<String>,
    pub sample: Sample,
    /// One for each step that makes a new generation.
    pub estimates: Vec<Estimate>,
    /// The indexes whose active generation has entries for the sample.
    serving: Vec<String>,
}

impl Plan {
    /// Whether `apply` would change anything.
    pub fn has_work(&self) -> bool {
        let is_work =
            |step: &Step| step.is_new() || matches!(step.action, Action::Resume { .. } | Action::Activate { .. });
        !self.settings.is_empty() || self.steps.iter().any(is_work)
    }

    /// What the function and all of the file's indexes would cost in a month, by the sample.
    pub fn bill(&self, config: &Config, traffic: &Traffic) -> Bill {
        let indexes = config.indexes.keys().map(|name| trial_index(config, name, &self.table)).collect_vec();
        Usage::forecast(&indexes, &self.sample, traffic, config.settle.unwrap_or(DEFAULT_SETTLE) / 4).bill()
    }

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

fn trial_index(config: &Config, name: &str, table: &Table) -> Index {
    let id = IndexId { index: name.to_owned(), generation: 1 };
    Index::new(&config.table, id, config.indexes[name].clone(), table.key())
}

/// Looks, and writes nothing.
pub struct Planner {
    pub(super) store: Store,
    pub(super) streams: Streams,
}

impl Planner {
    /// How busy the table is, by a sample of its stream.
    pub async fn traffic(&self, table: &Table) -> Result<Traffic, Fault> {
        Traffic::sample(&self.streams, table.usable_stream().unwrap_or_default(), self.store.clock()).await
    }

    /// Compares the file with the catalog, and tries new definitions on up to `sample_size` items. Writes nothing.
    pub async fn plan(&self, config: &Config, sample_size: usize, options: Options) -> Result<Plan, Error> {
        let (table, catalog) = (streamed_table(&self.store).await?, self.store.catalog.refresh().await?);
        let steps = steps(config, &catalog, &table.key());
        let new = steps.iter().filter(|step| step.is_new()).collect_vec();
        let reads = options.rates(&table, &Work::Rescan, None).reads;
        let sample = if new.is_empty() { Sample::default() } else { self.sample(&table, sample_size, reads).await? };
        let estimate = |step: &&Step| {
            let index = trial_index(config, &step.index, &table);
            let key_changes = catalog.current(&step.index).map(|old| key_changes(&old.index, &index, &sample.items));
            Estimate { key_changes: key_changes.unwrap_or_default(), ..Estimate::new(&index, &sample) }
        };
        let active =
            catalog.maintained().map(|live| &*live.index).filter(|index| catalog.state(&index.id) == State::Active);
        let has_entries = |index: &&Index| Estimate::new(index, &sample).entries > 0;
        let serving = active.filter(has_entries).map(|index| index.id.index.clone()).collect();
        let settings = catalog.settings.iter().flat_map(|settings| changed_settings(config, settings)).collect();
        Ok(Plan { settings, estimates: new.iter().map(estimate).collect(), serving, table, steps, sample })
    }
}
