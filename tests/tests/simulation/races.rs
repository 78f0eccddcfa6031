//! One test for each rule of the protocol: the race that the rule prevents.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use xgsi_processor::job::Work;
use xgsi_tests::{
    oracle::{Shape, key},
    sim::{AGES, Deployment, Fate, Mode, OPTIONS, World, simulate},
};

use crate::{DERIVED, INDEX, SECOND, assert_right, entries, indexed, order};

const MOMENT: Duration = Duration::from_millis(200);

/// Runs `slow` while, a moment after it starts, item 0 is deleted and that delete is applied and rechecked.
async fn overtake(world: &World, slow: impl Future) {
    let deployment = Deployment::start(world, Mode::Lambda);
    let delete = async {
        sleep(MOMENT).await;
        assert!(world.deliver(&world.lambda(), &[&world.record(&key(0), None)]).await);
    };
    futures::join!(slow, delete);
    deployment.stop().await;
    world.quiesce(Mode::Lambda).await;
    assert_right(world);
}

async fn overtake_an_insert(lands_after: Duration) {
    let world = indexed(Mode::Lambda, 8).await;
    world.doom("BatchWriteItem", Fate::lands_after(lands_after));
    overtake(&world, world.deliver(&world.lambda(), &[&world.record(&key(0), order(0, "NEW"))])).await;
}

#[test]
fn a_delete_is_noted_since_a_slow_insert_can_land_after_it() {
    simulate(overtake_an_insert(MOMENT * 2));
}

#[test]
fn a_note_waits_until_every_older_write_has_landed() {
    simulate(overtake_an_insert(SECOND * 4 - MOMENT));
}

#[test]
fn an_old_record_is_late_since_the_notes_that_came_after_it_are_spent() {
    simulate(async {
        let world = indexed(Mode::Lambda, 8).await;
        let insert = world.record(&key(0), order(0, "NEW"));
        overtake(&world, world.deliver(&world.lambda(), &[&insert])).await;
        assert!(world.deliver(&world.lambda(), &[&insert]).await);
        world.quiesce(Mode::Lambda).await;
        assert_right(&world);
    });
}

#[test]
fn records_are_late_during_a_build_since_a_later_one_may_have_met_an_old_catalog() {
    simulate(async {
        let world = indexed(Mode::Lambda, 60).await;
        let unaware = world.lambda();
        unaware.processor.store.catalog.get().await.unwrap();
        let file = world.config(&[(INDEX, Shape::ByStatus), ("Two", Shape::ByStatus)]);
        world.operator().publisher.apply(&file, true, OPTIONS).await.unwrap();
        let (insert, delete) = (world.record(&key(0), order(0, "NEW")), world.record(&key(0), None));
        assert!(world.deliver(&unaware, &[&insert, &delete]).await);
        assert!(world.deliver(&world.lambda(), &[&insert]).await);
        crate::install(&world, Mode::Lambda, &file).await;
        assert_eq!(world.drift("Two", 1, Shape::ByStatus), [""; 0]);
    });
}

#[test]
fn a_late_write_waits_for_its_note_since_its_process_may_die() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        let insert = world.record(&key(0), order(0, "NEW"));
        sleep(world.settle).await;
        world.doom("SendMessageBatch", Fate { answered_after: AGES, ..Fate::refused("InternalServerError") });
        timeout(SECOND * 2, world.deliver(&world.lambda(), &[&insert])).await.unwrap_err();
        assert_eq!(entries(&world), [""; 0]);
    });
}

