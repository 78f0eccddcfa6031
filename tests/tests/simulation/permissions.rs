//! The calls that xgsi makes, beside its IAM policies.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::Value;
use xgsi_core::Query;
use xgsi_processor::job::Work;
use xgsi_tests::{
    cloud::{BASE, CONTROL, DEAD_LETTER_URL, QUEUE_URL},
    oracle::{Shape, key},
    policy::{self, Access},
    sim::{Call, Mode, World, run_seed, simulate},
};

use crate::{DERIVED, INDEX, indexed, install, order};

const TABLES: &str = "arn:aws:dynamodb:us-east-1:000000000000:table";

fn accesses(call: &Call) -> Vec<Access> {
    let request: Value = serde_json::from_slice(&call.body).unwrap();
    let access = |action: String, resource: String, key: &Value| Access {
        action,
        resource,
        leading_key: key["S"].as_str().map(str::to_owned),
    };
    let on_table =
        |table: &str, key: &Value| access(format!("dynamodb:{}", call.operation), format!("{TABLES}/{table}"), key);
    let key_in = |node: &Value| {
        [&node["Item"]["xgsi_pk"], &node["Key"]["xgsi_pk"], &node["ExpressionAttributeValues"][":pk"]]
            .into_iter()
            .find(|it| !it.is_null())
            .cloned()
            .unwrap_or_default()
    };
    if let Some(queue) = request["QueueUrl"].as_str() {
        return vec![access(
            format!("sqs:{}", call.operation.trim_end_matches("Batch")),
            queue.to_owned(),
            &Value::Null,
        )];
    }
    if let Some((table, members)) = request["RequestItems"].as_object().and_then(|tables| tables.iter().next()) {
        let writes = members.as_array().into_iter().flatten().flat_map(|write| write.as_object().unwrap().values());
        return writes.map(key_in).pad_using(1, |_| Value::Null).map(|key| on_table(table, &key)).collect();
    }
    // A transaction needs the permission for each of its actions.
    if let Some(actions) = request["TransactItems"].as_array() {
        let table_of = |body: &Value| format!("{TABLES}/{}", body["TableName"].as_str().unwrap());
        let actions = actions.iter().flat_map(|action| action.as_object().unwrap());
        return actions
            .map(|(kind, body)| access(format!("dynamodb:{kind}Item"), table_of(body), &key_in(body)))
            .collect();
    }
    if call.operation == "ListTables" {
        return vec![access("dynamodb:ListTables".to_owned(), "*".to_owned(), &Value::Null)];
    }
    let table =
        request["TableName"].as_str().or(request["ResourceArn"].as_str().and_then(|arn| arn.rsplit('/').next()));
    vec![on_table(table.unwrap_or(&format!("{BASE}/stream/1")), &key_in(&request))]
}

/// Asserts that the policy allows every call, and gives the grants that no call used.
fn unused(policy: &str, calls: &[Call], callers: &[&str]) -> Vec<String> {
    let grants = policy::grants(&policy::load(
        policy,
        &[("table", BASE), ("queue_arn", QUEUE_URL), ("dead_letter_arn", DEAD_LETTER_URL)],
    ));
    let made: BTreeSet<Access> =
        calls.iter().filter(|call| callers.contains(&call.caller)).flat_map(accesses).collect();
    let denied = made.iter().filter(|access| !grants.iter().any(|grant| grant.covers(access))).collect_vec();
    assert!(denied.is_empty(), "the {policy} policy lacks {denied:#?}");

    // One statement gives several actions on several keys: each action and each key must be needed.
    let is_used = |grant: &&Access| made.iter().any(|access| grant.covers(access));
    let names =
        |grant: &Access| [format!("{} on {}", grant.action, grant.resource), format!("key {:?}", grant.leading_key)];
    let used: BTreeSet<String> = grants.iter().filter(is_used).flat_map(names).collect();
    grants.iter().flat_map(names).filter(|name| !used.contains(name)).unique().collect()
}

#[test]
fn each_policy_allows_all_that_its_role_does_and_nothing_more() {
    let mut calls = (0..120)
        .flat_map(|seed| run_seed(seed).calls)
        .unique_by(|call| (call.caller, call.operation, call.body.clone()))
        .collect_vec();
    calls.extend(simulate(async {
        let world = indexed(Mode::Lambda, 4).await;
        world.change(&key(0), order(0, "NEW"));
        world.state().cloud.dead_letters.push(r#"{"format":1,"ping":true}"#.into(), world.now());
        world.quiesce(Mode::Lambda).await;
        world.invoke(&world.lambda(), "{}").await.unwrap();
        assert_eq!(world.reader().page(&Query::new(INDEX, "NEW").fetch()).await.unwrap().items.len(), 1);
        let operator = world.operator();
        operator.planner.traffic(&operator.store.base_table().await.unwrap()).await.unwrap();
        // A control table with no catalog in it is known by its tags.
        world.state().cloud.table(CONTROL).rows.clear();
        world.apply(&world.config(&[]), false).await.unwrap();
        world.take_calls()
    }));
    calls.extend(simulate(async {
        let world = World::new(1, 4);
        install(&world, Mode::Lambda, &world.config(&[(INDEX, Shape::CountedTags)])).await;
        (0..20).for_each(|number| world.change_at_random(number, 0.0));
        world.quiesce(Mode::Lambda).await;
        // A repair rewrites the first of these entries and deletes the second, and neither moves a total.
        let mut row = world.state().cloud.table(DERIVED).rows.pop_first().unwrap().1;
        for (name, value) in [("note", "wrong"), ("xgsi_pk", "dangling")] {
            row.insert(name, value);
            world.state().cloud.table(DERIVED).write(&row, Some(row.clone()));
            row.remove("xgsi_total");
        }
        world.scan(Work::Verify { repair: true, sample: None }, false).await.unwrap();
        world.take_calls()
    }));
    assert_eq!(unused("processor", &calls, &["lambda", "runner"]), [""; 0]);
    assert_eq!(unused("operator", &calls, &["operator", "reader"]), [""; 0]);
    // Programs that read without the library look the active table up this way.
    assert_eq!(unused("reader", &calls, &["reader"]), [format!("dynamodb:GetItem on {TABLES}/App.xgsi")]);
}

#[test]
fn the_processor_can_write_neither_the_base_table_nor_a_definition() {
    let grants = policy::grants(&policy::load("processor", &[("table", BASE)]));
    let actions = ["PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem", "UpdateTable", "DeleteTable"];
    for (action, (table, key)) in actions.into_iter().cartesian_product([("App", "index"), ("App.xgsi", "definition")])
    {
        let access = Access {
            action: format!("dynamodb:{action}"),
            resource: format!("{TABLES}/{table}"),
            leading_key: Some(key.into()),
        };
        assert!(!grants.iter().any(|grant| grant.covers(&access)), "{access:?}");
    }
}

#[test]
fn the_operator_and_the_reader_may_use_a_customers_key_and_only_through_dynamodb() {
    for (role, action) in [("operator", "kms:CreateGrant"), ("operator", "kms:DescribeKey"), ("reader", "kms:Decrypt")]
    {
        let policy = policy::load(role, &[]);
        let grants = |it: &&Value| it["Action"].as_array().unwrap().contains(&action.into());
        let statement = policy["Statement"].as_array().unwrap().iter().find(grants).unwrap();
        assert_eq!(statement["Condition"]["StringLike"]["kms:ViaService"], "dynamodb.*");
    }
}
