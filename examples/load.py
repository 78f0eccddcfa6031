"""Makes a streamed table keyed by PK and SK, and fills it. Usage: load.py TABLE ITEMS.jsonl"""

import json
import sys
from decimal import Decimal
from pathlib import Path

import boto3


def main(name: str, path: str) -> None:
    table = boto3.resource("dynamodb").create_table(
        TableName=name,
        KeySchema=[{"AttributeName": "PK", "KeyType": "HASH"}, {"AttributeName": "SK", "KeyType": "RANGE"}],
        AttributeDefinitions=[{"AttributeName": key, "AttributeType": "S"} for key in ("PK", "SK")],
        BillingMode="PAY_PER_REQUEST",
        StreamSpecification={"StreamEnabled": True, "StreamViewType": "NEW_AND_OLD_IMAGES"},
    )
    table.wait_until_exists()
    with table.batch_writer() as batch:
        for line in Path(path).read_text(encoding="utf-8").splitlines():
            batch.put_item(json.loads(line, parse_float=Decimal))


if __name__ == "__main__":
    main(*sys.argv[1:])
