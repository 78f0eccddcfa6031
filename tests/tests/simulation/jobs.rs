//! Backfill and verify: their pace, their checkpoints, and their chains on the queue.

use itertools::Itertools;
use serde_json::json;
use tokio::time::{sleep, timeout};
use xgsi_core::{
    Config, IndexId, KeySchema, Value,
    catalog::{Blueprint, State},
};
use xgsi_processor::{
    aws::Rate,
    job::{Job, Options, Work},
};
use xgsi_tests::{
    cloud::BASE,
    oracle::{Shape, config, key, random_item},
    sim::{Deployment, Fate, Mode, OPTIONS, World, simulate},
};

use crate::{DERIVED, INDEX, SECOND, assert_right, entries, indexed, install, order};

/// A table of items from before its stream began, and a deployment.
fn stocked(items: usize) -> (World, Deployment) {
    let world = World::new(1, 4);
    (0..items).for_each(|number| drop(world.state().cloud.table(BASE).write(&key(number), order(number, "NEW"))));
    let deployment = Deployment::start(&world, Mode::Lambda);
    (world, deployment)
}

async fn open_build(world: &World, on_lambda: bool, writes: f64) -> Job {
    let options = Options { on_lambda, max_writes: Some(Rate(Some(writes))), segments: Some(4), ..OPTIONS };
    world.operator().publisher.apply(&world.config(&[(INDEX, Shape::ByStatus)]), true, options).await.unwrap().remove(0)
}

async fn state(world: &World) -> State {
    world.operator().store.catalog.get().await.unwrap().state(&IndexId { index: INDEX.into(), generation: 1 })
}

fn written(world: &World) -> f64 {
    world.state().cloud.tables[DERIVED].write_units
}

#[test]
fn a_kill_between_reading_a_page_and_writing_it_has_the_page_done_again() {
    simulate(async {
        let (world, _deployment) = stocked(30);
        let (job, operator) = (open_build(&world, false, 1000.0).await, world.operator());
        (0..4).for_each(|_| {
            world.doom("BatchWriteItem", Fate { answered_after: SECOND * 4, ..Fate::refused("InternalServerError") })
        });
        timeout(SECOND * 3, operator.jobs.run(&job, &|_, _| {})).await.unwrap_err();
        assert!(world.take_calls().iter().any(|call| call.operation == "Scan") && entries(&world).is_empty());
        world.apply(&world.config(&[(INDEX, Shape::ByStatus)]), false).await.unwrap();
        assert_eq!(entries(&world).len(), 30);
    });
}

#[test]
fn several_new_indexes_are_built_from_one_scan() {
    simulate(async {
        let (world, _deployment) = stocked(300);
        world.apply(&world.config(&[(INDEX, Shape::ByStatus), ("Two", Shape::ByStatus)]), false).await.unwrap();
        let scans = world.take_calls().into_iter().filter(|call| call.operation == "Scan");
        assert_eq!(
            scans.filter(|call| !call.text().contains("ExclusiveStartKey")).count(),
            2,
            "one start for each segment"
        );
        assert_eq!(world.drift("Two", 1, Shape::ByStatus), [""; 0]);
        assert_right(&world);
    });
}

#[test]
fn a_build_with_no_processor_fails_with_the_remedy_and_stays_unserved() {
    simulate(async {
        let world = World::new(1, 4);
        let error = world.apply(&world.config(&[(INDEX, Shape::ByStatus)]), false).await.unwrap_err();
        assert!(error.to_string().contains("start `xgsi run`"), "{error}");
        assert_eq!(state(&world).await, State::Building);
    });
}

