//! Damaged and hostile input: nothing panics, nothing good is lost, and text stays text.

use fastrand::Rng;
use itertools::Itertools;
use xgsi_core::{
    Config, Cursor, Index, IndexId, KeySchema, Query, Scalar,
    catalog::Cause,
    definition::{self, Bindings, Condition, Template},
    key::KeyAttribute,
    query::first_requests,
    steers_display,
};
use xgsi_processor::{aws::Record, job::Work, queue::Message};
use xgsi_tests::{
    cloud::{queue, stream},
    item,
    oracle::{SHAPES, Shape, config, key, random_item},
    sim::{Deployment, Fate, Mode, simulate},
};

use crate::{INDEX, SECOND, assert_right, entries, indexed, order, status};

const PIECES: &str = "{ } [ ] [] ( ) \" ' | : . , = <> # \\ - e 0 9999999999999999999999 1e400 null true N S B NS L M AND NOT \
    size pad:3 é \u{ffff} \u{10ffff} \0 \u{1} \u{1b}[2J \u{feff} \r \n";

/// `XGSI_FUZZ_ROUNDS` sets a longer run.
fn mutants(samples: &[&str]) -> impl Iterator<Item = String> {
    let rounds = std::env::var("XGSI_FUZZ_ROUNDS").map_or(3000, |text| text.parse().unwrap());
    let (mut rng, pieces) = (Rng::with_seed(1), PIECES.split(' ').collect_vec());
    (0..rounds).map(move |_| {
        let mut text = samples[rng.usize(..samples.len())].to_owned();
        for _ in 0..rng.usize(1..4) {
            let start = text.floor_char_boundary(rng.usize(..=text.len()));
            let end = text.floor_char_boundary(start + rng.usize(..4).pow(2));
            let repeated = text[start..end].repeat(rng.usize(..3));
            text.replace_range(start..end, if rng.bool() { &repeated } else { pieces[rng.usize(..pieces.len())] });
        }
        text
    })
}

#[test]
fn damaged_conditions_are_refused_cleanly_or_planned() {
    let file = config("App", 60, &[("A", SHAPES[3]), ("B", SHAPES[5]), ("C", SHAPES[6])]);
    let schema = KeySchema(["PK", "SK"].map(|name| KeyAttribute { name: name.into(), kind: Scalar::S }).into());
    let bind = |(index, definition)| Index::new("App", IndexId { index, generation: 1 }, definition, schema.clone());
    let indexes = Config::parse(&file, "").unwrap().indexes.into_iter().map(bind).collect_vec();
    let conditions = [
        "status IN ['NEW', 'PAID'] AND day BETWEEN 'A' AND 'Z' OR status = 'X'",
        "contains(status, 'né paid') AND score >= -20 AND score < 1e3",
        "status = 'NEW' AND PK = 'P1' AND note > '1970-01'",
    ];
    let mut planned = 0;
    for (text, index) in mutants(&conditions).cartesian_product(&indexes) {
        match first_requests(index, &Query::matching("It", &text)) {
            Ok(_) => planned += 1,
            Err(error) => assert!(!error.to_string().chars().any(steers_display), "{text:?}"),
        }
    }
    assert!(planned > 100, "{planned}");
}

