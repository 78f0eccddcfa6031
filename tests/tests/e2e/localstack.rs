//! The real templates and the packaged function on LocalStack. `localstack/run` sets these up.

use std::{path::PathBuf, time::Duration};

use itertools::Itertools;
use serde_json::{Value, json};
use tokio::process::Command;
use xgsi_core::Item;
use xgsi_tests::{
    item,
    oracle::{Shape, key},
    policy,
    sandbox::{Ran, Sandbox, command, eventually},
};

const INDEXES: [(&str, Shape); 3] =
    [("Included", Shape::ByStatus), ("KeysOnly", Shape::ByStatusAndDay), ("All", Shape::ByTag)];

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run this through localstack/run"))
}

fn root() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// A table, and the function that is deployed for it.
struct Stack {
    sandbox: Sandbox,
    function: String,
    stream: String,
}

impl Stack {
    async fn new(table: &str) -> Self {
        let sandbox = Sandbox::on(&variable("XGSI_LOCALSTACK_URL"), table);
        // LocalStack loads a service at its first call, which can outlast a time-out.
        eventually(async || sandbox.services.dynamo.run("ListTables", &json!({})).await).await;
        sandbox.create_table(json!({})).await;
        let stream = sandbox.describe().await.usable_stream().unwrap().to_owned();
        Self { sandbox, function: format!("xgsi-{table}"), stream }
    }

    fn tool(&self, line: &str) -> Command {
        let (program, arguments) = line.split_once(' ').unwrap();
        let (mut tool, folder) = (command(program, &self.sandbox.url), self.sandbox.folder.path());
        tool.args(arguments.split_whitespace())
            .current_dir(root())
            .env("HOME", folder)
            .env("TF_DATA_DIR", folder.join("tofu"));
        tool.env("SAM_CLI_TELEMETRY", "0");
        tool
    }

    async fn aws(&self, line: &str) -> Value {
        Ran::of(&mut self.tool(&format!("aws {line} --output json"))).await.exits(0).json()
    }

    async fn assert_role_has_the_documented_policy(&self) {
        let function = self.aws(&format!("lambda get-function-configuration --function-name {}", self.function)).await;
        let role = function["Role"].as_str().unwrap().rsplit('/').next().unwrap();
        let arn = |name: &str| {
            format!(
                "arn:aws:sqs:us-east-1:000000000000:{}",
                function["Environment"]["Variables"][name].as_str().unwrap().rsplit('/').next().unwrap()
            )
        };
        let (queue, dead, log_group) =
            (arn("XGSI_QUEUE_URL"), arn("XGSI_DEAD_LETTER_URL"), format!("/aws/lambda/{}", self.function));
        let values = [
            ("table", &*self.sandbox.table),
            ("queue_arn", &queue),
            ("dead_letter_arn", &dead),
            ("log_group", &log_group),
        ];
        let deployed = self.aws(&format!("iam get-role-policy --role-name {role} --policy-name processor")).await;
        assert_eq!(deployed["PolicyDocument"], policy::load("processor", &values));
        let alarms = self.aws(&format!("cloudwatch describe-alarms --alarm-name-prefix {}", self.function)).await;
        let metrics =
            alarms["MetricAlarms"].as_array().unwrap().iter().map(|alarm| alarm["MetricName"].as_str().unwrap());
        assert_eq!(
            metrics.sorted().collect_vec(),
            [
                "ApproximateAgeOfOldestMessage",
                "DeadLetters",
                "IteratorAge",
                "Lag",
                "Stale",
                "Violations",
                "WatchdogRuns"
            ]
        );
    }

    /// `service` is `dynamodb` or `sqs`.
    async fn update_mapping(&self, service: &str, options: &str, state: &str) {
        let mapping = async || {
            let list = self.aws(&format!("lambda list-event-source-mappings --function-name {}", self.function)).await;
            let mut mappings = list["EventSourceMappings"].as_array().unwrap().iter();
            mappings
                .find(|it| it["EventSourceArn"].as_str().unwrap().contains(&format!(":{service}:")))
                .unwrap()
                .clone()
        };
        self.aws(&format!(
            "lambda update-event-source-mapping --uuid {} {options}",
            mapping().await["UUID"].as_str().unwrap()
        ))
        .await;
        eventually(async || Some(mapping().await).filter(|it| it["State"] != state).map_or(Ok(()), Err)).await;
    }

    async fn converges(&self) {
        for (name, shape) in INDEXES {
            self.sandbox.converges(&format!("{name}.1"), shape).await;
        }
    }

