//! Trouble that lasts, and inputs at the limits.

use futures::TryStreamExt;
use itertools::Itertools;
use tokio::time::sleep;
use xgsi_core::{Config, Query, Value};
use xgsi_processor::aws::Rate;
use xgsi_tests::{
    cloud::{BASE, stream},
    oracle::{Shape, key, random_item},
    sim::{Deployment, Fate, Mode, World, simulate},
};

use crate::{INDEX, SECOND, assert_right, indexed, install, order};

fn base_reads(world: &World) -> f64 {
    world.state().cloud.tables[BASE].read_units
}

fn unread_records(world: &World) -> usize {
    world.state().cloud.stream.shards.iter().map(|shard| shard.records.len() - shard.acknowledged).sum()
}

#[test]
fn an_index_throttled_for_an_hour_falls_behind_alone_and_then_catches_up() {
    simulate(async {
        let world = World::new(1, 60);
        install(&world, Mode::Lambda, &world.config(&[(INDEX, Shape::ByStatus), ("Two", Shape::ByStatusAndDay)])).await;
        let deployment = Deployment::start(&world, Mode::Lambda);
        world.state().weather.broken_table = Some((".xgsi.One.".into(), "ProvisionedThroughputExceededException"));
        let (mut changes, mut busiest) = (0.0, 0.0_f64);
        for _ in 0..3600 / 5 {
            for number in world.draw(|rng| [(); 10].map(|()| rng.usize(..2000))) {
                world.change(&key(number), Some(world.draw(|rng| random_item(number, rng))));
                changes += 1.0;
            }
            let before = base_reads(&world);
            sleep(SECOND * 5).await;
            busiest = busiest.max((base_reads(&world) - before) / 5.0);
            assert_eq!(unread_records(&world), 0);
            world.take_calls();
        }
        assert_eq!(world.drift("Two", 1, Shape::ByStatusAndDay), [""; 0]);
        let status = world.operator().status(1).await.unwrap();
        assert!(status.generations[0].lag_ms > 3_000_000 && status.generations[1].lag_ms < 20_000, "{status:?}");
        println!("{} base reads for {changes} changes; at most {busiest} a second", base_reads(&world));
        assert!(busiest < 100.0 && base_reads(&world) < changes * 4.0);

        world.state().weather.broken_table = None;
        sleep(SECOND * 960).await;
        assert_right(&world);
        deployment.stop().await;
        world.quiesce(Mode::Lambda).await;
        assert!(world.operator().status(1).await.unwrap().generations.iter().all(|it| it.stale.is_none()));
    });
}

#[test]
fn a_flood_of_late_records_reads_the_base_table_no_faster_than_the_cap() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        let records = (0..3000).map(|number| world.record(&key(number), order(number, "NEW"))).collect_vec();
        sleep(SECOND * 60).await;
        let (lambda, began, before) =
            (world.lambda_with(|wiring| wiring.read_cap = Some(Rate(Some(200.0)))), world.now(), base_reads(&world));
        assert!(world.deliver(&lambda, &records.iter().collect_vec()).await);
        while world.state().cloud.queue.next_due().is_some() {
            sleep(SECOND).await;
            world.pump(&lambda).await;
            assert!(base_reads(&world) - before <= 200.0 * (world.now().since(began).as_secs_f64() + 1.0));
        }
        assert_right(&world);
    });
}

#[test]
fn an_item_that_changes_every_10_ms_does_not_grow_the_queue() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        let (deployment, mut peaks) = (Deployment::start(&world, Mode::Lambda), [0; 4]);
        for step in 0..24_000 {
            world.change(&key(0), order(0, ["NEW", "PAID", "SENT"][step % 3]));
            sleep(SECOND / 100).await;
            peaks[step / 6000] = peaks[step / 6000].max(world.state().cloud.queue.messages.len());
        }
        println!("the most messages queued in each minute: {peaks:?}");
        assert!(peaks[3] <= peaks[1] * 3 / 2 && peaks[3] < 200, "{peaks:?}");
        deployment.stop().await;
        world.quiesce(Mode::Lambda).await;
        assert_right(&world);
    });
}

#[test]
fn a_thousand_entries_for_one_item_in_each_of_fifty_indexes_come_and_go() {
    simulate(async {
        let world = with_tag_indexes(50).await;
        let (lambda, mut item) = (world.lambda(), key(0));
        item.insert("tags", Value::L((0..1000).map(|tag| tag.to_string().into()).collect()));
        for (new, expected) in [(Some(item), 1000), (None, 0)] {
            assert!(world.deliver(&lambda, &[&world.record(&key(0), new)]).await);
            assert!((0..50).all(|at| world.state().cloud.tables[&format!("App.xgsi.I{at}.1")].rows.len() == expected));
        }
        assert_eq!(world.state().cloud.breaches, [""; 0]);
    });
}

