//! `xgsi run` on a stream that is hard to read.

use tokio::time::sleep;
use xgsi_tests::{
    oracle::key,
    sim::{Deployment, Mode, World, simulate},
};

use crate::{SECOND, assert_right, entries, indexed, order};

const RUNNER: Mode = Mode::Runners(1);

/// Closes the newest shard. Its children are listed after `delay` seconds.
fn split(world: &World, delay: u32) {
    let (listed_from, state) = (world.now() + SECOND * delay, &mut *world.state());
    state.cloud.stream.split(state.cloud.stream.shards.len() - 1, &mut state.rng, listed_from);
}

#[test]
fn a_put_in_a_parent_and_its_delete_in_the_child_leave_no_entry() {
    simulate(async {
        let world = indexed(RUNNER, 60).await;
        world.change(&key(0), order(0, "NEW"));
        split(&world, 0);
        world.change(&key(0), None);
        let deployment = Deployment::start(&world, RUNNER);
        sleep(SECOND * 5).await;
        assert_eq!(entries(&world), [""; 0]);
        let writes = Vec::from_iter(world.take_calls().into_iter().filter(|call| call.operation == "BatchWriteItem"));
        assert!(
            writes.len() == 2 && writes[1].text().contains("DeleteRequest"),
            "the parent must go first: {writes:?}"
        );
        deployment.stop().await;
    });
}

#[test]
fn late_children_empty_pages_and_expired_iterators_leave_no_gap() {
    simulate(async {
        let world = indexed(RUNNER, 4).await;
        let deployment = Deployment::start(&world, RUNNER);
        world.state().weather.unprocessed = 0.6;
        for number in 0..40 {
            world.change(&key(number), order(number, "NEW"));
            match number % 10 {
                3 => world.state().cloud.stream.expire_next = true,
                7 => split(&world, 30),
                _ => sleep(SECOND).await,
            }
        }
        world.state().weather.unprocessed = 0.0;
        deployment.stop().await;
        world.quiesce(RUNNER).await;
        assert_eq!(entries(&world).len(), 40);
    });
}

#[test]
fn more_shards_than_one_listing_holds_are_all_read() {
    simulate(async {
        let world = indexed(RUNNER, 60).await;
        for number in 0..120 {
            world.change(&key(number), order(number, "NEW"));
            split(&world, 0);
        }
        world.quiesce(RUNNER).await;
        assert!(world.state().cloud.stream.shards.len() > 101);
        assert_eq!(entries(&world).len(), 120);
    });
}

#[test]
fn a_restart_goes_on_from_the_checkpoint() {
    simulate(async {
        let world = indexed(RUNNER, 4).await;
        for number in 0..2 {
            world.change(&key(number), order(number, "NEW"));
            world.quiesce(RUNNER).await;
            let written =
                world.take_calls().iter().map(|call| call.text().matches("PutRequest").count()).sum::<usize>();
            assert_eq!(written, 1);
        }
        assert_right(&world);
    });
}