    async fn states(&self) -> Vec<String> {
        let status = self.sandbox.xgsi("status --output json").await.exits(0).json();
        status["indexes"].as_array().unwrap().iter().map(|index| index["state"].as_str().unwrap().to_owned()).collect()
    }

    async fn lag_ms(&self) -> u64 {
        self.sandbox.xgsi("status --output json").await.exits(0).json()["indexes"][0]["lag_ms"].as_u64().unwrap()
    }

    async fn all_become(&self, state: &str) {
        eventually(async || {
            Some(self.states().await).filter(|states| states.iter().any(|it| it != state)).map_or(Ok(()), Err)
        })
        .await;
    }
}

fn order(number: usize, status: &str, note: i64) -> Option<Item> {
    let tags = xgsi_shared::Value::L(vec!["a".into(), "b".into()]);
    let more = [("status", status.into()), ("day", "Mon".into()), ("note", note.into()), ("tags", tags)];
    Some(key(number).into_iter().chain(Item::from_iter(more)).collect())
}

async fn changes_fan_out_with_ties_and_violations(stack: &Stack) {
    let sandbox = &stack.sandbox;
    for (number, new) in [
        (0, order(0, "NEW", 0)),
        (2, order(2, "NEW", 1)),
        (0, order(0, "NEW", 1)),
        (4, order(4, "NEW", 1)),
        (4, order(4, "PAID", 1)),
        (4, None),
    ] {
        sandbox.change(&key(number), new).await;
        stack.converges().await;
    }
    assert_eq!(sandbox.xgsi("query KeysOnly --pk NEW --eq Mon --output json").await.exits(0).stdout.lines().count(), 2);

    sandbox.change(&key(0), order(0, "", 1)).await;
    stack.converges().await;
    eventually(async || {
        Some(sandbox.xgsi("status").await).filter(|ran| !ran.stdout.contains("`status` is empty")).map_or(Ok(()), Err)
    })
    .await;
}

async fn a_recheck_comes_by_sqs_and_mends_a_damaged_entry(stack: &Stack) {
    let (sandbox, derived) = (&stack.sandbox, Sandbox::on(&stack.sandbox.url, "LocalStackSam.xgsi.Included.1"));
    // The note waits on the queue until the damage is done.
    stack.update_mapping("sqs", "--no-enabled", "Disabled").await;
    sandbox.change(&key(2), order(2, "PAID", 1)).await;
    sandbox.converges("Included.1", Shape::ByStatus).await;
    derived.put_all(&[item([("xgsi_pk", "NEW"), ("xgsi_sk", "P1\u{1}ORDER"), ("PK", "P1"), ("SK", "ORDER")])]).await;
    assert!(
        sandbox.scan("LocalStackSam.xgsi").await.iter().all(|row| !row.text("xgsi_pk").unwrap().starts_with("queue"))
    );
    stack.update_mapping("sqs", "--enabled", "Enabled").await;
    sandbox.converges("Included.1", Shape::ByStatus).await;
}

async fn a_new_index_is_backfilled_on_lambda_under_live_writes(stack: &Stack, sections: &str) {
    let sandbox = &stack.sandbox;
    sandbox.stock(400).await;
    sandbox.define(&format!("{sections}{}{}", Shape::Overloaded.section("Lookup"), Shape::Summed.section("Summed")));
    let build = async {
        sandbox.xgsi("apply --yes --on lambda --no-wait").await.exits(0).says("Lookup generation 1 is building");
        stack.all_become("active").await;
    };
    sandbox.under_writes(400, build).await;
    sandbox.converges("Lookup.1", Shape::Overloaded).await;
    stack.converges().await;
}

async fn totals_follow_their_entries_and_leave_no_row_behind(stack: &Stack) {
    let sandbox = &stack.sandbox;
    sandbox.change(&key(1000), order(1000, "BRIEF", 1)).await;
    sandbox.converges("Summed.1", Shape::Summed).await;
    sandbox.change(&key(1000), None).await;
    sandbox.converges("Summed.1", Shape::Summed).await;
    let entries = sandbox.scan("LocalStackSam.xgsi.Summed.1").await;
    let paid = entries.iter().filter(|entry| entry.text("xgsi_pk") == Some("PAID")).collect_vec();
    let sum: i64 = paid.iter().filter_map(|entry| entry.get("score")?.as_number()?.as_str().parse::<i64>().ok()).sum();
    let total = sandbox.xgsi("total Summed --pk PAID --output json").await.exits(0).json();
    assert!(paid.len() > 50 && total == json!({"count": paid.len(), "sum": {"score": sum}}), "{total}");
    eventually(async || {
        let rows = sandbox.scan("LocalStackSam.xgsi.Summed.1.totals").await;
        rows.into_iter().find(|row| row.text("xgsi_pk") == Some("BRIEF")).map_or(Ok(()), Err)
    })
    .await;
}

