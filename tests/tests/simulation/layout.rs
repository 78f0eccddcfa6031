//! The shape of the processor's source, which the compiler does not hold it to.

use std::{collections::BTreeMap, fs, path::Path};

use itertools::Itertools;

const LAYERS: [&str; 7] = ["aws", "queue", "maintain", "health", "job", "admin", "host"];

fn sources(layer: &str) -> Vec<(String, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../processor/src").join(layer);
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.display().to_string(), fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn no_module_uses_one_above_it() {
    for (at, layer) in LAYERS.into_iter().enumerate() {
        for ((path, text), above) in sources(layer).into_iter().cartesian_product(&LAYERS[at + 1..]) {
            let mentions = text.match_indices(&format!("{above}::")).map(|(at, _)| at).collect_vec();
            assert!(mentions.iter().all(|at| text[..*at].ends_with('_')), "{path} uses {above}");
        }
    }
}

#[test]
fn no_type_has_methods_in_more_than_five_files() {
    let mut files = BTreeMap::<String, Vec<String>>::new();
    for (path, text) in LAYERS.into_iter().flat_map(sources) {
        let heads = text.lines().filter(|line| line.starts_with("impl") && !line.contains(" for "));
        for name in heads.filter_map(|head| head.split_once(' ')?.1.split(['<', ' ']).next()).unique() {
            files.entry(name.to_owned()).or_default().push(path.clone());
        }
    }
    assert!(files["Jobs"].len() > 1 && files.values().all(|paths| paths.len() <= 5), "{files:#?}");
}
