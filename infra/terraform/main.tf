terraform {
  required_version = ">= 1.6"
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 6.0"
    }
  }
}

resource "aws_sqs_queue" "dead_letters" {
  name                      = "${var.name}-dead-letters"
  message_retention_seconds = 1209600
  sqs_managed_sse_enabled   = true
  tags                      = var.tags
}

resource "aws_sqs_queue" "work" {
  name = "${var.name}-work"
  # The watchdog counts on 14 days when it decides whether notes have expired.
  message_retention_seconds  = 1209600
  sqs_managed_sse_enabled    = true
  visibility_timeout_seconds = 360
  redrive_policy             = jsonencode({ deadLetterTargetArn = aws_sqs_queue.dead_letters.arn, maxReceiveCount = 20 })
  tags                       = var.tags
}

resource "aws_cloudwatch_log_group" "this" {
  name              = "/aws/lambda/${var.name}"
  retention_in_days = var.log_retention_days
  tags              = var.tags
}

resource "aws_lambda_function" "this" {
  function_name    = var.name
  filename         = var.zip_path
  source_code_hash = filebase64sha256(var.zip_path)
  runtime          = "provided.al2023"
  handler          = "bootstrap"
  architectures    = [var.architecture]
  memory_size      = var.memory_size
  timeout          = 60
  role             = aws_iam_role.this.arn
  tags             = var.tags

  environment {
    variables = {
      XGSI_TABLE             = var.table_name
      XGSI_STREAM_ARN        = var.stream_arn
      XGSI_QUEUE_URL         = aws_sqs_queue.work.url
      XGSI_DEAD_LETTER_URL   = aws_sqs_queue.dead_letters.url
      XGSI_MAX_RCU           = var.max_base_reads
      XGSI_QUEUE_CONCURRENCY = var.queue_concurrency
      XGSI_LOG               = var.log_level
    }
  }

  depends_on = [aws_iam_role_policy.processor]
}

# Scans and rechecks pass themselves on through the queue. xgsi bounds those chains itself.
# GovCloud has no such setting.
resource "aws_lambda_function_recursion_config" "this" {
  count          = data.aws_partition.this.partition == "aws-us-gov" ? 0 : 1
  function_name  = aws_lambda_function.this.function_name
  recursive_loop = "Allow"
}

resource "aws_lambda_event_source_mapping" "stream" {
  function_name           = aws_lambda_function.this.arn
  event_source_arn        = var.stream_arn
  starting_position       = "TRIM_HORIZON"
  batch_size              = 1000
  function_response_types = ["ReportBatchItemFailures"]
  # A batch that is too much for the function's memory or time is halved.
  bisect_batch_on_function_error = true
  # Under the stream's 24 hours, so that Lambda reports what it discards and the indexes go stale.
  maximum_record_age_in_seconds = 79200

  maximum_batching_window_in_seconds = var.batching_window_seconds

  destination_config {
    on_failure {
      destination_arn = aws_sqs_queue.work.arn
    }
  }
}

resource "aws_lambda_event_source_mapping" "queue" {
  function_name           = aws_lambda_function.this.arn
  event_source_arn        = aws_sqs_queue.work.arn
  batch_size              = 10
  function_response_types = ["ReportBatchItemFailures"]

  scaling_config {
    maximum_concurrency = var.queue_concurrency
  }
}

resource "aws_cloudwatch_event_rule" "watchdog" {
  name                = "${var.name}-watchdog"
  schedule_expression = "rate(1 minute)"
  tags                = var.tags
}

resource "aws_cloudwatch_event_target" "watchdog" {
  rule = aws_cloudwatch_event_rule.watchdog.name
  arn  = aws_lambda_function.this.arn
}

resource "aws_lambda_permission" "watchdog" {
  function_name = aws_lambda_function.this.function_name
  action        = "lambda:InvokeFunction"
  principal     = "events.amazonaws.com"
  source_arn    = aws_cloudwatch_event_rule.watchdog.arn
}
