/** Plain values to and from DynamoDB's JSON, by the document client's rules. */

import type { AttributeValue } from "@aws-sdk/client-dynamodb";
import { convertToNative, marshall } from "@aws-sdk/util-dynamodb";

/** A part of a key. A number that a double cannot hold is a bigint. */
export type KeyValue = string | number | bigint | Uint8Array;

export type Typed = { S: string } | { N: string } | { B: string };

export function typed(plain: object): Record<string, AttributeValue> {
  return marshall({ ...plain }, { removeUndefinedValues: true, convertClassInstanceToMap: true });
}

export function toJson(value: object): string {
  return JSON.stringify(value, function (this: Record<string, unknown>, name, member) {
    return this[name] instanceof Uint8Array ? this[name].toBase64() : member;
  });
}

export function plain(value: Typed): KeyValue {
  return "B" in value ? Uint8Array.fromBase64(value.B) : convertToNative(value);
}
