//! A storm of writes, faults and operators' commands, then calm, then the verdict.

use std::{cell::RefCell, ops::Range, time::Duration};

use fastrand::Rng;
use serde_json::json;
use tokio::time::sleep;
use xgsi_core::{
    Config,
    catalog::{Cause, Live, Phase},
    time::Time,
};
use xgsi_processor::{Error, job::Work};

use super::{Deployment, Mode, Outcome, Weather, World, network::up_to};
use crate::{
    cloud::{BASE, CONTROL, Cloud, queue::Message, stream::Stream, table::Table},
    oracle::{SHAPES, Shape},
};

const NAMES: [&str; 2] = ["One", "Two"];

struct Scenario {
    world: World,
    mode: Mode,
    /// The items that are being changed.
    items: RefCell<Range<usize>>,
    /// Whether each is soon left alone for good. A later change would mend what a race had left.
    moves_on: bool,
    /// Whether this seed may lose changes for good.
    is_lossy: bool,
    /// Whether the file's `settle` goes up and down.
    changes_settle: bool,
    config: RefCell<Config>,
    /// The causes for which an index has a right to be stale.
    losses: RefCell<Vec<Cause>>,
    /// A copy of one of xgsi's tables, and whether that table has since been deleted.
    backup: RefCell<Option<(String, Table, bool)>>,
}

/// Each seed has only some kinds of fault, since all of them at once hide each other.
fn weather(rng: &mut Rng) -> Weather {
    let mut chance = |most: f64| if rng.bool() { rng.f64() * most } else { 0.0 };
    let weather = Weather {
        slow: chance(0.5),
        unprocessed: chance(0.3),
        lost_acknowledgement: chance(0.4),
        chased: chance(0.5),
        ..Weather::default()
    };
    // A write that lands this late is covered only if its sender lives to note it.
    if chance(1.0) > 0.7 {
        return Weather { very_late: 0.2, unprocessed: 0.0, slow: 0.0, ..weather };
    }
    Weather {
        slow_answer: chance(0.2),
        throttled: chance(0.3),
        failed_but_applied: chance(0.3),
        crash: chance(0.6),
        stall: chance(0.5),
        ..weather
    }
}

fn may_outwait_a_write(message: &Message, now: Time) -> bool {
    message.visible_at.since(now) > Duration::from_secs(600)
}

/// Panics if the storm leaves an index wrong.
pub(super) async fn play(world: &World, mode: Mode, rng: &mut Rng) -> Outcome {
    let scenario = Scenario {
        world: world.clone(),
        mode,
        items: RefCell::new(0..rng.usize(1..4)),
        moves_on: rng.u8(..4) > 0,
        is_lossy: rng.u8(..8) == 0,
        changes_settle: rng.u8(..8) == 0,
        config: RefCell::new(world.config(&[])),
        losses: RefCell::default(),
        backup: RefCell::default(),
    };
    scenario.play(weather(rng)).await
}

impl Scenario {
    async fn play(&self, weather: Weather) -> Outcome {
        let world = &self.world;
        (0..8).for_each(|_| self.write());
        if world.draw(|rng| rng.u8(..3) > 0) {
            self.edit_file();
            self.calmly(self.finish_applying()).await;
        }
        self.storm(&weather).await;
        if self.is_lossy && world.draw(Rng::bool) {
            self.outage().await;
            self.storm(&weather).await;
        }
        world.quiesce(self.mode).await;
        self.run_watchdog().await;
        let (right, stale) = self.judge().await;

        self.calmly(self.finish_applying()).await;
        world.quiesce(self.mode).await;
        assert_eq!(self.judge().await.1, [], "the remedy left an index stale");
        Outcome { calls: world.take_calls(), right, stale }
    }

    async fn calmly(&self, work: impl Future<Output = Result<(), Error>>) {
        let deployment = Deployment::start(&self.world, self.mode);
        work.await.expect("a command in calm weather");
        deployment.stop().await;
    }

    async fn run_watchdog(&self) {
        let deployment = Deployment::start(&self.world, self.mode);
        match self.mode {
            Mode::Runners(_) => sleep(self.world.settle).await,
            _ => deployment.run_watchdog().await,
        }
        // A watchdog that crashed may have left dead letters hidden for a while.
        while !self.world.state().cloud.dead_letters.messages.is_empty() {
            sleep(Duration::from_secs(60)).await;
        }
        deployment.stop().await;
        self.world.quiesce(self.mode).await;
    }

