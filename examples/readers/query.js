// Ordinary AWS SDK code. Its argument is the endpoint: DynamoDB's, or that of `xgsi serve`.
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { DynamoDBDocumentClient, paginateQuery } from "@aws-sdk/lib-dynamodb";

const client = DynamoDBDocumentClient.from(new DynamoDBClient({ endpoint: process.argv[2] }));
const request = {
  TableName: "Scores",
  IndexName: "ByScore",
  KeyConditionExpression: "game = :game AND score BETWEEN :low AND :high",
  ExpressionAttributeValues: { ":game": "chess", ":low": 700, ":high": 2100 },
};
for await (const page of paginateQuery({ client, pageSize: 2 }, request)) {
  console.log(page.Items.map(({ player, score }) => `${player} ${score}`).join(", "));
}
