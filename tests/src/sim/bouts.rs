//! Short histories of one item, in which a few requests have the worst timing that the protocol allows.
//!
//! A storm leaves so many notes that one of them mends nearly every narrow race. A bout leaves few.

use std::time::Duration;

use fastrand::Rng;
use futures::{FutureExt, StreamExt, channel::mpsc, future::join_all};
use tokio::time::{sleep, timeout};
use xgsi_processor::job::Work;

use super::{
    Deployment, Fate, Mode, Outcome, World,
    network::{AGES, up_to},
};
use crate::oracle::{Shape, key};

const BOUTS: usize = 16;
const MOMENT: Duration = Duration::from_millis(100);
const OPERATIONS: [&str; 4] = ["BatchWriteItem", "BatchGetItem", "Scan", "SendMessageBatch"];
const OPERATIONS_WITH_TOTALS: [&str; 4] = ["TransactWriteItems", "BatchGetItem", "Scan", "SendMessageBatch"];

/// Panics if a bout leaves the index wrong.
pub(super) async fn play(world: &World) -> Outcome {
    let (shape, operations) = match world.draw(|rng| rng.u8(..3)) {
        0 => (Shape::Summed, OPERATIONS_WITH_TOTALS),
        _ => (Shape::ByStatus, OPERATIONS),
    };
    let (deployment, config) = (Deployment::start(world, Mode::Lambda), world.config(&[("One", shape)]));
    // On an idle table, a Lambda learns of the first apply from its schedule.
    let schedule = sleep(world.settle).then(|()| deployment.run_watchdog());
    futures::join!(world.apply(&config, false), schedule).0.expect("calm weather");
    deployment.stop().await;
    for number in 0..BOUTS {
        bout(world, operations).await;
        world.quiesce(Mode::Lambda).await;
        assert_eq!(world.drift("One", 1, shape), [""; 0], "bout {number}, settle {:?}", world.settle);
    }
    Outcome { calls: world.take_calls(), right: 1, stale: Vec::new() }
}

fn fate(rng: &mut Rng, settle: Duration) -> Fate {
    match rng.u8(..8) {
        0 => Fate::refused("AccessDeniedException"),
        1 => Fate::answered_after(AGES),
        2 => Fate::lands_after(settle / 2),
        3 => Fate::lands_after(up_to(rng, settle / 2)),
        _ => Fate::lands_after(Duration::ZERO),
    }
}

async fn bout(world: &World, operations: [&'static str; 4]) {
    for operation in operations {
        (0..4).for_each(|_| world.doom(operation, world.draw(|rng| fate(rng, world.settle))));
    }
    let (deployment, (start, started)) = (Deployment::start(world, Mode::Lambda), mpsc::unbounded());
    let change = async move {
        if world.draw(|rng| rng.u8(..3) == 0) {
            start.unbounded_send(world.scan(Work::Rescan, false).map(drop).boxed_local()).ok();
        }
        for _ in 0..world.draw(|rng| rng.u8(1..4)) {
            wait_for_an_opening(world, world.draw(|rng| operations[rng.usize(..3)])).await;
            start.unbounded_send(deliver(world, flip(world)).boxed_local()).ok();
        }
    };
    futures::join!(change, started.for_each_concurrent(None, |work| work));
    deployment.stop().await;
    world.state().script.clear();
}

/// Mostly puts the item if it is absent and deletes it if not, so that the same entry keeps coming back.
fn flip(world: &World) -> String {
    let exists = !world.state().cloud.tables[crate::cloud::BASE].rows.is_empty();
    let mut item = key(0);
    item.insert("status", world.draw(|rng| if rng.u8(..6) == 0 { "PAID" } else { "NEW" }));
    item.insert("note", world.draw(|rng| rng.i64(..)));
    item.insert("day", "Mon");
    item.insert("score", world.draw(|rng| rng.i64(0..3)));
    world.record(&key(0), (!exists || world.draw(|rng| rng.u8(..6) == 0)).then_some(item))
}

/// Waits until just after some process has sent a certain kind of request.
async fn wait_for_an_opening(world: &World, operation: &str) {
    let seen = world.state().calls.len();
    let watch = async {
        while !world.state().calls[seen..].iter().any(|call| call.operation == operation) {
            sleep(MOMENT).await;
        }
    };
    timeout(world.settle * 2, watch).await.ok();
}

/// Delivers a record until it is acknowledged, and perhaps once more to a process that may be killed.
async fn deliver(world: &World, record: String) {
    let until_acknowledged = async { while !world.deliver(&world.lambda(), &[&record]).await {} };
    let (delay, life) = world.draw(|rng| (up_to(rng, world.settle), up_to(rng, world.settle * 3)));
    let again = world.draw(Rng::bool).then_some(async {
        sleep(delay).await;
        timeout(life, world.deliver(&world.lambda(), &[&record])).await.ok();
    });
    futures::join!(until_acknowledged, join_all(again));
}
