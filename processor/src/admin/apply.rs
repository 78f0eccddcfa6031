//! `apply`: from a definitions file to published generations and the jobs that build them.

use std::rc::Rc;

use futures::future::try_join_all;
use itertools::Itertools;
use xgsi_core::{
    Config, IndexId,
    catalog::{
        Blueprint, Catalog, Cause, DEFINITIONS, Generation, INDEXES, Lineage, Phase, SETTINGS, SOURCE, Settings,
        Source, State, Watermark,
    },
    definition::{DEFAULT_SETTLE, Features},
    fault::Fault,
    names::own_tables,
    table::Table,
};

use super::{
    generations::Generations,
    plan::streamed_table,
    steps::{Action, Step, matching, steps},
    tables::OwnTables,
};
use crate::{
    Error,
    aws::Store,
    health::{Heartbeat, Losses, heartbeats},
    job::{Job, Jobs, Options, Work},
    queue::Queue,
    refuse,
    times::SCHEDULE,
};

/// Brings the catalog in line with a file.
pub struct Publisher {
    pub(super) store: Store,
    pub(super) queue: Queue,
    pub(super) losses: Losses,
    pub(super) jobs: Rc<Jobs>,
    pub(super) tables: OwnTables,
    pub(super) generations: Generations,
}

impl Publisher {
    /// Publishes what the file adds or changes, and gives the jobs that must run for every index to be
    /// whole: one scan for all that is new, and any that were left unfinished. It never deletes.
    pub async fn apply(&self, config: &Config, activate: bool, options: Options) -> Result<Vec<Job>, Error> {
        let table = streamed_table(&self.store).await?;
        let settings = self.ensure_catalog(config, &table).await?;
        let new_settle = config.settle.filter(|settle| settle.as_secs() != settings.settle_seconds);
        self.await_features(config, new_settle.is_some()).await?;
        if let Some(settle) = new_settle {
            let change = |old: Option<Settings>| Some(old?.with_settle(settle, self.store.now()));
            self.store.control.update(DEFINITIONS, SETTINGS, change).await?;
        }
        let catalog = self.store.catalog.refresh().await?;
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
                Action::Activate { generation } if activate => {
                    self.generations.switch(&id(generation), false).await.map(|()| None)
                }
                _ => Ok(None),
            }
        };
        let building = try_join_all(steps(config, &catalog, &table.key()).into_iter().map(publish)).await?;
        let building = building.into_iter().flatten().sorted().collect_vec();
        if options.on_lambda {
            self.await_lambda().await?;
        }

        let mut jobs = Vec::new();
        for indexes in self.group_into_scans(&catalog, building).await? {
            jobs.push(self.jobs.open(&table, Work::Build { activate }, indexes, options).await?);
        }
        Ok(jobs)
    }

    /// Generations that an unfinished job covers stay with it, and the rest share one new scan.
    async fn group_into_scans(
        &self,
        catalog: &Catalog,
        mut building: Vec<IndexId>,
    ) -> Result<Vec<Vec<IndexId>>, Fault> {
        let mut groups = Vec::new();
        for job in self
            .jobs
            .list()
            .await?
            .into_iter()
            .filter(|job| job.result.is_none() && matches!(job.work, Work::Build { .. }))
        {
            // A job that also builds a definition which the file no longer has must not activate it.
            let is_wanted = |id: &IndexId| building.contains(id) || catalog.state(id) == State::Dropped;
            if job.indexes.iter().all(is_wanted) && building.extract_if(.., |id| job.indexes.contains(id)).count() > 0 {
                groups.push(job.indexes);
            }
        }
        groups.extend((!building.is_empty()).then_some(building));
        Ok(groups)
    }

    /// Keeps the build of any other generation of the index from activating it.
    async fn want(&self, catalog: &Catalog, id: &IndexId) -> Result<(), Error> {
        let change = |lineage: Option<Lineage>| {
            let mut lineage = lineage?;
            lineage.want(id.generation).then_some(lineage)
        };
        if change(catalog.indexes.get(&id.index).cloned()).is_some() {
            self.store.control.update(INDEXES, &id.index, change).await?;
        }
        Ok(())
    }

    /// Refuses a file that the processors cannot read. One that has just been deployed is given time to say that it can.
    async fn await_features(&self, config: &Config, changes_settle: bool) -> Result<(), Error> {
        let lacking = |features: &Features| {
            let of_index = |(name, definition)| Some((format!("index {name}"), features.lacking(definition)?));
            let lacks_settle = changes_settle && !features.has(Features::CHANGING_SETTLE);
            config
                .indexes
                .iter()
                .find_map(of_index)
                .or(lacks_settle.then(|| ("the file".into(), Features::CHANGING_SETTLE)))
        };
        let (began, deadline) = (self.store.now(), self.store.clock().after(SCHEDULE * 5 / 4));
        loop {
            let (catalog, heartbeats) = (self.store.catalog.refresh().await?, heartbeats(&self.store.control).await?);
            let is_old = |it: &&Heartbeat| {
                it.at + catalog.longest_window() * 2 > self.store.now() && lacking(&it.features).is_some()
            };
            let old = heartbeats.iter().filter(is_old).max_by_key(|heartbeat| heartbeat.at);
            let features = old.map(|it| &it.features).or(catalog.source.as_ref().map(|source| &source.features));
            let Some((name, feature)) = features.and_then(lacking) else { return Ok(()) };
            if old.is_some_and(|it| it.at > began) || self.store.clock().has_passed(deadline) {
                return refuse(format!(
                    "{name} uses `{feature}`, and the processor has not shown that it can read that; \
                     deploy the function or start `xgsi run` from this release, then run `xgsi apply` again"
                ));
            }
            self.queue.ping(&catalog, true).await?;
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        }
    }

    /// A Lambda records its queue at its first invocation after the first `apply`, which the schedule brings within a minute.
    async fn await_lambda(&self) -> Result<(), Error> {
        let deadline = self.store.clock().after(SCHEDULE * 5 / 4);
        while self.queue.url(&*self.store.catalog.refresh().await?).is_none()
            && !self.store.clock().has_passed(deadline)
        {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
        Ok(())
    }

    /// Fails unless every index in the file is whole, as it is after its jobs unless something intervened.
    pub async fn confirm_applied(&self, config: &Config) -> Result<(), Error> {
        let (table, catalog) = (self.store.base_table().await?, self.store.catalog.refresh().await?);
        for step in steps(config, &catalog, &table.key()) {
            let name = &step.index;
            match step.action {
                Action::Keep { .. } | Action::Activate { .. } | Action::RolledBack { .. } | Action::Unlisted => {}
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
        let catalog = self.store.catalog.refresh().await?;
        if catalog.settings.is_none() {
            self.tables.ensure_control_table(table, &config.tables).await?;
        }
        // No processor keeps up the generations of a catalog that has lost its table's row.
        if catalog.source.is_none() && !catalog.live.is_empty() {
            self.losses.mark_stale(Cause::ControlReplaced, None).await?;
        }
        let (catalog_id, now) = (format!("{:016x}", self.store.clock().random()), self.store.now());
        let (settle_seconds, repairs_by_hand) =
            (config.settle.unwrap_or(DEFAULT_SETTLE).as_secs(), !config.auto_repair);
        let settings = Settings { catalog_id, settle_seconds, repairs_by_hand, transition: None };
        let change = |old: Option<Settings>| match old {
            Some(old) => (old.repairs_by_hand != repairs_by_hand).then_some(Settings { repairs_by_hand, ..old }),
            None => Some(settings.clone()),
        };
        let stored = self.store.control.update(DEFINITIONS, SETTINGS, change).await?;
        let source = Source {
            table_id: table.table_id.clone(),
            key_schema: table.key(),
            stream: table.usable_stream().map(str::to_owned),
            queue: None,
            alive_at: now,
            read_at: now,
            unread_at: None,
            queue_at: now,
            // A copy that is taken before a processor first looks must be known for one too.
            control_id: Some(self.store.control.api.describe(&self.store.control.table).await?.table_id),
            restored_at: None,
            features: Features::default(),
            watermark: Some(Watermark::starting_at(now)),
            read_cap: None,
        };
        self.store.control.update(INDEXES, SOURCE, |old| old.is_none().then(|| source.clone())).await?;
        self.losses.check().await?;
        Ok(stored.unwrap_or(settings))
    }

    /// Takes the next generation's number, makes its table, and only then tells processors of it.
    /// Two who publish the same definition at once share a generation; others get one each.
    async fn publish(&self, config: &Config, name: &str, table: &Table, settings: &Settings) -> Result<IndexId, Error> {
        let blueprint = Blueprint { definition: config.indexes[name].clone(), key_schema: table.key() };
        loop {
            let catalog = self.store.catalog.refresh().await?;
            if let Some(live) = matching(&catalog, name, &blueprint.definition, &blueprint.key_schema) {
                return Ok(live.index.id.clone());
            }
            let highest = catalog.indexes.get(name).and_then(|lineage| lineage.generations.keys().max().copied());
            let mut id = IndexId { index: name.to_owned(), generation: highest.unwrap_or(0) + 1 };
            let reserve = |old: Option<Blueprint>| old.is_none().then(|| blueprint.clone());
            while self.tables.is_leftover(&id, settings).await?
                || self.store.control.update(DEFINITIONS, &id.to_string(), reserve).await?.as_ref() != Some(&blueprint)
            {
                id.generation += 1;
            }
            let (names, proof) =
                (own_tables(&self.store.control.base, &id), self.tables.proof(Some(&settings.catalog_id)));
            let wanted = names.iter().take(if blueprint.definition.totals.is_some() { 2 } else { 1 });
            let made =
                try_join_all(wanted.map(|name| self.tables.ensure_table(name, table, &config.tables, &proof))).await?;
            let add = |lineage: Option<Lineage>| {
                let mut lineage = lineage.unwrap_or_default();
                let generation = Generation {
                    table: names[0].clone(),
                    phase: Phase::Building,
                    published_at: self.store.now(),
                    stale: None,
                    table_id: Some(made.iter().map(|table| &table.table_id).join(" ")),
                    is_abandoned: false,
                    are_totals_doubted: false,
                    is_rolled_back: false,
                };
                lineage.generations.entry(id.generation).or_insert(generation);
                let newest = *lineage.generations.keys().max()?;
                lineage.want(newest);
                Some(lineage)
            };
            self.store.control.update(INDEXES, name, add).await?;
        }
    }
}
