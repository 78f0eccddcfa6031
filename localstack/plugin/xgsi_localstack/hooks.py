"""What LocalStack loads. It finds plugins before its services, so those are imported late."""

import re
import threading
from functools import partialmethod

from localstack.runtime import hooks
from localstack.services.lambda_.invocation.plugins import RuntimeExecutorPlugin


class ProcessExecutorPlugin(RuntimeExecutorPlugin):
    name = "process"

    def load(self, *_args: object, **_kwargs: object) -> type:
        from .executor import ProcessExecutor

        return ProcessExecutor


def use_outside_dynamodb() -> None:
    """Talks to the engine on DYNAMODB_LOCAL_PORT, in place of downloading and starting a server."""
    from localstack.services.dynamodb import utils
    from localstack.services.dynamodb.server import DynamodbServer
    from localstack.services.dynamodb.v2.provider import DynamoDBProvider
    from localstack.services.dynamodbstreams.v2.provider import DynamoDBStreamsProvider
    from localstack.utils.serving import Server

    DynamodbServer.do_start_thread = Server.do_start_thread
    DynamodbServer.do_run = lambda _: threading.Event().wait()
    DynamodbServer.stop_dynamodb = lambda _: None
    # The engine's ARNs name the Region `dynoxide`, and it accepts any Region in return.
    utils._ddb_local_arn_pattern = re.compile(utils._ddb_local_arn_pattern.pattern.replace("ddblocal", "dynoxide"))
    DynamoDBProvider.fix_table_arn = lambda _, _account, region, arn: arn.replace(":dynoxide:", f":{region}:")
    DynamoDBStreamsProvider.modify_stream_arn_for_ddb_local = lambda _, arn: arn


def enforce_record_age() -> None:
    """Gives the poller each record's time, without which it ignores MaximumRecordAgeInSeconds."""
    from localstack.services.lambda_.event_source_mapping.pollers.dynamodb_poller import DynamoDBPoller

    DynamoDBPoller.get_approximate_arrival_time = lambda _, record: record["dynamodb"]["ApproximateCreationDateTime"]


def stay_on_loopback() -> None:
    """LocalStack would listen on every interface whatever GATEWAY_LISTEN says, and look up a public name."""
    from localstack.utils.aws import aws_stack
    from twisted.internet.endpoints import TCP4ServerEndpoint

    TCP4ServerEndpoint.__init__ = partialmethod(TCP4ServerEndpoint.__init__, interface="127.0.0.1")
    aws_stack.CACHE_S3_HOSTNAME_DNS_STATUS = False


def know_node_26() -> None:
    from localstack.services.lambda_.runtimes import ALL_RUNTIMES

    ALL_RUNTIMES.append("nodejs26.x")


def run_custom_resources() -> None:
    from localstack.services.cloudformation.resource_provider import ResourceProviderExecutor

    from .custom_resources import CustomResourceProvider

    load = ResourceProviderExecutor.try_load_resource_provider
    ResourceProviderExecutor.try_load_resource_provider = staticmethod(
        lambda kind: CustomResourceProvider() if "Custom" in kind else load(kind)
    )


@hooks.on_infra_start(priority=100)
def adapt() -> None:
    use_outside_dynamodb()
    enforce_record_age()
    know_node_26()
    run_custom_resources()
    stay_on_loopback()
