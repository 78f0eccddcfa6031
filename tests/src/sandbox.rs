//! A folder and an emulator in which to run the built programs as a user would.

use std::{collections::BTreeSet, ffi::OsStr, path::PathBuf, process::Stdio, time::Duration};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};
use xgsi::engine::{Engine, emulator_config};
use xgsi_core::{Item, rows::Rows, table::Table};
use xgsi_processor::aws::Services;
use xgsi_shared::Reader;

use crate::oracle::{self, Shape, as_set};

/// A program from the same build as the running one: where Cargo tells a test that it is, or beside the benchmark.
pub fn binary(name: &str) -> PathBuf {
    match std::env::var_os(format!("CARGO_BIN_EXE_tested-{name}")) {
        Some(path) => path.into(),
        None => std::env::current_exe().expect("a path").with_file_name(name),
    }
}

/// A command that can reach nothing but the emulator at `url`.
pub fn command(program: impl AsRef<OsStr>, url: &str) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .kill_on_drop(true)
        .stdin(Stdio::null());
    command.envs([
        ("AWS_ENDPOINT_URL", url),
        ("AWS_REGION", "us-east-1"),
        ("AWS_DEFAULT_REGION", "us-east-1"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]);
    command.envs([("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test"), ("HOME", "/nonexistent")]);
    command
}

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub async fn of(command: &mut Command) -> Self {
        let output = command.output().await.expect("the program starts");
        let text = |bytes| String::from_utf8(bytes).expect("UTF-8");
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that one of the two outputs holds the text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).expect("one JSON value")
    }
}

