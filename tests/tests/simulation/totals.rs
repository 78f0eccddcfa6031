//! Totals under replays, contention, throttling and damage. The cloud also checks them after every write.

use futures::future::join_all;
use itertools::Itertools;
use tokio::time::sleep;
use xgsi_core::{Item, Query, QueryError, catalog::State};
use xgsi_processor::job::{Findings, Work};
use xgsi_tests::{
    cloud::table::Table,
    oracle::{Shape, key},
    sim::{Deployment, Fate, Mode, World, simulate},
};

use crate::{DERIVED, INDEX, SECOND, install, order};

const TOTALS: &str = "App.xgsi.One.1.totals";

async fn summed() -> World {
    let world = World::new(1, 4);
    install(&world, Mode::Lambda, &world.config(&[(INDEX, Shape::Summed), ("Two", Shape::ByStatus)])).await;
    world
}

fn scored(number: usize, status: &str, score: i64) -> Option<Item> {
    let mut item = order(number, status)?;
    item.insert("day", "Mon");
    item.insert("score", score);
    Some(item)
}

async fn total(world: &World, status: &str) -> (u64, String) {
    let total = world.reader().total(&Query::new(INDEX, status)).await.unwrap();
    (total.count, total.sum["score"].as_str().to_owned())
}

fn rows(world: &World, table: &str) -> usize {
    world.state().cloud.tables[table].rows.len()
}

#[track_caller]
fn assert_right(world: &World) {
    assert_eq!(world.drift(INDEX, 1, Shape::Summed), [""; 0]);
}

async fn verify(world: &World, repair: bool) -> Findings {
    let mut tally = world.scan(Work::Verify { repair, sample: None }, false).await.unwrap();
    tally.findings.remove("One.1").unwrap_or_default()
}

#[test]
fn replays_that_make_a_plain_counter_drift_leave_totals_exact() {
    simulate(async {
        let world = summed().await;
        let records = (0..10).map(|number| world.record(&key(number), scored(number, "NEW", 7))).collect_vec();
        let deletes = (0..3).map(|number| world.record(&key(number), None)).collect_vec();
        // The usual recipe: add for each insert that is delivered, and subtract for each delete.
        let mut counter = 0;
        world.doom("TransactWriteItems", Fate::fails_then_lands(SECOND / 100));
        for batch in [&records[..], &records[4..], &deletes, &records[..2], &deletes[2..]] {
            assert!(world.deliver(&world.lambda(), &batch.iter().collect_vec()).await);
            counter += batch.iter().map(|record| if record.contains("INSERT") { 1 } else { -1 }).sum::<i64>();
        }
        world.quiesce(Mode::Lambda).await;
        assert_eq!((total(&world, "NEW").await, counter), ((7, "49".into()), 14));
        assert_right(&world);
    });
}

#[test]
fn writers_that_meet_move_apart_and_their_slots_are_folded_and_at_last_removed() {
    simulate(async {
        let world = summed().await;
        let lambdas = (0..8).map(|_| world.lambda()).collect_vec();
        let at_once = async |state: &dyn Fn(usize) -> Option<Item>| {
            let records = (0..8).map(|number| world.record(&key(number), state(number))).collect_vec();
            let deliveries = lambdas.iter().zip(&records).map(async |(it, record)| world.deliver(it, &[record]).await);
            assert!(join_all(deliveries).await.into_iter().all(|is_acknowledged| is_acknowledged));
        };
        at_once(&|number| scored(number, "NEW", 5)).await;
        assert_eq!(total(&world, "NEW").await, (8, "40".into()));
        assert!(rows(&world, TOTALS) > 1 && world.state().cloud.contention.conflicts > 0);
        world.quiesce(Mode::Lambda).await;
        assert_eq!((rows(&world, TOTALS), total(&world, "NEW").await), (1, (8, "40".into())));

        at_once(&|_| None).await;
        assert_eq!(total(&world, "NEW").await, (0, "0".into()));
        world.quiesce(Mode::Lambda).await;
        assert_eq!(rows(&world, TOTALS), 0);
        assert_right(&world);
    });
}

#[test]
fn a_change_that_moves_no_total_takes_no_transaction_and_a_batch_shares_one() {
    simulate(async {
        let (world, writes) = (summed().await, ["TransactWriteItems", "PutItem", "BatchGetItem"]);
        let lambda = world.lambda();
        let mut sent = Vec::new();
        for note in [None, Some(1)] {
            let noted = |mut item: Item| {
                note.into_iter().for_each(|note| item.insert("note", note));
                item
            };
            let records = (0..3).map(|it| world.record(&key(it), scored(it, "NEW", 5).map(noted))).collect_vec();
            assert!(world.deliver(&lambda, &records.iter().collect_vec()).await);
            let calls = world.take_calls().into_iter().filter(|call| call.text().contains(DERIVED));
            sent.push(calls.map(|call| call.operation).filter(|operation| writes.contains(operation)).collect_vec());
        }
        assert_eq!(sent, [vec!["TransactWriteItems"], vec!["PutItem"; 3]]);
    });
}

