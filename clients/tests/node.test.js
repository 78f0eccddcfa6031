import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import * as sdk from "@aws-sdk/client-dynamodb";
import { DynamoDBDocument, paginateQuery } from "@aws-sdk/lib-dynamodb";
import * as toolbox from "dynamodb-toolbox";
import { Entity } from "electrodb";
import { buildSync } from "esbuild";
import { attach, entries } from "xgsi";

function documents(table = "Shop", options = {}, config = {}) {
  const client = DynamoDBDocument.from(new sdk.DynamoDBClient(config));
  return Object.assign(client, { indexes: attach(client, table, options) });
}

const red = (IndexName, more = {}) => ({
  TableName: "Shop",
  IndexName,
  KeyConditionExpression: "team = :team",
  ...more,
  ExpressionAttributeValues: { ":team": "red", ...more.ExpressionAttributeValues },
});
const pages = (client, request) => Array.fromAsync(paginateQuery({ client }, request));
const ids = async (client, request) => (await pages(client, request)).flatMap((page) => page.Items.map((it) => it.PK));

/** Asserts that the same code gives the same, and not nothing, on the native index and on ours. */
async function alike(ask) {
  const native = await ask("Native");
  assert.ok(native.length > 0);
  assert.deepEqual([await ask("Ours"), await ask("Sharded")], [native, native]);
}

test("the client and its paginator", async () => {
  for (const cacheMiddleware of [false, true]) {
    const client = new sdk.DynamoDBClient({ cacheMiddleware });
    attach(client, "Shop");
    await alike(async (index) => {
      const request = { ...red(index), ExpressionAttributeValues: { ":team": { S: "red" } }, ScanIndexForward: false };
      const all = await Array.fromAsync(sdk.paginateQuery({ client, pageSize: 7 }, request));
      return all.map((page) => [page.Items, page.LastEvaluatedKey]);
    });
  }
});

test("the document client and its paginator", () =>
  alike(async (index) => {
    const filter = { FilterExpression: "contains(badges, :b)", ExpressionAttributeValues: { ":b": "b1" }, Limit: 6 };
    return (await pages(documents(), red(index, filter))).map((page) => [page.Items, page.Count, page.ScannedCount]);
  }));

test("ElectroDB", () =>
  alike(async (index) => {
    const key = (field) => ({ field, composite: [field], template: `\${${field}}`, casing: "none" });
    const attributes = Object.fromEntries(["PK", "SK", "team", "rank"].map((name) => [name, { type: "string" }]));
    const indexes = { one: { pk: key("PK"), sk: key("SK") }, byTeam: { index, pk: key("team"), sk: key("rank") } };
    const model = { entity: "player", service: "shop", version: "1" };
    const players = new Entity({ model, attributes, indexes }, { table: "Shop", client: documents() });
    const query = players.query.byTeam({ team: "red" }).gte({ rank: "r10" });
    return (await query.go({ pages: "all", limit: 4, ignoreOwnership: true })).data;
  }));

test("DynamoDB-Toolbox", () =>
  alike(async (index) => {
    const keys = (partition, sort) => ({
      partitionKey: { name: partition, type: "string" },
      sortKey: { name: sort, type: "string" },
    });
    const indexes = { [index]: { type: "global", ...keys("team", "rank") } };
    const table = new toolbox.Table({ name: "Shop", documentClient: documents(), indexes, ...keys("PK", "SK") });
    const query = table.build(toolbox.QueryCommand).query({ index, partition: "red", range: { beginsWith: "r1" } });
    return (await query.options({ limit: 2, maxPages: Infinity }).send()).Items;
  }));

test("conditions on attributes, long keys and fetch", async () => {
  const search = { TableName: "Shop", IndexName: "Search", KeyConditionExpression: "contains(title, :typed)", Limit: 2 };
  search.ExpressionAttributeValues = { ":typed": "ROD sho" };
  assert.deepEqual(await ids(documents(), { ...search }), ["P20", "P10", "P0"]);
  const fetching = documents("Shop", { indexes: { Search: { fetch: true, generation: 1 } } });
  assert.deepEqual((await fetching.query(search)).Items[0].photo, new Uint8Array([20, 255]));
  assert.deepEqual(await ids(documents(), red("Long", { Limit: 3 })), (await ids(documents(), red("Native"))).toReversed());
});

test("totals", async () => {
  const { indexes, query } = documents();
  assert.deepEqual(await indexes.total("Scores", { where: "team = 'red'" }), { count: 20, sum: { price: "2" } });
  assert.deepEqual(await indexes.totalsByBucket("Scores", { where: "team = 'blue' AND score > :s", values: { ":s": 15 } }), [
    { bucket: 10, count: 1, sum: { price: "0.1" } },
    { bucket: 20, count: 3, sum: { price: "0.3" } },
  ]);
  assert.equal((await query.call(documents(), red("Scores", { Select: "COUNT" }))).Count, 20);
  await assert.rejects(indexes.total("Scres", { where: "team = 'red'" }), /did you mean Scores/);
});

