//! The simulated cloud, the processes in it, and the check of what they leave.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use itertools::Itertools;
use parking_lot::{Mutex, MutexGuard};
use tokio::{sync::Notify, time::Instant};
use xgsi_core::{Config, IndexId, Item, names::derived_table, time::Time};
use xgsi_processor::{
    Error,
    admin::Operator,
    aws::Services,
    host::{Event, Function, Response, Runner, Wiring},
    job::{Job, Options, Tally, Work},
};
use xgsi_shared::{Reader, internal::Api};

use super::network::{Call, Fate, Port, Weather};
use crate::{
    cloud::{BASE, CONTROL, Cloud, DEAD_LETTER_URL, QUEUE_URL, queue, stream},
    oracle::{self, Shape, as_set},
};

const EPOCH: Time = Time(1_800_000_000_000);
/// The function's time-out in the templates.
const TIMEOUT: Duration = Duration::from_secs(60);
/// Few segments keep a seed quick.
pub const OPTIONS: Options = Options { max_reads: None, max_writes: None, on_lambda: false, segments: Some(2) };

pub struct State {
    pub cloud: Cloud,
    pub rng: Rng,
    pub weather: Weather,
    /// Fates for the next requests of these operations, whatever the weather.
    pub script: Vec<(&'static str, Fate)>,
    pub calls: Vec<Call>,
    /// Each new process's clock is ahead by some number of milliseconds from this range.
    pub skew: std::ops::RangeInclusive<i64>,
    /// Time that processes' wall clocks have seen and their monotonic ones have not, as after a freeze.
    pub frozen_for: Duration,
    /// How old a record must be before Lambda's mapping delivers it, or a runner's read of it is served.
    pub stream_delay: Duration,

    /// Each request in flight, and each invocation, holds a clone.
    activity: Arc<()>,
}

#[derive(Clone)]
pub struct World {
    pub settle: Duration,
    /// Whether files leave `auto_repair` on. Most tests look at an index while it is stale.
    pub heals: bool,
    state: Arc<Mutex<State>>,
    epoch: Time,
    began: Instant,
    /// Tells of new records and messages.
    pub(super) news: Arc<Notify>,
}

async fn carry_out(operator: &Operator, job: &Job) -> Result<Tally, Error> {
    match job.on_lambda {
        true => Ok(operator.jobs.dispatch(job).await.map(|()| Tally::default())?),
        false => operator.jobs.run(job, &|_, _| {}).await,
    }
}

impl World {
    pub fn new(seed: u64, settle_seconds: u64) -> Self {
        Self::starting_at(EPOCH, seed, settle_seconds)
    }