#[test]
fn damaged_definitions_are_refused_cleanly_or_can_be_used_and_stored() {
    let templates = [
        "A#{status|lower|prefix:2}",
        "{note:N|pad:4}{{x}}",
        "{tags[]}/{\"a b\".c[1]}",
        "{day|number}",
        "{day|fold|words|prefixes:2:3}",
        "{PK|split:'P':-1|or:day|desc}",
        "{note|floor:0.5|time:s}",
    ];
    let conditions =
        ["NOT (a.b[0] BETWEEN 1 AND 2.5e3 OR size(tags) IN [1, 'x']) AND day IS NOT NULL", "attribute_type(#n, :v)"];
    let (item, bindings) = (random_item(0, &mut Rng::with_seed(1)), Bindings::default());
    for text in mutants(&[&templates[..], &conditions].concat()) {
        let offsets = [Template::parse(&text, definition::KeyHalf::Sort).err(), bindings.filter(&text).err()];
        assert!(offsets.iter().flatten().all(|error| text.is_char_boundary(error.offset)), "{text:?}");
        Condition::parse(&text).map(|condition| drop(condition.false_clause(&item).map(str::to_owned))).ok();
        bindings.selection(&text).map(|selection| selection.apply(item.clone())).ok();
    }
    let mut files = SHAPES.map(|shape| config("App", 60, &[(INDEX, shape)])).to_vec();
    files.extend(templates.map(|template| {
        format!("table = 'App'\n[index.It]\npartition = 'A'\nsort = {template:?}\nprojection = 'all'")
    }));
    let mut accepted = 0;
    for text in mutants(&files.iter().map(String::as_str).collect_vec()) {
        match Config::parse(&text, "xgsi.toml") {
            Err(error) => assert!(!error.to_string().chars().any(|it| it != '\n' && steers_display(it)), "{text:?}"),
            Ok(config) => config.indexes.values().for_each(|definition| {
                accepted += 1;
                definition.rules.iter().for_each(|rule| rule.keys(&item).for_each(drop));
                assert_eq!(
                    &serde_json::from_value::<definition::Definition>(serde_json::json!(definition)).unwrap(),
                    definition
                );
            }),
        }
    }
    assert!(accepted > 100);
}

#[test]
fn damaged_records_notes_and_cursors_never_make_a_request_that_aws_would_refuse() {
    simulate(async {
        let world = indexed(Mode::Lambda, 60).await;
        let lambda = world.lambda();
        let records = [(0, "NEW"), (1, "NEW"), (2, "NEW"), (2, "PAID")]
            .map(|(at, status)| world.record(&key(at), order(at, status)));
        assert!(world.deliver(&lambda, &records.each_ref()).await);
        let note = world.state().cloud.queue.messages.values().last().unwrap().body.clone();
        let (reader, query) = (world.reader(), Query::new(INDEX, "NEW").limit(1));
        let cursor = reader.page(&query).await.unwrap().cursor.unwrap();

        for text in mutants(&[&cursor.to_string(), &serde_json::to_string(&cursor).unwrap()]) {
            if let Some(cursor) = text.parse::<Cursor>().ok().or(serde_json::from_str(&text).ok()) {
                reader.page(&query.clone().after(cursor)).await.ok();
            }
        }
        for chunk in &mutants(&[&records[0], &records[3]]).chunks(50) {
            let records = chunk.collect_vec();
            let parsed = records.iter().map(|text| Record::parse(text)).collect_vec();
            lambda.processor.apply_records(&parsed, lambda.processor.store.clock().after(world.settle)).await.unwrap();
        }
        for chunk in &mutants(&[&note]).chunks(10) {
            let messages = (0..).zip(chunk).collect_vec();
            let failed = world.invoke(&lambda, &queue::event(&messages)).await.unwrap().batch_item_failures;
            assert_eq!(failed.len(), messages.iter().filter(|(_, body)| Message::parse(body).is_none()).count());
            world.take_calls();
        }
        assert_eq!(world.state().cloud.breaches, [""; 0]);
    });
}

#[test]
fn a_bad_record_is_reported_and_spares_the_rest() {
    simulate(async {
        let world = indexed(Mode::Lambda, 60).await;
        let [first, last] = [0, 1].map(|number| world.record(&key(number), order(number, "NEW")));
        let deep = format!("{}{{\"S\":\"x\"}}{}", "{\"L\":[".repeat(5000), "]}".repeat(5000));
        let bad = [
            "7".to_owned(),
            first.replace("NewImage", "Other"),
            first.replace("\"PK\"", "\"Id\""),
            first.replace("{\"S\":\"NEW\"}", &deep),
        ];
        assert!(world.deliver(&world.lambda(), &[&bad[0], &first, &bad[1], &bad[2], &bad[3], &last]).await);
        assert_eq!(entries(&world), ["NEW", "NEW"]);
        assert!(world.operator().status(1).await.unwrap().trouble[0].contains("could not be read"));
    });
}

