/** Sends a call's requests through the caller's own client, with their JSON going round the SDK's slower codec. */

import { setTimeout } from "node:timers/promises";

import { BatchGetItemCommand, type DynamoDBClient, QueryCommand } from "@aws-sdk/client-dynamodb";

import type { Call, Sending } from "./native.js";

export interface Request {
  body: string | Uint8Array;
  headers: Record<string, string>;
}

interface Response {
  statusCode: number;
  body: unknown;
}

/** An answer as DynamoDB would send it. */
export interface Answer {
  statusCode: number;
  body: Buffer;
}

interface Exchange {
  body: string;
  answer?: Uint8Array;
}

/** By the input of the command that carries each. A client may cache its middleware, so a command can have none. */
const exchanges = new WeakMap<object, Exchange>();
const CARRIERS = new Set<string | undefined>(["QueryCommand", "BatchGetItemCommand"]);
const NO_ITEMS = Buffer.from("{}");

/** Carries an error past the SDK's retries, which the request that met it has already had. */
export class Spent extends Error {
  constructor(readonly failure: unknown) {
    super("a request of xgsi's failed");
  }
}

export function prepare(client: DynamoDBClient): void {
  client.middlewareStack.add(
    (next, { commandName }) =>
      commandName === "QueryCommand"
        ? (call) => next(call).catch((error) => Promise.reject(error instanceof Spent ? error.failure : error))
        : next,
    { step: "build", priority: "low", name: "xgsiFailure", override: true },
  );
  client.middlewareStack.add(
    (next, { commandName }) =>
      CARRIERS.has(commandName)
        ? (call) => {
            const [exchange, request] = [exchanges.get(call.input), call.request as Request];
            if (exchange) {
              request.body = exchange.body;
              request.headers["content-length"] = String(Buffer.byteLength(exchange.body));
            }
            return next(call);
          }
        : next,
    { step: "build", priority: "high", name: "xgsiRequest", override: true },
  );
  client.middlewareStack.add(
    (next, { commandName }) =>
      CARRIERS.has(commandName)
        ? async (call) => {
            const [exchange, result] = [exchanges.get(call.input), await next(call)];
            const response = result.response as Response;
            if (exchange && response.statusCode === 200) {
              exchange.answer = await client.config.streamCollector(response.body);
              response.body = NO_ITEMS;
            }
            return result;
          }
        : next,
    { step: "deserialize", priority: "low", name: "xgsiAnswer", override: true },
  );
}

async function send(client: DynamoDBClient, { operation, table, body, pauseMs }: Sending): Promise<Uint8Array> {
  if (pauseMs > 0) await setTimeout(pauseMs);
  const exchange: Exchange = { body };
  const command =
    operation === "Query"
      ? new QueryCommand({ TableName: table })
      : new BatchGetItemCommand({ RequestItems: { [table]: { Keys: [] } } });
  exchanges.set(command.input, exchange);
  await client.send(command as QueryCommand);
  if (!exchange.answer) throw new Error("xgsi saw no answer to its request; attach it before the client's first call");
  return exchange.answer;
}

/** Runs a call to its end. It gives nothing for one that is not ours. */
export async function drive(client: DynamoDBClient, call: Call): Promise<Answer | undefined> {
  const failures: Error[] = [];
  let step = call.advance([]);
  while (step.requests) {
    const results = await Promise.allSettled(step.requests.map((request) => send(client, request)));
    failures.push(...results.flatMap((result) => (result.status === "rejected" ? [result.reason] : [])));
    step = call.advance(results.map((result) => (result.status === "fulfilled" ? result.value : result.reason.name)));
  }
  if (step.raise !== undefined) throw failures[step.raise];
  return step.body && { statusCode: step.status ?? 200, body: step.body };
}
