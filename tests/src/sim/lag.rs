//! A spell in which the stream is handed over late and nothing else goes wrong. It is judged all along.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use fastrand::Rng;
use tokio::time::sleep;
use xgsi_core::{catalog::State, names::derived_table, time::Time};

use super::{Deployment, Mode, Outcome, World, network::up_to};
use crate::{
    cloud::BASE,
    item,
    oracle::{Shape, key},
};

const INDEXES: [(&str, Shape); 2] = [("One", Shape::ByStatus), ("Two", Shape::ByStatusAndDay)];
const ITEMS: usize = 6;

struct Spell<'a> {
    world: &'a World,
    /// When each change was made. An item's `note` is the number of its last change.
    changes: RefCell<Vec<Time>>,
    has_second_index: Cell<bool>,
}

/// Panics if xgsi understates its lag, activates an index while behind, hides an item or cries loss.
pub(super) async fn play(world: &World, mode: Mode, rng: &mut Rng) -> Outcome {
    let spell = Spell { world, changes: RefCell::default(), has_second_index: Cell::new(false) };
    (0..ITEMS).for_each(|_| spell.write());
    let deployment = Deployment::start(world, mode);
    world.apply(&world.config(&INDEXES[..1]), false).await.expect("calm weather");

    let delay = world.settle + up_to(rng, world.settle * 2 + Duration::from_secs(20));
    let (end, is_over) = (world.now() + delay * 2, Cell::new(false));
    world.state().stream_delay = delay;
    let write = async {
        while world.now() < end {
            spell.write();
            sleep(world.draw(|rng| up_to(rng, world.settle / 2))).await;
            let state = &mut *world.state();
            if state.rng.u8(..12) == 0 {
                let shard = state.rng.usize(..state.cloud.stream.shards.len());
                state.cloud.stream.split(shard, &mut state.rng, world.now());
            }
        }
        world.state().stream_delay = Duration::ZERO;
    };
    let build = async {
        sleep(world.draw(|rng| up_to(rng, delay))).await;
        let built = world.apply(&world.config(&INDEXES), false).await;
        is_over.set(true);
        built.expect("a build waits out the lag");
    };
    let watch = async {
        while world.now() < end || !is_over.get() {
            sleep(world.settle / 2).await;
            spell.judge().await;
        }
    };
    futures::join!(write, build, watch);
    deployment.stop().await;
    world.quiesce(mode).await;
    spell.judge().await;
    for (name, shape) in INDEXES {
        assert_eq!(world.drift(name, 1, shape), [""; 0]);
    }
    Outcome { calls: world.take_calls(), right: INDEXES.len(), stale: Vec::new() }
}

impl Spell<'_> {
    /// Moves the next item to a partition of its own.
    fn write(&self) {
        let mut changes = self.changes.borrow_mut();
        let (number, status) = (changes.len(), format!("S{}", changes.len()));
        let mut new = item([("status", &status), ("day", "Mon")]);
        key(number % ITEMS).iter().for_each(|(name, value)| new.insert(name, value.clone()));
        new.insert("note", number as i64);
        changes.push(self.world.now());
        self.world.change(&key(number % ITEMS), Some(new));
    }

    /// The time of the oldest change that an index does not show. The error is an item that it does not show at all.
    fn oldest_missing(&self, index: &str) -> Result<Time, usize> {
        let (state, changes) = (self.world.state(), self.changes.borrow());
        let rows = &state.cloud.tables[&derived_table(BASE, index, 1)].rows;
        let missing = (0..ITEMS).map(|number| {
            let own = rows.values().filter(|row| key(number).iter().all(|(name, value)| row.get(name) == Some(value)));
            let shown = own.filter_map(|row| row.text("status")?[1..].parse::<usize>().ok()).max();
            Ok(changes.get(shown.ok_or(number)? + ITEMS).copied().unwrap_or(self.world.now()))
        });
        { missing }.try_fold(self.world.now(), |oldest, time: Result<Time, usize>| Ok(oldest.min(time?)))
    }

    async fn judge(&self) {
        let world = self.world;
        let status = world.operator().status(1).await.expect("calm weather");
        // The margin that the consistency page states.
        let margin = world.settle / 4 + Duration::from_secs(5);
        for generation in &status.generations {
            let id = &generation.id;
            assert_eq!(generation.stale, None, "{id} is stale, though nothing was lost");
            if generation.state != State::Active {
                continue;
            }
            // One move can be split over two requests that are sent together.
            if self.oldest_missing(&id.index).is_err() {
                sleep(Duration::from_millis(20)).await;
            }
            let missing =
                self.oldest_missing(&id.index).unwrap_or_else(|item| panic!("{id} has lost sight of item {item}"));
            let overstated = generation.applied_through.since(missing);
            assert!(overstated <= margin, "{id} is {overstated:?} further behind than it says");
            if id.index == INDEXES[1].0 && !self.has_second_index.replace(true) {
                // It may have been activated just after the last look.
                let lag = world.now().since(missing);
                assert!(lag <= margin + world.settle, "{id} was activated {lag:?} behind");
            }
        }
    }
}
