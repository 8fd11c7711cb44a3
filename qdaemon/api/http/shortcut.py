"""Serves a client's run of single submissions without aiohttp, which would cost more than the sync.

It knows one request, byte for byte as `Client` writes it, and one answer, 201. At anything else it
passes the connection to aiohttp for good, along with the request. That may have been stored by
then, and its idempotency key makes it safe to take again.
"""

import asyncio
import re
from collections.abc import Callable
from typing import Any

from qdaemon.api import submit
from qdaemon.api.caller import Caller
from qdaemon.api.http.connections import Connection, Connections
from qdaemon.api.http.responses import created
from qdaemon.api.live import LiveBackend
from qdaemon.journal import Receipt

_HEAD = re.compile(
    rb"POST /v1/jobs HTTP/1\.1\r\nHost: qdaemon\r\n"
    rb"Idempotency-Key: ([!-~]{1,255})\r\nContent-Length: ([0-9]{1,5})\r\n\r\n"
)


class Shortcut(asyncio.Protocol):
    """For one connection to the socket. `is_closing` says whether the server is."""

    def __init__(
        self, backend: LiveBackend, is_closing: Callable[[], bool], connections: Connections
    ) -> None:
        self._backend = backend
        self._is_closing = is_closing
        self._connections = connections
        self._ordinary = connections()
        self._request = b""  # The one that is being stored,
        self._given: Any = None  # with its job,
        self._later = b""  # and what has come since.

    def connection_made(self, transport: Any) -> None:
        self._connection: Connection = self._connections.opened(self._ordinary, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.closed(self._ordinary)

    def data_received(self, data: bytes) -> None:
        connection = self._connection
        if self._request:
            self._later += data
            connection.transport.pause_reading()
        elif self._connections.crowded or not self._take(data, connection.caller):
            self._pass_on(data)
        else:
            self._request = data
            self._connections.in_flight += 1
            connection.enter("busy")

    # As a future, for the group commit

    def set_result(self, receipt: Receipt) -> None:
        connection, transport = self._connection, self._connection.transport
        request, given = self._finish()
        if transport.is_closing():
            return None
        if receipt.duplicates or self._later or self._is_closing():
            return self._pass_on(request)
        transport.write(created(submit.accepted(given, self._backend.catalog, receipt).body))
        connection.enter("idle")
        if transport.get_write_buffer_size():  # It does not read its answers.
            self._pass_on(b"")
        return None

    def set_exception(self, error: BaseException) -> None:
        request, _ = self._finish()
        if not self._connection.transport.is_closing():
            self._pass_on(request)

    def cancelled(self) -> bool:
        return False

    def _take(self, data: bytes, caller: Caller) -> bool:
        if not (head := _HEAD.match(data)) or len(body := data[head.end() :]) != int(head[2]):
            return False
        if self._backend.daemon.refuses_submissions():
            return False
        try:
            self._given, submission = submit.read_one(
                body, head[1].decode(), self._backend.catalog, caller
            )
        except Exception:  # The route will meet it again, and say what it is.
            return False
        self._backend.group_commit.add(submission, self)
        return True

    def _finish(self) -> tuple[bytes, Any]:
        self._connections.in_flight -= 1
        taken, self._request, self._given = (self._request, self._given), b"", None
        return taken

    def _pass_on(self, request: bytes) -> None:
        transport = self._connection.transport
        transport.set_protocol(self._ordinary)
        transport.resume_reading()
        self._ordinary.connection_made(transport)
        if unread := request + self._later:
            self._ordinary.data_received(unread)
