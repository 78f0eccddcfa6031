"""Times the Python package beside boto3 on the derived table, which answers as a native GSI would.

It prints ratios, and the milliseconds of a cold start, as JSON.
"""

import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import boto3

OURS, NATIVE = {"TableName": "App", "IndexName": "Orders"}, {"TableName": os.environ["DERIVED_TABLE"]}
KEY = {"PK": {"S": "a"}, "SK": {"S": "b"}}
plain, attached = boto3.client("dynamodb"), boto3.client("dynamodb")


def milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def page(target: dict[str, str], size: int) -> None:
    request: dict[str, Any] = {"ExpressionAttributeValues": {":pk": {"S": "STATUS#PENDING"}}, "Limit": size, **target}
    client = attached if target is OURS else plain
    assert len(client.query(KeyConditionExpression="xgsi_pk = :pk", **request)["Items"]) == size


def ratio(rounds: int, one: Callable[[], object], other: Callable[[], object]) -> float:
    first, second = zip(*((milliseconds(one), milliseconds(other)) for _ in range(rounds)), strict=True)
    return float(statistics.median(first) / statistics.median(second))


def attach_and_query() -> None:
    importlib.import_module("xgsi").attach(attached, "App")
    page(OURS, 10)


match sys.argv[1]:
    case "cold-plain":
        figures = [milliseconds(lambda: page(NATIVE, 10))]
    case "cold":
        figures = [milliseconds(attach_and_query)]
    case _:
        attach_and_query()
        figures = [
            ratio(600, lambda: page(OURS, 10), lambda: page(NATIVE, 10)),
            ratio(100, lambda: page(OURS, 1000), lambda: page(NATIVE, 1000)),
            ratio(
                600,
                lambda: attached.get_item(TableName="App", Key=KEY),
                lambda: plain.get_item(TableName="App", Key=KEY),
            ),
        ]
print(json.dumps(figures))