    async fn storm(&self, weather: &Weather) {
        let (world, deployment) = (&self.world, Deployment::start(&self.world, self.mode));
        let end = world.now() + world.settle * world.draw(|rng| rng.u32(2..8));
        world.state().weather = weather.clone();
        let now_and_then = async |gap: Duration, action: &dyn Fn()| {
            while world.now() < end {
                let gap = if world.draw(Rng::bool) { gap } else { gap / 20 };
                sleep(world.draw(|rng| up_to(rng, gap))).await;
                action();
            }
        };
        let is_operated = self.config.borrow().indexes.is_empty() || world.draw(Rng::bool);
        let operate = async {
            while is_operated && world.now() < end {
                let patience =
                    if weather.very_late > 0.0 { Duration::MAX } else { end.since(world.now()) + world.settle };
                tokio::time::timeout(patience, world.risk(150, self.command())).await.ok();
                sleep(world.draw(|rng| up_to(rng, world.settle * 2))).await;
            }
        };
        let (write, upset) = (|| self.write(), || self.upset(&deployment));
        let pace = world.settle / world.draw(|rng| [1, 2, 4][rng.usize(..3)]);
        let blow = async {
            futures::join!(now_and_then(pace, &write), now_and_then(pace / 2, &upset));
            // A command that is left to finish needs a table that holds still, and tables that can be written.
            let weather = &mut world.state().weather;
            weather.chased = 0.0;
            weather.broken_table.take_if(|_| weather.very_late > 0.0);
        };
        futures::join!(blow, operate);
        world.state().weather = Weather::default();
        if let Some((name, copy, true)) = self.backup.take() {
            world.state().cloud.restore(&name, copy);
        }
        deployment.stop().await;
    }

    fn write(&self) {
        let items = &mut *self.items.borrow_mut();
        if self.moves_on && self.world.draw(|rng| rng.u8(..3) == 0) {
            *items = items.start + 1..items.end + 1;
        }
        let first = if self.world.draw(|rng| rng.u8(..6) == 0) { 0 } else { items.start };
        self.world.change_at_random(self.world.draw(|rng| rng.usize(first..items.end)), 0.25);
    }

    /// Something that AWS does.
    fn upset(&self, deployment: &Deployment) {
        let (world, now, is_lambda) = (&self.world, self.world.now(), !matches!(self.mode, Mode::Runners(_)));
        let state = &mut *world.state();
        let (cloud, rng) = (&mut state.cloud, &mut state.rng);
        let (shard, message) =
            (rng.usize(..cloud.stream.shards.len()), rng.choice(cloud.queue.messages.keys()).copied());
        let lose = |cause| self.losses.borrow_mut().push(cause);
        match (rng.u8(..24), message) {
            (0..2, _) => {
                let listed_from = now + up_to(rng, world.settle * 2);
                cloud.stream.split(shard, rng, listed_from);
            }
            (2, _) => cloud.stream.expire_next = true,
            (3, _) => {
                let table = format!(".xgsi.{}.", NAMES[rng.usize(..2)]);
                state.weather.broken_table =
                    Some((table, ["ThrottlingException", "ResourceNotFoundException"][rng.usize(..2)]));
            }
            (4..7, _) => (state.weather.broken_table, state.weather.queue_is_down) = (None, false),
            (7, Some(id)) => {
                let copy = cloud.queue.messages[&id].clone();
                cloud.queue.push(copy.body, copy.visible_at + up_to(rng, world.settle));
            }
            // SQS gives up only on a message that is long overdue, by when any very late write has landed.
            (8, Some(id)) if self.is_lossy && !may_outwait_a_write(&cloud.queue.messages[&id], now) => {
                cloud.dead_letters.push(cloud.queue.messages.remove(&id).expect("it was listed").body, now);
                lose(Cause::DeadLetters);
            }
            (9, _) if self.is_lossy && self.mode == Mode::Lambda => {
                cloud.stream.shards[shard].acknowledged = cloud.stream.shards[shard].records.len();
                cloud.queue.push(json!({"DDBStreamBatchInfo": {"shardId": shard}}).to_string(), now);
                lose(Cause::RecordsDiscarded);
            }
            (10, _) if self.is_lossy => {
                cloud.stream = Stream::new(now.0);
                lose(Cause::StreamReplaced);
            }
            (11, _) => state.weather.queue_is_down = state.weather.very_late == 0.0,
            (12..16, _) if self.is_lossy => self.lose_a_table(cloud, rng),
            (12.., _) if is_lambda => drop(tokio::task::spawn_local(deployment.stray_delivery())),
            _ => {}
        }
    }

