//! One test for each rule about lag: what is written, what is reported, and what heals.

use std::time::Duration;

use itertools::Itertools;
use tokio::time::{sleep, timeout};
use xgsi_core::{Query, QueryError, catalog::State};
use xgsi_processor::job::Work;
use xgsi_tests::{
    cloud::{BASE, CONTROL, stream::Stream},
    oracle::{Shape, key},
    sim::{Deployment, Fate, Mode, World, simulate},
};

use crate::{DERIVED, INDEX, SECOND, assert_right, entries, indexed, install, order, status};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const BOTH: [Mode; 2] = [Mode::Lambda, Mode::Runners(1)];

async fn lag(world: &World) -> Duration {
    Duration::from_millis(status(world).await.generations[0].lag_ms)
}

#[test]
fn late_records_are_written_from_their_images_without_reading_the_base_table() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        let records = (0..500).map(|number| world.record(&key(number), order(number, "NEW"))).collect_vec();
        sleep(MINUTE).await;
        assert!(world.deliver(&world.lambda(), &records.iter().collect_vec()).await);
        assert_right(&world);
        assert!(world.take_calls().iter().all(|call| call.operation != "BatchGetItem"));
    });
}

#[test]
fn a_replay_from_before_the_watermark_is_only_noted() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        let insert = world.record(&key(0), order(0, "NEW"));
        assert!(world.deliver(&world.lambda(), &[&insert]).await);
        sleep(MINUTE).await;
        assert!(world.deliver(&world.lambda(), &[&world.record(&key(0), order(0, "PAID"))]).await);
        world.quiesce(Mode::Lambda).await;
        assert!(world.deliver(&world.lambda(), &[&insert]).await);
        assert_eq!(entries(&world), ["PAID"]);
        assert!(world.state().cloud.queue.next_due().is_some());
    });
}

#[test]
fn lag_grows_while_the_stream_is_held_back_and_shrinks_when_it_is_not() {
    simulate(async {
        for mode in BOTH {
            let world = indexed(mode, 4).await;
            let deployment = Deployment::start(&world, mode);
            world.state().stream_delay = HOUR;
            sleep(SECOND * 10).await;
            world.change(&key(0), order(0, "NEW"));
            sleep(MINUTE * 5).await;
            assert!(lag(&world).await >= MINUTE * 5 - SECOND, "{mode:?}");
            world.state().stream_delay = Duration::ZERO;
            sleep(MINUTE * 2).await;
            assert!(lag(&world).await <= MINUTE + SECOND * 2, "{mode:?}");
            assert_eq!((status(&world).await.generations[0].stale, entries(&world).len()), (None, 1));
            deployment.stop().await;
        }
    });
}

#[test]
fn lag_grows_when_the_processor_is_gone_and_readers_refuse_once_the_stream_is_outrun() {
    simulate(async {
        for mode in BOTH {
            let (world, query) = (indexed(mode, 4).await, Query::new(INDEX, "NEW"));
            sleep(HOUR).await;
            assert!(lag(&world).await >= HOUR && world.reader().page(&query).await.is_ok());
            sleep(HOUR * 23).await;
            assert!(matches!(world.reader().page(&query).await, Err(QueryError::Stale(..))));
        }
    });
}

#[test]
fn a_new_index_is_not_activated_while_the_stream_is_behind() {
    simulate(async {
        for mode in BOTH {
            let world = indexed(mode, 4).await;
            let deployment = Deployment::start(&world, mode);
            world.state().stream_delay = HOUR;
            sleep(SECOND * 10).await;
            world.change(&key(0), order(0, "NEW"));
            let file = world.config(&[(INDEX, Shape::ByStatus), ("Two", Shape::ByStatusAndDay)]);
            timeout(MINUTE * 2, world.apply(&file, false)).await.unwrap_err();
            assert_eq!(status(&world).await.generations[1].state, State::Building);
            world.state().stream_delay = Duration::ZERO;
            world.apply(&file, false).await.unwrap();
            assert_eq!(status(&world).await.generations[1].state, State::Active);
            deployment.stop().await;
        }
    });
}

