// The seven alarms of docs/runbook.md.
import { Duration } from "aws-cdk-lib";
import { Alarm, ComparisonOperator, Metric, TreatMissingData, type AlarmProps } from "aws-cdk-lib/aws-cloudwatch";
import { SnsAction } from "aws-cdk-lib/aws-cloudwatch-actions";
import type { IFunction } from "aws-cdk-lib/aws-lambda";
import type { IQueue } from "aws-cdk-lib/aws-sqs";
import type { Construct } from "constructs";

import type { ExternalIndexesProps } from "./props";

export function alarms(scope: Construct, props: ExternalIndexesProps, processor: IFunction, queue: IQueue): Alarm[] {
  const lag = (props.lagAlarm ?? Duration.minutes(5)).toMilliseconds();
  const eachMinute = { statistic: "Maximum", period: Duration.minutes(1) };
  const own = (metricName: string, statistic: string): Metric =>
    new Metric({ namespace: "xgsi", metricName, dimensionsMap: { Table: props.table.tableName }, statistic });
  const alarm = (name: string, meaning: string, metric: Metric, settings: Partial<AlarmProps> = {}): Alarm => {
    const made = new Alarm(scope, `${name}-alarm`, {
      alarmName: `${processor.functionName}-${name}`,
      alarmDescription: `${meaning} See docs/runbook.md.`,
      metric,
      comparisonOperator: ComparisonOperator.GREATER_THAN_THRESHOLD,
      threshold: 0,
      evaluationPeriods: 1,
      treatMissingData: TreatMissingData.NOT_BREACHING,
      ...settings,
    });
    if (props.alarmTopic) made.addAlarmAction(new SnsAction(props.alarmTopic));
    return made;
  };
  const lasting = (threshold: number): Partial<AlarmProps> => ({ threshold, evaluationPeriods: 5 });
  return [
    alarm("lag", "An index is behind.", own("Lag", "Maximum").with(eachMinute), lasting(lag)),
    // A message's age may include its delay, which is at most 900 s.
    alarm("backlog", "Rechecks are waiting on the work queue.", queue.metricApproximateAgeOfOldestMessage(eachMinute), lasting(1200)),
    alarm("dead-letters", "Messages on the work queue could not be processed.", own("DeadLetters", "Sum")),
    alarm("violations", "Some items cannot be indexed.", own("Violations", "Sum")),
    alarm("stale", "An index may have missed changes.", own("Stale", "Maximum")),
    alarm("watchdog", "The watchdog has not finished a round.", own("WatchdogRuns", "Sum"), {
      comparisonOperator: ComparisonOperator.LESS_THAN_THRESHOLD,
      threshold: 1,
      evaluationPeriods: 2,
      treatMissingData: TreatMissingData.BREACHING,
    }),
    alarm("iterator-age", "The function is behind the stream.", processor.metric("IteratorAge", eachMinute), lasting(lag)),
  ];
}
