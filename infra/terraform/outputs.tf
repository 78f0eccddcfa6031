output "function_name" {
  description = "The function."
  value       = aws_lambda_function.this.function_name
}

output "operator_policy" {
  description = "The IAM policy for whoever runs `xgsi apply`, as JSON."
  value       = local.policies.operator
}

output "reader_policy" {
  description = "The IAM policy for services that query the indexes, as JSON."
  value       = local.policies.reader
}
