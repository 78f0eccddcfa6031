"""The Lambda Runtime API, for one process."""

import threading
from dataclasses import dataclass
from queue import Queue

from werkzeug import Request, Response
from werkzeug.serving import make_server


@dataclass
class Event:
    payload: str
    headers: dict[str, str]


@dataclass
class Reply:
    body: bytes
    is_error: bool


class RuntimeApi:
    def __init__(self) -> None:
        self.events: Queue[Event | None] = Queue()
        self.replies: Queue[Reply] = Queue()
        self._server = make_server("127.0.0.1", 0, Request.application(self._handle), threaded=True)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self.address = f"127.0.0.1:{self._server.server_port}"

    def _handle(self, request: Request) -> Response:
        if request.method == "POST":
            self.replies.put(Reply(request.get_data(), is_error=request.path.endswith("/error")))
            return Response(status=202)
        event = self.events.get()
        return Response(event.payload, headers=event.headers) if event else Response(status=410)

    def close(self) -> None:
        self.events.put(None)
        self._server.shutdown()