#[test]
fn an_unreadable_image_is_made_up_from_the_table_and_is_stale_only_if_the_old_keys_are_unknown() {
    for (unreadable, stale) in [("PAID", None), ("NEW", Some(Cause::RecordsUnreadable))] {
        simulate(async {
            let world = indexed(Mode::Lambda, 60).await;
            let spoil = |record: String, status| record.replace(&format!(r#"{{"S":"{status}"}}"#), r#"{"X":1}"#);
            assert!(world.deliver(&world.lambda(), &[&spoil(world.record(&key(0), order(0, "NEW")), "NEW")]).await);
            assert_right(&world);
            let moved = spoil(world.record(&key(0), order(0, "PAID")), unreadable);
            assert!(world.deliver(&world.lambda(), &[&moved]).await);
            assert_eq!(status(&world).await.generations[0].stale, stale);
            assert_eq!(entries(&world).contains(&"NEW".to_owned()), stale.is_some());
            assert!(entries(&world).contains(&"PAID".to_owned()));
        });
    }
}

#[test]
fn a_repair_clears_the_unreadable_records_from_before_it_and_none_from_during_it() {
    simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        let _deployment = Deployment::start(&world, Mode::Lambda);
        let bad = async || assert!(world.deliver(&world.lambda(), &[&"7".to_owned()]).await);
        let repair = async || world.scan(Work::Verify { repair: true, sample: None }, false).await.unwrap();
        let evidence = async || {
            let status = status(&world).await;
            (status.unreadable_records, status.generations[0].stale)
        };
        bad().await;
        world.doom("Scan", Fate::lands_after(SECOND * 2));
        futures::join!(repair(), async {
            tokio::time::sleep(SECOND).await;
            bad().await;
        });
        assert_eq!(evidence().await, (1, Some(Cause::RecordsUnreadable)));
        repair().await;
        assert_eq!(evidence().await, (0, None));
    });
}

#[test]
fn a_record_without_a_time_or_with_a_fractional_one_is_indexed_with_no_false_lag() {
    simulate(async {
        let world = indexed(Mode::Lambda, 60).await;
        let [one, two] = [0, 1].map(|number| world.record(&key(number), order(number, "NEW")));
        let records = [one.replace("ApproximateCreationDateTime", "Other"), two.replace(",\"Keys\"", ".0,\"Keys\"")];
        world.invoke(&world.lambda(), &stream::event(records)).await.unwrap();
        assert_right(&world);
        assert!(world.operator().status(1).await.unwrap().generations[0].lag_ms < 2000);
    });
}

#[test]
fn hostile_keys_travel_through_both_queues() {
    simulate(async {
        for mode in [Mode::Lambda, Mode::Runners(1)] {
            let world = indexed(mode, 4).await;
            let text = "\"'#:\\ \u{ffff}\u{fffe}\u{1b}[2J\u{7f}\n";
            for status in ["NEW", text] {
                let hostile = item([("PK", text), ("SK", text), ("status", status)]);
                world.change(&hostile.clone(), Some(hostile));
                world.quiesce(mode).await;
            }
            assert_eq!((entries(&world), world.drift(INDEX, 1, Shape::ByStatus)), (vec![text.to_owned()], vec![]));
        }
    });
}

#[test]
fn a_note_for_a_row_that_no_index_could_have_is_unreadable() {
    let reads = |violation: bool, pk: &str, sk: &str| {
        let entry = serde_json::json!({"violation": violation, "pk": pk, "sk": sk});
        let note = format!(r#"{{"index":{{"index":"One","generation":1}},"item":{{}},"entry":{entry}}}"#);
        Message::parse(&format!(r#"{{"format":1,"notes":[{note}]}}"#)).is_some()
    };
    let long = "k".repeat(2049);
    assert!(reads(false, &long[..2048], &long[..1024]) && reads(true, "violation#One.1", "k"));
    for (violation, pk, sk) in
        [(false, "", "k"), (false, "k", ""), (false, &long, "k"), (false, "k", &long[..1025]), (true, "index", "One")]
    {
        assert!(!reads(violation, pk, sk), "{violation} {} {}", pk.len(), sk.len());
    }
}
