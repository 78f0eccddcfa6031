"""Marks an order as paid, with an ordinary write. Usage: pay.py NUMBER"""

import sys

import boto3

boto3.resource("dynamodb").Table("Billing").update_item(
    Key={"PK": f"ORDER#{sys.argv[1]}", "SK": "DETAILS"},
    UpdateExpression="SET #status = :paid",
    ExpressionAttributeNames={"#status": "status"},
    ExpressionAttributeValues={":paid": "PAID"},
)
