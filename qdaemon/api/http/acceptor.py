"""Accepts connections, each kind under a cap of its own, and lets go without losing a request.

It accepts by hand, because asyncio's server drops connections that it has accepted but not yet set
up when it is closed. For one event loop.
"""

import asyncio
import socket
import ssl
from collections.abc import Callable, Collection, Coroutine
from typing import Any, NamedTuple

from qdaemon.api.caller import MONITOR, NOBODY
from qdaemon.api.http.connections import Caps, Connection, Connections, First, Handler, Phase
from qdaemon.system import descriptors
from qdaemon.system.log import own_logger

log = own_logger(__name__)


class Network(NamedTuple):
    """The listener that serves the API over TCP."""

    listener: socket.socket
    tls: ssl.SSLContext | None

    @property
    def url(self) -> str:
        host, port = self.listener.getsockname()[:2]
        return f"http{'s' if self.tls else ''}://{f'[{host}]' if ':' in host else host}:{port}"


class Acceptor:
    def __init__(
        self, local: Handler, network: Handler, caps: Caps, shortcut: First | None = None
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._on_socket = Connections(local, caps.socket, first=shortcut)
        self._on_metrics_port = Connections(local, caps.metrics_port, MONITOR)
        self._on_network = Connections(network, caps.network, NOBODY)
        self._kinds = (self._on_socket, self._on_metrics_port, self._on_network)
        self._listeners: list[socket.socket] = []
        self._network: Network | None = None
        self._pauses: set[asyncio.Task[None]] = set()

    @property
    def open(self) -> list[Connection]:
        return [connection for kind in self._kinds for connection in kind.open.values()]

    def listen_on(self, listeners: list[socket.socket], network: Network | None) -> None:
        """Accept from these and no others. Any over TCP but `network` serves only metrics."""
        old, self._network = self._network, network
        if old and not (
            network and network.listener is old.listener and bool(network.tls) == bool(old.tls)
        ):
            for connection in self._on_network.open.values():
                connection.retire()  # It came in by a way that the settings have closed.
        self._accept_from(listeners)

    async def close(self, patience: float, kept: Collection[Phase] = ()) -> None:
        """Stop accepting, and close each connection once it is answered, unless it is `kept`.

        One that has just been accepted gets `patience` seconds to send its request.
        """
        self._accept_from([])
        fresh_until = self._loop.time() + patience

        def close_what_is_done() -> bool:
            done = ("idle", "fresh") if self._loop.time() >= fresh_until else ("idle",)
            connections = self.open
            for connection in connections:
                if connection.phase in done:
                    connection.close()
            arriving = any(kind.arriving for kind in self._kinds)
            return not arriving and all(each.phase in kept for each in connections)

        await until(close_what_is_done)

    def _accept_from(self, listeners: list[socket.socket]) -> None:
        for listener in self._listeners:
            self._loop.remove_reader(listener)
        self._listeners = listeners
        for listener in listeners:
            listener.setblocking(False)
            self._watch(listener)

    def _watch(self, listener: socket.socket) -> None:
        if listener in self._listeners:
            self._loop.add_reader(listener, self._accept, listener)

    def _accept(self, listener: socket.socket) -> None:
        tls = None
        if listener.family == socket.AF_UNIX:
            connections = self._on_socket
        elif self._network and listener is self._network.listener:
            connections, tls = self._on_network, self._network.tls
        else:
            connections = self._on_metrics_port
        if connections.full:
            self._pause(listener, connections.make_room())
            return
        try:
            accepted = descriptors.set_aside(listener.accept()[0].detach())
            connections.take(socket.socket(listener.family, socket.SOCK_STREAM, 0, accepted), tls)
        except (BlockingIOError, ConnectionAbortedError):
            pass
        except OSError as error:  # Out of descriptors.
            log.error("cannot accept a connection: %s", error.strerror)
            self._pause(listener, asyncio.sleep(1))

    def _pause(self, listener: socket.socket, during: Coroutine[Any, Any, None]) -> None:
        """Clients wait in the listener's backlog meanwhile."""
        self._loop.remove_reader(listener)
        self._pauses.add(pause := self._loop.create_task(during))
        pause.add_done_callback(self._pauses.discard)
        pause.add_done_callback(lambda _: self._watch(listener))


async def until(condition: Callable[[], bool]) -> None:
    pause = 0.0  # One turn of the loop is often enough.
    while not condition():
        await asyncio.sleep(pause)
        pause = min(pause * 2 or 0.0005, 0.05)
