variable "name" {
  description = "The function's name, and the start of every other resource's."
  type        = string
}

variable "table_name" {
  description = "The base table. This module never changes it."
  type        = string
}

variable "stream_arn" {
  description = "Its stream, which must be NEW_AND_OLD_IMAGES."
  type        = string
}

variable "zip_path" {
  description = "The bootstrap.zip that `cargo lambda` built."
  type        = string
}

variable "architecture" {
  description = "What the zip was built for: x86_64 or arm64."
  type        = string
  default     = "x86_64"
}

variable "kms_key_arns" {
  description = "The customer managed keys of the table and of xgsi's tables, if any."
  type        = list(string)
  default     = []
}

variable "alarm_actions" {
  description = "SNS topics for the alarms to notify."
  type        = list(string)
  default     = []
}

variable "memory_size" {
  description = "The function's memory, in MB."
  type        = number
  default     = 512
}

variable "queue_concurrency" {
  description = "The most invocations that work on rechecks and scans at once; at least 2."
  type        = number
  default     = 4
}

variable "max_base_reads" {
  description = "Read units a second that each invocation may take from the base table for rechecks. With auto, they follow its capacity."
  type        = string
  default     = "auto"
}

variable "batching_window_seconds" {
  description = "How long Lambda gathers stream records, up to 10. It lowers a quiet table's bill, and adds as much lag."
  type        = number
  default     = 0
}

variable "lag_alarm_milliseconds" {
  description = "The lag at which an alarm is raised."
  type        = number
  default     = 300000
}

variable "log_level" {
  description = "error, warn or info. With info, each invocation also logs a line."
  type        = string
  default     = "warn"
}

variable "log_retention_days" {
  description = "How long the function's logs are kept."
  type        = number
  default     = 30
}

variable "tags" {
  description = "Tags for everything that this module makes."
  type        = map(string)
  default     = {}
}