test("errors are the SDK's own", async () => {
  const isRefusal = (error) => error instanceof sdk.DynamoDBServiceException && error.name === "ValidationException";
  await assert.rejects(documents().query(red("Ours", { ConsistentRead: true })), isRefusal);
  await assert.rejects(documents().query(red("Nowhere")), isRefusal);
  await assert.rejects(documents("Shop", { indexes: { Ours: { generation: 7 } } }).query(red("Ours")), /no whole generation 7/);
  await assert.rejects(documents("Gone").query(red("Ours", { TableName: "Gone" })), sdk.ResourceNotFoundException);
  assert.throws(() => documents("Shop", { readMyWrites: true }), /unknown field `readMyWrites`/);
});

test("a native index works where the catalog may not be read, and ours says why not", async () => {
  const client = documents();
  const deny = (next) => (call) => {
    if (call.input.TableName !== "Shop.xgsi") return next(call);
    throw Object.assign(new Error("not this table"), { name: "AccessDeniedException" });
  };
  client.middlewareStack.add(deny, { step: "initialize" });
  assert.equal((await client.query(red("Native"))).Count, 20);
  await assert.rejects(client.query(red("Ours")), /not this table/);
});

test("a request that keeps failing has the client's retries once", async () => {
  const [client, tried] = [documents("Shop", {}, { maxAttempts: 2 }), []];
  const throttle = (next) => (call) => {
    if (call.input.TableName !== "Shop.xgsi.Ours.1") return next(call);
    throw tried[tried.push(Object.assign(new Error("slow down"), { name: "ThrottlingException" })) - 1];
  };
  client.middlewareStack.add(throttle, { step: "deserialize" });
  await assert.rejects(client.query(red("Ours")), { name: "ThrottlingException" });
  assert.equal(tried.length, 2);
});

test("an ARN is ours only in our own account", async () => {
  const { TableArn } = (await documents().send(new sdk.DescribeTableCommand({ TableName: "Shop" }))).Table;
  assert.equal((await documents().query(red("Ours", { TableName: TableArn }))).Count, 20);
  const elsewhere = "arn:aws:dynamodb:us-east-1:111122223333:table/Shop";
  await assert.rejects(documents().query(red("Ours", { TableName: elsewhere })));
  assert.throws(() => documents(elsewhere), /by its name/);
});

test("a client reads its own writes while no processor runs", async () => {
  const [TableName, client] = ["FrozenNode", documents("FrozenNode", { readYourWrites: true })];
  const [key, player] = [(PK) => ({ PK, SK: "A" }), (PK, rank) => ({ ...key(PK), team: "red", rank })];
  const before = await ids(client, red("Native", { TableName }));
  await client.put({ TableName, Item: player("new", "r00") });
  await client.delete({ TableName, Key: key("P2") });
  const move = (PK, name, value) => ({
    TableName,
    Key: key(PK),
    UpdateExpression: "SET #it = :it",
    ExpressionAttributeNames: { "#it": name },
    ExpressionAttributeValues: { ":it": value },
  });
  await client.update(move("P1", "rank", "r99"));
  const batch = [{ PutRequest: { Item: player("batched", "r15+") } }, { DeleteRequest: { Key: key("P4") } }];
  await client.batchWrite({ RequestItems: { [TableName]: batch } });
  await client.transactWrite({ TransactItems: [{ Update: move("P5", "team", "blue") }, { Update: move("P6", "team", "red") }] });
  for (const [Limit, ScanIndexForward] of [[1, true], [4, false], [undefined, true]]) {
    await alike((index) => ids(client, red(index, { TableName, Limit, ScanIndexForward })));
  }
  assert.deepEqual(await ids(documents(TableName), red("Ours", { TableName })), before);
});

test("entries, from CommonJS too", () => {
  const item = { team: "red", score: 7, title: "Ab", essay: 5 };
  assert.equal(createRequire(import.meta.url)("xgsi").entries, entries);
  assert.deepEqual(entries(readFileSync("xgsi.toml", "utf8"), item), [
    { index: "Search", entity: null, partition: ["ab"], sort: [7] },
    { index: "Scores", entity: null, partition: ["red"], sort: [7] },
    { index: "Long", violation: "`essay` has type N, not S; if that is meant, write {essay:N}" },
  ]);
  assert.throws(() => entries("table = 'Shop'\n[index.It]", item), /no partition key/);
});

test("an esbuild bundle runs with no node_modules", () => {
  const contents = `import { DynamoDB } from "@aws-sdk/client-dynamodb"; import { attach } from "xgsi";
    attach(new DynamoDB(), "Shop").total("Scores", { where: "team = 'red'" }).then((it) => console.log(String(it.count)));`;
  const outfile = join(mkdtempSync(join(tmpdir(), "bundle-")), "handler.cjs");
  buildSync({ stdin: { contents, resolveDir: "." }, bundle: true, platform: "node", loader: { ".node": "copy" }, outfile });
  assert.equal(execFileSync(process.execPath, [outfile]).toString(), "20\n");
});
