import functools
import operator
from decimal import Decimal
from pathlib import Path

import boto3
import pytest
import xgsi
from boto3.dynamodb.conditions import Attr, Key
from botocore.exceptions import ClientError
from pynamodb.attributes import NumberAttribute, UnicodeAttribute
from pynamodb.indexes import AllProjection, GlobalSecondaryIndex
from pynamodb.models import Model

RED = Key("team").eq("red")


def attached(name="Shop", **options):
    table = boto3.resource("dynamodb").Table(name)
    return table, xgsi.attach(table, name, **options)


def items(table, index, condition=RED, **request):
    found = []
    while True:
        page = table.query(IndexName=index, KeyConditionExpression=condition, **request)
        found += page["Items"]
        if "LastEvaluatedKey" not in page:
            return found
        request["ExclusiveStartKey"] = page["LastEvaluatedKey"]


def alike(ask):
    """The same code gives the same, and not nothing, on the native index and on ours."""
    assert ask("Ours") == ask("Sharded") == ask("Native") != []


def test_the_client_and_its_paginator():
    client = boto3.client("dynamodb")
    xgsi.attach(client, "Shop")

    def ask(index):
        pages = client.get_paginator("query").paginate(
            TableName="Shop",
            IndexName=index,
            KeyConditionExpression="team = :team",
            ExpressionAttributeValues={":team": {"S": "red"}},
            PaginationConfig={"PageSize": 7},
        )
        return [(page["Items"], page.get("LastEvaluatedKey")) for page in pages]

    alike(ask)


def test_the_resource():
    table, _ = attached()
    alike(lambda index: items(table, index, RED & Key("rank").gt("r10"), Limit=4, ScanIndexForward=False))
    any_of = functools.reduce(operator.or_, (Attr("score").eq(number) for number in range(10, 70)))
    assert [item["PK"] for item in items(table, "Ours", FilterExpression=any_of)][:2] == ["P10", "P11"]


def test_the_legacy_parameters():
    table, _ = attached()

    def ask(index):
        return table.query(
            IndexName=index,
            KeyConditions={
                "team": {"ComparisonOperator": "EQ", "AttributeValueList": ["red"]},
                "rank": {"ComparisonOperator": "BETWEEN", "AttributeValueList": ["r05", "r20"]},
            },
            QueryFilter={
                "score": {"ComparisonOperator": "IN", "AttributeValueList": [7, 8]},
                "badges": {"ComparisonOperator": "NOT_CONTAINS", "AttributeValueList": ["b0"]},
            },
            ConditionalOperator="OR",
            AttributesToGet=["PK", "score"],
        )["Items"]

    alike(ask)


def players(index, partition, sort):
    meta = type("Meta", (), {"index_name": index, "projection": AllProjection()})
    keys = {"part": UnicodeAttribute(hash_key=True, attr_name=partition), "sort": sort}

    class Player(Model):
        class Meta:
            table_name = "Shop"

        PK = UnicodeAttribute(hash_key=True)
        SK = UnicodeAttribute(range_key=True)
        by_key = type("ByKey", (GlobalSecondaryIndex,), {"Meta": meta, **keys})()

    xgsi.attach(Player._get_connection().connection.client, "Shop")
    return Player.by_key


def in_pages(index, key):
    """PynamoDB makes its own start key from an item when it stops inside a page."""
    found, start = [], None
    while True:
        results = index.query(key, limit=2, page_size=3, last_evaluated_key=start)
        found += [player.PK for player in results]
        if not (start := results.last_evaluated_key):
            return found


def test_pynamodb():
    alike(lambda index: in_pages(players(index, "team", UnicodeAttribute(range_key=True, attr_name="rank")), "red"))
    computed = players("Search", "xgsi_pk", NumberAttribute(range_key=True, attr_name="score"))
    assert in_pages(computed, "soc") == [f"P{number}" for number in range(29, 0, -1) if number % 10]


def test_capacity_is_that_of_the_requests_that_were_made():
    table, _ = attached(indexes={"Long": {"fetch": True}})
    used = table.query(IndexName="Long", KeyConditionExpression=RED, ReturnConsumedCapacity="INDEXES")
    used = used["ConsumedCapacity"]
    of_index, of_table = used["GlobalSecondaryIndexes"]["Long"]["CapacityUnits"], used["Table"]["CapacityUnits"]
    assert of_table == 20 and of_index > 0 and used["CapacityUnits"] == of_index + of_table


def test_totals():
    _, indexes = attached()
    assert indexes.total("Scores", "team = 'red'") == {"count": 20, "sum": {"price": 2}}
    assert indexes.totals_by_bucket("Scores", "team = 'blue' AND score > :s", {":s": 15}) == [
        {"bucket": 10, "count": 1, "sum": {"price": Decimal("0.1")}},
        {"bucket": 20, "count": 3, "sum": {"price": Decimal("0.3")}},
    ]
    with pytest.raises(ClientError, match="did you mean Scores"):
        indexes.total("Scres", "team = 'red'")


@pytest.mark.parametrize(
    ("nonsense", "cause"),
    [
        (Attr("score").begins_with(1), "begins_with takes"),
        (Attr("score").between(9, 1), "lower first"),
        (Attr("score").lt(True), "have an order"),
    ],
)
def test_what_is_meaningless_is_refused_with_the_sdks_own_error(nonsense, cause):
    with pytest.raises(ClientError, match=cause) as raised:
        items(attached()[0], "Ours", FilterExpression=nonsense)
    assert raised.value.response["Error"]["Code"] == "ValidationException"


def test_an_error_of_dynamodbs_keeps_its_type():
    table, _ = attached("Gone")
    with pytest.raises(table.meta.client.exceptions.ResourceNotFoundException):
        items(table, "Ours")


def test_a_client_reads_its_own_writes_while_no_processor_runs():
    table, _ = attached("FrozenPython", read_your_writes=True)
    before = items(attached(table.name)[0], "Native")

    def move(name, attribute, value):
        update = {"UpdateExpression": "SET #it = :it", "ExpressionAttributeNames": {"#it": attribute}}
        return {"Key": {"PK": name, "SK": "A"}, "ExpressionAttributeValues": {":it": value}, **update}

    table.put_item(Item={"PK": "new", "SK": "A", "team": "red", "rank": "r00"})
    table.delete_item(Key={"PK": "P2", "SK": "A"})
    table.update_item(**move("P1", "rank", "r99"))
    with table.batch_writer() as batch:
        batch.put_item({"PK": "batched", "SK": "A", "team": "red", "rank": "r15+"})
        batch.delete_item({"PK": "P4", "SK": "A"})
    moves = [move("P5", "team", "blue"), move("P6", "team", "red")]
    table.meta.client.transact_write_items(TransactItems=[{"Update": it | {"TableName": table.name}} for it in moves])
    for request in ({"Limit": 1}, {"Limit": 4, "ScanIndexForward": False}, {}):
        alike(functools.partial(items, table, **request))
    assert items(attached(table.name)[0], "Ours") == before


def test_entries():
    assert xgsi.entries(Path("xgsi.toml").read_text(), {"team": "red", "score": 7, "price": b"1"}) == [
        {"index": "Scores", "entity": None, "partition": ["red"], "sort": [7]},
        {"index": "Scores", "violation": "`price` has type B, not N, so it adds nothing to its sum"},
    ]