    /// The next step of three: a table is backed up, then deleted, then restored from the copy.
    fn lose_a_table(&self, cloud: &mut Cloud, rng: &mut Rng) {
        self.backup.replace(match self.backup.take() {
            None => {
                let own = Vec::from_iter(cloud.tables.iter().filter(|(name, _)| *name != BASE));
                rng.choice(own).map(|(name, table)| (name.clone(), table.clone(), false))
            }
            Some((name, copy, false)) => {
                cloud.tables.remove(&name);
                // Two catalogs may give one name to tables of different definitions, which a repair then sets right.
                cloud.checks_totals &= name != CONTROL;
                // An older catalog may list generations that have since been dropped.
                // A new one, which no processor has yet reported to, vouches for no feature.
                let of_control =
                    [Cause::ControlReplaced, Cause::ProcessorTooOld].into_iter().filter(|_| name == CONTROL);
                let causes = of_control.chain([Cause::DerivedReplaced]);
                self.losses.borrow_mut().extend(causes);
                Some((name, copy, true))
            }
            Some((name, copy, true)) => {
                cloud.restore(&name, copy);
                None
            }
        });
    }

    async fn outage(&self) {
        (0..8).for_each(|_| self.write());
        sleep(Duration::from_secs(25 * 3600)).await;
        self.world.state().cloud.stream.trim(self.world.now());
        self.losses.borrow_mut().extend([Cause::NoProcessor, Cause::RecordsTrimmed, Cause::RecordsUnread]);
    }

    fn edit_file(&self) {
        let indexes = self.world.draw(|rng| NAMES.map(|name| (name, SHAPES[rng.usize(..SHAPES.len())])));
        let config = self.world.config(&indexes[..self.world.draw(|rng| rng.usize(1..=2))]);
        // The weather keeps to the bounds of the shortest.
        let times = if self.changes_settle { self.world.draw(|rng| [1, 5][rng.usize(..2)]) } else { 1 };
        *self.config.borrow_mut() = Config { settle: Some(self.world.settle * times), ..config };
    }

    /// Something that an operator does.
    async fn command(&self) -> Result<(), Error> {
        let (world, operator) = (&self.world, self.world.operator());
        let (choice, on_lambda) = world.draw(|rng| (rng.u8(..10), rng.bool() && self.mode == Mode::Lambda));
        let live = Vec::from_iter(operator.store.catalog.get().await?.live.keys().cloned());
        match (choice, world.draw(|rng| rng.choice(live))) {
            (0, Some(id)) => operator.generations.drop_generation(&id).await,
            (1, Some(id)) => operator.generations.activate(&id).await,
            (2..4, Some(_)) => {
                world.scan(Work::Verify { repair: choice == 2, sample: None }, on_lambda).await.map(drop)
            }
            (4, Some(_)) => world.scan(Work::Rescan, on_lambda).await.map(drop),
            (_, id) => {
                if choice < 8 || id.is_none() {
                    self.edit_file();
                }
                let config = self.config.borrow().clone();
                world.apply(&config, on_lambda).await
            }
        }
    }

    /// What the messages tell an operator to do: apply again, drop what has no table, and repair what is stale.
    async fn finish_applying(&self) -> Result<(), Error> {
        let (config, operator) = (self.config.borrow().clone(), self.world.operator());
        let is_first = operator.store.catalog.get().await?.source.is_none();
        match self.world.apply(&config, false).await {
            // As the message says: on an idle table, a Lambda learns of the first apply from its schedule.
            Err(Error::Refused(_)) if is_first => {
                sleep(Duration::from_secs(60)).await;
                self.world.apply(&config, false).await?;
            }
            applied => applied?,
        }
        let is_stale = |live: &Live| live.generation.is_repairable() && live.generation.stale.is_some();
        let catalog = operator.store.catalog.refresh().await?;
        for live in catalog.live.values().filter(|it| !it.generation.has_table()) {
            operator.generations.drop_generation(&live.index.id).await?;
        }
        if catalog.live.values().any(is_stale) {
            self.world.scan(Work::Verify { repair: true, sample: None }, false).await?;
        }
        operator.publisher.confirm_applied(&config).await
    }

    /// Checks every finished generation. Gives the number that are right, and why the others are stale.
    async fn judge(&self) -> (usize, Vec<Cause>) {
        let catalog = self.world.operator().store.catalog.get().await.expect("calm weather");
        let (mut right, mut causes) = (0, Vec::new());
        for live in catalog.live.values().filter(|live| live.generation.phase == Phase::Ready) {
            let id = &live.index.id;
            if let Some(stale) = live.generation.stale {
                assert!(self.losses.borrow().contains(&stale.cause), "{id} is stale for no reason: {}", stale.cause);
                causes.push(stale.cause);
                continue;
            }
            let is_it = |shape: &Shape| self.world.config(&[("It", *shape)]).indexes["It"] == live.index.definition;
            let drift =
                self.world.drift(&id.index, id.generation, SHAPES.into_iter().find(is_it).expect("one of the shapes"));
            assert!(drift.is_empty(), "{:?}, settle {:?}: {drift:#?}", self.mode, self.world.settle);
            right += 1;
        }
        (right, causes)
    }
}
