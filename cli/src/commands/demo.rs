//! `xgsi demo`: a shop's single table gains an overloaded index, through the real stream and processor.

use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::json;
use tokio_util::sync::CancellationToken;
use xgsi_core::{Config, Item, Query, Range, Value};
use xgsi_processor::{admin::Operator, aws::Services, host::Runner, job::Options};
use xgsi_shared::{Reader, internal::Api};

use super::{query, status};
use crate::{
    args::Form,
    engine::{Engine, emulator_config},
    output::say,
};

const DEFINITIONS: &str = include_str!("demo.toml");
const TABLE: &str = "Shop";

fn item(partition: &str, sort: &str, attributes: impl IntoIterator<Item = (&'static str, Value)>) -> Item {
    [("PK", partition.into()), ("SK", sort.into())].into_iter().chain(attributes).collect()
}

fn user(id: &str, name: &str, email: &str) -> Item {
    item(&format!("USER#{id}"), "PROFILE", [("name", name.into()), ("email", email.into())])
}

fn order(user: &str, number: u32, status: &str, day: &str, total: i64) -> Item {
    let attributes = [("status", status.into()), ("created_at", day.into()), ("total", total.into())];
    item(&format!("USER#{user}"), &format!("ORDER#{number}"), attributes)
}

fn product(number: u32, name: &str, categories: &[&str]) -> Item {
    let categories = Value::L(categories.iter().map(|category| Value::from(*category)).collect());
    item(&format!("PRODUCT#{number}"), "DETAILS", [("name", name.into()), ("categories", categories)])
}

fn stock() -> [Item; 11] {
    [
        user("1", "First User", "First@Example.com"),
        user("2", "Second User", "second@example.com"),
        order("1", 1001, "PENDING", "2024-05-28", 2800),
        order("1", 1002, "PENDING", "2024-06-03", 900),
        order("1", 1003, "SHIPPED", "2024-06-09", 4150),
        order("2", 1004, "PENDING", "2024-06-21", 1200),
        order("2", 1005, "PENDING", "2024-07-02", 650),
        product(1, "Trowel", &["garden", "tools"]),
        product(2, "Hammer", &["tools"]),
        product(3, "Watering can", &["garden"]),
        product(4, "Kettle", &["kitchen"]),
    ]
}

struct Shop {
    dynamo: Api,
    reader: Reader,
    operator: Operator,
}

pub async fn run() -> Result<()> {
    let engine = Engine::start(0, None).await?;
    let services = Services::new(&emulator_config(&engine.url()));
    let shop = Shop {
        dynamo: services.dynamo.clone(),
        reader: Reader::over(services.dynamo.clone(), TABLE),
        operator: Operator::new(&services, TABLE),
    };
    shop.open().await?;
    let (runner, stop) = (Runner::new(&services, TABLE, None), CancellationToken::new());
    let story = async {
        let _stop = stop.drop_guard_ref();
        shop.add_index().await?;
        shop.ask().await?;
        shop.change().await
    };
    futures::join!(story, runner.run(&stop)).0
}

impl Shop {
    async fn put(&self, item: Item) -> Result<()> {
        Ok(self.dynamo.run("PutItem", &json!({"TableName": TABLE, "Item": item})).await?)
    }

    async fn open(&self) -> Result<()> {
        let table = json!({
            "TableName": TABLE,
            "KeySchema": [{"AttributeName": "PK", "KeyType": "HASH"}, {"AttributeName": "SK", "KeyType": "RANGE"}],
            "AttributeDefinitions": [{"AttributeName": "PK", "AttributeType": "S"}, {"AttributeName": "SK", "AttributeType": "S"}],
            "BillingMode": "PAY_PER_REQUEST",
            "StreamSpecification": {"StreamEnabled": true, "StreamViewType": "NEW_AND_OLD_IMAGES"},
        });
        self.dynamo.run("CreateTable", &table).await?;
        say("== One table on the embedded engine holds users, orders and products, and no index keys.\n")?;
        Form::Table.items(&stock(), ["PK", "SK"].into_iter())?;
        futures::future::try_join_all(stock().map(|item| self.put(item))).await.map(drop)
    }

    async fn add_index(&self) -> Result<()> {
        say(&format!(
            "\n== This xgsi.toml adds one overloaded index. No item is rewritten.\n\n{DEFINITIONS}\n$ xgsi apply --yes"
        ))?;
        let config = Config::parse(DEFINITIONS, "xgsi.toml")?;
        for job in self.operator.publisher.apply(&config, true, Options::default()).await? {
            let tally = self.operator.jobs.run(&job, &|_, _| {}).await?;
            say(&format!("Read {} items and wrote {} entries.", tally.items, tally.entries))?;
        }
        Ok(self.operator.publisher.confirm_applied(&config).await?)
    }

    async fn show(&self, title: &str, key: &str, start: Option<&str>) -> Result<()> {
        let flag = start.map(|start| format!(" --begins-with {start}")).unwrap_or_default();
        say(&format!("\n== {title}\n\n$ xgsi query Lookup --pk '{key}'{flag}"))?;
        let mut query = Query::new("Lookup", key);
        query.range = start.map(|start| Range::BeginsWith(start.into()));
        query::print(&self.reader, query, Form::Table).await
    }

    async fn ask(&self) -> Result<()> {
        self.show("A user by email, whatever its case.", "EMAIL#first@example.com", None).await?;
        self.show("All pending orders, oldest first.", "STATUS#PENDING", None).await?;
        self.show("Those from June 2024.", "STATUS#PENDING", Some("2024-06")).await?;
        self.show("The products in a category, which comes from a list.", "CATEGORY#garden", None).await
    }

    async fn catch_up(&self) -> Result<()> {
        match status::wait_until_caught_up(&self.operator, Duration::from_secs(20)).await? {
            Some(hindrance) => bail!("the index did not catch up: {hindrance}"),
            None => Ok(()),
        }
    }

    async fn change(&self) -> Result<()> {
        self.put(order("1", 1002, "SHIPPED", "2024-06-03", 900)).await?;
        self.catch_up().await?;
        self.show("Order 1002 ships, and the stream moves its entry.", "STATUS#SHIPPED", None).await?;

        self.dynamo.run("DeleteItem", &json!({"TableName": TABLE, "Key": item("USER#1", "ORDER#1001", [])})).await?;
        self.catch_up().await?;
        self.show("Order 1001 is deleted, so two pending orders are left.", "STATUS#PENDING", None).await?;

        self.put(order("1", 1006, "PENDING", "2024-06-21", 3300)).await?;
        self.catch_up().await?;
        self.show(
            "Order 1006 has the same index key as order 1004, and both are kept.",
            "STATUS#PENDING",
            Some("2024-06-21"),
        )
        .await?;
        Ok(say("\nFor a table of your own, start with `xgsi init --table NAME`.")?)
    }
}