#[test]
fn a_recheck_under_lag_leaves_the_past_in_place() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        let lambda = world.lambda();
        let insert = world.record(&key(0), order(0, "NEW"));
        sleep(MINUTE).await;
        world.change(&key(0), order(0, "PAID"));
        sleep(MINUTE).await;
        assert!(world.deliver(&lambda, &[&insert]).await);
        sleep(world.settle).await;
        world.pump(&lambda).await;
        assert_eq!(entries(&world), ["NEW"]);
        world.quiesce(Mode::Lambda).await;
        assert_right(&world);
    });
}

#[test]
fn a_stale_index_heals_with_no_command() {
    simulate(async {
        for mode in BOTH {
            let mut world = World::new(1, 4);
            world.heals = true;
            install(&world, mode, &world.config(&[(INDEX, Shape::ByStatus)])).await;
            world.change(&key(0), order(0, "NEW"));
            world.state().cloud.stream = Stream::new(2);
            assert!(status(&world).await.generations[0].stale.is_some());
            let deployment = Deployment::start(&world, mode);
            sleep(MINUTE * 4).await;
            assert_eq!(status(&world).await.generations[0].stale, None, "{mode:?}");
            assert_right(&world);
            deployment.stop().await;
        }
    });
}

#[test]
fn a_hand_over_between_the_hosts_loses_nothing_and_marks_nothing() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        for (turn, mode) in [Mode::Lambda, Mode::Runners(1), Mode::Lambda].into_iter().enumerate() {
            let deployment = Deployment::start(&world, mode);
            world.change(&key(0), order(0, &format!("S{turn}")));
            sleep(MINUTE * 15).await;
            assert_eq!(status(&world).await.trouble, [""; 0], "{mode:?}");
            assert_right(&world);
            deployment.stop().await;
        }
    });
}

#[test]
fn the_read_cap_follows_the_table() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        let cap_at = async |units: u64| {
            let settings = [
                ("ProvisionedThroughput", serde_json::json!({"ReadCapacityUnits": units, "WriteCapacityUnits": 1})),
                ("BillingModeSummary", serde_json::json!({"BillingMode": "PROVISIONED"})),
            ];
            world.state().cloud.table(BASE).settings.extend(settings.map(|(name, it)| (name.into(), it)));
            sleep(HOUR).await;
            world.invoke(&world.lambda(), "{}").await.unwrap();
            world.operator().store.catalog.get().await.unwrap().source.as_ref().unwrap().read_cap
        };
        assert_eq!((cap_at(400).await, cap_at(40_000).await), (Some(100), Some(10_000)));
    });
}

#[test]
fn rechecks_that_nothing_takes_show_as_backlog() {
    simulate(async {
        let (world, count) = (indexed(Mode::Lambda, 4).await, 3);
        let lambda = world.lambda();
        let records = (0..count).map(|number| world.record(&key(number), order(number, "NEW"))).collect_vec();
        sleep(MINUTE).await;
        assert!(world.deliver(&lambda, &records.iter().collect_vec()).await);
        sleep(MINUTE * 10).await;
        world.pump(&lambda).await;
        // The watchdog's ping overtakes whatever else is waiting.
        world.invoke(&lambda, "{}").await.unwrap();
        world.pump(&lambda).await;
        assert!(status(&world).await.backlog_ms > 9 * 60_000);
        let deployment = Deployment::start(&world, Mode::Lambda);
        sleep(MINUTE * 2).await;
        assert_eq!((status(&world).await.backlog_ms, world.state().cloud.table(DERIVED).rows.len()), (0, count));
        deployment.stop().await;
    });
}

#[test]
fn a_runner_keeps_up_with_more_than_256_open_shards() {
    simulate(async {
        let world = indexed(Mode::Runners(1), 4).await;
        for parent in 0.. {
            let state = &mut *world.state();
            state.cloud.stream.split(parent, &mut state.rng, world.now());
            if state.cloud.stream.shards.iter().filter(|shard| !shard.is_closed).count() > 270 {
                break;
            }
        }
        (0..1500).for_each(|number| world.change(&key(number), order(number, "NEW")));
        let deployment = Deployment::start(&world, Mode::Runners(1));
        sleep(SECOND * 15).await;
        assert_right(&world);
        deployment.stop().await;
    });
}

