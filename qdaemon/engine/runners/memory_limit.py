"""Kills a run that holds more than its `memory_limit`.

One thread looks at all such runs. It starts with the first, and sleeps while there is none.
"""

import functools
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from qdaemon.engine.run import Run
from qdaemon.engine.shortage import raise_if_shortage
from qdaemon.model.job import Ending, Problem
from qdaemon.model.text import amount
from qdaemon.system import threads
from qdaemon.system.children import Child

_LOOK_EVERY = 0.1  # Seconds, or more if that would be over a tenth of a core.
_SECOND_LOOK_AFTER = 0.01

_starting = threading.Lock()


class MemoryLimit:
    def __init__(self, run: Run) -> None:
        """Raises Shortage, so make it before the job's process."""
        self.bytes = run.claim.options.memory_limit
        self._run = run
        self._held = 0
        self._killed = False
        if self.bytes:
            with _starting:
                self._watch = _the_watch()

    @contextmanager
    def on(self, child: Child, *, besides: int = 0) -> Iterator[None]:
        """Enforce it within the block. So many bytes of the child's are not this run's."""
        if not self.bytes:
            yield
            return
        self._child, self._besides = child, besides
        self._watch.add(self)
        try:
            yield
        finally:
            self._watch.remove(self)

    def explain(self, ending: Ending) -> Ending:
        """If the limit is why the run was cut short, say so."""
        if not (self.bytes and self._killed and ending.kind == "interrupted"):
            return ending
        message = f"it held {amount(self._held)}, past its memory_limit of {amount(self.bytes)}"
        return Ending("failed", problem=Problem("memory", message))

    def is_passed(self) -> bool:
        assert self.bytes
        self._held = self._child.memory(self.bytes + self._besides) - self._besides
        return self._held > self.bytes

    def kill(self) -> None:
        self._killed = True
        self._run.send(signal.SIGKILL)  # With a grace, it would go on growing.


class _Watch:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._limits: set[MemoryLimit] = set()
        threads.start("memory", self._look_forever, urgent=True)

    def add(self, limit: MemoryLimit) -> None:
        with self._changed:
            self._limits.add(limit)
            self._changed.notify()

    def remove(self, limit: MemoryLimit) -> None:
        """Once this returns, the run is either killed or safe."""
        with self._changed:
            self._limits.discard(limit)

    def _look_forever(self) -> None:
        spent = 0.0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._limits)
            time.sleep(max(_LOOK_EVERY, 10 * spent))
            began = time.thread_time()
            self._look()
            spent = time.thread_time() - began

    def _look(self) -> None:
        passed = [limit for limit in self._limits.copy() if limit.is_passed()]
        if passed:  # A process that forks or ends while we add up may be counted twice.
            time.sleep(_SECOND_LOOK_AFTER)
        for limit in filter(MemoryLimit.is_passed, passed):
            with self._changed:
                if limit in self._limits:
                    self._limits.remove(limit)
                    limit.kill()


@functools.cache
def _the_watch() -> _Watch:
    try:
        return _Watch()
    except RuntimeError as error:
        raise_if_shortage(error)
        raise
