import type { Duration } from "aws-cdk-lib";
import type { ITable } from "aws-cdk-lib/aws-dynamodb";
import type { IKey } from "aws-cdk-lib/aws-kms";
import type { Architecture } from "aws-cdk-lib/aws-lambda";
import type { RetentionDays } from "aws-cdk-lib/aws-logs";
import type { ITopic } from "aws-cdk-lib/aws-sns";

export interface ExternalIndexesProps {
  /** The base table, with a `NEW_AND_OLD_IMAGES` stream. It is never changed. */
  readonly table: Pick<ITable, "tableName" | "tableStreamArn" | "encryptionKey">;
  /** The path of the definitions file. Without one, the indexes are left to `xgsi apply`. */
  readonly definitions?: string;
  /** In place of the file's `settle`. */
  readonly settle?: Duration;
  /** Notified by the alarms. */
  readonly alarmTopic?: ITopic;
  /** The lag that raises an alarm. Five minutes by default. */
  readonly lagAlarm?: Duration;
  /** How long Lambda gathers records, up to 10 s. It lowers a quiet table's bill, and adds as much lag. None by default. */
  readonly batchingWindow?: Duration;
  /** Read units a second that each invocation may take from the table for rechecks. By default they follow its capacity. */
  readonly maxBaseReads?: number | "auto" | "unlimited";
  /** The most invocations that work on rechecks and scans at once, from 2. Four by default. */
  readonly queueConcurrency?: number;
  /** Keys that the table had when some of xgsi's tables were made, besides its present one. */
  readonly earlierKeys?: readonly IKey[];
  /** x86-64 by default. */
  readonly architecture?: Architecture;
  /** In MB, from 256. 512 by default. */
  readonly memorySize?: number;
  /** `warn` by default. */
  readonly logLevel?: "error" | "warn" | "info";
  /** A month by default. */
  readonly logRetention?: RetentionDays;
}

/** Refuses what the SAM template's parameters would. */
export function check({ batchingWindow, maxBaseReads, queueConcurrency, memorySize }: ExternalIndexesProps): string[] {
  const rules: [boolean, string][] = [
    [(batchingWindow?.toSeconds() ?? 0) <= 10, "batchingWindow must be 10 seconds at most"],
    [/^(auto|unlimited|[1-9][0-9]*)$/.test(String(maxBaseReads ?? 1)), 'maxBaseReads must be a whole number from 1, "auto" or "unlimited"'],
    [(queueConcurrency ?? 2) >= 2, "queueConcurrency must be at least 2"],
    [(memorySize ?? 256) >= 256, "memorySize must be at least 256"],
  ];
  return rules.filter(([holds]) => !holds).map(([, problem]) => problem);
}
