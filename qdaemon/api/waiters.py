"""Requests that are waiting for a job to end. Owned by the HTTP thread, but for `tell`."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from qdaemon.api.backend import Wait
from qdaemon.model.errors import Refused
from qdaemon.model.job import Outcome

# We are told only of runs in this process. One look for all waiters finds the jobs that were
# cancelled, that expired or lost a parent, and that ran elsewhere.
_LOOK_EVERY = 0.25
_JOBS_IN_A_LOOK = 1000


class Waiters:
    def __init__(self, over: Callable[[list[int]], Awaitable[set[int]]], most: int) -> None:
        self._over = over
        self._most = most
        self._count = 0
        self._dismissed = False
        self._events: dict[int, set[asyncio.Event]] = defaultdict(set)
        self._looking: asyncio.Task[None] | None = None

    def __bool__(self) -> bool:
        """Any thread may ask."""
        return bool(self._events)

    @contextmanager
    def watching(self, job: int) -> Iterator[Wait]:
        self._loop = asyncio.get_running_loop()
        ended = asyncio.Event()
        self._events[job].add(ended)
        try:
            yield partial(self._wait, ended)
        finally:
            self._events[job].remove(ended)
            if not self._events[job]:
                del self._events[job]

    def tell(self, outcomes: list[Outcome]) -> None:
        """Called on the dispatcher."""
        if watched := self._events:
            ended = [o.claim.id for o in outcomes if o.claim.id in watched and o.state != "queued"]
            if ended:
                self._loop.call_soon_threadsafe(self._wake, ended)

    def dismiss(self) -> None:
        """The server is closing: each is answered with the job as it stands."""
        self._dismissed = True
        self._wake(self._events)

    async def _wait(self, ended: asyncio.Event, seconds: float) -> bool:
        if not (self._dismissed or ended.is_set()):
            if self._count >= self._most:
                raise Refused("busy", f"{self._most:,} requests are already waiting for jobs")
            if not self._looking or self._looking.done():
                self._looking = asyncio.create_task(self._keep_looking())
            self._count += 1
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await ended.wait()
            finally:
                self._count -= 1
        ended.clear()
        return not self._dismissed

    async def _keep_looking(self) -> None:
        while self._events:
            await asyncio.sleep(_LOOK_EVERY)
            jobs = list(self._events)
            for start in range(0, len(jobs), _JOBS_IN_A_LOOK):
                step = jobs[start : start + _JOBS_IN_A_LOOK]
                try:
                    self._wake(await self._over(step))
                except Exception:
                    self._wake(step)  # Each reads its own job, and answers with what goes wrong.

    def _wake(self, jobs: Iterable[int]) -> None:
        for job in jobs:
            for event in self._events.get(job, ()):
                event.set()