#[test]
fn a_repair_is_noted_since_a_live_write_can_come_between_its_read_and_its_delete() {
    simulate(async {
        let world = indexed(Mode::Lambda, 8).await;
        let lambda = world.lambda();
        assert!(world.deliver(&lambda, &[&world.record(&key(0), order(0, "NEW"))]).await);
        let entry = world.state().cloud.tables[DERIVED].rows.clone();
        assert!(world.deliver(&lambda, &[&world.record(&key(0), None)]).await);
        world.state().cloud.table(DERIVED).rows = entry;
        sleep(world.settle).await;
        world.doom("BatchWriteItem", Fate::lands_after(SECOND));
        let insert_again = async {
            sleep(MOMENT).await;
            assert!(world.deliver(&lambda, &[&world.record(&key(0), order(0, "NEW"))]).await);
        };
        futures::join!(world.pump(&lambda), insert_again);
        assert_eq!(entries(&world), [""; 0], "the repair's delete should have overtaken the insert");
        world.quiesce(Mode::Lambda).await;
        assert_eq!(entries(&world), ["NEW"]);
    });
}

#[test]
fn a_run_that_ends_where_it_began_still_writes_since_its_start_may_have_been_applied() {
    simulate(async {
        let world = indexed(Mode::Lambda, 60).await;
        let (insert, delete) = (world.record(&key(0), order(0, "NEW")), world.record(&key(0), None));
        assert!(world.deliver(&world.lambda(), &[&insert]).await);
        assert!(world.deliver(&world.lambda(), &[&insert, &delete]).await);
        assert_right(&world);
    });
}

#[test]
fn a_slow_page_is_read_again_since_its_items_may_have_gone() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        assert!(world.deliver(&world.lambda(), &[&world.record(&key(0), order(0, "NEW"))]).await);
        (0..2).for_each(|_| world.doom("Scan", Fate::answered_after(AGES)));
        overtake(&world, async { world.scan(Work::Rescan, false).await.unwrap() }).await;
    });
}

#[test]
fn a_write_of_unknown_outcome_is_checked_after_the_longest_delay() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        world.doom("BatchWriteItem", Fate::fails_then_lands(SECOND * 800));
        overtake(&world, world.deliver(&world.lambda(), &[&world.record(&key(0), order(0, "NEW"))])).await;
    });
}

#[test]
fn a_write_that_was_in_flight_through_a_freeze_is_checked_after_the_longest_delay() {
    simulate(async {
        let world = indexed(Mode::Lambda, 8).await;
        world.doom("BatchWriteItem", Fate::lands_after(SECOND));
        let freeze = async {
            sleep(MOMENT).await;
            world.state().frozen_for = SECOND * 100;
        };
        let (lambda, insert) = (world.lambda(), world.record(&key(0), order(0, "NEW")));
        futures::join!(async { world.deliver(&lambda, &[&insert]).await }, freeze);
        assert!(world.state().cloud.queue.next_due().unwrap() > world.now() + SECOND * 890);
    });
}

#[test]
fn a_write_of_unknown_outcome_is_noted_later_if_the_queue_is_down_too() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        let (lambda, insert) = (world.lambda(), world.record(&key(0), order(0, "NEW")));
        world.doom("BatchWriteItem", Fate::fails_then_lands(SECOND * 800));
        world.state().weather.queue_is_down = true;
        assert!(!world.deliver(&lambda, &[&insert]).await);
        world.state().weather.queue_is_down = false;
        overtake(&world, world.deliver(&lambda, &[&insert])).await;
    });
}

#[test]
fn a_process_that_stops_sends_the_notes_that_it_still_holds() {
    simulate(async {
        let world = indexed(Mode::Runners(1), 8).await;
        let (runner, stop) = (world.runner(), CancellationToken::new());
        let story = async {
            sleep(SECOND * 2).await;
            world.doom("BatchWriteItem", Fate { answered_after: SECOND * 2, ..Fate::fails_then_lands(SECOND * 800) });
            world.change(&key(0), order(0, "NEW"));
            sleep(SECOND).await;
            stop.cancel();
            // The note of the write that was given up, and the note of its unknown outcome.
            (0..2).for_each(|_| world.doom("PutItem", Fate::refused("AccessDeniedException")));
        };
        futures::join!(runner.run(&stop), story);
        world.change(&key(0), None);
        world.quiesce(Mode::Runners(1)).await;
        assert_right(&world);
    });
}

