# Applies the module to the emulator that AWS_ENDPOINT_URL names.

provider "aws" {
  skip_credentials_validation = true
  skip_metadata_api_check     = true
}

variable "table_name" {
  type = string
}

variable "stream_arn" {
  type = string
}

module "xgsi" {
  source = "../../infra/terraform"

  name       = "xgsi-${var.table_name}"
  table_name = var.table_name
  stream_arn = var.stream_arn
  zip_path   = "${path.module}/../../target/lambda/xgsi-lambda/bootstrap.zip"
}