async fn a_disabled_mapping_shows_as_lag_until_it_is_enabled(stack: &Stack) {
    stack.update_mapping("dynamodb", "--no-enabled", "Disabled").await;
    // A change this soon after a delivery would be checked by the function's survey.
    tokio::time::sleep(Duration::from_secs(4)).await;
    stack.sandbox.change(&key(2), order(2, "WHILE-OFF", 1)).await;
    tokio::time::sleep(Duration::from_secs(20)).await;
    assert!(stack.lag_ms().await >= 19_000);
    stack.sandbox.xgsi("query Included --pk WHILE-OFF").await.says("No entries");
    stack.update_mapping("dynamodb", "--enabled", "Enabled").await;
    stack.converges().await;
    eventually(async || Some(stack.lag_ms().await).filter(|lag| *lag > 10_000).map_or(Ok(()), Err)).await;
    assert_eq!(stack.states().await, ["active"; 5]);
    stack.sandbox.xgsi("verify Lookup --on lambda").await.exits(0);
}

async fn discarded_records_make_the_indexes_stale(stack: &Stack) {
    stack.update_mapping("dynamodb", "--no-enabled", "Disabled").await;
    tokio::time::sleep(Duration::from_secs(4)).await;
    stack.sandbox.change(&key(2), order(2, "DISCARDED", 1)).await;
    tokio::time::sleep(Duration::from_secs(62)).await;
    stack.update_mapping("dynamodb", "--enabled --maximum-record-age-in-seconds 60", "Enabled").await;
    stack.all_become("stale").await;
    stack.sandbox.xgsi("status --check").await.exits(3).says("Lambda discarded stream records");
    stack.sandbox.xgsi("status --wait").await.exits(0);
    stack.sandbox.xgsi("verify --repair").await.exits(0);
    assert_eq!(stack.states().await, ["active"; 5]);
    stack.converges().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs LocalStack; run localstack/run"]
async fn the_sam_template_keeps_indexes_through_their_whole_life() {
    let stack = Stack::new("LocalStackSam").await;
    let (function, stream) = (&stack.function, &stack.stream);
    let options = format!(
        "--resolve-s3 --capabilities CAPABILITY_IAM --parameter-overrides TableName=LocalStackSam StreamArn={stream}"
    );
    Ran::of(
        &mut stack.tool(&format!("sam deploy --template-file infra/template.yaml --stack-name {function} {options}")),
    )
    .await
    .exits(0);
    stack.assert_role_has_the_documented_policy().await;
    // The last step looks at the indexes while they are stale.
    let sections = format!("auto_repair = false\n{}", INDEXES.map(|(name, shape)| shape.section(name)).concat());
    stack.sandbox.define(&sections);
    stack.sandbox.xgsi("apply --yes --on lambda").await.exits(0);

    changes_fan_out_with_ties_and_violations(&stack).await;
    a_recheck_comes_by_sqs_and_mends_a_damaged_entry(&stack).await;
    a_new_index_is_backfilled_on_lambda_under_live_writes(&stack, &sections).await;
    totals_follow_their_entries_and_leave_no_row_behind(&stack).await;
    a_disabled_mapping_shows_as_lag_until_it_is_enabled(&stack).await;
    discarded_records_make_the_indexes_stale(&stack).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs LocalStack; run localstack/run"]
async fn the_terraform_module_indexes_an_item_and_heals_after_a_new_stream() {
    let stack = Stack::new("LocalStackTofu").await;
    let (state, plugins) = (stack.sandbox.folder.path().join("state"), variable("XGSI_TOFU_PLUGINS"));
    let tofu = async |line: &str| {
        Ran::of(&mut stack.tool(&format!("tofu -chdir=localstack/terraform {line} -no-color"))).await.exits(0);
    };
    let apply =
        format!("apply -auto-approve -state={} -var table_name=LocalStackTofu -var stream_arn=", state.display());
    for line in [&format!("init -plugin-dir={plugins}"), "validate", &format!("{apply}{}", stack.stream)] {
        tofu(line).await;
    }
    stack.assert_role_has_the_documented_policy().await;
    stack.sandbox.define(&Shape::ByStatus.section("One"));
    stack.sandbox.xgsi("apply --yes --on lambda").await.exits(0);
    stack.sandbox.change(&key(0), order(0, "NEW", 1)).await;
    stack.sandbox.converges("One.1", Shape::ByStatus).await;

    let update = "dynamodb update-table --table-name LocalStackTofu --stream-specification StreamEnabled=";
    stack.aws(&format!("{update}false")).await;
    stack.sandbox.change(&key(0), order(0, "UNSEEN", 1)).await;
    stack.all_become("stale").await;
    stack.aws(&format!("{update}true,StreamViewType=NEW_AND_OLD_IMAGES")).await;
    tofu(&format!("{apply}{}", stack.sandbox.describe().await.usable_stream().unwrap())).await;
    // The function's schedule starts the repair.
    tokio::time::sleep(Duration::from_secs(60)).await;
    stack.sandbox.converges("One.1", Shape::ByStatus).await;
    stack.all_become("active").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs LocalStack; run localstack/run"]
async fn deployments_of_the_construct_add_change_and_roll_back_an_index() {
    let (stack, app) = (Stack::new("LocalStackCdk").await, variable("XGSI_CDK_APP"));
    let (sandbox, file) = (&stack.sandbox, stack.sandbox.folder.path().join("xgsi.toml"));
    let cdk = async |line: &str| {
        let context = format!("-c table=LocalStackCdk -c stream={} -c definitions={}", stack.stream, file.display());
        let mut tool = stack.tool(&format!("{app}/node_modules/.bin/cdk {line} {context} --no-notices"));
        Ran::of(tool.args(["--app", "node app.mjs"]).current_dir(&app).env("CDK_DISABLE_CLI_TELEMETRY", "true")).await
    };
    let deploy = async |sections: &str| {
        sandbox.define(sections);
        cdk("deploy --require-approval never").await
    };
    let states_become = async |wanted: &[&str]| {
        eventually(async || Some(stack.states().await).filter(|it| it != wanted).map_or(Ok(()), Err)).await;
    };
    sandbox.stock(50).await;
    sandbox.define("");
    cdk("bootstrap").await.exits(0);

    deploy(&Shape::ByStatus.section("One")).await.exits(0);
    states_become(&["active"]).await;
    assert_eq!(sandbox.xgsi("status --output json").await.json()["settle_seconds"], 5);
    sandbox.change(&key(0), order(0, "LIVE", 1)).await;
    sandbox.converges("One.1", Shape::ByStatus).await;
    let answer = sandbox.folder.path().join("answer");
    let invoke = r#"lambda invoke --function-name api-LocalStackCdk --payload {"status":"LIVE"}"#;
    stack.aws(&format!("{invoke} {}", answer.display())).await;
    assert_eq!(std::fs::read_to_string(answer).unwrap(), r#"["P0"]"#);

    deploy(&Shape::ByScore.section("One")).await.exits(0);
    states_become(&["retired", "active"]).await;
    sandbox.converges("One.2", Shape::ByScore).await;
    deploy(&Shape::ByStatus.section("One")).await.exits(0);
    assert_eq!(stack.states().await, ["active", "retired"]);

    deploy("[index.One]\nprojection = 'all'\n").await.exits(1).says("no partition key");
    cdk("destroy --force").await.exits(0);
    assert_eq!(
        sandbox.xgsi("query One --table LocalStackCdk --pk LIVE --output json").await.exits(0).stdout.lines().count(),
        1
    );
}

#[tokio::test]
#[ignore = "needs the packaged function; run localstack/run"]
async fn the_zip_needs_no_newer_glibc_than_lambda_has_and_holds_no_engine() {
    let folder = tempfile::tempdir().unwrap();
    let zip = root().join("target/lambda/xgsi-lambda/bootstrap.zip");
    Ran::of(Command::new("python").args(["-m", "zipfile", "-e"]).arg(zip).arg(folder.path())).await.exits(0);
    let text = String::from_utf8_lossy(&std::fs::read(folder.path().join("bootstrap")).unwrap()).into_owned();
    let minors = text.split("GLIBC_2.").skip(1).filter_map(|rest| rest.split(['\0', '.']).next()?.parse::<u32>().ok());
    assert!(minors.max().unwrap() <= 34);
    assert!(text.contains("XGSI_TABLE") && !text.contains("dynoxide") && !text.contains("SQLite"));
}
