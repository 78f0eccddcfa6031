//! xgsi's own tables are deleted, emptied, made again and restored.

use tokio::time::timeout;
use xgsi_core::{IndexId, catalog::Cause};
use xgsi_processor::job::Work;
use xgsi_tests::{
    cloud::CONTROL,
    oracle::{Shape, key},
    sim::{AGES, Deployment, Fate, Mode, World, simulate},
};

use crate::{DERIVED, INDEX, SECOND, assert_right, indexed, install, order, status};

async fn with_an_entry() -> World {
    let world = indexed(Mode::Lambda, 4).await;
    move_the_item(&world, "NEW").await;
    world
}

async fn move_the_item(world: &World, status: &str) {
    world.change(&key(0), order(0, status));
    world.quiesce(Mode::Lambda).await;
}

async fn assert_stale_until_repaired(world: &World, cause: Cause) {
    assert_eq!(status(world).await.generations[0].stale, Some(cause));
    let _deployment = Deployment::start(world, Mode::Lambda);
    world.scan(Work::Verify { repair: true, sample: None }, false).await.unwrap();
    assert_eq!(status(world).await.generations[0].stale, None);
    assert_right(world);
}

async fn drop_first_generation(world: &World) {
    let operator = world.operator();
    for id in operator.generations.droppable(INDEX, Some(1)).await.unwrap() {
        operator.generations.drop_generation(&id).await.unwrap();
    }
    assert!(!world.state().cloud.tables.contains_key(DERIVED));
}

#[test]
fn a_control_table_that_is_deleted_and_restored_leaves_the_indexes_stale() {
    simulate(async {
        let world = with_an_entry().await;
        let mut copy = world.state().cloud.tables.remove(CONTROL).unwrap();
        move_the_item(&world, "PAID").await;
        copy.tags = serde_json::json!([]);
        world.state().cloud.restore(CONTROL, copy);
        assert_stale_until_repaired(&world, Cause::ControlReplaced).await;
        install(&world, Mode::Lambda, &world.config(&[(INDEX, Shape::ByStatus)])).await;
    });
}

#[test]
fn so_does_one_that_is_emptied_and_has_its_rows_put_back() {
    simulate(async {
        let world = with_an_entry().await;
        let rows = std::mem::take(&mut world.state().cloud.table(CONTROL).rows);
        move_the_item(&world, "PAID").await;
        world.state().cloud.table(CONTROL).rows.extend(rows);
        assert_stale_until_repaired(&world, Cause::ControlReplaced).await;
    });
}

#[test]
fn a_derived_table_that_is_made_again_or_restored_is_stale() {
    for is_restored in [false, true] {
        simulate(async {
            let world = with_an_entry().await;
            let mut copy = world.state().cloud.tables[DERIVED].clone();
            move_the_item(&world, "PAID").await;
            copy.rows.retain(|_, _| is_restored);
            world.state().cloud.restore(DERIVED, copy);
            assert_stale_until_repaired(&world, Cause::DerivedReplaced).await;
        });
    }
}

#[test]
fn a_derived_table_that_is_gone_is_stale_and_apply_builds_another() {
    simulate(async {
        let world = with_an_entry().await;
        world.state().cloud.tables.remove(DERIVED);
        assert!(status(&world).await.trouble[0].contains("run `xgsi apply`, and then `xgsi drop One --generation 1`"));
        install(&world, Mode::Lambda, &world.config(&[(INDEX, Shape::ByStatus)])).await;
        drop_first_generation(&world).await;
        assert_eq!((world.drift(INDEX, 2, Shape::ByStatus), status(&world).await.trouble), (vec![], vec![]));
    });
}

#[test]
fn the_tables_of_a_lost_catalog_are_named_never_adopted_and_can_be_dropped() {
    for is_deleted in [false, true] {
        simulate(async {
            let world = with_an_entry().await;
            world.state().cloud.table(CONTROL).rows.clear();
            world.state().cloud.tables.retain(|name, _| name != CONTROL || !is_deleted);
            move_the_item(&world, "PAID").await;
            let trouble = status(&world).await.trouble;
            assert!(
                trouble[0].contains(DERIVED) && trouble[0].contains("`xgsi drop One --generation 1`"),
                "{trouble:?}"
            );

            install(&world, Mode::Lambda, &world.config(&[(INDEX, Shape::ByStatus)])).await;
            drop_first_generation(&world).await;
            assert_eq!((world.drift(INDEX, 2, Shape::ByStatus), status(&world).await.trouble), (vec![], vec![]));
        });
    }
}

#[test]
fn a_table_that_is_newer_than_a_restored_catalog_is_not_adopted() {
    simulate(async {
        let world = World::new(1, 4);
        install(&world, Mode::Lambda, &world.config(&[])).await;
        let (copy, file) = (world.state().cloud.tables[CONTROL].clone(), world.config(&[(INDEX, Shape::ByStatus)]));
        install(&world, Mode::Lambda, &file).await;
        move_the_item(&world, "NEW").await;
        world.state().cloud.restore(CONTROL, copy);
        move_the_item(&world, "PAID").await;
        install(&world, Mode::Lambda, &file).await;
        assert_eq!(world.drift(INDEX, 2, Shape::ByStatus), [""; 0]);
        assert_eq!(status(&world).await.leftovers[0].table, DERIVED);
    });
}

#[test]
fn a_drop_that_is_killed_half_way_is_shown_and_finished_by_another() {
    simulate(async {
        let (world, id) = (with_an_entry().await, IndexId { index: INDEX.into(), generation: 1 });
        world.doom("DeleteTable", Fate { answered_after: AGES, ..Fate::refused("InternalServerError") });
        timeout(SECOND, world.operator().generations.drop_generation(&id)).await.unwrap_err();
        assert!(status(&world).await.trouble[0].contains("the drop of table App.xgsi.One.1 was cut short"));
        drop_first_generation(&world).await;
        assert_eq!(status(&world).await.trouble, [""; 0]);
    });
}

#[test]
fn checkpoints_from_before_a_generation_was_published_do_not_pass_for_its_build() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        world.change(&key(0), order(0, "NEW"));
        world.quiesce(Mode::Lambda).await;
        let (file, operator) = (world.config(&[(INDEX, Shape::ByStatus), ("Two", Shape::ByStatus)]), world.operator());
        let jobs = operator.publisher.apply(&file, true, xgsi_tests::sim::OPTIONS).await.unwrap();
        // A restore takes the generation away, and its job then finds nothing to scan for.
        world.state().cloud.table(CONTROL).write(&xgsi_tests::item([("xgsi_pk", "index"), ("xgsi_sk", "Two")]), None);
        tokio::time::timeout(SECOND * 3, operator.jobs.run(&jobs[0], &|_, _| {})).await.unwrap_err();
        install(&world, Mode::Lambda, &file).await;
        assert_eq!(world.drift("Two", 1, Shape::ByStatus), [""; 0]);
    });
}

#[test]
fn a_report_of_discarded_records_is_let_go_while_there_is_no_catalog() {
    simulate(async {
        let world = World::new(1, 4);
        world.state().cloud.queue.push(r#"{"DDBStreamBatchInfo": {}}"#.into(), world.now());
        world.pump(&world.lambda()).await;
        assert!(world.state().cloud.queue.messages.is_empty());
    });
}