#[test]
fn a_job_that_fails_in_one_segment_still_notes_the_unknown_writes_of_the_others() {
    simulate(async {
        let world = indexed(Mode::Lambda, 8).await;
        (0..12).for_each(|number| world.change(&key(number), order(number, "NEW")));
        world.quiesce(Mode::Lambda).await;
        // One segment fails for good while the other waits for its write's answer.
        let refused = Fate::refused("AccessDeniedException");
        [refused, Fate::answered_after(MOMENT), refused].into_iter().for_each(|fate| world.doom("Scan", fate));
        world.doom("BatchWriteItem", Fate { answered_after: SECOND * 2, ..Fate::fails_then_lands(SECOND * 800) });
        world.scan(Work::Rescan, false).await.unwrap_err();
        assert!(world.state().script.is_empty(), "the late write was never sent");
        (0..12).for_each(|number| world.change(&key(number), None));
        world.quiesce(Mode::Lambda).await;
        assert_right(&world);
    });
}

#[test]
fn a_replay_shows_nothing_stale_when_warm_or_old_and_is_otherwise_mended_within_settle() {
    simulate(async {
        let world = indexed(Mode::Lambda, 60).await;
        let (warm, old) = (world.lambda(), world.record(&key(0), order(0, "NEW")));
        assert!(world.deliver(&warm, &[&old]).await);
        assert!(world.deliver(&warm, &[&world.record(&key(0), order(0, "PAID"))]).await);
        assert!(world.deliver(&warm, &[&old]).await);
        assert_eq!(entries(&world), ["PAID"]);

        assert!(world.deliver(&world.lambda(), &[&old]).await);
        assert_eq!(entries(&world).len(), 2, "a cold process trusts a fresh record");
        sleep(world.settle).await;
        world.pump(&warm).await;
        assert_eq!(entries(&world), ["PAID"]);

        assert!(world.deliver(&world.lambda(), &[&old]).await);
        assert_eq!(entries(&world), ["PAID"]);
    });
}

#[test]
fn work_left_undone_under_http_200_is_retried_noted_or_not_acknowledged() {
    simulate(async {
        let world = indexed(Mode::Lambda, 8).await;
        let (lambda, records) = (world.lambda(), [0, 1].map(|number| world.record(&key(number), order(number, "NEW"))));
        world.state().weather.unprocessed = 1.0;
        let response = world.invoke(&lambda, &xgsi_tests::cloud::stream::event(&records)).await.unwrap();
        assert_eq!(
            Vec::from_iter(response.batch_item_failures.iter().map(|it| &it.item_identifier)),
            ["000000000000000000001"]
        );

        world.state().weather.unprocessed = 0.5;
        while !world.deliver(&lambda, &[&records[0], &records[1]]).await {}
        world.quiesce(Mode::Lambda).await;
        assert_eq!(entries(&world), ["NEW", "NEW"]);
    });
}

#[test]
fn a_write_under_a_long_settle_is_covered_by_a_note_made_just_after_settle_is_cut() {
    simulate(async {
        let world = indexed(Mode::Lambda, 16).await;
        let (earlier, insert) = (world.lambda(), world.record(&key(0), order(0, "NEW")));
        world.doom("BatchWriteItem", Fate::lands_after(AGES));
        let cut_and_delete = async {
            let shorter = xgsi_core::Config { settle: Some(SECOND * 4), ..world.config(&[(INDEX, Shape::ByStatus)]) };
            world.apply(&shorter, false).await.unwrap();
            assert!(world.deliver(&world.lambda(), &[&world.record(&key(0), None)]).await);
            world.quiesce(Mode::Lambda).await;
        };
        futures::join!(async { world.deliver(&earlier, &[&insert]).await }, cut_and_delete);
        assert_right(&world);
        tokio::time::sleep(SECOND * 220).await;
        assert_eq!(world.operator().store.catalog.get().await.unwrap().settle(), SECOND * 4);
    });
}
