"""Ordinary boto3 code. Its argument is the endpoint: DynamoDB's, or that of `xgsi serve`."""

import sys

import boto3

client = boto3.client("dynamodb", endpoint_url=sys.argv[1])
pages = client.get_paginator("query").paginate(
    TableName="Scores",
    IndexName="ByScore",
    KeyConditionExpression="game = :game AND score <= :most",
    FilterExpression="stats.#level <> :beginner",
    ProjectionExpression="player, score",
    ExpressionAttributeNames={"#level": "level"},
    ExpressionAttributeValues={":game": {"S": "chess"}, ":most": {"N": "2800"}, ":beginner": {"N": "0"}},
    ScanIndexForward=False,
    PaginationConfig={"PageSize": 3},
)
for page in pages:
    print([(item["player"]["S"], int(item["score"]["N"])) for item in page["Items"]])
