"""Ours: a boto3 `batch_writer` stream handler, or with the argument `backfill` a parallel Scan script."""

import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from http.client import HTTPConnection
from typing import Any

import boto3
from boto3.dynamodb.types import TypeDeserializer

Item = dict[str, Any]
SEGMENTS = 16
RUNTIME = "/2018-06-01/runtime/invocation"

dynamodb = boto3.resource("dynamodb")
derived = dynamodb.Table(os.environ["DERIVED_TABLE"])
deserializer = TypeDeserializer()


def key_of(item: Item) -> Item:
    return {"xgsi_pk": f"STATUS#{item['status']}", "xgsi_sk": f"{item['created_at']}\x01{item['PK']}\x01{item['SK']}"}


def handle(event: Item) -> None:
    with derived.batch_writer(overwrite_by_pkeys=["xgsi_pk", "xgsi_sk"]) as batch:
        for record in event["Records"]:
            old, new = (
                deserializer.deserialize({"M": record["dynamodb"].get(it, {})}) for it in ("OldImage", "NewImage")
            )
            if old and (not new or key_of(old) != key_of(new)):
                batch.delete_item(Key=key_of(old))
            if new:
                batch.put_item(Item=new | key_of(new))


def serve() -> None:
    runtime = HTTPConnection(os.environ["AWS_LAMBDA_RUNTIME_API"])
    while True:
        runtime.request("GET", f"{RUNTIME}/next")
        invocation = runtime.getresponse()
        handle(json.load(invocation))
        request_id = invocation.headers["lambda-runtime-aws-request-id"]
        runtime.request("POST", f"{RUNTIME}/{request_id}/response", b'{"batchItemFailures":[]}')
        runtime.getresponse().read()


def copy(segment: int) -> None:
    request: Item = {"Segment": segment, "TotalSegments": SEGMENTS, "ConsistentRead": True}
    with derived.batch_writer() as batch:
        while True:
            page = dynamodb.Table("App").scan(**request)
            for item in page["Items"]:
                batch.put_item(Item=item | key_of(item))
            if "LastEvaluatedKey" not in page:
                return
            request["ExclusiveStartKey"] = page["LastEvaluatedKey"]


if __name__ == "__main__":
    if sys.argv[1:] == ["backfill"]:
        with ProcessPoolExecutor(SEGMENTS) as pool:
            list(pool.map(copy, range(SEGMENTS)))
    else:
        serve()
