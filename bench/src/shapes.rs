//! Other sizes and kinds of work, each beside the same at a tenth or ten times the size.

use std::time::Duration;

use itertools::Itertools;
use xgsi_core::Value;
use xgsi_tests::{cloud::BASE, runtime_api::Function};

use crate::{
    report::{header, median, row},
    rig::{Contender, Rig},
    stream::play,
    tls::SecureSink,
    usage,
    workload::{Change, INDEX, ITEM_BYTES, insert, mix},
};

struct Shape<'a> {
    sections: &'a str,
    records: usize,
    change: &'a dyn Fn(usize) -> Change,
    age: Duration,
    tls: bool,
    rounds: usize,
    /// In all derived tables, for each item that is left.
    entries: usize,
}

impl Shape<'_> {
    async fn measure(&self, name: &str) {
        let rig = Rig::new(self.sections).await;
        let secure = if self.tls { Some(SecureSink::of(&rig).await) } else { None };
        let mut handler = secure.as_ref().map_or(Contender::Xgsi.handler(&rig.url), |it| it.handler(Contender::Xgsi));
        let (mut function, mut costs) = (Function::start(&mut handler).await, Vec::new());
        for round in 0..self.rounds {
            let changes = (round * self.records..(round + 1) * self.records).map(self.change).collect_vec();
            costs.push(play(&rig, &mut function, rig.stage(&changes, self.age)).await);
            let tables = &rig.server.cloud.lock().tables;
            let entries =
                tables.iter().filter(|(name, _)| name.starts_with("App.xgsi.")).map(|(_, table)| table.rows.len());
            assert_eq!(entries.sum::<usize>(), tables[BASE].rows.len() * self.entries, "{name}");
        }
        let [time, cpu, rechecks] =
            [0, 1, 2].map(|at| median(costs.iter().map(|it| [it.time, it.cpu, it.recheck_cpu][at] * 1e3)));
        row(name, &[time, cpu, rechecks, usage::peak_memory(&function.process)]);
    }
}

fn copies(count: usize, section: &str) -> String {
    (0..count).map(|at| section.replace("It]", &format!("I{at}]"))).collect()
}

fn with_tags(number: usize, bytes: usize, tags: usize) -> Change {
    let mut item = insert(number, bytes).1.expect("an item");
    item.insert("tags", Value::L((0..tags).map(|tag| format!("tag{tag}").into()).collect()));
    (None, Some(item))
}

pub async fn run() {
    header("Other shapes", &["One event", "Time (ms)", "CPU (ms)", "Its rechecks' CPU (ms)", "Peak memory (MB)"]);
    let usual = Shape {
        sections: INDEX,
        records: 1000,
        change: &|number| mix(number, ITEM_BYTES),
        age: Duration::ZERO,
        tls: false,
        rounds: 5,
        entries: 1,
    };
    let keyed = |keys: &str| format!("[index.It]\n{keys}\nprojection = ['total', 'status']\n");
    let by_tag = keyed("partition = '{tags[]}'");
    usual.measure("1,000 records of the mix").await;
    Shape { tls: true, ..usual }.measure("The same over TLS").await;
    Shape { records: 1, ..usual }.measure("1 record").await;
    Shape { records: 10_000, change: &|number| mix(number, 100), ..usual }.measure("10,000 records of 100 bytes").await;
    Shape { change: &|number| mix(number, 100), ..usual }.measure("1,000 records of 100 bytes").await;
    Shape { records: 40, change: &|number| mix(number, 100_000), ..usual }.measure("40 records of 100 KB (6 MB)").await;
    Shape { records: 10, change: &|number| mix(number, 409_000), ..usual }.measure("10 records of 400 KB (6 MB)").await;
    Shape { sections: &copies(5, INDEX), entries: 5, ..usual }.measure("5 indexes").await;
    Shape { sections: &copies(50, INDEX), entries: 50, ..usual }.measure("50 indexes").await;
    Shape { sections: &keyed("partition = '{address.region}'\nsort = ['{status}', '{total:N}']"), ..usual }
        .measure("Nested and number keys")
        .await;
    Shape { sections: &by_tag, entries: 3, ..usual }.measure("3 entries an item").await;
    Shape { sections: &format!("{INDEX}shards = 64"), ..usual }.measure("64 shards").await;
    Shape { age: Duration::from_secs(120), ..usual }.measure("Late records").await;
    let widest = Shape {
        sections: &copies(50, &by_tag),
        records: 1,
        change: &|number| with_tags(number, 390_000, 1000),
        entries: 50_000,
        ..usual
    };
    widest.measure("One 400 KB item with 1,000 entries in each of 50 indexes").await;
    let most = format!("{by_tag}max_entries = 10000\n");
    let change = &|number| with_tags(number, ITEM_BYTES, 10_000);
    let largest = Shape { sections: &copies(100, &most), records: 1, change, entries: 1_000_000, rounds: 1, ..usual };
    largest.measure("One item with 10,000 entries in each of 100 indexes").await;
    Shape { sections: &copies(5, &most), records: 35, entries: 50_000, ..largest }
        .measure("35 such items (6 MB), in 5 indexes")
        .await;
}
