// The app of docs/cdk.md, for a table that is already there.
import { App, Duration, Stack } from "aws-cdk-lib";
import { Table } from "aws-cdk-lib/aws-dynamodb";
import { ExternalIndexes } from "xgsi-cdk";

const app = new App();
const [tableName, tableStreamArn, definitions] = ["table", "stream", "definitions"].map((name) => app.node.getContext(name));
const stack = new Stack(app, `xgsi-${tableName}`);
const table = Table.fromTableAttributes(stack, "Table", { tableName, tableStreamArn });
new ExternalIndexes(stack, "Indexes", { table, definitions, settle: Duration.seconds(5) });
