"""The HTTP thread. All state belongs to it; the public methods may be called from any thread."""

import asyncio
import socket
from collections.abc import Coroutine
from concurrent.futures import Future
from functools import partial
from typing import Any

from qdaemon.api.daemon import Daemon
from qdaemon.api.http.acceptor import Acceptor, Network, until
from qdaemon.api.http.connections import Caps, Phase
from qdaemon.api.http.exchange import Exchanges
from qdaemon.api.http.network import NetworkExchanges
from qdaemon.api.http.page import LoadPage
from qdaemon.api.http.shortcut import Shortcut
from qdaemon.api.live import LiveBackend
from qdaemon.system import threads


class Server:
    def __init__(self, daemon: Daemon, load_page: LoadPage) -> None:
        self.turns = 0
        caps = Caps.of_this_process()
        self._backend = LiveBackend(daemon, caps.waiters)
        # Each has its own room for bodies and answers, so the network cannot use up the socket's.
        self._local = Exchanges(self._backend)
        self._network = NetworkExchanges(self._backend, load_page)
        self._loop = asyncio.new_event_loop()
        threads.start("http", self._loop.run_forever, urgent=True)
        self._in_loop(self._prepare(caps)).result()

    def listen_on(self, listeners: list[socket.socket], network: Network | None) -> Future[None]:
        """Accept from these and no others. Any over TCP but `network` serves only metrics."""
        return self._in_loop(self._listen_on(listeners, network))

    @property
    def has_waiters(self) -> bool:
        return bool(self._backend.waiters)

    def wake(self) -> None:
        self._loop.call_soon_threadsafe(self._count_turn)

    def close(self, patience: float, *, keep_last: bool = True) -> Future[None]:
        """Stop accepting, answer what is in flight, and close every connection but the `last`.

        One that has just been accepted gets `patience` seconds to send its request.
        """
        return self._in_loop(self._close(patience, {"last"} if keep_last else set()))

    def batches_stored(self) -> Future[None]:
        """Done when the large batches that are being stored now have been."""
        batches = self._backend.group_commit.batches.copy()
        return self._in_loop(until(lambda: all(batch.done() for batch in batches)))

    def all_answered(self) -> Future[None]:
        return self._in_loop(until(lambda: all(c.phase != "last" for c in self._acceptor.open)))

    def _in_loop(self, work: Coroutine[Any, Any, None]) -> Future[None]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def _count_turn(self) -> None:
        self.turns += 1

    async def _prepare(self, caps: Caps) -> None:
        shortcut = partial(Shortcut, self._backend, lambda: self._local.closing)
        self._acceptor = Acceptor(self._local.handle, self._network.handle, caps, shortcut)

    async def _listen_on(self, listeners: list[socket.socket], network: Network | None) -> None:
        self._acceptor.listen_on(listeners, network)

    async def _close(self, patience: float, kept: set[Phase]) -> None:
        self._local.closing = self._network.closing = True
        self._backend.waiters.dismiss()
        await self._acceptor.close(patience, kept)
