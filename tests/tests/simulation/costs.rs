//! The calls that ordinary batches make, and what `plan` says that they cost.

use std::time::Duration;

use itertools::Itertools;
use xgsi_processor::{admin::Traffic, job::Options};
use xgsi_tests::{
    oracle::{Shape, key},
    sim::{Call, Mode, World, simulate},
};

use crate::{DERIVED, INDEX, assert_right, indexed, install, order};

/// All but the catalog's and the heartbeat's.
fn data_calls(world: &World) -> Vec<Call> {
    world.take_calls().into_iter().filter(|call| !call.text().contains(r#""TableName":"App.xgsi""#)).collect()
}

#[test]
fn fresh_inserts_make_only_concurrent_batch_writes() {
    simulate(async {
        let world = indexed(Mode::Lambda, 60).await;
        let records = (0..1000).map(|number| world.record(&key(number), order(number, "NEW"))).collect_vec();
        assert!(world.deliver(&world.lambda(), &records.iter().collect_vec()).await);
        let calls = data_calls(&world);
        assert_eq!(calls.iter().map(|call| call.operation).collect_vec(), ["BatchWriteItem"; 40]);
        assert!(calls.iter().map(|call| call.at).all_equal(), "all are sent before any is answered");
        assert_right(&world);
    });
}

#[test]
fn a_change_makes_no_call_for_an_index_that_it_leaves_as_it_was() {
    simulate(async {
        let world = World::new(1, 60);
        install(&world, Mode::Lambda, &world.config(&[(INDEX, Shape::ByStatus), ("Two", Shape::ByStatusAndDay)])).await;
        let (lambda, mut item) = (world.lambda(), order(0, "NEW").unwrap());
        let mut set = async |name, value: &str| {
            item.insert(name, value);
            assert!(world.deliver(&lambda, &[&world.record(&key(0), Some(item.clone()))]).await);
            data_calls(&world)
        };
        assert_eq!(set("day", "Mon").await.len(), 2);
        assert_eq!(set("unprojected", "x").await, []);
        let calls = set("note", "x").await;
        assert_eq!(
            calls.iter().map(|call| call.operation).sorted().collect_vec(),
            ["BatchWriteItem", "SendMessageBatch"]
        );
        assert!(calls.iter().all(|call| !call.text().contains("Two")));
    });
}

#[test]
fn many_changes_to_one_item_make_one_write_and_one_note() {
    simulate(async {
        let world = indexed(Mode::Lambda, 60).await;
        let change = |note: i64| {
            world.record(
                &key(0),
                order(0, "NEW").map(|item| item.into_iter().chain([("note".into(), note.into())]).collect()),
            )
        };
        let (records, sent) = ((0..10).map(change).collect_vec(), world.state().cloud.queue.sent);
        assert!(world.deliver(&world.lambda(), &records.iter().collect_vec()).await);
        assert_right(&world);
        let cloud = &world.state().cloud;
        assert_eq!((cloud.tables[DERIVED].write_units, cloud.queue.sent - sent), (1.0, 1));
    });
}

#[test]
fn a_plan_prices_the_rate_and_the_kinds_of_change_that_the_stream_shows() {
    simulate(async {
        let world = World::new(1, 60);
        // Five changes a second: an insert, a key move, and three that the index does not see.
        for number in 0..100 {
            world.change(&key(number), order(number, "NEW"));
            let mut item = order(number, "PAID").unwrap();
            for step in 0..4 {
                item.insert("unprojected", step);
                world.change(&key(number), Some(item.clone()));
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let (planner, config) = (world.operator().planner, world.config(&[(INDEX, Shape::ByStatus)]));
        let plan = planner.plan(&config, 1000, Options::default()).await.unwrap();
        let traffic = planner.traffic(&plan.table).await.unwrap();
        assert!((traffic.rate - 5.0).abs() < 0.1 && (2.8..2.9).contains(&traffic.batches), "{}", traffic.rate);
        // Each second has three writes, and the move's recheck reads the item and two entries.
        let (bill, month) = (plan.bill(&config, &traffic), 2.628);
        let (native, rechecks) = (3.0 * 0.625 * month, 3.0 * 0.125 * month);
        assert!((bill.native / native - 1.0).abs() < 0.02, "{bill:?}");
        assert!((bill.indexes / (native + rechecks) - 1.0).abs() < 0.1, "{bill:?}");

        let idle = plan.bill(&config, &Traffic::at(0.0, 1));
        assert!(idle.indexes == 0.0 && (6.0..7.0).contains(&idle.total), "{idle:?}");
    });
}
