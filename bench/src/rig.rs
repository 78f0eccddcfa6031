//! The sink, the contenders, and the check of what they wrote.

use std::{process::Stdio, sync::Arc, time::Duration};

use itertools::Itertools;
use tokio::process::{Child, Command};
use xgsi_core::{Config, Item, Value};
use xgsi_shared::internal::{Clock, SystemClock};
use xgsi_tests::{
    cloud::{BASE, Cloud, QUEUE_URL, server::Server, stream},
    sandbox::{binary, command},
    sim::{Deployment, Mode, World, simulate},
};

use crate::workload::{Change, DERIVED, ITEM_BYTES, entry, order};

const SINK_DELAY: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contender {
    Xgsi,
    Node,
    Boto3,
    Library,
    TunedLibrary,
}

pub const CONTENDERS: [Contender; 5] =
    [Contender::Xgsi, Contender::Node, Contender::Boto3, Contender::Library, Contender::TunedLibrary];

/// How many contenders run. `XGSI_BENCH_PEERS=1` leaves out the slow peers, for a quick look.
pub fn field() -> usize {
    std::env::var("XGSI_BENCH_PEERS").map_or(CONTENDERS.len(), |peers| 1 + peers.parse::<usize>().expect("a number"))
}

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Self::Xgsi => "**xgsi**",
            Self::Node => "Node, raw values",
            Self::Boto3 => "boto3 `batch_writer`",
            Self::Library => "`aws-lambda-stream`",
            Self::TunedLibrary => "`aws-lambda-stream`, tuned",
        }
    }

    pub fn handler(self, url: &str) -> Command {
        let mut handler = match self {
            Self::Xgsi => command("target/lambda/xgsi-lambda/bootstrap", url),
            Self::Node => peer("node", "raw-handler.js", url),
            Self::Boto3 => peer("python", "boto3_peer.py", url),
            Self::Library | Self::TunedLibrary => peer("node", "library-handler.js", url),
        };
        handler.envs([("XGSI_TABLE", BASE), ("XGSI_QUEUE_URL", QUEUE_URL), ("PROJECT", "bench")]);
        handler.envs((self == Self::TunedLibrary).then_some(("UPDATE_PARALLEL", "32"))).stdout(Stdio::null());
        handler
    }
}

pub fn peer(program: &str, script: &str, url: &str) -> Command {
    let mut peer = command(program, url);
    peer.arg(format!("bench/peers/{script}")).env("DERIVED_TABLE", DERIVED).env("NODE_NO_WARNINGS", "1");
    peer
}

/// Runs the work on a virtual clock, on a thread of its own.
pub fn in_simulation<T: Send>(work: impl AsyncFnOnce() -> T + Send) -> T {
    let bounded =
        async || tokio::time::timeout(Duration::from_hours(24), work()).await.expect("gave up after a simulated day");
    std::thread::scope(|scope| scope.spawn(|| simulate(bounded())).join().expect("no panic"))
}

pub fn config(sections: &str) -> Config {
    Config::parse(&format!("table = '{BASE}'\n{sections}"), "xgsi.toml").expect("a valid file")
}

/// Builds the indexes, with the default `settle`.
pub async fn install(world: &World, sections: &str) {
    let deployment = Deployment::start(world, Mode::Lambda);
    world.apply(&config(sections), false).await.expect("it is applied");
    deployment.stop().await;
    world.quiesce(Mode::Lambda).await;
}

/// Stores the items' entries as a backfill would, and takes no time over it.
pub async fn fill(world: &World, items: &[Item]) {
    let catalog = world.operator().store.catalog.get().await.expect("a catalog");
    for (live, item) in catalog.live.values().cartesian_product(items) {
        for entry in live.index.entries(item, &live.index.key_schema.id(item).expect("a key")) {
            let row = entry.to_row();
            world.state().cloud.table(&live.index.table).write(&row.clone(), Some(row));
        }
    }
}

/// A cloud in which the indexes have been active for some time, served with a delay.
pub struct Rig {
    pub server: Arc<Server>,
    pub url: String,
}

