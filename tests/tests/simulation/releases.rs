//! Processors, command lines and readers of different releases on one table.

use serde_json::{Value, json};
use tokio::time::sleep;
use xgsi_core::{Query, QueryError, catalog::Cause};
use xgsi_tests::{
    cloud::CONTROL,
    item,
    oracle::{Shape, key},
    sim::{Mode, World, simulate},
};

use crate::{INDEX, SECOND, assert_right, indexed, install, order, status};

/// Changes the JSON of a control row as another release would, and gives it.
fn rewrite(world: &World, partition: &str, name: &str, change: impl FnOnce(&mut Value)) -> Value {
    let (cloud, key) = (&mut world.state().cloud, item([("xgsi_pk", partition), ("xgsi_sk", name)]));
    let mut row = cloud.table(CONTROL).read(&key).0.unwrap_or(key.clone());
    let mut body = serde_json::from_str(row.text("body").unwrap_or("{}")).unwrap();
    change(&mut body);
    row.insert("body", body.to_string());
    row.insert("format", 1);
    row.insert("revision", "other");
    cloud.table(CONTROL).write(&key, Some(row));
    body
}

/// The heartbeat of a processor that reads no filter.
fn beat_as_an_old_processor(world: &World) {
    let beat = json!({"at": world.now(), "knows": [], "stream": null, "lag_ms": 0, "behind": {}, "features": []});
    rewrite(world, "processor", "old", |body| *body = beat);
}

async fn with_a_filtered_index() -> World {
    let world = World::new(1, 4);
    install(&world, Mode::Lambda, &world.config(&[(INDEX, Shape::ByStatus), ("Two", Shape::Overloaded)])).await;
    world
}

#[test]
fn a_definition_from_a_newer_release_is_never_served_and_holds_no_other_index_up() {
    let changes: [fn(&mut Value); 4] = [
        |row| row["definition"]["rules"][0]["partition"][0] = json!("{day|unheard_of}"),
        |row| row["definition"]["rules"][0]["unheard_of"] = json!(true),
        |row| row["definition"]["unheard_of"] = json!(true),
        |row| row["unheard_of"] = json!(true),
    ];
    for change in changes {
        simulate(async {
            let world = with_a_filtered_index().await;
            let readable = rewrite(&world, "definition", "Two.1", |_| {});
            rewrite(&world, "definition", "Two.1", change);
            assert!(world.deliver(&world.lambda(), &[&world.record(&key(0), order(0, "NEW"))]).await);
            assert_right(&world);
            assert_eq!(world.reader().page(&Query::new(INDEX, "NEW")).await.unwrap().items.len(), 1);
            let query = Query::new("Two", "STATUS#NEW");
            assert!(matches!(world.reader().page(&query).await, Err(QueryError::Unreadable(_))));
            assert!(
                status(&world).await.trouble[0].contains("Two.1 is defined in a way that this release cannot read")
            );

            // As a reader of that release sees it.
            rewrite(&world, "definition", "Two.1", |row| *row = readable);
            assert!(matches!(world.reader().page(&query).await, Err(QueryError::Stale(_, Cause::ProcessorTooOld))));
        });
    }
}

#[test]
fn apply_refuses_a_definition_until_the_processors_can_read_it() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        let file = world.config(&[(INDEX, Shape::ByStatus), ("Two", Shape::Overloaded)]);
        let old_processor = async {
            for _ in 0..3 {
                beat_as_an_old_processor(&world);
                sleep(SECOND).await;
            }
        };
        let refusal = futures::join!(world.apply(&file, false), old_processor).0.unwrap_err().to_string();
        assert!(refusal.contains("index Two uses `lower`, and the processor has not shown"), "{refusal}");
        assert_eq!(status(&world).await.generations.len(), 1);

        install(&world, Mode::Lambda, &file).await;
        assert_eq!(world.drift("Two", 1, Shape::Overloaded), [""; 0]);
        assert_eq!(status(&world).await.trouble, [""; 0]);
    });
}

#[test]
fn a_rollback_to_a_processor_that_cannot_read_a_definition_leaves_that_index_alone_stale() {
    let traces: [fn(&World); 2] = [beat_as_an_old_processor, |world| {
        rewrite(world, "index", "#source", |source| source["features"] = json!([]));
    }];
    for leave_a_trace in traces {
        simulate(async {
            let world = with_a_filtered_index().await;
            leave_a_trace(&world);
            world.invoke(&world.lambda(), "{}").await.unwrap();
            assert!(
                rewrite(&world, "index", "#source", |_| {})["features"].as_array().unwrap().contains(&json!("lower"))
            );
            let causes = status(&world).await.generations.into_iter().map(|generation| generation.stale);
            assert_eq!(Vec::from_iter(causes), [None, Some(Cause::ProcessorTooOld)]);
            // The first release knows this cause, and would refuse the whole catalog for one that it does not.
            assert_eq!(
                rewrite(&world, "index", "Two", |_| {})["generations"]["1"]["stale"]["cause"],
                "records_discarded"
            );
        });
    }
}

#[test]
fn a_job_for_a_definition_that_this_release_cannot_read_is_not_passed_off_as_done() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        world.apply(&world.config(&[(INDEX, Shape::ByStatusAndDay)]), true).await.unwrap();
        rewrite(&world, "definition", "One.2", |row| row["definition"]["unheard_of"] = json!(true));
        world.quiesce(Mode::Lambda).await;
        assert_eq!(world.operator().store.catalog.get().await.unwrap().indexes[INDEX].active, Some(1));
    });
}

#[test]
fn a_sandbox_that_saw_the_catalog_before_any_processor_reported_raises_no_alarm() {
    simulate(async {
        let world = World::new(1, 60);
        world.apply(&world.config(&[]), false).await.unwrap();
        let early = world.lambda();
        early.processor.store.catalog.get().await.unwrap();
        world.invoke(&world.lambda(), "{}").await.unwrap();
        let file = world.config(&[(INDEX, Shape::ByWord)]);
        world.operator().publisher.apply(&file, true, xgsi_tests::sim::OPTIONS).await.unwrap();
        // Its catalog is renewed while it works on the record.
        let record = world.record(&key(0), order(0, "NEW"));
        world.doom("PutItem", xgsi_tests::sim::Fate::answered_after(SECOND));
        let renew = async {
            sleep(SECOND / 2).await;
            early.processor.store.catalog.refresh().await.unwrap();
        };
        futures::join!(async { world.deliver(&early, &[&record]).await }, renew);
        assert_eq!(status(&world).await.generations[0].stale, None);
    });
}
