"""The `Backend` of a running daemon. For the HTTP thread."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from qdaemon.api.daemon import Daemon, Lifecycle
from qdaemon.api.group_commit import GroupCommit
from qdaemon.api.pace import Pace
from qdaemon.api.waiters import Waiters
from qdaemon.engine.catalog import Catalog
from qdaemon.journal import Journal, Receipt, Submission
from qdaemon.journal.reader import View
from qdaemon.model.errors import Refused

T = TypeVar("T")

# Searches and scrapes may be slow, so they always leave a reader to the lookups by id.
_SEARCHES, _SCRAPES, _READERS = 2, 1, 4


class LiveBackend:
    def __init__(self, daemon: Daemon, most_waiters: int) -> None:
        self.daemon = daemon
        self.waiters = Waiters(lambda jobs: self.read(lambda view: view.over(jobs)), most_waiters)
        self.watching = self.waiters.watching
        pace = Pace()
        self.make_way, self.rest = pace.make_way, pace.rest
        self._searches, self._scrapes = asyncio.Semaphore(_SEARCHES), asyncio.Semaphore(_SCRAPES)
        self._reads = asyncio.Semaphore(4 * _READERS)  # Or answers pile up faster than they go out.
        self.group_commit = GroupCommit(daemon)
        self._readers = ThreadPoolExecutor(_READERS, thread_name_prefix="reader")
        daemon.dispatcher.on_finished = self.waiters.tell

    @property
    def catalog(self) -> Catalog:
        return self.daemon.catalog

    @property
    def state(self) -> Lifecycle:
        return self.daemon.state

    def is_paused(self, queue: str) -> bool:
        return queue in self.daemon.dispatcher.shared.paused

    def store(self, submission: Submission) -> Awaitable[Receipt]:
        if self.daemon.refuses_submissions():
            raise Refused("stopping", "the daemon is stopping, and takes no jobs until it is back")
        return self.group_commit.store(submission)

    def change(self, work: Callable[[Journal], T]) -> Awaitable[T]:
        return asyncio.wrap_future(self.daemon.dispatcher.call_and_refresh(work))

    def read(self, question: Callable[[View], T]) -> Awaitable[T]:
        def ask() -> T:
            with self.daemon.dispatcher.journal.reader.view() as view:
                return question(view)

        return self.off_loop(ask)

    async def search(self, question: Callable[[View], T]) -> T:
        async with self._searches:
            return await self.read(question)

    async def scrape(self) -> bytes:
        async with self._scrapes:
            return await self.off_loop(self.daemon.render_metrics)

    async def off_loop(self, work: Callable[[], T]) -> T:
        async with self._reads:
            return await asyncio.wrap_future(self._readers.submit(work))