/// Waits until the check gives `Ok`, and fails with its last error after two minutes.
pub async fn eventually<E: std::fmt::Debug>(check: impl AsyncFn() -> Result<(), E>) {
    let began = std::time::Instant::now();
    while let Err(last) = check().await {
        assert!(began.elapsed() < Duration::from_secs(120), "{last:#?}");
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

pub struct Sandbox {
    /// Where the programs are pointed.
    pub url: String,
    pub table: String,
    pub services: Services,
    pub folder: TempDir,
    _engine: Option<Engine>,
}

impl Sandbox {
    /// On an engine of its own, with no table yet.
    pub async fn empty() -> Self {
        let engine = Engine::start(0, None).await.expect("the engine starts");
        let sandbox = Self::on(&engine.url(), "App");
        Self { _engine: Some(engine), ..sandbox }
    }

    /// On an emulator that is already running.
    pub fn on(url: &str, table: &str) -> Self {
        let (services, folder) = (Services::new(&emulator_config(url)), TempDir::new().expect("a folder"));
        Self { url: url.to_owned(), table: table.to_owned(), services, folder, _engine: None }
    }

    /// On an engine of its own, with a table that holds this many of the oracle's items.
    pub async fn stocked(items: usize) -> Self {
        let sandbox = Self::empty().await;
        sandbox.create_table(json!({})).await;
        sandbox.stock(items).await;
        sandbox
    }

    pub async fn call(&self, operation: &'static str, mut request: Value) -> Value {
        request.as_object_mut().expect("an object").entry("TableName").or_insert(json!(self.table));
        self.services.dynamo.call(operation, &request).await.unwrap_or_else(|fault| panic!("{fault}"))
    }

    /// Makes a streamed table keyed by `PK` and `SK`, but for the settings given.
    pub async fn create_table(&self, mut settings: Value) {
        let defaults = [
            (
                "KeySchema",
                json!([{"AttributeName": "PK", "KeyType": "HASH"}, {"AttributeName": "SK", "KeyType": "RANGE"}]),
            ),
            (
                "AttributeDefinitions",
                json!(["PK", "SK"].map(|name| json!({"AttributeName": name, "AttributeType": "S"}))),
            ),
            ("BillingMode", json!("PAY_PER_REQUEST")),
            ("StreamSpecification", json!({"StreamEnabled": true, "StreamViewType": "NEW_AND_OLD_IMAGES"})),
        ];
        for (name, value) in defaults {
            settings.as_object_mut().expect("an object").entry(name).or_insert(value);
        }
        self.call("CreateTable", settings).await;
    }

    pub async fn describe(&self) -> Table {
        self.services.dynamo.describe(&self.table).await.expect("the table exists")
    }

    pub async fn stock(&self, items: usize) {
        let mut rng = fastrand::Rng::with_seed(1);
        self.put_all(&Vec::from_iter((0..items).map(|number| oracle::random_item(number, &mut rng)))).await;
    }

    pub async fn put_all(&self, items: &[Item]) {
        for chunk in items.chunks(25) {
            let puts = Vec::from_iter(chunk.iter().map(|item| json!({"PutRequest": {"Item": item}})));
            self.services
                .dynamo
                .run("BatchWriteItem", &json!({"RequestItems": {&self.table: puts}}))
                .await
                .expect("it is written");
        }
    }

    /// Puts the item, or deletes the key.
    pub async fn change(&self, key: &Item, new: Option<Item>) {
        match new {
            Some(item) => self.call("PutItem", json!({"Item": item})).await,
            None => self.call("DeleteItem", json!({"Key": key})).await,
        };
    }

    /// Runs `work` while the first `items` of the oracle's items are moved and deleted at random.
    pub async fn under_writes<T>(&self, items: usize, work: impl Future<Output = T>) -> T {
        let (mut rng, is_done) = (fastrand::Rng::with_seed(2), std::cell::Cell::new(false));
        let write = async {
            while !is_done.get() {
                let number = rng.usize(..items);
                self.change(&oracle::key(number), (rng.u8(..4) > 0).then(|| oracle::random_item(number, &mut rng)))
                    .await;
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        futures::join!(async { (work.await, is_done.set(true)).0 }, write).0
    }

    pub async fn scan(&self, table: &str) -> Vec<Item> {
        let (mut items, mut request) = (Vec::new(), json!({"TableName": table, "ConsistentRead": true}));
        loop {
            let page: Rows = self.services.dynamo.call("Scan", &request).await.expect("the table exists");
            items.extend(page.items);
            let Some(last) = page.last_evaluated_key else { return items };
            request["ExclusiveStartKey"] = json!(last);
        }
    }

    /// Waits until a generation, such as `One.1`, equals what the oracle makes of the table.
    pub async fn converges(&self, generation: &str, shape: Shape) {
        eventually(async || {
            let stored = as_set(&self.scan(&format!("{}.xgsi.{generation}", self.table)).await);
            let wrong: BTreeSet<_> = &shape.expected(&self.scan(&self.table).await) ^ &stored;
            if wrong.is_empty() { Ok(()) } else { Err(wrong) }
        })
        .await;
    }

    pub fn reader(&self) -> Reader {
        Reader::over(self.services.dynamo.clone(), &self.table)
    }

    /// Writes `xgsi.toml`, with the shortest `settle`.
    pub fn define(&self, sections: &str) {
        std::fs::write(self.folder.path().join("xgsi.toml"), oracle::config(&self.table, 4, &[]) + sections)
            .expect("it is written");
    }

    /// The command for a line of arguments, none of which has a space in it.
    pub fn command(&self, line: &str) -> Command {
        let mut command = command(binary("xgsi"), &self.url);
        command.args(line.split_whitespace()).current_dir(self.folder.path());
        command
    }

    pub async fn xgsi(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line)).await
    }

    /// Starts a command, which is killed when the child is dropped.
    pub fn spawn(&self, line: &str) -> Child {
        self.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("xgsi starts")
    }

    /// Starts a server on a free port, and gives its URL.
    pub async fn listen(&self, line: &str) -> (Child, String) {
        let mut child = self
            .command(line)
            .args(["--port", "0"])
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .expect("xgsi starts");
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().expect("it is piped")).read_line(&mut line).await.expect("a line");
        (child, line.trim().strip_prefix("Listening on ").expect("an address").to_owned())
    }

    /// Defines the indexes and builds them. They are kept up until the child is dropped.
    pub async fn index(&self, sections: &str) -> Child {
        self.define(sections);
        let runner = self.spawn("run");
        self.xgsi("apply --yes").await.exits(0);
        runner
    }
}
