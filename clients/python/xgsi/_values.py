"""Plain values to and from DynamoDB's JSON, by the rules of boto3's resource."""

import base64
import json
from collections.abc import Mapping
from decimal import Decimal

KeyValue = str | int | Decimal | bytes


def typed(plain: Mapping[str, object]) -> object:
    # boto3 itself is slow to import, and a program on botocore alone may never come here.
    from boto3.dynamodb.types import TypeSerializer

    return TypeSerializer().serialize(plain)["M"]


def to_json(value: object) -> str:
    return json.dumps(value, default=lambda binary: base64.b64encode(binary).decode())


def plain(value: Mapping[str, str]) -> KeyValue:
    if "B" in value:
        return base64.b64decode(value["B"])
    return Decimal(value["N"]) if "N" in value else value["S"]
