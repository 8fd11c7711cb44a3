"""A bounded queue of work for one thread. Work that blocks costs later work, and nothing else."""

import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from qdaemon.system import threads

Work = Callable[[], object]

_PATIENCE = 1.0  # Seconds that a job waits for room, before the thread counts as stalled.


class Conveyor:
    def __init__(
        self,
        name: str,
        size: int,
        on_dropped: Callable[[int], object],
        on_idle: Work,
        *,
        urgent: bool = False,
    ) -> None:
        """Its thread calls `on_idle` whenever it has caught up."""
        self._size = size
        self._on_dropped = on_dropped
        self._on_idle = on_idle
        self._queue: SimpleQueue[Work] = SimpleQueue()
        self._undone: deque[None] = deque()  # A count that any thread can change.
        self._dropped = 0
        self._stalled = False
        self._pid = os.getpid()
        threads.start(name, self._work_forever, urgent=urgent)

    def offer(self, work: Work, *, may_wait: bool = False) -> None:
        """Those who may wait get only half the room, so they cannot crowd out those who may not."""
        room = self._size // 2 if may_wait else self._size
        if self._queue.qsize() >= room and os.getpid() == self._pid:
            self._stalled = self._stalled or not may_wait or not self.wait(_PATIENCE)
            if self._stalled:
                self._dropped += 1
                return
        self.put(work)

    def put(self, work: Work) -> None:
        """For what must not be lost."""
        if os.getpid() == self._pid:
            self._undone.append(None)
            self._queue.put(work)
        else:  # A fork has no thread.
            with suppress(Exception):
                work()
                self._on_idle()

    def wait(self, timeout: float) -> bool:
        """Return whether all that came before has been done."""
        if not self._undone:
            return True
        done = threading.Event()
        self.put(self._on_idle)
        self.put(done.set)
        return done.wait(timeout)

    def _work_forever(self) -> None:
        while True:
            with suppress(Exception):  # There is nowhere left to report it.
                self._queue.get()()
            if self._queue.empty():
                with suppress(Exception):
                    self._on_idle()
                self._stalled = False
                if self._dropped:
                    dropped, self._dropped = self._dropped, 0
                    self._on_dropped(dropped)
            self._undone.pop()
