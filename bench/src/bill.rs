//! The bill, from the units and requests that the simulated cloud counts, beside a native GSI's.

use std::{collections::BTreeSet, mem::take, time::Duration};

use itertools::Itertools;
use serde_json::Value;
use xgsi_core::time::Time;
use xgsi_processor::{
    admin::{Bill, Plan, Price, QUEUE_PRICE, READ_PRICE, Traffic, Usage, WRITE_PRICE},
    health::take_metric_lines,
    host::Function,
    job::Options,
};
use xgsi_tests::{
    cloud::{BASE, CONTROL, table::write_units},
    sim::{Deployment, Mode, World},
};

use crate::{
    report::{header, row},
    rig::{config, install},
    workload::{self, Change, DERIVED, INDEX, ITEM_BYTES, entry, order},
};

/// Counting starts once the first notes have fallen due, and covers whole minutes.
const WARM_UP: usize = 120;
const SECONDS: usize = 300;

/// Everything that was used so far. The application's own writes are left out.
#[derive(Default)]
struct Meter {
    usage: Usage,
    metrics: BTreeSet<String>,
}

impl Meter {
    /// Takes the cloud's counts, and starts them again from nothing.
    fn read(&mut self, world: &World) {
        let cloud = &mut world.state().cloud;
        for (name, table) in &mut cloud.tables {
            let (reads, writes) = (take(&mut table.read_units), take(&mut table.write_units));
            let line = if name == CONTROL { &mut self.usage.control } else { &mut self.usage.indexes };
            *line += reads * READ_PRICE + if name == BASE { 0.0 } else { writes * WRITE_PRICE };
        }
        self.usage.queue_requests += (take(&mut cloud.queue.requests) + take(&mut cloud.dead_letters.requests)) as f64;
    }

    /// Counts an invocation that has just ended.
    fn invoked(&mut self, world: &World, lambda: &Function, began: Time) {
        let lines = take_metric_lines(&lambda.processor.activity, BASE, world.now());
        for line in lines.lines().map(|line| serde_json::from_str::<Value>(line).expect("JSON")) {
            let list = |name: &str| line["_aws"]["CloudWatchMetrics"][0][name].as_array().expect("a list");
            let series = list("Dimensions").iter().cartesian_product(list("Metrics"));
            self.metrics.extend(series.map(|(dimensions, metric)| format!("{dimensions}{metric}")));
        }
        self.usage.log_bytes += lines.len() as f64;
        self.usage.invocations += 1.0;
        self.usage.waiting += world.now().since(began).as_secs_f64();
    }

    fn each_second(self) -> Usage {
        let mut usage = Usage { metrics: self.metrics.len(), ..self.usage };
        let Usage { indexes, control, native, queue_requests, invocations, waiting, records, log_bytes, .. } =
            &mut usage;
        for sum in [indexes, control, native, queue_requests, invocations, waiting, records, log_bytes] {
            *sum /= SECONDS as f64;
        }
        usage
    }
}

/// Millionths of a dollar for DynamoDB and SQS.
fn requests_price(usage: &Usage) -> f64 {
    usage.indexes + usage.control + usage.queue_requests * QUEUE_PRICE
}

/// A native GSI is charged one write for each key that a change touches.
fn native((old, new): &Change) -> f64 {
    let images = old.iter().chain(new).unique_by(|item| entry(item).text("xgsi_pk").map(str::to_owned));
    images.map(|item| write_units(item.size()) * WRITE_PRICE).sum()
}

/// What one batch a second uses in a second.
async fn upkeep(size: usize, change: impl Fn(usize) -> Change) -> Usage {
    let world = World::new(1, 60);
    install(&world, INDEX).await;
    let (lambda, mut meter, start) = (world.lambda(), Meter::default(), tokio::time::Instant::now());
    for second in 0..WARM_UP + SECONDS {
        if second == WARM_UP {
            meter.read(&world);
            meter = Meter::default();
        }
        let changes = (second * size..(second + 1) * size).map(&change).collect_vec();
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
        meter.usage.native += changes.iter().map(native).sum::<f64>();
        meter.usage.records += size as f64;
        let began = world.now();
        assert!(world.deliver(&lambda, &records.iter().collect_vec()).await);
        meter.invoked(&world, &lambda, began);
        if second % 60 == 0 {
            let began = world.now();
            world.invoke(&lambda, "{}").await;
            meter.invoked(&world, &lambda, began);
        }
        while world.state().cloud.queue.next_due().is_some_and(|due| due <= world.now()) {
            let began = world.now();
            world.pump(&lambda).await;
            meter.invoked(&world, &lambda, began);
        }
        world.take_calls();
        tokio::time::sleep_until(start + Duration::from_secs(second as u64 + 1)).await;
    }
    meter.read(&world);
    meter.each_second()
}

fn per_change(usage: &Usage) -> Price {
    Price { xgsi: requests_price(usage) / usage.records, native: usage.native / usage.records }
}

/// Gives the bill for building the index on existing items, and what `plan` foretold.
async fn build() -> (Price, Plan) {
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
    let mut meter = Meter::default();
    meter.read(&world);
    (Price { xgsi: requests_price(&meter.usage) / 1e6, native: native / 1e6 }, plan)
}

/// The whole bill for the mix, beside what `plan` foretells at the same rate and size of batch.
async fn months(plan: &Plan) {
    let columns =
        ["A month, a batch a second ($)", "Entries", "Control", "Queue", "Lambda", "Logs", "Metrics, alarms", "Total"];
    header("The monthly bill", &columns);
    for size in [1, 10, 100] {
        let counted = upkeep(size, |number| workload::mix(number, ITEM_BYTES)).await.bill();
        let foretold = plan.bill(&config(INDEX), &Traffic { rate: size as f64, batches: 1.0, examples: Vec::new() });
        let lines = |it: &Bill| {
            [it.indexes, it.control_table, it.queue, it.lambda, it.logs, it.metrics_and_alarms, it.total - it.storage]
        };
        row(&format!("{size} to a batch, counted"), &lines(&counted));
        row("`plan` says", &lines(&foretold));
    }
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
    let costs = &plan.estimates[0].dollars;
    header(
        "The bill",
        &["A million changes, 100 to a batch", "xgsi ($)", "Native GSI ($)", "Multiple", "`plan` says ($)"],
    );
    let kinds = [
        ("Inserts", workload::insert as fn(_, _) -> _, Some(costs.upkeep.insert)),
        ("Updates", workload::update, Some(costs.upkeep.update)),
        ("Key moves", workload::key_move, Some(costs.upkeep.key_move)),
        ("Deletes", workload::delete, Some(costs.upkeep.delete)),
        ("The mix", workload::mix, None),
    ];
    for (name, change, foretold) in kinds {
        print(name, per_change(&upkeep(100, |number| change(number, ITEM_BYTES)).await), foretold);
    }
    let version = |number: usize, step: usize| Some(order(number / 10, "PENDING", number % 10 + step, ITEM_BYTES));
    print(
        "Each item updated 10 times in a batch",
        per_change(&upkeep(100, |number| (version(number, 0), version(number, 1))).await),
        None,
    );
    print("The mix, 1 to a batch", per_change(&upkeep(1, |number| workload::mix(number, ITEM_BYTES)).await), None);
    print(
        "The mix, items of 100 KB, 10 to a batch",
        per_change(&upkeep(10, |number| workload::mix(number, 100_000)).await),
        None,
    );
    print("Adding the index to 50,000 items", built, Some(costs.backfill));
    months(&plan).await;
}
