/** Query xgsi's indexes through your own DynamoDB client. */

import { type DynamoDBClient, DynamoDBServiceException, type QueryInput } from "@aws-sdk/client-dynamodb";

import { type Request, Spent, drive, prepare } from "./link.js";
import { native } from "./native.js";
import { type KeyValue, type Typed, plain, toJson, typed } from "./values.js";

export type { KeyValue };

/** A `DynamoDBClient`, or a document client. */
export interface Client {
  send: (command: never) => unknown;
  middlewareStack: object;
}

export interface Options {
  /** Show this client's own writes at once, by reading the items that it has lately written. */
  readYourWrites?: boolean;
  /** Answer even from an index that may have missed changes. */
  allowStale?: boolean;
  /** By index, what a `Query` cannot say. */
  indexes?: Record<string, IndexOptions>;
}

export interface IndexOptions {
  /** Read this whole generation, not the active one. */
  generation?: number;
  /** The rule that key conditions are about, where several could answer them. */
  entity?: string;
  /** Give whole base items, and leave out any that no longer yields its entry. */
  fetch?: boolean;
}

export interface TotalOptions {
  /** A condition on the items' attributes, or on the finished key. */
  where: string;
  /** What each `:name` in it stands for. */
  values?: Record<string, KeyValue>;
  entity?: string;
}

export interface Total {
  count: number;
  /** Exact decimals as text, by path, since a double would round them. */
  sum: Record<string, string>;
}

export interface Indexes {
  /** The count and sums of all that a condition matches. */
  total(index: string, options: TotalOptions): Promise<Total>;
  /** The same for each bucket that has such entries, in order. */
  totalsByBucket(index: string, options: TotalOptions): Promise<(Total & { bucket: KeyValue })[]>;
}

export type Entry =
  | { index: string; entity: string | null; partition: KeyValue[]; sort: KeyValue[] }
  | { index: string; violation: string };

const WRITES = new Set<string | undefined>(
  ["PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem", "TransactWriteItems"].map((name) => `${name}Command`),
);
const HEADERS = { "content-type": "application/x-amz-json-1.0" };

function textOf(request: unknown): string {
  const { body } = request as Request;
  return typeof body === "string" ? body : new TextDecoder().decode(body);
}

/** From now on the client answers a `Query` on one of the table's xgsi indexes. All else goes to DynamoDB untouched. */
export function attach(anyClient: Client, table: string, options: Options = {}): Indexes {
  if (typeof table !== "string" || !table) throw new TypeError("attach takes a client and the name of a table");
  const client = anyClient as DynamoDBClient;
  const attachment = new native.Attachment(table, JSON.stringify(options));
  prepare(client);
  // Any earlier in the stack, a document client would not unmarshal the answer.
  client.middlewareStack.add(
    (next, { commandName }) => {
      if (options.readYourWrites && WRITES.has(commandName)) {
        return (call) => next(call).finally(() => attachment.wrote(textOf(call.request), Date.now()));
      }
      if (commandName !== "QueryCommand") return next;
      return async (call) => {
        const { TableName = "", IndexName } = call.input as QueryInput;
        if (!IndexName || !attachment.mayAnswer(TableName, IndexName, Date.now())) return next(call);
        const query = attachment.query(IndexName, textOf(call.request), Date.now());
        const answer = await drive(client, query).catch((error) => Promise.reject(new Spent(error)));
        return answer ? { response: { ...answer, headers: { ...HEADERS } } } : next(call);
      };
    },
    { step: "deserialize", priority: "low", name: `xgsi:${table}`, override: true },
  );

  async function totals(index: string, asked: TotalOptions, byBucket: boolean) {
    if (typeof asked?.where !== "string") throw new TypeError("a total takes an index and { where: CONDITION }");
    const { values = {}, ...rest } = asked;
    const request = toJson({ ...rest, values: typed(values), byBucket });
    const { statusCode, body } = (await drive(client, attachment.total(index, request, Date.now())))!;
    const answer = JSON.parse(body.toString());
    if (statusCode !== 200) {
      const [name, $metadata] = [answer["__type"].split("#").pop(), { httpStatusCode: statusCode }];
      throw new DynamoDBServiceException({ name, message: answer.message, $fault: "client", $metadata });
    }
    return answer as (Total & { bucket: Typed })[];
  }
  return {
    total: (index, asked) => totals(index, asked, false).then(([{ count, sum }]) => ({ count, sum })),
    totalsByBucket: async (index, asked) =>
      (await totals(index, asked, true)).map((total) => ({ ...total, bucket: plain(total.bucket) })),
  };
}

/** The keys that the text of an `xgsi.toml` gives a plain item, and why it cannot be indexed if so. It does no I/O. */
export function entries(definitions: string, item: object): Entry[] {
  if (typeof definitions !== "string") throw new TypeError("entries takes the text of an xgsi.toml, as a string");
  return JSON.parse(native.entries(definitions, toJson(typed(item))), (name, value) =>
    name === "partition" || name === "sort" ? value.map(plain) : value,
  );
}
