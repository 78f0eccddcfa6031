//! Each way to lose changes marks the index, and the remedy clears the mark.

use std::time::Duration;

use tokio::time::sleep;
use xgsi_core::{Query, QueryError, catalog::Cause};
use xgsi_processor::job::Work;
use xgsi_tests::{
    cloud::stream::Stream,
    oracle::key,
    sim::{Deployment, Mode, World, simulate},
};

use crate::{INDEX, SECOND, assert_right, entries, indexed, order};

const HOUR: Duration = Duration::from_secs(3600);

async fn cause(world: &World) -> Option<Cause> {
    world.operator().status(1).await.unwrap().generations[0].stale
}

async fn assert_stale_until_repaired(world: &World, mode: Mode, expected: Cause) {
    let (deployment, operator, query) = (Deployment::start(world, mode), world.operator(), Query::new(INDEX, "NEW"));
    sleep(SECOND * 70).await;
    assert_eq!(cause(world).await, Some(expected));
    assert!(operator.status(1).await.unwrap().trouble[0].contains("run `xgsi verify One --repair`"));
    assert!(matches!(world.reader().page(&query).await, Err(QueryError::Stale(..))));
    assert!(world.reader().page(&query.clone().allow_stale()).await.is_ok());

    for (sample, left) in [(Some(1), Some(expected)), (None, None)] {
        world.scan(Work::Verify { repair: true, sample }, false).await.unwrap();
        sleep(SECOND * 70).await;
        assert_eq!(cause(world).await, left);
    }
    assert_right(world);
    assert_eq!(world.reader().page(&query).await.unwrap().items.len(), entries(world).len());
    deployment.stop().await;
}

#[test]
fn a_checkpoint_older_than_the_stream() {
    simulate(async {
        let (mode, world) = (Mode::Runners(1), indexed(Mode::Runners(1), 4).await);
        world.change(&key(0), order(0, "NEW"));
        world.quiesce(mode).await;
        world.change(&key(1), order(1, "NEW"));
        world.state().cloud.stream.shards[0].trimmed = 2;
        assert_stale_until_repaired(&world, mode, Cause::RecordsTrimmed).await;
    });
}

#[test]
fn a_replaced_stream() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        world.change(&key(0), order(0, "NEW"));
        world.state().cloud.stream = Stream::new(2);
        assert_stale_until_repaired(&world, Mode::Lambda, Cause::StreamReplaced).await;
    });
}

#[test]
fn a_day_with_no_processor() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        world.change(&key(0), order(0, "NEW"));
        sleep(HOUR * 25).await;
        world.state().cloud.stream.trim(world.now());
        assert_stale_until_repaired(&world, Mode::Lambda, Cause::NoProcessor).await;
    });
}

#[test]
fn a_day_with_the_stream_mapping_disabled() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        for hour in 0..30 {
            assert_eq!(cause(&world).await.is_some(), hour > 26, "at hour {hour}");
            if hour == 2 {
                world.change(&key(0), order(0, "NEW"));
            }
            sleep(HOUR - SECOND * 60).await;
            world.state().cloud.stream.trim(world.now());
            world.invoke(&world.lambda(), "{}").await.unwrap();
            world.pump(&world.lambda()).await;
        }
        assert_stale_until_repaired(&world, Mode::Lambda, Cause::RecordsUnread).await;
    });
}

#[test]
fn a_queue_that_nothing_reads() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        world.change(&key(0), order(0, "NEW"));
        world.quiesce(Mode::Lambda).await;
        for _ in 0..14 * 2 {
            sleep(HOUR * 12).await;
            world.invoke(&world.lambda(), "{}").await.unwrap();
            world.state().cloud.queue.messages.clear();
        }
        assert_stale_until_repaired(&world, Mode::Lambda, Cause::NotesExpired).await;
    });
}

#[test]
fn a_dead_letter() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        world.state().cloud.dead_letters.push(r#"{"format":1,"notes":[]}"#.into(), world.now());
        assert_stale_until_repaired(&world, Mode::Lambda, Cause::DeadLetters).await;
    });
}

#[test]
fn lag_alone_is_never_stale() {
    simulate(async {
        for mode in [Mode::Lambda, Mode::Runners(1)] {
            let world = indexed(mode, 4).await;
            world.change(&key(0), order(0, "NEW"));
            sleep(HOUR * 20).await;
            world.quiesce(mode).await;
            assert_eq!((cause(&world).await, entries(&world).len()), (None, 1));
        }
    });
}

#[test]
fn a_mapping_that_takes_nothing_shows_as_lag_within_minutes_and_an_idle_table_does_not() {
    simulate(async {
        let world = indexed(Mode::Lambda, 60).await;
        let lambda = world.lambda();
        let status_after = async |minutes, reads_queue| {
            for _ in 0..minutes {
                sleep(SECOND * 60).await;
                world.invoke(&lambda, "{}").await.unwrap();
                if reads_queue {
                    world.pump(&lambda).await;
                }
            }
            world.operator().status(1).await.unwrap()
        };
        assert_eq!(status_after(10, true).await.trouble, [""; 0]);

        let record = world.record(&key(0), order(0, "NEW"));
        let status = status_after(4, true).await;
        assert!(
            status.trouble.iter().any(|it| it.contains("the stream has lain unread"))
                && status.generations[0].lag_ms > 230_000,
            "{status:?}"
        );
        assert!(world.deliver(&lambda, &[&record]).await);
        assert_eq!(status_after(10, true).await.trouble, [""; 0]);

        assert!(status_after(6, false).await.trouble[0].contains("the work queue has lain unread"));
        assert_eq!(status_after(2, true).await.trouble, [""; 0]);
    });
}
