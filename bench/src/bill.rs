//! The bill, from the units and requests that the simulated cloud counts, beside a native GSI's.

use std::time::Duration;

use itertools::Itertools;
use xgsi_processor::{
    admin::{Costs, Price, QUEUE_PRICE, READ_PRICE, WRITE_PRICE},
    job::Options,
};
use xgsi_tests::{
    cloud::{BASE, table::write_units},
    sim::{Deployment, Mode, World},
};

use crate::{
    report::{header, row},
    rig::{config, install},
    workload::{self, Change, DERIVED, INDEX, ITEM_BYTES, entry, order},
};

const SECONDS: usize = 300;

/// Millionths of a dollar so far. The application's own writes are left out.
fn spent(world: &World) -> f64 {
    let cloud = &world.state().cloud;
    let tables = cloud
        .tables
        .iter()
        .map(|(name, it)| it.read_units * READ_PRICE + if name == BASE { 0.0 } else { it.write_units * WRITE_PRICE });
    tables.sum::<f64>() + (cloud.queue.requests + cloud.dead_letters.requests) as f64 * QUEUE_PRICE
}

/// A native GSI is charged one write for each key that a change touches.
fn native((old, new): &Change) -> f64 {
    let images = old.iter().chain(new).unique_by(|item| entry(item).text("xgsi_pk").map(str::to_owned));
    images.map(|item| write_units(item.size()) * WRITE_PRICE).sum()
}

/// One batch a second. Gives what xgsi and a native GSI pay for each change.
async fn upkeep(size: usize, change: impl Fn(usize) -> Change) -> Price {
    let world = World::new(1, 60);
    install(&world, INDEX).await;
    let (lambda, before, mut native_total) = (world.lambda(), spent(&world), 0.0);
    for second in 0..SECONDS + 61 {
        let changes = (second * size..(second + 1) * size).filter(|_| second < SECONDS).map(&change).collect_vec();
        let mut records = Vec::new();
        for (old, new) in &changes {
            let key = old.as_ref().or(new.as_ref()).expect("an image");
            world.state().cloud.table(BASE).write(key, old.clone());
            // The old entry is there too, since a delete is charged by what it removes.
            if let Some(row) = old.as_ref().map(entry) {
                let cloud = &mut world.state().cloud;
                let derived = cloud.table(DERIVED);
                derived.rows.insert(derived.place(&row).expect("a valid key"), row);
            }
            records.push(world.record(key, new.clone()));
        }
        native_total += changes.iter().map(native).sum::<f64>();
        assert!(records.is_empty() || world.deliver(&lambda, &records.iter().collect_vec()).await);
        if second % 60 == 0 {
            world.invoke(&lambda, "{}").await;
        }
        while world.state().cloud.queue.next_due().is_some_and(|due| due <= world.now()) {
            world.pump(&lambda).await;
        }
        world.take_calls();
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let changes = (SECONDS * size) as f64;
    Price { xgsi: (spent(&world) - before) / changes, native: native_total / changes }
}

/// Gives the bill for building the index on existing items, and what `plan` foretold.
async fn build() -> (Price, Costs) {
    let (world, items) =
        (World::new(1, 60), (0..50_000).map(|number| order(number, "PENDING", 100, ITEM_BYTES)).collect_vec());
    items.iter().for_each(|item| drop(world.state().cloud.table(BASE).write(item, Some(item.clone()))));
    let plan = world.operator().planner.plan(&config(INDEX), 1000, Options::default()).await.expect("a plan");
    let deployment = Deployment::start(&world, Mode::Lambda);
    world.apply(&config(INDEX), false).await.expect("it is applied");
    deployment.stop().await;
    // The native way scans with eventually consistent reads, and rewrites each item, which also writes its entry.
    let rewrite = |size: usize| size as f64 / 4096.0 / 2.0 * READ_PRICE + 2.0 * write_units(size) * WRITE_PRICE;
    let native = items.iter().map(|item| rewrite(item.size())).sum::<f64>();
    (
        Price { xgsi: spent(&world) / 1e6, native: native / 1e6 },
        plan.estimates.into_iter().next().expect("an estimate").dollars,
    )
}

pub async fn run() {
    let print = |name: &str, price: Price, foretold: Option<Price>| {
        row(
            name,
            &[price.xgsi, price.native, price.xgsi / price.native]
                .into_iter()
                .chain(foretold.map(|it| it.xgsi))
                .collect_vec(),
        );
    };
    let (built, plan) = build().await;
    header(
        "The bill",
        &["A million changes, 100 to a batch", "xgsi ($)", "Native GSI ($)", "Multiple", "`plan` says ($)"],
    );
    let kinds = [
        ("Inserts", workload::insert as fn(_, _) -> _, Some(plan.insert)),
        ("Updates", workload::update, Some(plan.update)),
        ("Key moves", workload::key_move, Some(plan.key_move)),
        ("Deletes", workload::delete, Some(plan.delete)),
        ("The mix", workload::mix, None),
    ];
    for (name, change, foretold) in kinds {
        print(name, upkeep(100, |number| change(number, ITEM_BYTES)).await, foretold);
    }
    let version = |number: usize, step: usize| Some(order(number / 10, "PENDING", number % 10 + step, ITEM_BYTES));
    print(
        "Each item updated 10 times in a batch",
        upkeep(100, |number| (version(number, 0), version(number, 1))).await,
        None,
    );
    print("The mix, 1 to a batch", upkeep(1, |number| workload::mix(number, ITEM_BYTES)).await, None);
    print("The mix, items of 100 KB, 10 to a batch", upkeep(10, |number| workload::mix(number, 100_000)).await, None);
    print("Adding the index to 50,000 items", built, Some(plan.backfill));
}
