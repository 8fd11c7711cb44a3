"""The open connections of one kind of listener, and the cap on their number."""

import asyncio
import heapq
import logging
import math
import os
import resource
import socket
import ssl
import struct
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from aiohttp import web

from qdaemon.api.call import SMALL_BODY
from qdaemon.api.caller import Caller
from qdaemon.api.http.tls import Encryption

# A connection is `fresh` until its first request, and `last` while it waits for the stop's report.
# While `receiving` a body or `sending` an answer, it is we who wait for the client.
Phase = Literal["fresh", "receiving", "busy", "sending", "idle", "last"]

STALLED_AFTER = 2.0
_SPARE_AFTER: dict[Phase, float] = {  # When a connection may be closed to make room for another.
    "fresh": 0.1,
    "idle": 0.1,
    "receiving": STALLED_AFTER,
    "sending": STALLED_AFTER,
    "busy": math.inf,
    "last": math.inf,
}
_ROUND_TRIPS = 1.0  # What a client far away gets for its handshake and its first request.
_TURNS_TO_NOTICE = 4  # Of the loop, from a request's arrival to its handler's start.
_CREDENTIALS = struct.Struct("iII")


class Caps(NamedTuple):
    socket: int
    metrics_port: int
    network: int
    waiters: int

    @classmethod
    def of_this_process(cls) -> "Caps":
        """At least a quarter of the descriptors are left to jobs and the journal."""
        descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        on_socket, eighth = min(descriptors // 2, 10_000), descriptors // 8
        return cls(on_socket, min(eighth, 256), min(eighth, 1024), on_socket * 3 // 4)


class Connection:
    __slots__ = ("abandon", "caller", "encrypted", "phase", "retired", "spare_at", "transport")

    def __init__(self, transport: asyncio.Transport, caller: Caller) -> None:
        self.transport = transport
        self.encrypted: asyncio.Transport | None = None  # On top of that, after a TLS handshake.
        self.caller = caller
        self.retired = False  # Then its next answer is its last.
        self.abandon: asyncio.Task[Any] | None = None  # To cancel if the client hangs up.
        self.phase: Phase = "fresh"
        self.enter("fresh")

    def enter(self, phase: Phase) -> None:
        self.spare_at = time.monotonic() + _SPARE_AFTER[phase]
        if self.phase != "last" or phase == "idle":
            self.phase = phase

    def retire(self) -> None:
        self.retired = True
        if self.phase == "idle":
            self.close()

    def close(self) -> None:
        """It sends what is buffered first."""
        if self.encrypted and not self.encrypted.is_closing():
            self.encrypted.close()  # This alone would wait for an idle client to say goodbye too.
        if not (self.encrypted and self.transport.get_write_buffer_size()):
            self.transport.close()


Handler = Callable[[web.BaseRequest, Connection, bool], Awaitable[web.StreamResponse]]
First = Callable[["Connections"], asyncio.Protocol]


class Connections(web.Server):
    """`handler` is told whether so many requests are in flight that it should turn this away.

    Over TCP, a connection starts as that of `stranger`. On the socket, the kernel names the user.
    `first` makes a protocol that has each connection before aiohttp does.
    """

    def __init__(
        self,
        handler: Handler,
        most: int,
        stranger: Caller | None = None,
        first: First | None = None,
    ) -> None:
        quiet = logging.Logger("aiohttp")  # A client's bad syntax is answered, not logged.
        quiet.addHandler(logging.NullHandler())
        super().__init__(
            self._serve,
            access_log=None,
            logger=quiet,
            read_bufsize=SMALL_BODY,
            auto_decompress=False,  # It would inflate a body before any limit could see its size.
        )
        self.open: dict[Any, Connection] = {}
        self.arriving: set[asyncio.Task[None]] = set()
        self.in_flight = 0
        self._handler = handler
        self._stranger = stranger
        self._first = first
        self._most = most
        self._most_in_flight = most * 7 // 8  # The rest are for probes and operators.

    @property
    def full(self) -> bool:
        return len(self.open) + len(self.arriving) >= self._most

    @property
    def crowded(self) -> bool:
        return self.in_flight >= self._most_in_flight

    def take(self, accepted: socket.socket, tls: ssl.SSLContext | None) -> None:
        def protocol() -> asyncio.BaseProtocol:
            if tls:
                return Encryption(self(), tls, self.opened, self.closed)
            return self._first(self) if self._first else self()

        async def set_up() -> None:
            with suppress(OSError):
                await asyncio.get_running_loop().connect_accepted_socket(protocol, accepted)

        arrival = asyncio.create_task(set_up())
        self.arriving.add(arrival)
        arrival.add_done_callback(self.arriving.discard)

    async def make_room(self) -> None:
        """Close the connections that have been unused for longest, until we are no longer full."""
        while self.full:
            now = time.monotonic()
            for _ in range(_TURNS_TO_NOTICE):
                await asyncio.sleep(0)
            spare = [each for each in self.open.values() if each.spare_at <= now]
            for connection in heapq.nsmallest(self._most // 16 + 1, spare, lambda c: c.spare_at):
                connection.transport.abort()
            await asyncio.sleep(0.005)

    def connection_made(self, handler: Any, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        connection = self.open.get(handler) or self.opened(handler, transport)
        if transport is not connection.transport:
            connection.encrypted = transport

    def connection_lost(self, handler: Any, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self.closed(handler)

    def opened(self, handler: Any, transport: asyncio.Transport) -> Connection:
        caller = self._stranger or _user_of(transport.get_extra_info("socket"))
        connection = self.open[handler] = Connection(transport, caller)
        if caller.role == "anonymous":
            connection.spare_at += _ROUND_TRIPS
        # For asyncio's own 256 KiB, malloc would map and unmap memory at every request.
        transport.max_size = SMALL_BODY  # type: ignore[attr-defined]
        return connection

    def closed(self, handler: Any) -> None:
        if (connection := self.open.pop(handler, None)) and connection.abandon:
            connection.abandon.cancel()

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        if not (connection := self.open.get(request.protocol)):
            return web.Response(status=400)  # The client has already gone.
        if request.method == "GET":  # It changes nothing, so it need not be seen through.
            connection.abandon = asyncio.current_task()
        if crowded := self.crowded:
            close_stalled(self.open.values())
        self.in_flight += 1
        try:
            return await self._handler(request, connection, crowded)
        finally:
            self.in_flight -= 1
            connection.abandon = None
            connection.enter("idle")


def close_stalled(connections: Iterable[Connection]) -> None:
    """Those whose clients have stopped in the middle of a request, or of an answer."""
    now = time.monotonic()
    for connection in connections:
        if connection.spare_at <= now and connection.phase in ("receiving", "sending"):
            connection.transport.abort()


def _user_of(connection: socket.socket) -> Caller:
    """Who is at the other end, as the kernel saw them connect."""
    raw = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    pid, uid, _ = _CREDENTIALS.unpack(raw)
    return Caller(uid, "admin" if uid in (0, os.geteuid()) else "submitter", pid)
