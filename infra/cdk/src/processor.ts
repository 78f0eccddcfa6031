// What infra/template.yaml deploys, and gives the reasons for: the function, its queues, and what invokes it.
import { Aws, CfnCondition, Duration, Fn, Stack } from "aws-cdk-lib";
import type { Alarm } from "aws-cdk-lib/aws-cloudwatch";
import { Rule, Schedule } from "aws-cdk-lib/aws-events";
import { LambdaFunction } from "aws-cdk-lib/aws-events-targets";
import { CfnEventSourceMapping, Function, type CfnFunction } from "aws-cdk-lib/aws-lambda";
import { Queue, QueueEncryption } from "aws-cdk-lib/aws-sqs";
import { Construct } from "constructs";

import { alarms } from "./alarms";
import { functionRole, statements, type Names, type Statement } from "./policies";
import { logGroup, program } from "./program";
import type { ExternalIndexesProps } from "./props";

function keyStatements({ table, earlierKeys = [] }: ExternalIndexesProps): Statement[] {
  const Resource = [table.encryptionKey ?? [], earlierKeys].flat().map((key) => key.keyArn);
  const Condition = { StringLike: { "kms:ViaService": "dynamodb.*.amazonaws.com" } };
  return Resource.length > 0 ? [{ Effect: "Allow", Action: ["kms:Decrypt"], Resource, Condition }] : [];
}

function isGovCloud(stack: Stack): CfnCondition {
  const [id, expression] = ["XgsiIsGovCloud", Fn.conditionEquals(Aws.PARTITION, "aws-us-gov")];
  return (stack.node.tryFindChild(id) as CfnCondition | undefined) ?? new CfnCondition(stack, id, { expression });
}

export class Processor extends Construct {
  readonly function: Function;
  readonly alarms: readonly Alarm[];
  readonly names: Names;

  constructor(scope: Construct, id: string, props: ExternalIndexesProps, streamArn: string) {
    super(scope, id);
    const { table, queueConcurrency = 4 } = props;
    const kept = { retentionPeriod: Duration.days(14), encryption: QueueEncryption.SQS_MANAGED };
    const deadLetters = new Queue(this, "DeadLetters", kept);
    const deadLetterQueue = { queue: deadLetters, maxReceiveCount: 20 };
    const queue = new Queue(this, "Work", { ...kept, visibilityTimeout: Duration.minutes(6), deadLetterQueue });
    const logs = logGroup(this, props);
    this.names = {
      table: table.tableName,
      queue_arn: queue.queueArn,
      dead_letter_arn: deadLetters.queueArn,
      log_group: logs.logGroupName,
    };

    this.function = new Function(this, "Function", {
      ...program(props),
      handler: "bootstrap",
      timeout: Duration.minutes(1),
      logGroup: logs,
      role: functionRole(this, { processor: statements("processor", this.names), "table-key": keyStatements(props) }),
      environment: {
        XGSI_TABLE: table.tableName,
        XGSI_STREAM_ARN: streamArn,
        XGSI_QUEUE_URL: queue.queueUrl,
        XGSI_DEAD_LETTER_URL: deadLetters.queueUrl,
        XGSI_MAX_RCU: String(props.maxBaseReads ?? "auto"),
        XGSI_QUEUE_CONCURRENCY: String(queueConcurrency),
        XGSI_LOG: props.logLevel ?? "warn",
      },
    });
    const loops = Fn.conditionIf(isGovCloud(Stack.of(this)).logicalId, Aws.NO_VALUE, "Allow");
    (this.function.node.defaultChild as CfnFunction).recursiveLoop = loops.toString();

    // The higher-level event sources would add grants of their own to the role.
    const mapping = { functionName: this.function.functionName, functionResponseTypes: ["ReportBatchItemFailures"] };
    new CfnEventSourceMapping(this, "StreamMapping", {
      ...mapping,
      eventSourceArn: streamArn,
      startingPosition: "TRIM_HORIZON",
      batchSize: 1000,
      maximumBatchingWindowInSeconds: props.batchingWindow?.toSeconds() ?? 0,
      bisectBatchOnFunctionError: true,
      maximumRecordAgeInSeconds: Duration.hours(22).toSeconds(),
      destinationConfig: { onFailure: { destination: queue.queueArn } },
    });
    new CfnEventSourceMapping(this, "QueueMapping", {
      ...mapping,
      eventSourceArn: queue.queueArn,
      batchSize: 10,
      scalingConfig: { maximumConcurrency: queueConcurrency },
    });
    new Rule(this, "Watchdog", { schedule: Schedule.rate(Duration.minutes(1)), targets: [new LambdaFunction(this.function)] });
    this.alarms = alarms(this, props, this.function, queue);
  }
}
