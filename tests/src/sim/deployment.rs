//! What drives the processor: Lambda's mappings and schedule, or `xgsi run`.

use std::{cell::RefCell, rc::Rc, time::Duration};

use futures::future::{LocalBoxFuture, join_all};
use tokio::{task::JoinHandle, time::sleep};
use tokio_util::sync::CancellationToken;
use xgsi_processor::host::Function;

use super::{World, network::up_to};
use crate::cloud::stream;

const SANDBOXES: usize = 3;
/// About as many awaits as an invocation has.
const INVOCATION_AWAITS: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Lambda,
    /// A Lambda whose notes are rows in the control table.
    LambdaWithoutQueue,
    /// This many of `xgsi run` at once.
    Runners(usize),
}

/// A running deployment.
pub struct Deployment {
    pub mode: Mode,
    pool: Rc<Pool>,
    tasks: Vec<JoinHandle<()>>,
}

struct Pool {
    world: World,
    mode: Mode,
    sandboxes: RefCell<[Option<Rc<Function>>; SANDBOXES]>,
    stop: CancellationToken,
}

impl Deployment {
    pub fn start(world: &World, mode: Mode) -> Self {
        let pool =
            Rc::new(Pool { world: world.clone(), mode, sandboxes: RefCell::default(), stop: CancellationToken::new() });
        let spawn = |work: fn(&Pool) -> LocalBoxFuture<()>| {
            let pool = pool.clone();
            tokio::task::spawn_local(async move { work(&pool).await })
        };
        let tasks = match mode {
            Mode::Runners(count) => (0..count).map(|_| spawn(|pool| Box::pin(pool.run()))).collect(),
            _ => vec![
                spawn(|pool| Box::pin(pool.map_stream())),
                spawn(|pool| Box::pin(pool.map_queue())),
                spawn(|pool| Box::pin(pool.map_queue())),
                spawn(|pool| Box::pin(pool.keep_schedule())),
            ],
        };
        Self { mode, pool, tasks }
    }

    /// Lets the work in hand finish.
    pub async fn stop(self) {
        self.pool.stop.cancel();
        join_all(self.tasks).await.into_iter().for_each(|ended| ended.expect("no panic"));
    }

    /// Delivers some records out of turn: again, early or long after.
    pub fn stray_delivery(&self) -> impl Future<Output = ()> + use<> {
        let pool = self.pool.clone();
        async move {
            let event = {
                let state = &mut *pool.world.state();
                let shard = &state.cloud.stream.shards[state.rng.usize(..state.cloud.stream.shards.len())];
                let back = if state.rng.bool() { 4 } else { shard.records.len() };
                let first = state.rng.usize(shard.records.len().saturating_sub(back)..=shard.records.len());
                stream::event(shard.records[first..].iter().take(state.rng.usize(1..5)).map(|(_, record)| record))
            };
            pool.in_sandbox(async |lambda| pool.world.invoke(lambda, &event).await).await;
        }
    }

    /// Runs the watchdog now.
    pub async fn run_watchdog(&self) {
        self.pool.in_sandbox(async |lambda| self.pool.world.invoke(lambda, "{}").await).await;
    }
}

impl Pool {
    /// Runs the work on some sandbox. One that crashes comes back cold.
    async fn in_sandbox<T>(&self, work: impl AsyncFnOnce(&Function) -> T) -> Option<T> {
        let (world, _busy) = (&self.world, self.world.busy());
        let cold = || match self.mode {
            Mode::Lambda => world.lambda(),
            _ => world.lambda_with(|wiring| (wiring.queue, wiring.dead_letters) = (None, None)),
        };
        let at = world.draw(|rng| rng.usize(..SANDBOXES));
        let lambda = self.sandboxes.borrow_mut()[at].get_or_insert_with(|| Rc::new(cold())).clone();
        let result = world.risk(INVOCATION_AWAITS, work(&lambda)).await;
        self.sandboxes.borrow_mut()[at].take_if(|_| result.is_none());
        result
    }

    async fn wait_for_news(&self, at_most: Duration) {
        self.stop.run_until_cancelled(tokio::time::timeout(at_most, self.world.news.notified())).await;
    }

