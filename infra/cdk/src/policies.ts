// The policies in infra/iam, which every way of deploying shares.
import { readFileSync } from "node:fs";
import { join } from "node:path";

import { Aws } from "aws-cdk-lib";
import { PolicyStatement, Role, PolicyDocument, ServicePrincipal } from "aws-cdk-lib/aws-iam";
import type { Construct } from "constructs";

/** What the policies' placeholders stand for. */
export type Names = Readonly<Record<string, string>>;

export interface Statement {
  readonly Sid?: string;
  readonly Effect: "Allow";
  readonly Action: readonly string[];
  readonly Resource: string | readonly string[];
  readonly Condition?: object;
}

export function statements(policy: "processor" | "operator" | "reader", names: Names): Statement[] {
  const values: Names = { partition: Aws.PARTITION, region: Aws.REGION, account: Aws.ACCOUNT_ID, ...names };
  const fill = (_key: string, value: unknown): unknown =>
    typeof value === "string" ? value.replaceAll(/\$\{(\w+)\}/g, (whole, name: string) => values[name] ?? whole) : value;
  return JSON.parse(readFileSync(join(__dirname, "iam", `${policy}.json`), "utf8"), fill).Statement;
}

/** A function's role, with these policies by name. */
export function functionRole(scope: Construct, policies: Record<string, Statement[]>): Role {
  const document = (list: Statement[]): PolicyDocument =>
    new PolicyDocument({ statements: list.map((it) => PolicyStatement.fromJson(it)) });
  const named = Object.entries(policies).filter(([, list]) => list.length > 0);
  return new Role(scope, "Role", {
    assumedBy: new ServicePrincipal("lambda.amazonaws.com"),
    inlinePolicies: Object.fromEntries(named.map(([name, list]) => [name, document(list)])),
  });
}
