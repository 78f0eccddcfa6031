data "aws_partition" "this" {}
data "aws_region" "this" {}
data "aws_caller_identity" "this" {}

locals {
  policies = {
    for name in ["processor", "operator", "reader"] : name => templatefile("${path.module}/../iam/${name}.json", {
      partition       = data.aws_partition.this.partition
      region          = data.aws_region.this.region
      account         = data.aws_caller_identity.this.account_id
      table           = var.table_name
      queue_arn       = aws_sqs_queue.work.arn
      dead_letter_arn = aws_sqs_queue.dead_letters.arn
      log_group       = aws_cloudwatch_log_group.this.name
    })
  }
}

resource "aws_iam_role" "this" {
  name_prefix = "xgsi-"
  tags        = var.tags
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Principal = { Service = "lambda.amazonaws.com" }, Action = "sts:AssumeRole" }]
  })
}

resource "aws_iam_role_policy" "processor" {
  name   = "processor"
  role   = aws_iam_role.this.id
  policy = local.policies.processor
}

resource "aws_iam_role_policy" "table_key" {
  count = length(var.kms_key_arns) > 0 ? 1 : 0

  name = "table-key"
  role = aws_iam_role.this.id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "kms:Decrypt"
      Resource  = var.kms_key_arns
      Condition = { StringLike = { "kms:ViaService" = "dynamodb.*.amazonaws.com" } }
    }]
  })
}