#[test]
fn a_throttled_total_falls_behind_alone_and_then_catches_up() {
    simulate(async {
        let world = summed().await;
        world.state().cloud.contention.throttled_totals = Some("NEW".into());
        let deployment = Deployment::start(&world, Mode::Lambda);
        for number in 0..60 {
            world.change(&key(number), scored(number, ["NEW", "PAID"][number % 2], 1));
            sleep(SECOND / 10).await;
        }
        sleep(SECOND * 2).await;
        assert_eq!((total(&world, "NEW").await.0, total(&world, "PAID").await.0), (0, 30));
        assert_eq!(world.drift("Two", 1, Shape::ByStatus), [""; 0]);
        world.state().cloud.contention.throttled_totals = None;
        deployment.stop().await;
        world.quiesce(Mode::Lambda).await;
        assert_right(&world);
    });
}

async fn stocked(items: usize) -> World {
    let world = summed().await;
    (0..items).for_each(|number| world.change(&key(number), scored(number, ["NEW", "PAID", "SENT"][number % 3], 2)));
    world.quiesce(Mode::Lambda).await;
    world.state().cloud.checks_totals = false;
    world
}

#[test]
fn verify_finds_each_kind_of_wrong_total_and_a_repair_mends_it() {
    let damages: [(_, fn(&mut Table)); 5] = [
        (TOTALS, |table| drop(table.rows.pop_first())),
        (TOTALS, |table| table.rows.values_mut().next().unwrap().insert("s0b7", 1)),
        (TOTALS, |table| table.rows.values_mut().next().unwrap().insert("n", "text")),
        (DERIVED, |table| drop(table.rows.pop_last())),
        (TOTALS, |table| {
            let mut orphan = table.rows.values().next().unwrap().clone();
            orphan.insert("xgsi_pk", "GONE");
            table.write(&orphan.clone(), Some(orphan));
        }),
    ];
    for ((table, damage), items) in damages.into_iter().cartesian_product([6, 900]) {
        simulate(async {
            let world = stocked(items).await;
            assert_eq!(verify(&world, false).await.left(), 0);
            damage(world.state().cloud.table(table));
            assert_eq!(verify(&world, false).await.wrong_totals, 1);
            let mended = verify(&world, true).await;
            assert_eq!((mended.repaired_totals, mended.left()), (1, 0));
            assert_right(&world);
        });
    }
}

#[test]
fn verify_raises_no_alarm_over_totals_that_keep_changing() {
    simulate(async {
        let world = stocked(300).await;
        let deployment = Deployment::start(&world, Mode::Lambda);
        let churn = async {
            for step in 0..usize::MAX {
                world.change(&key(step % 300), scored(step % 300, "NEW", step as i64));
                sleep(SECOND / 200).await;
            }
        };
        tokio::select! {
            () = churn => {}
            findings = verify(&world, false) => assert_eq!(findings.wrong_totals, 0),
        }
        deployment.stop().await;
    });
}

#[test]
fn a_totals_table_that_is_restored_is_stale_until_it_heals() {
    simulate(async {
        let mut world = stocked(9).await;
        world.heals = true;
        install(&world, Mode::Lambda, &world.config(&[(INDEX, Shape::Summed)])).await;
        let copy = world.state().cloud.tables[TOTALS].clone();
        (0..6).for_each(|number| world.change(&key(number), scored(number, "LATE", 3)));
        world.quiesce(Mode::Lambda).await;
        world.state().cloud.restore(TOTALS, copy);
        world.operator().losses.check().await.unwrap();
        assert!(matches!(world.reader().total(&Query::new(INDEX, "NEW")).await, Err(QueryError::Stale(..))));

        let deployment = Deployment::start(&world, Mode::Lambda);
        sleep(SECOND * 300).await;
        deployment.stop().await;
        assert_eq!(total(&world, "LATE").await, (6, "18".into()));
        assert_right(&world);
    });
}

#[test]
fn a_drop_deletes_the_totals_too() {
    simulate(async {
        let world = stocked(3).await;
        let (operator, id) = (world.operator(), xgsi_core::IndexId { index: INDEX.into(), generation: 1 });
        operator.generations.drop_generation(&id).await.unwrap();
        assert_eq!(operator.store.catalog.refresh().await.unwrap().state(&id), State::Dropped);
        assert!(!world.state().cloud.tables.keys().any(|name| name.starts_with(DERIVED)));
    });
}
