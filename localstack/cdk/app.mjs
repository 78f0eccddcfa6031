// The app of docs/cdk.md, for a table that is already there.
import { App, Duration, Stack } from "aws-cdk-lib";
import { Table } from "aws-cdk-lib/aws-dynamodb";
import { Code, Function, Runtime } from "aws-cdk-lib/aws-lambda";
import { ExternalIndexes } from "xgsi-cdk";

const app = new App();
const [tableName, tableStreamArn, definitions] = ["table", "stream", "definitions"].map((name) => app.node.getContext(name));
const stack = new Stack(app, `xgsi-${tableName}`);
const table = Table.fromTableAttributes(stack, "Table", { tableName, tableStreamArn });
const indexes = new ExternalIndexes(stack, "Indexes", { table, definitions, settle: Duration.seconds(5) });
const api = new Function(stack, "Api", {
  functionName: `api-${tableName}`,
  runtime: Runtime.NODEJS_26_X,
  code: Code.fromAsset("dist"),
  handler: "handler.handler",
  timeout: Duration.seconds(30),
  environment: { TABLE: tableName },
});
indexes.grantRead(api);
