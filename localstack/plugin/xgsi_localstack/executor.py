"""Runs a function, with its own `bootstrap` or on Node, as a child process, in place of a container."""

import json
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from queue import Empty

from localstack.config import GATEWAY_LISTEN
from localstack.services.lambda_.invocation.lambda_models import FunctionVersion, InvocationResult
from localstack.services.lambda_.invocation.runtime_executor import RuntimeExecutor

from .runtime_api import Event, Reply, RuntimeApi

NODE = shutil.which("node") or "node"
NODE_RUNTIME = Path(__file__).with_name("node_runtime.mjs")


class Sandbox:
    """One life of the function's process."""

    def __init__(self, root: Path, variables: dict[str, str], log: Path) -> None:
        self.api = RuntimeApi()
        own = {"AWS_LAMBDA_RUNTIME_API": self.api.address, "AWS_EC2_METADATA_DISABLED": "true"}
        program: list[str | Path] = [root / "bootstrap"] if (root / "bootstrap").exists() else [NODE, NODE_RUNTIME]
        with log.open("ab") as output:
            self.process = subprocess.Popen(program, cwd=root, env=variables | own, stdout=output, stderr=output)

    def invoke(self, event: Event, deadline: float) -> Reply | None:
        """Gives nothing if the process dies or runs out of time."""
        self.api.events.put(event)
        while self.process.poll() is None and time.time() < deadline:
            with suppress(Empty):
                return self.api.replies.get(timeout=0.1)
        return None

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        self.api.close()


class ProcessExecutor(RuntimeExecutor):
    sandbox: Sandbox | None = None

    def start(self, env_vars: dict[str, object]) -> None:
        self.variables = {name: str(value) for name, value in env_vars.items()}
        self.log = tempfile.NamedTemporaryFile("r", prefix="lambda-", errors="replace")

    def invoke(self, payload: dict[str, str]) -> InvocationResult:
        settings = self.function_version.config
        deadline = time.time() + settings.timeout
        headers = {
            "Lambda-Runtime-Aws-Request-Id": payload["invoke-id"],
            "Lambda-Runtime-Deadline-Ms": str(int(deadline * 1000)),
            "Lambda-Runtime-Invoked-Function-Arn": payload["invoked-function-arn"],
        }
        root = settings.code.get_unzipped_code_location()
        self.sandbox = self.sandbox or Sandbox(root, self.variables, Path(self.log.name))
        reply = self.sandbox.invoke(Event(payload["payload"], headers), deadline)
        if reply is None:
            self.stop()
            reply = Reply(json.dumps({"errorMessage": "the function died or timed out"}).encode(), is_error=True)
        return InvocationResult(payload["invoke-id"], reply.body, is_error=reply.is_error, logs=self.get_logs())

    def stop(self) -> None:
        sandbox, self.sandbox = self.sandbox, None
        if sandbox:
            sandbox.end()

    def get_logs(self) -> str:
        return self.log.read()

    def get_address(self) -> str:
        return "127.0.0.1"

    def get_endpoint_from_executor(self) -> str:
        return "127.0.0.1"

    def get_runtime_endpoint(self) -> str:
        return f"http://127.0.0.1:{GATEWAY_LISTEN[0].port}"

    @classmethod
    def prepare_version(cls, function_version: FunctionVersion) -> None:
        function_version.config.code.prepare_for_execution()

    @classmethod
    def cleanup_version(cls, function_version: FunctionVersion) -> None:
        """There is no image to remove."""
