// Ours: the fastest Node handler that we could write on the AWS SDK. It keeps the last write for each key.
import { keyOf, put, writeAll } from "./entries.js";
import { serve } from "./runtime.js";

await serve(({ Records }) => {
  const writes = new Map();
  for (const { dynamodb } of Records) {
    if (dynamodb.OldImage) {
      const Key = keyOf(dynamodb.OldImage);
      writes.set(Key.xgsi_pk.S + Key.xgsi_sk.S, { DeleteRequest: { Key } });
    }
    if (dynamodb.NewImage) {
      const key = keyOf(dynamodb.NewImage);
      writes.set(key.xgsi_pk.S + key.xgsi_sk.S, put(dynamodb.NewImage, key));
    }
  }
  return writeAll([...writes.values()]);
});
