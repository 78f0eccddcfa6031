//! What the first release stored opens whole. `tests/format-1` says what it holds.

use serde::de::DeserializeOwned;
use xgsi_core::{Config, Cursor, Item, Query, catalog::State, time::Time};
use xgsi_processor::job::Work;
use xgsi_tests::{
    cloud::BASE,
    oracle::Shape,
    sim::{Deployment, Mode, World, simulate},
};

use crate::{assert_right, install, status};

const STORED_AT: Time = Time(1_800_000_132_381);

fn read(name: &str) -> String {
    std::fs::read_to_string(format!("{}/format-1/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn lines<T: DeserializeOwned>(name: &str) -> Vec<T> {
    read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn stored() -> World {
    let world = World::starting_at(STORED_AT, 1, 60);
    let cloud = &mut world.state().cloud;
    for (name, tags) in lines::<(String, _)>("tables.jsonl").into_iter().filter(|(name, _)| name != BASE) {
        cloud.create(&name, tags);
    }
    for (name, row) in lines::<(String, Item)>("rows.jsonl") {
        cloud.table(&name).write(&row.clone(), Some(row));
    }
    lines("messages.jsonl").into_iter().for_each(|(due, body)| cloud.queue.push(body, due));
    let shard = &mut cloud.stream.shards[0];
    shard.records = lines("records.jsonl");
    shard.acknowledged = shard.records.len() - 1;
    world.clone()
}

#[test]
fn a_cursor_goes_on_where_it_stopped() {
    simulate(async {
        let (reader, (cursor, rest)) = (stored().reader(), lines::<(String, Vec<Item>)>("cursor.jsonl").remove(0));
        let query = Query::new("Wide", "STRASSE ΟΔΟΣ").partition("str").after(cursor.parse::<Cursor>().unwrap());
        assert_eq!((reader.page(&query).await.unwrap().items, 3), (rest.clone(), rest.len()));
    });
}

#[test]
fn its_notes_mend_and_its_repair_finishes() {
    simulate(async {
        let world = stored();
        assert!(!world.drift("One", 1, Shape::ByStatus).is_empty());
        world.quiesce(Mode::Lambda).await;
        assert_right(&world);
        assert_eq!(world.drift("Lookup", 1, Shape::Overloaded), [""; 0]);
        let repair = status(&world).await.jobs.into_iter().find_map(|job| job.result).unwrap();
        assert_eq!((repair.findings["Lookup.1"].missing, repair.findings["Lookup.1"].left()), (1, 0));
    });
}

#[test]
fn its_build_resumes_and_no_entry_or_generation_changes() {
    simulate(async {
        let world = stored();
        let half = world.state().cloud.tables["App.xgsi.Two.1"].rows.len();
        install(&world, Mode::Lambda, &Config::parse(&read("xgsi.toml"), "").unwrap()).await;
        assert_eq!(world.drift("Two", 1, Shape::ByStatusAndDay), [""; 0]);
        let (whole, written) = {
            let table = &world.state().cloud.tables["App.xgsi.Two.1"];
            (table.rows.len(), table.write_units as usize)
        };
        assert!(0 < half && half < whole && written < whole + half, "{half} of {whole}, and {written} written");

        let _deployment = Deployment::start(&world, Mode::Lambda);
        let tally = world.scan(Work::Verify { repair: false, sample: None }, false).await.unwrap();
        assert_eq!(Vec::from_iter(tally.findings.values().map(|findings| findings.left())), [0; 4]);
        let catalog = world.operator().store.catalog.get().await.unwrap();
        assert!(catalog.live.keys().all(|id| id.generation == 1 && catalog.state(id) == State::Active));
    });
}

#[test]
fn its_checkpoint_is_read_on_from() {
    simulate(async {
        let world = stored();
        let deployment = Deployment::start(&world, Mode::Runners(1));
        tokio::time::sleep(world.settle / 10).await;
        deployment.stop().await;
        let opened = world.take_calls().into_iter().find(|call| call.operation == "GetShardIterator").unwrap();
        assert!(opened.text().contains(r#""SequenceNumber":"000000000000000000002""#), "{opened:?}");
        assert!(crate::entries(&world).contains(&"SENT".to_owned()));
    });
}
