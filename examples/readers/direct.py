"""Reads a derived table with no sidecar: the entries of ByDay up to and including one day.

This holds for an index with one string in each half of its key and no shards, and for a sort value
under 900 bytes with no character below U+0003. docs/formats.md has the rest.
"""

import json
import time

import boto3
from boto3.dynamodb.conditions import Key

dynamodb = boto3.resource("dynamodb")

# Cache this for a quarter of `settle` at most.
index = dynamodb.Table("Scores.xgsi").get_item(Key={"xgsi_pk": "index", "xgsi_sk": "ByDay"})["Item"]
if index["format"] != 1 or index["state"] != "active":
    raise SystemExit(f"ByDay is {index['state']}, in format {index['format']}")

# A processor that has stopped cannot mark the index, so see that the stream has not outrun it.
source = dynamodb.Table("Scores.xgsi").get_item(Key={"xgsi_pk": "index", "xgsi_sk": "#source"})["Item"]
if time.time() - json.loads(source["body"])["watermark"]["stream"]["through"] / 1000 > (23 * 60 + 40) * 60:
    raise SystemExit("ByDay may have missed changes")

# An entry's sort key is its value, U+0001 and the base key, so U+0002 comes after all the ties.
condition = Key("xgsi_pk").eq("chess") & Key("xgsi_sk").lte("06-01\x02")
for entry in dynamodb.Table(index["table"]).query(KeyConditionExpression=condition)["Items"]:
    print(entry["day"], entry["player"])