#[test]
fn on_lambda_the_rate_holds_across_workers_and_duplicates_fork_no_chain() {
    simulate(async {
        let (world, _deployment) = stocked(6000);
        let job = open_build(&world, true, 50.0).await;
        world.operator().jobs.dispatch(&job).await.unwrap();
        let began = world.now();
        while entries(&world).len() < 6000 {
            sleep(SECOND * 5).await;
            let queue = &mut world.state().cloud.queue;
            for copy in
                queue.messages.values().filter(|message| message.body.contains("turn")).take(4).cloned().collect_vec()
            {
                queue.push(copy.body, began);
            }
        }
        let rate = written(&world) / world.now().since(began).as_secs_f64();
        assert!(
            written(&world) == 6000.0 && (15.0..=55.0).contains(&rate),
            "{} units, {rate} a second",
            written(&world)
        );
        sleep(SECOND * 30).await;
        assert_eq!(state(&world).await, State::Active);
        assert!(world.state().cloud.queue.messages.values().all(|message| !message.body.contains("turn")));
    });
}

#[test]
fn a_job_on_lambda_can_be_paused_and_survives_the_loss_of_its_messages() {
    simulate(async {
        let (world, _deployment) = stocked(2000);
        let (job, operator) = (open_build(&world, true, 20.0).await, world.operator());
        operator.jobs.dispatch(&job).await.unwrap();
        sleep(SECOND * 20).await;
        operator.jobs.set_paused(true).await.unwrap();
        sleep(SECOND * 15).await;
        let before = written(&world);
        sleep(SECOND * 1000).await;
        assert!(written(&world) == before && before < 2000.0);

        operator.jobs.set_paused(false).await.unwrap();
        world.state().cloud.queue.messages.clear();
        sleep(SECOND * 1200).await;
        assert_eq!((state(&world).await, written(&world)), (State::Active, 2000.0));
    });
}

#[test]
fn a_chain_that_keeps_failing_pauses_its_job() {
    simulate(async {
        let (world, _deployment) = stocked(10);
        let (job, operator) = (open_build(&world, true, 1000.0).await, world.operator());
        world.state().weather.broken_table = Some((DERIVED.into(), "AccessDeniedException"));
        operator.jobs.dispatch(&job).await.unwrap();
        assert!(
            operator.jobs.watch(&job, &|_, _| {}).await.unwrap_err().to_string().contains("failed 20 times in a row")
        );
    });
}

#[test]
fn a_throttled_backfill_slows_down_and_still_ends_whole() {
    simulate(async {
        let (world, _deployment) = stocked(3000);
        let (job, operator) = (open_build(&world, false, 200.0).await, world.operator());
        let storm = async {
            sleep(SECOND * 4).await;
            let calm = written(&world);
            world.state().weather.unprocessed = 0.3;
            sleep(SECOND * 6).await;
            let before = written(&world);
            sleep(SECOND * 4).await;
            world.state().weather.unprocessed = 0.0;
            assert!(written(&world) - before < calm / 2.0);
        };
        futures::join!(operator.jobs.run(&job, &|_, _| {}), storm).0.unwrap();
        assert_right(&world);
    });
}

#[test]
fn verify_reports_an_entry_under_an_old_key_as_dangling_and_writes_nothing() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        assert!(world.deliver(&world.lambda(), &[&world.record(&key(0), order(0, "NEW"))]).await);
        world.record(&key(0), order(0, "PAID"));
        world.take_calls();
        let findings =
            &world.scan(Work::Verify { repair: false, sample: None }, false).await.unwrap().findings["One.1"];
        assert_eq!((findings.missing, findings.dangling, findings.different), (1, 1, 0));
        assert!(
            world
                .take_calls()
                .iter()
                .all(|call| ["DescribeTable", "Query", "Scan", "BatchGetItem"].contains(&call.operation))
        );
    });
}

