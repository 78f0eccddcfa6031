"""Query xgsi's indexes through your own boto3 client."""

import json
import time
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, NotRequired, TypedDict

from botocore.awsrequest import AWSResponse
from botocore.client import BaseClient
from botocore.compat import HTTPHeaders
from botocore.model import OperationModel
from botocore.parsers import create_parser

from . import _native
from ._link import drive, prepare
from ._values import KeyValue, plain, to_json, typed

__all__ = ["Entry", "IndexOptions", "Indexes", "KeyValue", "Total", "Violation", "attach", "entries"]

_WRITES = ("PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem", "TransactWriteItems")


class IndexOptions(TypedDict, total=False):
    """What a Query cannot say."""

    generation: int
    entity: str
    fetch: bool


class Total(TypedDict):
    count: int
    sum: dict[str, Decimal]
    bucket: NotRequired[KeyValue]


class Entry(TypedDict):
    index: str
    entity: str | None
    partition: list[KeyValue]
    sort: list[KeyValue]


class Violation(TypedDict):
    index: str
    violation: str


def _now() -> int:
    return time.time_ns() // 1_000_000


def _parse(model: OperationModel, status: int, body: bytes) -> dict[str, Any]:
    assert model.output_shape
    parsed: dict[str, Any] = create_parser("json").parse(
        {"status_code": status, "headers": {}, "body": body}, model.output_shape
    )
    return parsed


class Indexes:
    """One table's indexes, for one client."""

    def __init__(self, client: BaseClient, attachment: _native.Attachment) -> None:
        self._client = client
        self._attachment = attachment

    def total(
        self, index: str, where: str, values: Mapping[str, KeyValue] | None = None, *, entity: str | None = None
    ) -> Total:
        """The count and sums of all that a condition matches. `values` has what each `:name` in it stands for."""
        return self._totals(index, {"where": where, "entity": entity, "byBucket": False}, values)[0]

    def totals_by_bucket(
        self, index: str, where: str, values: Mapping[str, KeyValue] | None = None, *, entity: str | None = None
    ) -> list[Total]:
        """The same for each bucket that has such entries, in order."""
        return self._totals(index, {"where": where, "entity": entity, "byBucket": True}, values)

    def _totals(self, index: str, request: dict[str, object], values: Mapping[str, KeyValue] | None) -> list[Total]:
        if not isinstance(request["where"], str):
            raise TypeError("a total takes its condition as text, such as \"status = 'PAID'\"")
        call = self._attachment.total(index, to_json(request | {"values": typed(values or {})}), _now())
        answer = drive(self._client, call)
        assert answer, "a total is always ours"
        if answer[0] != 200:
            error = _parse(self._client.meta.service_model.operation_model("Query"), *answer)
            kind: Any = self._client.exceptions.from_code(error["Error"]["Code"])
            raise kind(error, "Query")
        totals = []
        for found in json.loads(answer[1]):
            total = Total(count=found["count"], sum={path: Decimal(text) for path, text in found["sum"].items()})
            if found["bucket"]:
                total["bucket"] = plain(found["bucket"])
            totals.append(total)
        return totals

    def _claim(self, params: dict[str, Any], context: dict[str, Any], **_: object) -> None:
        table, index = params.get("TableName"), params.get("IndexName")
        if isinstance(table, str) and isinstance(index, str) and self._attachment.may_answer(table, index, _now()):
            context["xgsi"] = (self, index)

    def _answer(
        self, model: OperationModel, params: dict[str, Any], context: dict[str, Any], **_: object
    ) -> tuple[AWSResponse, dict[str, Any]] | None:
        owner, index = context.get("xgsi", (None, ""))
        if owner is not self:
            return None
        answer = drive(self._client, self._attachment.query(index, params["body"].decode(), _now()))
        return (AWSResponse(params["url"], answer[0], HTTPHeaders(), None), _parse(model, *answer)) if answer else None

    def _keep_body(self, params: dict[str, Any], context: dict[str, Any], **_: object) -> None:
        context["xgsi_write"] = params["body"]

    def _wrote(self, context: dict[str, Any], **_: object) -> None:
        self._attachment.wrote(context.get("xgsi_write", b""), _now())


def attach(
    client: object,
    table: str,
    *,
    read_your_writes: bool = False,
    allow_stale: bool = False,
    indexes: Mapping[str, IndexOptions] | None = None,
) -> Indexes:
    """From now on the client, resource or Table answers a Query on one of the table's xgsi indexes.

    All else goes to DynamoDB untouched. With `read_your_writes`, queries show this client's own writes at once.
    """
    low_level = getattr(getattr(client, "meta", None), "client", client)
    if not isinstance(low_level, BaseClient):
        raise TypeError("xgsi.attach takes a boto3 client, resource or Table")
    options = {"readYourWrites": read_your_writes, "allowStale": allow_stale, "indexes": dict(indexes or {})}
    attached = Indexes(low_level, _native.Attachment(table, json.dumps(options)))
    prepare(low_level)
    hooks: dict[str, Callable[..., Any]] = {
        "before-parameter-build.dynamodb.Query": attached._claim,
        "before-call.dynamodb.Query": attached._answer,
    }
    for operation in _WRITES if read_your_writes else ():
        hooks[f"before-call.dynamodb.{operation}"] = attached._keep_body
        hooks[f"after-call.dynamodb.{operation}"] = hooks[f"after-call-error.dynamodb.{operation}"] = attached._wrote
    for event, hook in hooks.items():
        # Attaching a table again replaces its options.
        low_level.meta.events.unregister(event, unique_id=f"xgsi-{table}-{event}")
        low_level.meta.events.register(event, hook, f"xgsi-{table}-{event}")
    return attached


def entries(definitions: str, item: Mapping[str, object]) -> list[Entry | Violation]:
    """The keys that the text of an xgsi.toml gives a plain item, and why it cannot be indexed if so. It does no I/O."""
    found: list[Any] = json.loads(_native.entries(definitions, to_json(typed(item))))
    for entry in found:
        entry.update({half: [plain(part) for part in entry[half]] for half in ("partition", "sort") if half in entry})
    return found