#[test]
fn a_delivery_that_could_not_be_reported_is_asked_for_again() {
    simulate(async {
        let (world, denied) = (indexed(Mode::Lambda, 4).await, Fate::refused("AccessDeniedException"));
        sleep(MINUTE).await;
        let (lambda, record) = (world.lambda(), world.record(&key(0), order(0, "NEW")));
        // One for the heartbeat, and one for the watermark.
        (0..2).for_each(|_| world.doom("PutItem", denied));
        assert!(!world.deliver(&lambda, &[&record]).await);
        assert_right(&world);
        assert!(world.deliver(&lambda, &[&record]).await);
    });
}

#[test]
fn a_new_mapping_that_discards_what_was_applied_long_ago_marks_nothing() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        let deployment = Deployment::start(&world, Mode::Lambda);
        world.change(&key(0), order(0, "NEW"));
        let applied_at = world.now();
        sleep(HOUR).await;
        for (last, is_loss) in [(applied_at, false), (world.now(), true)] {
            let last = std::time::UNIX_EPOCH + Duration::from_millis(last.0);
            let report = serde_json::json!({
                "requestContext": {"condition": "RecordAgeExceeded", "approximateInvokeCount": 0},
                "DDBStreamBatchInfo": {"approximateArrivalOfLastRecord": humantime::format_rfc3339(last).to_string()},
            });
            world.state().cloud.queue.push(report.to_string(), world.now());
            world.pump(&world.lambda()).await;
            assert_eq!(status(&world).await.generations[0].stale.is_some(), is_loss);
        }
        deployment.stop().await;
    });
}

#[test]
fn the_first_apply_waits_for_an_idle_function() {
    simulate(async {
        let world = World::new(1, 4);
        let deployment = Deployment::start(&world, Mode::Lambda);
        // Its schedule has just passed.
        sleep(SECOND * 6).await;
        world.apply(&world.config(&[(INDEX, Shape::ByStatus)]), false).await.unwrap();
        assert_eq!(status(&world).await.generations[0].state, State::Active);
        deployment.stop().await;
    });
}

#[test]
fn a_repair_takes_at_most_six_read_units_for_each_wrong_entry() {
    simulate(async {
        let (world, count) = (indexed(Mode::Lambda, 4).await, 1000);
        // Straight into the table, so that the stream never tells of them.
        for (status, is_indexed) in [("NEW", true), ("PAID", false)] {
            for number in 0..count {
                world.state().cloud.table(BASE).write(&key(number), order(number, status));
            }
            if is_indexed {
                world.scan(Work::Rescan, false).await.unwrap();
                world.quiesce(Mode::Lambda).await;
            }
        }
        let units = || [BASE, DERIVED].map(|name| world.state().cloud.tables[name].read_units).iter().sum::<f64>();
        let (before, wrong) = (units(), world.drift(INDEX, 1, Shape::ByStatus).len());
        world.scan(Work::Verify { repair: true, sample: None }, false).await.unwrap();
        world.quiesce(Mode::Lambda).await;
        assert_right(&world);
        assert!(wrong == count * 2 && units() - before <= 6.0 * wrong as f64, "{} units", units() - before);
    });
}

#[test]
fn a_verify_of_many_small_indexes_does_not_wait_on_each_in_turn() {
    simulate(async {
        let (world, names) = (World::new(1, 4), (0..200).map(|number| format!("Index{number}")).collect_vec());
        (0..10).for_each(|number| world.change(&key(number), order(number, "NEW")));
        install(&world, Mode::Lambda, &world.config(&names.iter().map(|it| (&**it, Shape::ByStatus)).collect_vec()))
            .await;
        let began = world.now();
        world.scan(Work::Verify { repair: false, sample: None }, false).await.unwrap();
        assert!(world.now().since(began) < SECOND * 15, "{:?}", world.now().since(began));
    });
}