#[test]
fn two_people_applying_at_once_leave_one_whole_active_generation() {
    for seed in 0..20 {
        simulate(async {
            let world = World::new(seed, 4);
            let _deployment = Deployment::start(&world, Mode::Lambda);
            (0..6).for_each(|number| world.change(&key(number), Some(world.draw(|rng| random_item(number, rng)))));
            let shapes = [Shape::ByStatus, if seed % 2 == 0 { Shape::ByStatus } else { Shape::Overloaded }];
            let files = shapes.map(|shape| world.config(&[(INDEX, shape)]));
            futures::try_join!(world.apply(&files[0], false), world.apply(&files[1], false)).unwrap();
            let catalog = world.operator().store.catalog.get().await.unwrap();
            assert_eq!(catalog.live.len(), shapes.iter().dedup().count());
            assert_eq!(catalog.indexes[INDEX].active, Some(catalog.live.len() as u32));
            for (id, live) in &catalog.live {
                let at = files.iter().position(|file| file.indexes[INDEX] == live.index.definition).unwrap();
                assert_eq!(world.drift(INDEX, id.generation, shapes[at]), [""; 0]);
            }
        });
    }
}

#[test]
fn a_repair_on_lambda_mends_an_item_with_more_wrong_entries_than_a_checkpoint_holds() {
    simulate(async {
        let world = World::new(1, 4);
        let file = "table = 'App'\nsettle = '4s'\n[index.One]\npartition = '{tags[]}'\nprojection = 'keys_only'";
        install(&world, Mode::Lambda, &Config::parse(file, "").unwrap()).await;
        let (mut item, operator) = (key(0), world.operator());

        item.insert("tags", Value::L((0..900).map(|tag| format!("{tag:0400}").into()).collect()));
        world.record(&key(0), Some(item));
        let _deployment = Deployment::start(&world, Mode::Lambda);
        let job = world.open_job(Work::Verify { repair: true, sample: None }, true).await.unwrap();
        operator.jobs.dispatch(&job).await.unwrap();
        let tally = operator.jobs.watch(&job, &|_, _| {}).await.unwrap();
        assert_eq!((tally.items, tally.findings["One.1"].missing, tally.findings["One.1"].repaired), (1, 900, 900));
        assert_eq!((entries(&world).len(), world.state().cloud.breaches.len()), (900, 0));
    });
}

#[test]
fn a_definition_that_is_changed_back_while_it_is_built_does_not_become_active() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        world.apply(&world.config(&[(INDEX, Shape::ByStatusAndDay)]), true).await.unwrap();
        world.apply(&world.config(&[(INDEX, Shape::ByStatus)]), true).await.unwrap();
        world.quiesce(Mode::Lambda).await;
        let states = crate::status(&world).await.generations.into_iter().map(|generation| generation.state);
        assert_eq!(states.collect_vec(), [State::Active, State::Retired]);
    });
}

#[test]
fn a_fill_is_paced_by_the_slowest_of_the_table_and_the_indexes_that_it_writes() {
    let gsi = |key: &str, projection: &str, units: u32| {
        let (schema, capacity) =
            (json!([{"AttributeName": key, "KeyType": "HASH"}]), json!({"WriteCapacityUnits": units}));
        json!({"KeySchema": schema, "Projection": {"ProjectionType": projection}, "ProvisionedThroughput": capacity})
    };
    let rate = |indexes: &[serde_json::Value]| {
        let table = json!({"ProvisionedThroughput": {"WriteCapacityUnits": 1000}, "GlobalSecondaryIndexes": indexes});
        let definition =
            Config::parse(&config(BASE, 4, &[(INDEX, Shape::ByStatus)]), "").unwrap().indexes[INDEX].clone();
        let blueprint = Blueprint { definition, key_schema: KeySchema(Vec::new()) };
        let work = Work::IntoGsi { blueprint, attributes: vec!["filled".into()] };
        Options::default().rates(&serde_json::from_value(table).unwrap(), &work, None).writes.0.unwrap()
    };
    assert_eq!(rate(&[gsi("filled", "KEYS_ONLY", 4000), gsi("other", "KEYS_ONLY", 8)]), 250.0);
    assert_eq!(rate(&[gsi("filled", "KEYS_ONLY", 40)]), 10.0);
    assert_eq!(rate(&[gsi("filled", "KEYS_ONLY", 40), gsi("other", "ALL", 8)]), 2.0);
}
