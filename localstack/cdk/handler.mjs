// A service's function, which reads an index through its own client.
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { DynamoDBDocument } from "@aws-sdk/lib-dynamodb";
import { attach } from "xgsi";

const client = DynamoDBDocument.from(new DynamoDBClient());
attach(client, process.env.TABLE);

export async function handler({ status }) {
  const { Items } = await client.query({
    TableName: process.env.TABLE,
    IndexName: "One",
    KeyConditionExpression: "#status = :status",
    ExpressionAttributeNames: { "#status": "status" },
    ExpressionAttributeValues: { ":status": status },
  });
  return Items.map((item) => item.PK);
}
