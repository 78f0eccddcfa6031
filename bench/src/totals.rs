//! Totals: what they save in reads, what they cost in writes, and how fast one key takes changes. All is simulated.

use std::time::Duration;

use fastrand::Rng;
use futures::future::join_all;
use itertools::Itertools;
use tokio::time::sleep;
use xgsi_core::{Item, Query, Range};
use xgsi_tests::{
    cloud::{BASE, stream},
    sim::{Deployment, Mode, World},
};

use crate::{
    conditions::reads,
    report::{GOALS, header, median, row},
    rig::install,
    workload::{DERIVED, INDEX, ITEM_BYTES, mix, order},
};

const ENTRIES: usize = 100_000;
const SCORES: &str = "partition = 'ALL'\nsort = '{total:N}'\nprojection = 'keys_only'\n";
const PROCESSES: usize = 16;
const SECONDS: u64 = 90;

fn world() -> World {
    let world = World::new(1, 60);
    world.state().cloud.checks_totals = false;
    world
}

async fn savings() {
    let (world, rng) = (world(), &mut Rng::with_seed(1));
    let scores = (0..ENTRIES).map(|_| rng.usize(..100_000)).collect_vec();
    for item in scores.iter().enumerate().map(|(number, score)| order(number, "NEW", *score, 100)) {
        world.state().cloud.table(BASE).write(&item.clone(), Some(item));
    }
    let file = format!(
        "[index.Plain]\n{SCORES}[index.Counted]\n{SCORES}count = true\n[index.Ranked]\n{SCORES}count = true\nbucket = 'floor:100'"
    );
    install(&world, &file).await;
    let reader = world.reader();
    // `Select=COUNT` is billed for the entries that it passes, which is what a total without totals reads.
    let saving = async |index: &str, above: Option<usize>| {
        let count = async |index| {
            let mut query = Query::new(index, "ALL");
            query.range = above.map(|score| Range::Gt((score as i64).into()));
            let (total, _, units) = reads(&world, reader.total(&query)).await;
            assert_eq!(total.expect("a total").count as usize, scores.iter().filter(|it| Some(**it) > above).count());
            units
        };
        count("Plain").await / count(index).await
    };
    row(
        "Read units of `Select=COUNT` over those of a total, for 100,000 entries",
        &[saving("Counted", None).await, 200.0, 1000.0],
    );
    let mut ranks = Vec::new();
    for score in &scores[..21] {
        ranks.push(saving("Ranked", Some(*score)).await);
    }
    row("The same for a rank among them, in 1,000 buckets, median of 21", &[median(ranks), 10.0, 50.0]);
}

/// Write units for the usual mix, with its two statuses spread over ten keys.
async fn write_units(totals: &str) -> f64 {
    let spread = |number: usize, mut item: Item| {
        item.insert("status", format!("{}{}", item.text("status").unwrap_or_default(), number / 10 % 5));
        item
    };
    let change =
        |number| [mix(number, ITEM_BYTES).0, mix(number, ITEM_BYTES).1].map(|image| image.map(|it| spread(number, it)));
    let (world, changes) = (world(), (0..10_000).map(change).collect_vec());
    changes
        .iter()
        .flat_map(|[old, _]| old)
        .for_each(|old| drop(world.state().cloud.table(BASE).write(old, Some(old.clone()))));
    install(&world, &format!("{INDEX}{totals}")).await;
    let spent = || {
        world
            .state()
            .cloud
            .tables
            .iter()
            .filter(|(name, _)| name.starts_with(DERIVED))
            .map(|it| it.1.write_units)
            .sum::<f64>()
    };
    let (lambda, before) = (world.lambda(), spent());
    for batch in changes.chunks(100) {
        let records =
            batch.iter().map(|[old, new]| world.record(old.as_ref().or(new.as_ref()).expect("an image"), new.clone()));
        assert!(world.deliver(&lambda, &records.collect_vec().iter().collect_vec()).await);
        sleep(Duration::from_secs(1)).await;
    }
    world.quiesce(Mode::Lambda).await;
    spent() - before
}

/// Whether 16 processes, each with its own shard of the stream, keep up with this many inserts a second into one key.
/// Each takes all that has come while it worked on its last batch, as Lambda's mapping does, but at most four times a second.
async fn keeps_up(rate: usize) -> Option<u64> {
    let world = world();
    install(&world, &format!("{INDEX}sum = ['total']\nshards = 8")).await;
    world.state().cloud.contention.partition_rate = Some(1000.0);
    let (deployment, began) = (Deployment::start(&world, Mode::Lambda), world.now());
    let gap = Duration::from_secs(PROCESSES as u64) / rate as u32;
    let process = async |own: usize| {
        let (lambda, mut done, mut lag) = (world.lambda(), 0, Duration::ZERO);
        sleep(Duration::from_millis(world.draw(|rng| rng.u64(..250)))).await;
        while world.now().since(began).as_secs() < SECONDS {
            let (now, first_at) = (world.now(), began + gap * done as u32);
            let due = (now.since(began).div_duration_f64(gap) as usize).min(done + 1000);
            let record = |at: usize| {
                let item = order(at * PROCESSES + own, "PENDING", 100, ITEM_BYTES);
                let base = &mut world.state().cloud;
                base.table(BASE).write(&item, Some(item.clone()));
                stream::record(
                    &base.tables[BASE].key_of(&item),
                    None,
                    Some(&item),
                    at as u128 + 1,
                    began + gap * at as u32,
                )
            };
            let records = (done..due).map(record).collect_vec();
            assert!(world.deliver(&lambda, &records.iter().collect_vec()).await);
            (done, lag) = (due, world.now().since(first_at));
            world.take_calls();
            sleep(Duration::from_millis(250).saturating_sub(world.now().since(now))).await;
        }
        (done, lag)
    };
    let ends = join_all((0..PROCESSES).map(process)).await;
    let counted = world.reader().total(&Query::new("It", "STATUS#PENDING")).await.expect("a total").count as usize;
    deployment.stop().await;
    // A write that was given up is backlog too.
    let is_level = counted == ends.iter().map(|end| end.0).sum::<usize>() && ends.iter().all(|end| end.1.as_secs() < 1);
    is_level.then(|| world.state().cloud.contention.conflicts)
}

pub async fn run() {
    header("Totals", GOALS);
    savings().await;
    let plain = write_units("").await;
    row(
        "Write units on the mix with a sum, over those without totals",
        &[write_units("sum = ['total']").await / plain, 2.5, 2.0],
    );
    row("The same with a count alone", &[write_units("count = true").await / plain, 2.5, 2.0]);
    let mut best = (0, 0);
    for rate in [1000, 2000, 3000, 3500, 3800, 4000] {
        let Some(conflicts) = keeps_up(rate).await else { break };
        best = (rate, conflicts);
    }
    row("Inserts a second into one key with 8 shards, from 16 processes", &[best.0 as f64, 2000.0, 3500.0]);
    row("Conflicts on the way, in 90 s", &[best.1 as f64]);
}