impl Rig {
    pub async fn new(sections: &str) -> Self {
        let cloud: Cloud = in_simulation(async || {
            let world = World::starting_at(SystemClock.now() - Duration::from_secs(3600), 1, 60);
            install(&world, sections).await;
            std::mem::take(&mut world.state().cloud)
        });
        let (server, url) = Server::start().await;
        (*server.cloud.lock(), *server.delay.lock()) = (cloud, SINK_DELAY);
        Self { server, url }
    }

    /// Starts `xgsi run`, which is killed when the child is dropped. Its warnings are shown.
    pub fn runner(&self) -> Child {
        let mut runner = command(binary("xgsi"), &self.url);
        runner.args(["run", "--table", BASE]).stdout(Stdio::null()).spawn().expect("xgsi starts")
    }

    /// The same, with time to find its shards and take over from the Lambda.
    pub async fn warm_runner(&self) -> Child {
        let runner = self.runner();
        tokio::time::sleep(Duration::from_secs(2)).await;
        runner
    }

    /// Puts orders in the base table, without records.
    pub fn stock(&self, items: usize) {
        let cloud = &mut self.server.cloud.lock();
        for item in (0..items).map(|number| order(number, "PENDING", 100, ITEM_BYTES)) {
            cloud.table(BASE).write(&item.clone(), Some(item));
        }
    }

    /// Makes the base table hold only the changes' results, and gives their event, `age` old.
    pub fn stage(&self, changes: &[Change], age: Duration) -> String {
        let (cloud, at) = (&mut self.server.cloud.lock(), SystemClock.now() - age);
        cloud.tables.iter_mut().filter(|(name, _)| *name != "App.xgsi").for_each(|(_, table)| table.rows.clear());
        let record = |(number, (old, new)): (usize, &Change)| {
            let key = cloud.tables[BASE].key_of(old.as_ref().or(new.as_ref()).expect("an image"));
            cloud.table(BASE).write(&key, new.clone());
            stream::record(&key, old.as_ref(), new.as_ref(), number as u128 + 1, at)
        };
        stream::event(changes.iter().enumerate().map(record).collect_vec())
    }

    /// Runs the work with its writes only kept, and carries them out afterwards.
    pub async fn holding_writes<T>(&self, work: impl Future<Output = T>) -> T {
        *self.server.held.lock() = Some(Vec::new());
        let result = work.await;
        let held = self.server.held.lock().take();
        for (operation, body) in held.into_iter().flatten() {
            match operation.as_str() {
                "UpdateItem" => self.update(serde_json::from_slice(&body).expect("JSON")),
                _ => drop(self.server.carry_out(&operation, &body).expect("a valid request")),
            }
        }
        result
    }

    /// The library sets each attribute from a value of the same name, and marks what it cannot delete.
    fn update(&self, mut request: serde_json::Value) {
        let [key, values] = ["Key", "ExpressionAttributeValues"].map(|field| xgsi_tests::typed(request[field].take()));
        let row: Item = key
            .iter()
            .chain(values.iter().map(|(name, it)| (&name[1..], it)))
            .map(|(name, it)| (name, it.clone()))
            .collect();
        self.server
            .cloud
            .lock()
            .table(DERIVED)
            .write(&key, (row.get("deleted") != Some(&Value::Bool(true))).then_some(row));
    }

    pub fn put_entries<'a>(&self, table: &str, items: impl Iterator<Item = &'a Item>) {
        items.map(entry).for_each(|row| drop(self.server.cloud.lock().table(table).write(&row.clone(), Some(row))));
    }

    /// Panics unless the derived table holds exactly the base table's entries.
    pub fn assert_right(&self, who: &str) {
        let tables = &self.server.cloud.lock().tables;
        let (base, derived) = (&tables[BASE].rows, &tables[DERIVED]);
        let is_stored = |row: Item| derived.place(&row).and_then(|place| derived.rows.get(&place)) == Some(&row);
        assert!(
            base.len() == derived.rows.len() && base.values().map(entry).all(is_stored),
            "{who} made the wrong writes"
        );
    }
}
