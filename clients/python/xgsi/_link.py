"""Sends a call's requests through the caller's own client, with their JSON going round botocore's slower codec."""

import time
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from botocore.client import BaseClient
from botocore.exceptions import BotoCoreError, ClientError

from ._native import Call


@dataclass
class _Exchange:
    body: bytes
    answer: bytes = b""


_exchange: ContextVar[_Exchange | None] = ContextVar("xgsi_exchange", default=None)


def _put_body(params: dict[str, Any], **_: object) -> None:
    if exchange := _exchange.get():
        params["body"] = exchange.body


def _take_answer(response_dict: dict[str, Any], **_: object) -> None:
    if (exchange := _exchange.get()) and response_dict["status_code"] == 200:
        exchange.answer, response_dict["body"] = response_dict["body"], b"{}"


def prepare(client: BaseClient) -> None:
    events = client.meta.events
    for operation in ("Query", "BatchGetItem"):
        events.register_first(f"before-call.dynamodb.{operation}", _put_body, f"xgsi-request-{operation}")
        events.register(f"before-parse.dynamodb.{operation}", _take_answer, f"xgsi-answer-{operation}")


def _send(client: BaseClient, operation: str, table: str, body: str, pause: float) -> bytes:
    if pause:
        time.sleep(pause)
    exchange = _Exchange(body.encode())
    token = _exchange.set(exchange)
    # botocore makes a client's operations at run time.
    operations: Any = client
    try:
        if operation == "Query":
            operations.query(TableName=table)
        else:
            operations.batch_get_item(RequestItems={table: {"Keys": [{}]}})
    finally:
        _exchange.reset(token)
    return exchange.answer


def drive(client: BaseClient, call: Call) -> tuple[int, bytes] | None:
    """Runs a call to its end, and gives its HTTP status and body, or nothing for one that is not ours."""
    failures: list[Exception] = []
    step = call.advance([])
    while requests := step.requests:
        replies: list[bytes | str] = []
        try:
            for request in requests:
                replies.append(_send(client, *request))
        except (ClientError, BotoCoreError) as error:
            # The rest of the round could only fail too, after retries of their own.
            code = error.response["Error"].get("Code", "") if isinstance(error, ClientError) else ""
            failures += [error] * (len(requests) - len(replies))
            replies += [code] * (len(requests) - len(replies))
        step = call.advance(replies)
    if step.failure is not None:
        raise failures[step.failure]
    return step.answer
