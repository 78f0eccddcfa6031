//! The real processor in a simulated cloud.

mod bad_input;
mod costs;
mod format_1;
mod formats;
mod jobs;
mod lag;
mod layout;
mod load;
mod lost_tables;
mod permissions;
mod races;
mod releases;
mod seeds;
mod shards;
mod staleness;
mod totals;

use std::time::Duration;

use xgsi_core::Item;
use xgsi_processor::admin::Status;
use xgsi_tests::{
    oracle::{Shape, key},
    sim::{Deployment, Mode, World},
};

const SECOND: Duration = Duration::from_secs(1);
const INDEX: &str = "One";
const DERIVED: &str = "App.xgsi.One.1";

/// Applies a file with a deployment running, and leaves the world still.
async fn install(world: &World, mode: Mode, file: &xgsi_core::Config) {
    let deployment = Deployment::start(world, mode);
    world.apply(file, false).await.unwrap();
    deployment.stop().await;
    world.quiesce(mode).await;
    world.take_calls();
}

/// A world whose one index, by status, is active.
async fn indexed(mode: Mode, settle_seconds: u64) -> World {
    let world = World::new(1, settle_seconds);
    install(&world, mode, &world.config(&[(INDEX, Shape::ByStatus)])).await;
    world
}

fn order(number: usize, status: &str) -> Option<Item> {
    let mut item = key(number);
    item.insert("status", status);
    Some(item)
}

/// The partition key of each entry.
fn entries(world: &World) -> Vec<String> {
    world.state().cloud.tables[DERIVED].rows.keys().map(|place| place.1.clone()).collect()
}

#[track_caller]
fn assert_right(world: &World) {
    assert_eq!(world.drift(INDEX, 1, Shape::ByStatus), [""; 0]);
}

/// What `xgsi status` finds.
async fn status(world: &World) -> Status {
    let operator = world.operator();
    operator.losses.check().await.unwrap();
    operator.status(1).await.unwrap()
}