    async fn map_stream(&self) {
        let world = &self.world;
        while !self.stop.is_cancelled() {
            let (arn, behind) = {
                let stream = &world.state().cloud.stream;
                let is_done = |at: usize| stream.shards[at].acknowledged >= stream.shards[at].records.len();
                let is_ready = |at: &usize| !is_done(*at) && stream.shards[*at].parent.is_none_or(is_done);
                (stream.arn.clone(), Vec::from_iter((0..stream.shards.len()).filter(is_ready)))
            };
            if behind.is_empty() {
                self.wait_for_news(Duration::from_secs(3600)).await;
            }
            join_all(behind.into_iter().map(|shard| self.map_shard(&arn, shard))).await;
        }
    }

    async fn map_shard(&self, arn: &str, shard: usize) {
        let world = &self.world;
        sleep(world.draw(|rng| up_to(rng, Duration::from_millis(250))).max(Duration::from_millis(1))).await;
        let (event, end) = {
            let state = &mut *world.state();
            let Some(shard) = state.cloud.stream.shards.get(shard).filter(|_| state.cloud.stream.arn == arn) else {
                return;
            };
            let size = if state.rng.bool() { 1000 } else { state.rng.usize(1..8) };
            let old_enough = shard.records.partition_point(|(at, _)| world.now().since(*at) >= state.stream_delay);
            let end = old_enough.min(shard.acknowledged + size);
            if end <= shard.acknowledged {
                return;
            }
            (stream::event(shard.records[shard.acknowledged..end].iter().map(|(_, record)| record)), end)
        };
        let response = self.in_sandbox(async |lambda| world.invoke(lambda, &event).await).await.flatten();
        if response.is_some_and(|it| it.batch_item_failures.is_empty()) && !world.happens(|it| it.lost_acknowledgement)
        {
            let stream = &mut world.state().cloud.stream;
            if let Some(shard) = stream.shards.get_mut(shard).filter(|_| stream.arn == arn) {
                shard.acknowledged = shard.acknowledged.max(end);
            }
        }
    }

    async fn map_queue(&self) {
        while !self.stop.is_cancelled() {
            let due = self.world.state().cloud.queue.next_due();
            match due.map_or(Duration::from_secs(3600), |due| due.since(self.world.now())) {
                Duration::ZERO => drop(self.in_sandbox(async |lambda| self.world.pump(lambda).await).await),
                wait => self.wait_for_news(wait).await,
            }
        }
    }

    async fn keep_schedule(&self) {
        let mut wait = self.world.draw(|rng| up_to(rng, Duration::from_secs(5)));
        while self.stop.run_until_cancelled(sleep(wait)).await.is_some() {
            self.in_sandbox(async |lambda| self.world.invoke(lambda, "{}").await).await;
            wait = Duration::from_secs(60);
        }
    }

    async fn run(&self) {
        while !self.stop.is_cancelled() {
            self.world.risk(300, self.world.runner().run(&self.stop)).await;
            sleep(self.world.draw(|rng| up_to(rng, self.world.settle / 2))).await;
        }
    }
}

impl World {
    /// Lets a deployment work until the stream and both queues are empty. Time in which nothing is
    /// due is skipped with the deployment stopped, since idle polling would be most of a seed's cost.
    pub async fn quiesce(&self, mode: Mode) {
        let give_up = self.now() + Duration::from_secs(6 * 3600);
        loop {
            let (deployment, began) = (Deployment::start(self, mode), self.now());
            while !self.has_caught_up(mode, began).await
                || self.next_due().is_some_and(|due| due < self.now() + self.settle)
            {
                assert!(self.now() < give_up, "the work never ends");
                sleep(self.settle / 2).await;
            }
            deployment.stop().await;
            match self.next_due() {
                None if self.is_still() => return,
                due => sleep(due.map_or(Duration::from_secs(60), |due| due.since(self.now()))).await,
            }
        }
    }

    fn next_due(&self) -> Option<xgsi_core::time::Time> {
        let cloud = &self.state().cloud;
        cloud.queued_rows().into_iter().chain(cloud.queue.next_due()).min()
    }

    async fn has_caught_up(&self, mode: Mode, time: xgsi_core::time::Time) -> bool {
        if !matches!(mode, Mode::Runners(_)) {
            return self.state().cloud.stream.shards.iter().all(|shard| shard.acknowledged >= shard.records.len());
        }
        // The runner's own word, so that a false claim shows as a wrong index.
        let operator = self.operator();
        let status = operator.status(1).await.expect("calm weather");
        let has_no_source = operator.store.catalog.get().await.expect("calm weather").source.is_none();
        has_no_source || status.generations.is_empty() || status.caught_up_at > time + self.settle / 4
    }
}
