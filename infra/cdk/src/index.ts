import type { Alarm } from "aws-cdk-lib/aws-cloudwatch";
import { PolicyStatement, type IGrantable } from "aws-cdk-lib/aws-iam";
import type { IFunction } from "aws-cdk-lib/aws-lambda";
import { Construct } from "constructs";

import { Definitions } from "./definitions";
import { statements, type Names } from "./policies";
import { Processor } from "./processor";
import { check, type ExternalIndexesProps } from "./props";

export type { ExternalIndexesProps };

/** xgsi, attached to one table. Removing it leaves the tables that it made. */
export class ExternalIndexes extends Construct {
  /** The function that keeps the indexes. */
  readonly function: IFunction;
  readonly alarms: readonly Alarm[];
  private readonly names: Names;

  constructor(scope: Construct, id: string, props: ExternalIndexesProps) {
    super(scope, id);
    const streamArn = props.table.tableStreamArn;
    if (!streamArn) {
      throw new Error(`${this.node.path}: the table needs a NEW_AND_OLD_IMAGES stream; if it is imported, give its tableStreamArn`);
    }
    const problems = check(props);
    if (problems.length > 0) throw new Error(`${this.node.path}: ${problems.join("; ")}`);

    const processor = new Processor(this, "Processor", props, streamArn);
    [this.function, this.alarms, this.names] = [processor.function, processor.alarms, processor.names];
    if (props.definitions !== undefined) {
      new Definitions(this, "Definitions", props, props.definitions, this.names).node.addDependency(processor);
    }
  }

  /** Lets a function or a role query the indexes, and fetch the items that they point to. */
  grantRead(grantee: IGrantable): void {
    this.grant("reader", grantee);
  }

  /** Lets a role run the commands that change indexes, `drop` among them. */
  grantOperate(grantee: IGrantable): void {
    this.grant("operator", grantee);
  }

  private grant(policy: "reader" | "operator", grantee: IGrantable): void {
    for (const statement of statements(policy, this.names)) {
      // Names must be unique in a policy, and a role may be given the indexes of several tables.
      grantee.grantPrincipal.addToPrincipalPolicy(PolicyStatement.fromJson({ ...statement, Sid: undefined }));
    }
  }
}
