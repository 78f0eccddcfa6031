"""Gives the table `Scores` a native GSI like the one in xgsi.toml, and some items."""

import boto3

table = boto3.resource("dynamodb").create_table(
    TableName="Scores",
    KeySchema=[{"AttributeName": "player", "KeyType": "HASH"}],
    AttributeDefinitions=[
        {"AttributeName": name, "AttributeType": kind}
        for name, kind in [("player", "S"), ("game", "S"), ("score", "N"), ("day", "S")]
    ],
    GlobalSecondaryIndexes=[
        {
            "IndexName": name,
            "KeySchema": [{"AttributeName": "game", "KeyType": "HASH"}, {"AttributeName": sort, "KeyType": "RANGE"}],
            "Projection": {"ProjectionType": "ALL"},
        }
        for name, sort in [("ByScore", "score"), ("ByDay", "day")]
    ],
    BillingMode="PAY_PER_REQUEST",
    StreamSpecification={"StreamEnabled": True, "StreamViewType": "NEW_AND_OLD_IMAGES"},
)
for number in range(1, 10):
    stats = {"level": number % 3}
    table.put_item(
        Item={
            "player": f"p{number}",
            "game": "chess",
            "score": number * 350,
            "day": f"06-{number // 2:02}",
            "stats": stats,
        }
    )
