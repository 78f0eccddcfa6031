"""Makes the named tables, each with a native GSI and the same 30 players."""

import sys
from decimal import Decimal

import boto3

KEYS = {"PK": "HASH", "SK": "RANGE", "team": "HASH", "rank": "RANGE"}
schema = [{"AttributeName": name, "KeyType": kind} for name, kind in KEYS.items()]
for name in sys.argv[1:]:
    table = boto3.resource("dynamodb").create_table(
        TableName=name,
        KeySchema=schema[:2],
        AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in KEYS],
        GlobalSecondaryIndexes=[
            {"IndexName": "Native", "KeySchema": schema[2:], "Projection": {"ProjectionType": "ALL"}}
        ],
        BillingMode="PAY_PER_REQUEST",
        StreamSpecification={"StreamEnabled": True, "StreamViewType": "NEW_AND_OLD_IMAGES"},
    )
    for number in range(30):
        table.put_item(
            Item={
                "PK": f"P{number}",
                "SK": "A",
                "team": "red" if number % 3 else "blue",
                "rank": f"r{number:02}",
                "score": number,
                "price": Decimal("0.1"),
                "title": "Röd Shoe" if number % 10 == 0 else "Red Sock",
                "essay": "é" * 480 + f"{99 - number}",
                "photo": bytes([number, 255]),
                "badges": {"new", f"b{number % 2}"},
            }
        )