#[test]
fn a_6_mb_event_of_the_largest_items_is_indexed_and_read_back_whole() {
    simulate(async {
        let world = World::new(1, 60);
        install(
            &world,
            Mode::Lambda,
            &Config::parse("table = 'App'\n[index.It]\npartition = 'ALL'\nprojection = 'all'", "").unwrap(),
        )
        .await;
        let largest = |number: usize| {
            let mut item = key(number * 2);
            item.insert("blob", "x".repeat(409_600 - item.size() - 4 - number % 2 * 1000));
            item
        };
        let items = (0..15).map(largest).sorted_by_key(|item| item.text("PK").map(str::to_owned)).collect_vec();
        let records = items.iter().map(|item| world.record(item, Some(item.clone()))).collect_vec();
        assert!(world.deliver(&world.lambda(), &records.iter().collect_vec()).await);
        let pages: Vec<_> = world.reader().pages(Query::new("It", "ALL")).try_collect().await.unwrap();
        assert!(pages.into_iter().flat_map(|page| page.items).eq(items));
        assert_eq!(world.state().cloud.breaches, [""; 0]);
    });
}

async fn with_tag_indexes(count: usize) -> World {
    let (world, body) = (World::new(1, 60), "partition = '{tags[]}'\nprojection = 'keys_only'");
    let sections = (0..count).map(|at| format!("[index.I{at}]\n{body}")).join("\n");
    install(&world, Mode::Lambda, &Config::parse(&format!("table = 'App'\n{sections}"), "").unwrap()).await;
    world
}

fn tagged(world: &World, number: usize, tags: usize, length: usize) -> String {
    let mut item = key(number);
    item.insert("tags", Value::L((0..tags).map(|tag| format!("{tag:0length$}").into()).collect()));
    world.record(&key(number), Some(item))
}

#[test]
fn an_event_that_is_too_much_for_one_invocation_is_acknowledged_as_far_as_it_got() {
    simulate(async {
        let world = with_tag_indexes(4).await;
        let records = (0..12).map(|number| tagged(&world, number, 200, 1900)).collect_vec();
        world.doom("BatchWriteItem", Fate::lands_after(SECOND * 2));
        let event = xgsi_processor::host::Event::parse(&stream::event(&records));
        let failed = world.lambda().invoke(&event, SECOND * 2).await.unwrap().batch_item_failures;
        let done = failed[0].item_identifier.parse::<usize>().unwrap() - 1;
        assert!((1..12).contains(&done), "{done}");
        assert!(world.deliver(&world.lambda(), &records[done..].iter().collect_vec()).await);
        assert!((0..4).all(|at| world.state().cloud.tables[&format!("App.xgsi.I{at}.1")].rows.len() == 2400));
    });
}

#[test]
fn two_hundred_indexes_at_once_need_no_more_connections_than_lambda_allows() {
    simulate(async {
        let world = with_tag_indexes(200).await;
        let (lambda, records) = (world.lambda(), [0, 1, 2, 3].map(|number| tagged(&world, number, 50, 1)));
        (0..1600).for_each(|_| world.doom("BatchWriteItem", Fate::lands_after(SECOND / 2)));
        futures::future::join_all(records.iter().map(async |record| world.deliver(&lambda, &[record]).await)).await;
        let writes = world.take_calls().into_iter().filter(|call| call.operation == "BatchWriteItem").collect_vec();
        let at_once = writes.iter().filter(|call| call.at < writes[0].at + 500).count();
        assert!(writes.len() == 1600 && at_once <= 256, "{at_once} of {}", writes.len());
    });
}

#[test]
fn entries_that_hold_only_keys_are_read_in_proportion_to_those_returned() {
    for (count, bytes) in [(3000, 10), (300, 100_000)] {
        simulate(async {
            let world = World::new(1, 60);
            for number in 0..count {
                let mut item = key(number);
                item.insert("xgsi_pk", "x".repeat(bytes));
                world.state().cloud.table(BASE).write(&key(number), Some(item));
            }
            let file = "table = 'App'\n[index.It]\npartition = 'ALL'\nprojection = 'all'";
            install(&world, Mode::Lambda, &Config::parse(file, "").unwrap()).await;
            let (reader, mut query, mut returned) = (world.reader(), Query::new("It", "ALL"), 0);
            loop {
                let page = reader.page(&query).await.unwrap();
                returned += page.items.len();
                let Some(cursor) = page.cursor else { break };
                query = query.after(cursor);
            }
            let queries = world.take_calls().into_iter().filter(|call| call.text().contains("App.xgsi.It.1"));
            let limit = |call: xgsi_tests::sim::Call| {
                serde_json::from_str::<serde_json::Value>(call.text()).unwrap()["Limit"].as_u64()
            };
            let at_most_read: usize = queries.map(|call| limit(call).map_or(count, |limit| limit as usize)).sum();
            assert!(returned == count && at_most_read <= 3 * count, "{at_most_read} read for {returned}");
        });
    }
}

#[test]
fn keys_that_are_left_unprocessed_are_asked_for_again_after_a_pause() {
    simulate(async {
        let world = World::new(1, 60);
        world.state().weather.unprocessed = 0.5;
        (0..100).for_each(|_| world.doom("BatchGetItem", Fate::lands_after(std::time::Duration::ZERO)));
        assert!(world.api("reader").get_many(BASE, (0..100).map(key).collect(), SECOND * 8).await.unread.is_empty());
        let times = world.take_calls().into_iter().map(|call| call.at).collect_vec();
        assert!(times.len() > 3 && times.is_sorted_by(|earlier, later| earlier + 20 <= *later), "{times:?}");
    });
}
