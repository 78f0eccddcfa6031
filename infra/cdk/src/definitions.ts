// The custom resource that applies the definitions file when a deployment changes it.
import { readFileSync } from "node:fs";
import { basename } from "node:path";

import { CustomResource, Duration } from "aws-cdk-lib";
import { Function } from "aws-cdk-lib/aws-lambda";
import { Provider } from "aws-cdk-lib/custom-resources";
import { Construct } from "constructs";

import { functionRole, statements, type Names, type Statement } from "./policies";
import { logGroup, program } from "./program";
import type { ExternalIndexesProps } from "./props";

/** A template holds 1 MB, and the file is in it as base64. */
const FILE_BYTES = 512 * 1024;

/** The operator's policy, without what only `drop`, `status` and `plan` need. */
function deployerStatements(names: Names): Statement[] {
  const needed = statements("operator", names).filter(({ Sid }) => Sid !== "FindLeftoverTables" && Sid !== "SampleStreamForTheBill");
  return needed.map((it) => ({ ...it, Action: it.Action.filter((action) => action !== "dynamodb:DeleteTable") }));
}

export class Definitions extends Construct {
  constructor(scope: Construct, id: string, props: ExternalIndexesProps, path: string, names: Names) {
    super(scope, id);
    const bytes = readFileSync(path);
    if (bytes.length > FILE_BYTES) {
      throw new Error(`${path} is over 512 KiB, which is too much for a template; leave \`definitions\` out, and run \`xgsi apply\``);
    }
    const logs = logGroup(this, props);
    const role = functionRole(this, { deployer: deployerStatements(names) });
    logs.grantWrite(role);
    const onEventHandler = new Function(this, "Function", {
      ...program(props),
      handler: "apply",
      // It makes tables, and may wait twice for the processor's schedule.
      timeout: Duration.minutes(10),
      logGroup: logs,
      role,
      environment: { XGSI_TABLE: props.table.tableName },
    });
    new CustomResource(this, "Resource", {
      resourceType: "Custom::XgsiDefinitions",
      serviceToken: new Provider(this, "Provider", { onEventHandler, logGroup: logs }).serviceToken,
      properties: {
        File: basename(path),
        Definitions: bytes.toString("base64"),
        Settle: props.settle && `${props.settle.toSeconds()}s`,
        // A new table or stream is a reason to apply again.
        Stream: props.table.tableStreamArn,
      },
    });
  }
}
