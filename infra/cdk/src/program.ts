// The packaged program, which both the processor and the deployer run.
import { existsSync } from "node:fs";
import { join } from "node:path";

import { RemovalPolicy } from "aws-cdk-lib";
import { Architecture, Code, Runtime, type FunctionProps } from "aws-cdk-lib/aws-lambda";
import { LogGroup, RetentionDays } from "aws-cdk-lib/aws-logs";
import type { Construct } from "constructs";

import type { ExternalIndexesProps } from "./props";

export function program(props: ExternalIndexesProps): Pick<FunctionProps, "architecture" | "code" | "memorySize" | "runtime"> {
  const { architecture = Architecture.X86_64, memorySize = 512 } = props;
  const name = architecture.name.replace("_", "-");
  const zip = join(__dirname, name, "xgsi-lambda", "bootstrap.zip");
  if (!existsSync(zip)) {
    throw new Error(`this copy of xgsi-cdk has no function for ${name}; build one with \`node build.mjs ${name}\`, and pack it again`);
  }
  return { architecture, code: Code.fromAsset(zip), memorySize, runtime: Runtime.PROVIDED_AL2023 };
}

export function logGroup(scope: Construct, { logRetention = RetentionDays.ONE_MONTH }: ExternalIndexesProps): LogGroup {
  return new LogGroup(scope, "Logs", { retention: logRetention, removalPolicy: RemovalPolicy.DESTROY });
}
