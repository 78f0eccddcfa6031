// The npm library aws-lambda-stream, with a rule of ours. UPDATE_PARALLEL tunes it.
// `materialize` cannot delete, so an entry that should go is marked, as the library's own users do.
import library from "aws-lambda-stream";
import { serve } from "./runtime.js";

const { defaultOptions, fromDynamodb, initializeFrom, initialize, materialize, toPromise, updateExpression } = library;

const keyOf = (item) => ({
  xgsi_pk: `STATUS#${item.status}`,
  xgsi_sk: `${item.created_at}\u0001${item.PK}\u0001${item.SK}`,
});

const rule = (id, applies, toUpdateRequest) => ({
  id,
  flavor: materialize,
  eventType: /^order-/,
  tableName: process.env.DERIVED_TABLE,
  filters: [({ event }) => applies(event.raw)],
  toUpdateRequest: ({ event }) => toUpdateRequest(event.raw),
});

const pipelines = initializeFrom([
  rule(
    "put",
    (raw) => raw.new,
    (raw) => ({ Key: keyOf(raw.new), ...updateExpression(raw.new) }),
  ),
  rule(
    "mark",
    (raw) => raw.old && (raw.old.status !== raw.new?.status || raw.old.created_at !== raw.new?.created_at),
    (raw) => ({ Key: keyOf(raw.old), ...updateExpression({ deleted: true }) }),
  ),
]);

await serve((event) =>
  initialize(pipelines, defaultOptions)
    .assemble(fromDynamodb(event, { pkFn: "PK", eventTypePrefix: "order" }), false)
    .through(toPromise),
);
