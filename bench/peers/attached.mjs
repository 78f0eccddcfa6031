// Times the Node package beside the same SDK on the derived table, which answers as a native GSI would.
// It prints ratios, and the milliseconds of a cold start, as JSON.
import { DynamoDB } from "@aws-sdk/client-dynamodb";

const query = (target, Limit) => ({
  ...target,
  KeyConditionExpression: "xgsi_pk = :pk",
  ExpressionAttributeValues: { ":pk": { S: "STATUS#PENDING" } },
  Limit,
});
const [ours, native] = [{ TableName: "App", IndexName: "Orders" }, { TableName: process.env.DERIVED_TABLE }];
const [plain, attached] = [new DynamoDB(), new DynamoDB()];

async function time(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

async function page(client, target, size) {
  if ((await client.query(query(target, size))).Items.length !== size) throw new Error("a short page");
}

async function ratio(rounds, one, other) {
  const samples = [[], []];
  for (let round = 0; round < rounds; round++) {
    samples[0].push(await time(one));
    samples[1].push(await time(other));
  }
  const [first, second] = samples.map((times) => times.toSorted((a, b) => a - b)[rounds >> 1]);
  return first / second;
}

const attach = async () => (await import("xgsi")).attach(attached, "App");
const figures = {
  "cold-plain": async () => [await time(() => page(plain, native, 10))],
  cold: async () => [await time(() => attach().then(() => page(attached, ours, 10)))],
  async warm() {
    await attach();
    const get = (client) => () => client.getItem({ TableName: "App", Key: { PK: { S: "a" }, SK: { S: "b" } } });
    return [
      await ratio(600, () => page(attached, ours, 10), () => page(plain, native, 10)),
      await ratio(100, () => page(attached, ours, 1000), () => page(plain, native, 1000)),
      await ratio(600, get(attached), get(plain)),
    ];
  },
};
console.log(JSON.stringify(await figures[process.argv[2]]()));
