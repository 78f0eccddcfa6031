// Ours: a parallel Scan that writes each page's batches at once.
import { ScanCommand } from "@aws-sdk/client-dynamodb";
import { client, put, writeAll } from "./entries.js";

const TotalSegments = 16;

async function copy(Segment) {
  let ExclusiveStartKey;
  do {
    const request = { TableName: "App", ConsistentRead: true, Segment, TotalSegments, ExclusiveStartKey };
    const page = await client.send(new ScanCommand(request));
    await writeAll(page.Items.map((item) => put(item)));
    ExclusiveStartKey = page.LastEvaluatedKey;
  } while (ExclusiveStartKey);
}

await Promise.all(Array.from({ length: TotalSegments }, (_, segment) => copy(segment)));
