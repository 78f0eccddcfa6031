"""Custom resources of the CDK's provider framework, which this edition of LocalStack would skip.

The framework's own function answers CloudFormation over HTTPS, so it is not run: its handler is invoked in its place.
"""

import json
from typing import Any

from localstack.services.cloudformation.resource_provider import (
    OperationStatus,
    ProgressEvent,
    ResourceProvider,
    ResourceRequest,
)

Properties = dict[str, Any]


def call_handler(kind: str, request: ResourceRequest[Properties]) -> ProgressEvent[Properties]:
    functions, properties = request.aws_client_factory.lambda_, request.desired_state
    framework = functions.get_function_configuration(FunctionName=properties["ServiceToken"])
    handler = framework["Environment"]["Variables"]["USER_ON_EVENT_FUNCTION_ARN"]
    event = {"RequestType": kind, "ResourceProperties": properties}
    answer = functions.invoke(FunctionName=handler, Payload=json.dumps(event))
    model = properties | {"Id": request.logical_resource_id}
    if "FunctionError" in answer:
        return ProgressEvent(OperationStatus.FAILED, model, message=json.load(answer["Payload"])["errorMessage"])
    return ProgressEvent(OperationStatus.SUCCESS, model)


class CustomResourceProvider(ResourceProvider[Properties]):
    def __init__(self) -> None:
        self.SCHEMA = {"primaryIdentifier": ["/properties/Id"]}

    def create(self, request: ResourceRequest[Properties]) -> ProgressEvent[Properties]:
        return call_handler("Create", request)

    def update(self, request: ResourceRequest[Properties]) -> ProgressEvent[Properties]:
        return call_handler("Update", request)

    def delete(self, request: ResourceRequest[Properties]) -> ProgressEvent[Properties]:
        return call_handler("Delete", request)