    pub fn starting_at(epoch: Time, seed: u64, settle_seconds: u64) -> Self {
        let (weather, script, calls, activity) = Default::default();
        let mut cloud = Cloud::default();
        cloud.checks_totals = true;
        let state = Arc::new(Mutex::new(State {
            cloud,
            rng: Rng::with_seed(seed),
            weather,
            script,
            calls,
            skew: 0..=0,
            frozen_for: Duration::ZERO,
            stream_delay: Duration::ZERO,
            activity,
        }));
        Self {
            settle: Duration::from_secs(settle_seconds),
            heals: false,
            state,
            epoch,
            began: Instant::now(),
            news: Arc::default(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn now(&self) -> Time {
        self.epoch + self.began.elapsed()
    }

    pub fn draw<T>(&self, draw: impl FnOnce(&mut Rng) -> T) -> T {
        draw(&mut self.state().rng)
    }

    pub(super) fn happens(&self, chance: impl FnOnce(&Weather) -> f64) -> bool {
        let mut state = self.state();
        chance(&state.weather) > state.rng.f64()
    }

    pub(super) fn busy(&self) -> Arc<()> {
        self.state().activity.clone()
    }

    /// Gives the next request of this operation a fate.
    pub fn doom(&self, operation: &'static str, fate: Fate) {
        self.state().script.push((operation, fate));
    }

    /// The calls made since this was last called.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.state().calls)
    }

    pub fn api(&self, caller: &'static str) -> Api {
        let range = self.state().skew.clone();
        let port = Arc::new(Port { world: self.clone(), caller, skew: self.draw(|rng| rng.i64(range)) });
        Api::new(port.clone(), port)
    }

    fn services(&self, caller: &'static str) -> Services {
        let api = self.api(caller);
        Services { dynamo: api.clone(), streams: api.clone(), sqs: api }
    }

    pub fn operator(&self) -> Operator {
        Operator::new(&self.services("operator"), BASE)
    }

    pub fn runner(&self) -> Runner {
        Runner::new(&self.services("runner"), BASE, None)
    }

    /// A cold sandbox of the function.
    pub fn lambda(&self) -> Function {
        self.lambda_with(|_| {})
    }

    /// One that is wired otherwise than by the templates.
    pub fn lambda_with(&self, change: impl FnOnce(&mut Wiring)) -> Function {
        let (queue, dead_letters) = (Some(QUEUE_URL.into()), Some(DEAD_LETTER_URL.into()));
        let mut wiring = Wiring { queue, dead_letters, stream: None, queue_concurrency: 4, read_cap: None };
        change(&mut wiring);
        Function::new(&self.services("lambda"), BASE, wiring)
    }

    pub fn reader(&self) -> Reader {
        Reader::over(self.api("reader"), BASE)
    }

    /// The application's put or delete.
    pub fn change(&self, key: &Item, new: Option<Item>) {
        self.state().cloud.change(key, new, self.now());
        self.news.notify_waiters();
    }

    /// Gives one of the oracle's items a new state, or with this chance deletes it.
    pub fn change_at_random(&self, number: usize, deletes: f64) {
        let item = self.draw(|rng| (rng.f64() >= deletes).then(|| oracle::random_item(number, rng)));
        self.change(&oracle::key(number), item);
    }

    /// Makes a change, and gives its record for a test to deliver as it likes. The stream must have one shard.
    pub fn record(&self, key: &Item, new: Option<Item>) -> String {
        self.change(key, new);
        let shard = &mut self.state().cloud.stream.shards[0];
        shard.acknowledged = shard.records.len();
        shard.records.last().expect("a change").1.clone()
    }

    /// `None` if the invocation failed as a whole, or ran out of time.
    pub async fn invoke(&self, lambda: &Function, event: &str) -> Option<Response> {
        let _busy = self.busy();
        tokio::time::timeout(TIMEOUT, lambda.invoke(&Event::parse(event), TIMEOUT)).await.ok()?.ok()
    }

    /// Whether all of the records were acknowledged.
    pub async fn deliver(&self, lambda: &Function, records: &[&String]) -> bool {
        self.invoke(lambda, &stream::event(records))
            .await
            .is_some_and(|response| response.batch_item_failures.is_empty())
    }

    /// Hands the due messages over, and deletes those that are acknowledged.
    pub async fn pump(&self, lambda: &Function) {
        let messages = self.state().cloud.queue.receive(10, self.now());
        if let Some(response) =
            self.invoke(lambda, &queue::event(&messages)).await.filter(|_| !self.happens(|it| it.lost_acknowledgement))
        {
            let has_failed =
                |id: &u64| response.batch_item_failures.iter().any(|it| it.item_identifier == id.to_string());
            self.state().cloud.queue.delete(messages.iter().map(|(id, _)| *id).filter(|id| !has_failed(id)));
        }
    }

    /// Whether nothing is in flight.
    pub fn is_still(&self) -> bool {
        Arc::strong_count(&self.state().activity) == 1
    }

    pub fn config(&self, indexes: &[(&str, Shape)]) -> Config {
        let text = format!("auto_repair = {}\n{}", self.heals, oracle::config(BASE, self.settle.as_secs(), indexes));
        Config::parse(&text, "xgsi.toml").expect("a valid file")
    }

    /// `xgsi apply`. Jobs on Lambda are only started.
    pub async fn apply(&self, config: &Config, on_lambda: bool) -> Result<(), Error> {
        let operator = self.operator();
        for job in operator.publisher.apply(config, true, Options { on_lambda, ..OPTIONS }).await? {
            carry_out(&operator, &job).await?;
        }
        Ok(())
    }

    /// Opens a job on every ready generation.
    pub async fn open_job(&self, work: Work, on_lambda: bool) -> Result<Job, Error> {
        let operator = self.operator();
        let (table, indexes) =
            (operator.store.base_table().await?, operator.generations.ready_generations(None).await?);
        operator.jobs.open(&table, work, indexes, Options { on_lambda, ..OPTIONS }).await
    }

    /// `xgsi backfill` or `xgsi verify`. A job on Lambda is only started.
    pub async fn scan(&self, work: Work, on_lambda: bool) -> Result<Tally, Error> {
        carry_out(&self.operator(), &self.open_job(work, on_lambda).await?).await
    }

    /// How a generation differs from what the oracle makes of the base table: nothing, if it is right.
    pub fn drift(&self, index: &str, generation: u32, shape: Shape) -> Vec<String> {
        let (state, id) = (self.state(), IndexId { index: index.to_owned(), generation });
        let (tables, partition) = (&state.cloud.tables, id.violations_partition());
        let mut expected = shape.expected(tables[BASE].rows.values());
        let mut stored = as_set(tables[&derived_table(BASE, index, generation)].rows.values());
        let violation = |item: &Item| format!("violation {:?} {:?}", item.text("PK"), item.text("SK"));
        expected.extend(tables[BASE].rows.values().filter(|item| shape.is_violated_by(item)).map(violation));
        stored.extend(tables[CONTROL].partition(&partition).map(violation));
        let totals = shape.has_totals().then(|| state.cloud.totals_drift(&derived_table(BASE, index, generation)));
        let missing = expected.difference(&stored).map(|row| format!("{id} lacks {row}"));
        missing
            .chain(stored.difference(&expected).map(|row| format!("{id} has {row}")))
            .chain(totals.into_iter().flatten())
            .chain(state.cloud.breaches.clone())
            .collect_vec()
    }
}
