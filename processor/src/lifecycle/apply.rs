//! `plan` and `apply`: from a definitions file to published generations and the jobs that build them.

use futures::future::try_join_all;
use itertools::Itertools;
use xgsi_shared::{
    Config, Index, IndexId,
    api::{Allow, FaultKind, Table},
    catalog::{
        Blueprint, Catalog, DEFINITIONS, Generation, INDEXES, Lineage, Phase, SETTINGS, SOURCE, Settings, Source, State,
    },
    definition::{DEFAULT_SETTLE, Features},
    entry::RESERVED,
    names::derived_table,
};

use super::{
    Action, Step,
    estimate::{Estimate, Sample},
    steps::{matching, steps},
};
use crate::{
    Error, Processor,
    heartbeat::Heartbeat,
    job::{Job, Options, Work},
    refuse,
    times::SCHEDULE,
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

impl Processor {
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

    async fn streamed_table(&self) -> Result<Table, Error> {
        let table = self.base_table().await?;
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

    /// Compares the file with the catalog, and tries new definitions on up to `sample_size` items. Writes nothing.
    pub async fn plan(&self, config: &Config, sample_size: usize, options: Options) -> Result<Plan, Error> {
        let (table, catalog) = (self.streamed_table().await?, self.catalog.refresh().await?);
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

    /// Publishes what the file adds or changes, and gives the jobs that must run for every index to be
    /// whole: one scan for all that is new, and any that were left unfinished. It never deletes.
    pub async fn apply(&self, config: &Config, activate: bool, options: Options) -> Result<Vec<Job>, Error> {
        let table = self.streamed_table().await?;
        let settings = self.ensure_catalog(config, &table).await?;
        self.await_features(config).await?;
        let catalog = self.catalog.refresh().await?;
        let publish = async |step: Step| {
            let id = |generation| IndexId { index: step.index.clone(), generation };
            if let Some(generation) = step.generation() {
                self.want(&catalog, &id(generation)).await?;
            }
            match step.action {
                Action::Create | Action::Change { .. } => {
                    self.publish(config, &step.index, &table, &settings).await.map(Some)
                }
                Action::Resume { generation } => Ok(Some(id(generation))),
                Action::Activate { generation } if activate => self.activate(&id(generation)).await.map(|()| None),
                _ => Ok(None),
            }
        };
        let building = try_join_all(steps(config, &catalog, &table.key()).into_iter().map(publish)).await?;
        let mut building = building.into_iter().flatten().sorted().collect_vec();
        if options.on_lambda {
            self.await_lambda().await?;
        }

        let mut groups = Vec::new();
        for job in
            self.jobs().await?.into_iter().filter(|job| job.result.is_none() && matches!(job.work, Work::Build { .. }))
        {
            // A job that also builds a definition which the file no longer has must not activate it.
            let is_wanted = |id: &IndexId| building.contains(id) || catalog.state(id) == State::Dropped;
            if job.indexes.iter().all(is_wanted) && building.extract_if(.., |id| job.indexes.contains(id)).count() > 0 {
                groups.push(job.indexes);
            }
        }
        groups.extend((!building.is_empty()).then_some(building));
        let mut jobs = Vec::new();
        for indexes in groups {
            jobs.push(self.open_job(&table, Work::Build { activate }, indexes, options).await?);
        }
        Ok(jobs)
    }

    /// Keeps the build of any other generation of the index from activating it.
    async fn want(&self, catalog: &Catalog, id: &IndexId) -> Result<(), Error> {
        let change = |lineage: Option<Lineage>| {
            let mut lineage = lineage?;
            lineage.want(id.generation).then_some(lineage)
        };
        if change(catalog.indexes.get(&id.index).cloned()).is_some() {
            self.control.update(INDEXES, &id.index, change).await?;
        }
        Ok(())
    }

    /// Refuses a file that the processors cannot read. One that has just been deployed is given time to say that it can.
    async fn await_features(&self, config: &Config) -> Result<(), Error> {
        let lacking = |features: &Features| {
            config.indexes.iter().find_map(|(name, definition)| Some((name, features.lacking(definition)?)))
        };
        let (began, deadline) = (self.now(), self.clock().after(SCHEDULE * 5 / 4));
        loop {
            let (catalog, heartbeats) = (self.catalog.refresh().await?, self.heartbeats().await?);
            let is_old = |it: &&Heartbeat| it.is_recent(&catalog, self.now()) && lacking(&it.features).is_some();
            let old = heartbeats.iter().filter(is_old).max_by_key(|heartbeat| heartbeat.at);
            let features = old.map(|it| &it.features).or(catalog.source.as_ref().map(|source| &source.features));
            let Some((name, feature)) = features.and_then(lacking) else { return Ok(()) };
            if old.is_some_and(|it| it.at > began) || self.clock().has_passed(deadline) {
                return refuse(format!(
                    "index {name} uses `{feature}`, and the processor has not shown that it can read that; \
                     deploy the function or start `xgsi run` from this release, then run `xgsi apply` again"
                ));
            }
            self.ping(&catalog).await?;
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        }
    }

    /// A Lambda records its queue at its first invocation after the first `apply`, which the schedule brings within a minute.
    async fn await_lambda(&self) -> Result<(), Error> {
        let deadline = self.clock().after(SCHEDULE * 5 / 4);
        while self.queue_url(&*self.catalog.refresh().await?).is_none() && !self.clock().left(deadline).is_zero() {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
        Ok(())
    }

    /// Fails unless every index in the file is whole, as it is after its jobs unless something intervened.
    pub async fn confirm_applied(&self, config: &Config) -> Result<(), Error> {
        let (table, catalog) = (self.base_table().await?, self.catalog.refresh().await?);
        for step in steps(config, &catalog, &table.key()) {
            let name = &step.index;
            match step.action {
                Action::Keep { .. } | Action::Activate { .. } | Action::Unlisted => {}
                Action::Stale { .. } => {
                    return refuse(format!("index {name} is stale; run `xgsi verify {name} --repair`"));
                }
                _ => {
                    return refuse(format!(
                        "index {name} went stale or was dropped while it was built; see `xgsi status`, and run `xgsi apply` again"
                    ));
                }
            }
        }
        Ok(())
    }

    async fn ensure_catalog(&self, config: &Config, table: &Table) -> Result<Settings, Error> {
        // A restored control table has no tags, and shows whose it is by what it holds.
        if self.catalog.refresh().await?.settings.is_none() {
            self.ensure_control_table(table, &config.tables).await?;
        }
        let (catalog_id, now) = (format!("{:016x}", self.clock().random()), self.now());
        let settings = Settings { catalog_id, settle_seconds: config.settle.unwrap_or(DEFAULT_SETTLE).as_secs() };
        let stored = self.control.update(DEFINITIONS, SETTINGS, |old| old.is_none().then(|| settings.clone())).await?;
        let source = Source {
            table_id: table.table_id.clone(),
            key_schema: table.key(),
            stream: table.usable_stream().map(str::to_owned),
            queue: None,
            alive_at: now,
            read_at: now,
            unread_at: None,
            queue_at: now,
            control_id: None,
            features: Features::default(),
        };
        self.control.update(INDEXES, SOURCE, |old| old.is_none().then(|| source.clone())).await?;
        self.check_source().await?;
        Ok(stored.unwrap_or(settings))
    }

    /// Takes the next generation's number, makes its table, and only then tells processors of it.
    /// Two who publish the same definition at once share a generation; others get one each.
    async fn publish(&self, config: &Config, name: &str, table: &Table, settings: &Settings) -> Result<IndexId, Error> {
        let blueprint = Blueprint { definition: config.indexes[name].clone(), key_schema: table.key() };
        loop {
            let catalog = self.catalog.refresh().await?;
            if let Some(live) = matching(&catalog, name, &blueprint.definition, &blueprint.key_schema) {
                return Ok(live.index.id.clone());
            }
            let highest = catalog.indexes.get(name).and_then(|lineage| lineage.generations.keys().max().copied());
            let mut id = IndexId { index: name.to_owned(), generation: highest.unwrap_or(0) + 1 };
            let reserve = |old: Option<Blueprint>| old.is_none().then(|| blueprint.clone());
            while self.is_leftover(&id, settings).await?
                || self.control.update(DEFINITIONS, &id.to_string(), reserve).await?.as_ref() != Some(&blueprint)
            {
                id.generation += 1;
            }
            let derived = derived_table(&self.control.base, name, id.generation);
            let made =
                self.ensure_table(&derived, table, &config.tables, &self.proof(Some(&settings.catalog_id))).await?;
            let add = |lineage: Option<Lineage>| {
                let mut lineage = lineage.unwrap_or_default();
                let generation = Generation {
                    table: derived.clone(),
                    phase: Phase::Building,
                    published_at: self.now(),
                    stale: None,
                    table_id: Some(made.table_id.clone()),
                    is_abandoned: false,
                };
                lineage.generations.entry(id.generation).or_insert(generation);
                let newest = *lineage.generations.keys().max()?;
                lineage.want(newest);
                Some(lineage)
            };
            self.control.update(INDEXES, name, add).await?;
        }
    }
}
