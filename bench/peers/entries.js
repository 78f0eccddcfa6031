// The benchmark's index on raw attribute values, and its writes: every batch at once.
import http from "node:http";
import https from "node:https";
import { BatchWriteItemCommand, DynamoDBClient } from "@aws-sdk/client-dynamodb";

const pool = { keepAlive: true, maxSockets: 256 };
const table = process.env.DERIVED_TABLE;

export const client = new DynamoDBClient({
  cacheMiddleware: true,
  requestHandler: { httpAgent: new http.Agent(pool), httpsAgent: new https.Agent(pool) },
});

export function keyOf(item) {
  return {
    xgsi_pk: { S: `STATUS#${item.status.S}` },
    xgsi_sk: { S: `${item.created_at.S}\u0001${item.PK.S}\u0001${item.SK.S}` },
  };
}

export function put(item, key = keyOf(item)) {
  return { PutRequest: { Item: Object.assign(item, key) } };
}

async function send(requests) {
  while (requests) {
    const answer = await client.send(new BatchWriteItemCommand({ RequestItems: { [table]: requests } }));
    requests = answer.UnprocessedItems?.[table];
  }
}

export function writeAll(requests) {
  const batches = [];
  for (let at = 0; at < requests.length; at += 25) batches.push(send(requests.slice(at, at + 25)));
  return Promise.all(batches);
}