#[test]
fn a_shard_that_is_behind_holds_the_watermark_while_another_is_fresh() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        let late = world.record(&key(0), order(0, "NEW"));
        sleep(MINUTE).await;
        assert!(world.deliver(&world.lambda(), &[&late]).await);
        assert!(world.deliver(&world.lambda(), &[&world.record(&key(2), order(2, "NEW"))]).await);
        assert!(lag(&world).await >= MINUTE);
    });
}

#[test]
fn a_recheck_that_runs_ahead_of_the_stream_does_not_hide_the_item() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        let (lambda, insert) = (world.lambda(), world.record(&key(0), order(0, "NEW")));
        sleep(world.settle).await;
        assert!(world.deliver(&lambda, &[&insert]).await);
        sleep(MINUTE).await;
        assert!(world.deliver(&lambda, &[&world.record(&key(2), order(2, "NEW"))]).await);
        world.change(&key(0), order(0, "PAID"));
        world.pump(&lambda).await;
        assert_right(&world);
    });
}

#[test]
fn records_that_a_restored_catalog_has_forgotten_do_not_count_as_waiting() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        let (deployment, copy) = (Deployment::start(&world, Mode::Lambda), world.state().cloud.table(CONTROL).clone());
        sleep(MINUTE).await;
        world.change(&key(0), order(0, "NEW"));
        sleep(MINUTE).await;
        deployment.stop().await;
        world.state().cloud.restore(CONTROL, copy);
        let deployment = Deployment::start(&world, Mode::Lambda);
        sleep(MINUTE * 5).await;
        assert!(lag(&world).await < MINUTE * 2);
        deployment.stop().await;
    });
}

#[test]
fn after_a_restore_of_the_control_table_healing_waits_for_writes_whose_notes_were_lost() {
    simulate(async {
        let (mode, mut world) = (Mode::LambdaWithoutQueue, World::new(1, 4));
        world.heals = true;
        install(&world, mode, &world.config(&[(INDEX, Shape::ByStatus)])).await;
        let (deployment, copy) = (Deployment::start(&world, mode), world.state().cloud.table(CONTROL).clone());
        world.doom("BatchWriteItem", Fate::fails_then_lands(MINUTE * 10));
        for new in [order(0, "NEW"), None] {
            world.change(&key(0), new);
            sleep(SECOND * 5).await;
        }
        world.state().cloud.restore(CONTROL, copy);
        sleep(MINUTE * 22).await;
        assert_eq!(status(&world).await.generations[0].stale, None);
        assert_right(&world);
        deployment.stop().await;
    });
}

#[test]
fn a_delivery_to_a_sandbox_with_a_slow_clock_does_not_count_as_waiting() {
    simulate(async {
        let world = indexed(Mode::Lambda, 8).await;
        world.state().skew = -900..=-900;
        // Record times are whole seconds.
        let next_second = || sleep(SECOND - Duration::from_millis(world.now().0 % 1000));
        sleep(MINUTE).await;
        next_second().await;
        let first = world.record(&key(0), order(0, "NEW"));
        sleep(SECOND / 2).await;
        assert!(world.deliver(&world.lambda(), &[&first]).await);
        next_second().await;
        next_second().await;
        assert!(world.deliver(&world.lambda(), &[&world.record(&key(2), order(2, "NEW"))]).await);
        sleep(MINUTE).await;
        world.invoke(&world.lambda(), "{}").await.unwrap();
        assert!(lag(&world).await < SECOND * 10);
    });
}

#[test]
fn a_waiting_record_that_the_watermark_has_passed_no_longer_counts_as_unread() {
    simulate(async {
        let world = indexed(Mode::Lambda, 60).await;
        let catalog = world.operator().store.catalog;
        let is_unread = async || catalog.refresh().await.unwrap().source.as_ref().unwrap().unread_at.is_some();
        world.record(&key(0), order(0, "NEW"));
        sleep(MINUTE * 3).await;
        world.invoke(&world.lambda(), "{}").await.unwrap();
        assert!(is_unread().await);
        // A runner takes over and never meets the record, so no delivery can clear the sign.
        world.state().cloud.stream.shards[0].trimmed = 1;
        let deployment = Deployment::start(&world, Mode::Runners(1));
        sleep(MINUTE * 2).await;
        assert!(!is_unread().await);
        deployment.stop().await;
    });
}
