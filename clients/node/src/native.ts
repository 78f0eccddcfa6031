/** The native half, as `native/lib.rs` defines it. */

export interface Sending {
  operation: "Query" | "BatchGetItem";
  table: string;
  body: string;
  pauseMs: number;
}

export interface Step {
  requests?: Sending[];
  status?: number;
  body?: Buffer;
  raise?: number;
}

export interface Call {
  /** A reply is an answer's body, or an error's name. */
  advance(replies: (Uint8Array | string)[]): Step;
}

export interface Attachment {
  mayAnswer(table: string, index: string, now: number): boolean;
  query(index: string, body: string, now: number): Call;
  total(index: string, request: string, now: number): Call;
  wrote(body: string, now: number): void;
}

interface Native {
  Attachment: new (table: string, options: string) => Attachment;
  entries(definitions: string, item: string): string;
}

// A bundler takes every file that this pattern fits, so a bundle that is made on one system runs on another.
export const native: Native = require(`./native/${process.platform}-${process.arch}.node`);
