locals {
  alarms = {
    lag = {
      description = "An index is behind"
      metric      = "Lag"
      statistic   = "Maximum"
      period      = 60
      periods     = 5
      comparison  = "GreaterThanThreshold"
      threshold   = var.lag_alarm_milliseconds
      missing     = "notBreaching"
    }
    # Lambda's own measure, which goes on even if the function dies before it can log.
    iterator-age = {
      description = "The function is behind the stream"
      metric      = "IteratorAge"
      statistic   = "Maximum"
      period      = 60
      periods     = 5
      comparison  = "GreaterThanThreshold"
      threshold   = var.lag_alarm_milliseconds
      missing     = "notBreaching"
    }
    # SQS's own measure. A message's age may include its delay, which is at most 900 s.
    backlog = {
      description = "Rechecks are waiting on the work queue"
      metric      = "ApproximateAgeOfOldestMessage"
      statistic   = "Maximum"
      period      = 60
      periods     = 5
      comparison  = "GreaterThanThreshold"
      threshold   = 1200
      missing     = "notBreaching"
    }
    dead-letters = {
      description = "Messages on the work queue could not be processed"
      metric      = "DeadLetters"
      statistic   = "Sum"
      period      = 300
      periods     = 1
      comparison  = "GreaterThanThreshold"
      threshold   = 0
      missing     = "notBreaching"
    }
    violations = {
      description = "Some items cannot be indexed"
      metric      = "Violations"
      statistic   = "Sum"
      period      = 300
      periods     = 1
      comparison  = "GreaterThanThreshold"
      threshold   = 0
      missing     = "notBreaching"
    }
    stale = {
      description = "An index may have missed changes"
      metric      = "Stale"
      statistic   = "Maximum"
      period      = 300
      periods     = 1
      comparison  = "GreaterThanThreshold"
      threshold   = 0
      missing     = "notBreaching"
    }
    watchdog = {
      description = "The watchdog has not finished a round"
      metric      = "WatchdogRuns"
      statistic   = "Sum"
      period      = 300
      periods     = 2
      comparison  = "LessThanThreshold"
      threshold   = 1
      missing     = "breaching"
    }
  }
  sources = {
    iterator-age = { namespace = "AWS/Lambda", dimensions = { FunctionName = var.name } }
    backlog      = { namespace = "AWS/SQS", dimensions = { QueueName = aws_sqs_queue.work.name } }
  }
}

resource "aws_cloudwatch_metric_alarm" "this" {
  for_each = local.alarms

  alarm_name          = "${var.name}-${each.key}"
  alarm_description   = "${each.value.description}. See docs/runbook.md."
  namespace           = try(local.sources[each.key].namespace, "xgsi")
  metric_name         = each.value.metric
  dimensions          = try(local.sources[each.key].dimensions, { Table = var.table_name })
  statistic           = each.value.statistic
  period              = each.value.period
  evaluation_periods  = each.value.periods
  comparison_operator = each.value.comparison
  threshold           = each.value.threshold
  treat_missing_data  = each.value.missing
  alarm_actions       = var.alarm_actions
  tags                = var.tags
}
