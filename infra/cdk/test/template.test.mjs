// Holds the construct to the SAM template. Both are resolved to plain values, with the same names for the same things.
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";

import { App, Duration, Stack } from "aws-cdk-lib";
import { Template } from "aws-cdk-lib/assertions";
import { AccountRootPrincipal, Role } from "aws-cdk-lib/aws-iam";
import { Key } from "aws-cdk-lib/aws-kms";
import { Topic } from "aws-cdk-lib/aws-sns";
import { parse } from "yaml";

import { ExternalIndexes } from "../dist/index.js";

const folder = mkdtempSync(join(tmpdir(), "xgsi-cdk-"));
after(() => rmSync(folder, { recursive: true }));
const table = { tableName: "Shop", tableStreamArn: "arn:aws:dynamodb:us-east-1:000000000000:table/Shop/stream/1" };
const [KEY, TOPIC] = ["arn:aws:kms:us-east-1:000000000000:key/k", "arn:aws:sns:us-east-1:000000000000:alerts"];

function synthesize(build) {
  const stack = new Stack(new App({ outdir: mkdtempSync(join(folder, "out")) }), "Stack");
  build(stack);
  return Template.fromStack(stack).toJSON();
}

function samTemplate() {
  const long = (name) => (name === "Ref" ? name : `Fn::${name}`);
  const customTags = ["Ref", "Sub", "GetAtt", "If", "Not", "Equals", "Split"].flatMap((name) => [
    { tag: `!${name}`, resolve: (text) => ({ [long(name)]: name === "GetAtt" ? text.split(".") : text }) },
    { tag: `!${name}`, collection: "seq", resolve: (list) => ({ [long(name)]: list.toJSON() }) },
  ]);
  return parse(readFileSync(join(import.meta.dirname, "../../template.yaml"), "utf8"), { customTags });
}

/** The properties of each resource, by type, with no intrinsic function left in them. */
function resolved({ Resources, Parameters, Conditions }, given) {
  const name = (id) => {
    const { Type, Properties } = Resources[id];
    return Type === "AWS::SQS::Queue" && Properties.RedrivePolicy ? "WorkQueue" : Type.split("::").at(-1);
  };
  const values = { "AWS::Partition": "aws", "AWS::Region": "us-east-1", "AWS::AccountId": "000000000000", "AWS::StackName": "Function", ...given };
  const ref = (id) => (id in Resources ? name(id) : (values[id] ?? Parameters[id]?.Default));
  const intrinsics = {
    Ref: ref,
    "Fn::GetAtt": ([id, attribute]) => `${name(id)}.${attribute}`,
    "Fn::Sub": (text) => text.replaceAll(/\$\{(.+?)\}/g, (_, id) => ref(id)),
    "Fn::Join": ([between, parts]) => parts.join(between),
    "Fn::Split": ([between, text]) => text.split(between),
    "Fn::If": ([condition, yes, no]) => (resolve(Conditions[condition]) ? yes : no),
    "Fn::Not": ([value]) => !value,
    "Fn::Equals": ([one, two]) => one === two,
  };
  // A list of one equals its member, and an empty one equals none.
  const plain = (value) => (Array.isArray(value) && value.length < 2 ? value[0] : value);
  const resolve = (node) => {
    if (Array.isArray(node)) return node.map(resolve);
    if (typeof node !== "object") return node;
    const entries = Object.entries(node).map(([key, value]) => [key, resolve(value)]);
    if (Object.hasOwn(intrinsics, entries[0]?.[0])) return intrinsics[entries[0][0]](entries[0][1]);
    const kept = entries.map(([key, value]) => [key, Array.isArray(value) ? plain(value.filter((it) => it !== undefined)) : value]);
    return Object.fromEntries(kept.filter(([, value]) => value !== undefined));
  };
  return (type) => Object.values(Resources).filter((it) => it.Type.endsWith(type)).map((it) => resolve(it.Properties));
}

function assertSame(parameters, props, pseudo = {}) {
  const sam = resolved(samTemplate(), { TableName: "Shop", StreamArn: table.tableStreamArn, ...parameters, ...pseudo });
  const cdk = resolved(synthesize((stack) => new ExternalIndexes(stack, "It", { table, ...props(stack) })), pseudo);
  for (const [type, count] of Object.entries({ "::Alarm": 7, "::Role": 1, "::Policy": 0, "::Queue": 2, "::EventSourceMapping": 2 })) {
    assert.equal(cdk(type).length, count, type);
    assert.deepEqual(cdk(type), sam(type), type);
  }
  const [[own], [theirs]] = [cdk("::Function"), sam("::Function")];
  for (const setting of ["Runtime", "Handler", "Architectures", "MemorySize", "Timeout", "Role", "RecursiveLoop"]) {
    assert.deepEqual(own[setting], theirs[setting], setting);
  }
  const variables = Object.entries(theirs.Environment.Variables).map(([name, value]) => [name, String(value)]);
  assert.deepEqual(own.Environment.Variables, Object.fromEntries(variables));
  assert.equal(cdk("::Rule")[0].ScheduleExpression, theirs.Events.Watchdog.Properties.Schedule);
  assert.equal(cdk("::LogGroup")[0].RetentionInDays, sam("::LogGroup")[0].RetentionInDays);
}

test("at its defaults it deploys what the SAM template does", () => assertSame({}, () => ({})));

test("and so it does in GovCloud, with every setting changed", () => {
  const parameters = {
    KmsKeyArn: `${KEY},${KEY}0`,
    AlarmTopicArn: TOPIC,
    MemorySize: 1024,
    QueueConcurrency: 9,
    MaxBaseReads: "70",
    BatchingWindowSeconds: 2,
    LagAlarmMilliseconds: 60000,
    LogLevel: "info",
    LogRetentionDays: 7,
  };
  const props = (stack) => ({
    table: { ...table, encryptionKey: Key.fromKeyArn(stack, "Key", KEY) },
    earlierKeys: [Key.fromKeyArn(stack, "Earlier", `${KEY}0`)],
    alarmTopic: Topic.fromTopicArn(stack, "Topic", TOPIC),
    memorySize: 1024,
    queueConcurrency: 9,
    maxBaseReads: 70,
    batchingWindow: Duration.seconds(2),
    lagAlarm: Duration.minutes(1),
    logLevel: "info",
    logRetention: 7,
  });
  assertSame(parameters, props, { "AWS::Partition": "aws-us-gov" });
});

test("the file goes to the deployer as it is, after the processor, and the deployer can delete no table", () => {
  const [definitions, text] = [join(folder, "xgsi.toml"), "\uFEFF# é ${Token[AWS.Region.1]} {{resolve:ssm:x}}\r\n"];
  writeFileSync(definitions, text);
  const template = synthesize((stack) => new ExternalIndexes(stack, "It", { table, definitions, settle: Duration.seconds(10) }));
  const { Properties, DependsOn } = Object.values(template.Resources).find((it) => it.Type === "Custom::XgsiDefinitions");
  assert.deepEqual([Buffer.from(Properties.Definitions, "base64").toString(), Properties.Settle], [text, "10s"]);
  for (const part of ["StreamMapping", "QueueMapping", "Watchdog"]) assert.ok(DependsOn.some((id) => id.includes(part)), part);
  assert.match(JSON.stringify(template), /dynamodb:CreateTable/);
  assert.doesNotMatch(JSON.stringify(template), /dynamodb:DeleteTable/);
});

test("one role can read the indexes of two tables, and write nothing", () => {
  const template = synthesize((stack) => {
    const role = new Role(stack, "Api", { assumedBy: new AccountRootPrincipal() });
    for (const tableName of ["One", "Two"]) new ExternalIndexes(stack, tableName, { table: { ...table, tableName } }).grantRead(role);
  });
  const { Statement } = resolved(template, {})("::Policy")[0].PolicyDocument;
  const actions = new Set(Statement.flatMap((it) => it.Action));
  assert.deepEqual(actions, new Set(["dynamodb:GetItem", "dynamodb:Query", "dynamodb:BatchGetItem", "kms:Decrypt"]));
  assert.ok(Statement.every((it) => !it.Sid));
  for (const name of ["One", "Two"]) assert.ok(Statement.some((it) => it.Resource === `arn:aws:dynamodb:us-east-1:000000000000:table/${name}.xgsi.*`));
});

test("mistakes are named when the stack is synthesized", () => {
  const refuses = (props, message) => assert.throws(() => synthesize((stack) => new ExternalIndexes(stack, "It", { table, ...props })), message);
  refuses({ table: { tableName: "Shop" } }, /needs a NEW_AND_OLD_IMAGES stream/);
  refuses({ batchingWindow: Duration.minutes(1), maxBaseReads: 0 }, /batchingWindow.*; maxBaseReads/);
  refuses({ definitions: join(folder, "absent.toml") }, /no such file.*absent\.toml/);
});
