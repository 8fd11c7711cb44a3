"""For the jobs of an async queue that need a thread: plain functions, commands and suspects.

The queue's one worker must never wait for a job, so it passes these to workers that come and go.
"""

import threading
from collections import deque
from collections.abc import Iterator

from qdaemon.engine.isolation import MOST_ON_THREADS, MOST_SUSPECTS
from qdaemon.engine.runners.choice import runner_for
from qdaemon.engine.runners.process import ProcessRunner
from qdaemon.engine.shortage import Shortage
from qdaemon.engine.worker import Employer, Worker
from qdaemon.model.job import Claim
from qdaemon.system import threads

_LEAVE_AFTER = 10.0  # Seconds without a job.


class Sideline:
    """Claims that wait, and up to `most` workers. A job begins only when one of them takes it."""

    def __init__(self, pool: Employer, name: str, most: int) -> None:
        self._pool = pool
        self._name = name
        self._most = most
        self._changed = threading.Condition()
        self._waiting: deque[Claim] = deque()
        self._threads: list[threading.Thread] = []
        self._workers = self._idle = 0
        self._closed = False

    def add(self, claim: Claim) -> None:
        with self._changed:
            if not self._pool.is_wanted(claim):
                self._pool.give_back(claim)
                return
            if len(self._waiting) >= self._idle and self._workers < self._most:
                try:
                    self._hire()
                except RuntimeError as error:
                    self._pool.shortages.meet(claim.queue, Shortage(str(error)))
                    self._pool.give_back(claim)
                    return
            self._waiting.append(claim)
            self._changed.notify()

    def give_back_unwanted(self) -> None:
        with self._changed:
            claims, self._waiting = self._waiting, deque()
            for claim in claims:
                if self._pool.is_wanted(claim):
                    self._waiting.append(claim)
                else:
                    self._pool.give_back(claim)

    def close(self) -> None:
        """Give back the claims that wait, and send each worker home after its job."""
        with self._changed:
            self._closed = True
            while self._waiting:
                self._pool.give_back(self._waiting.popleft())
            self._changed.notify_all()

    def join(self) -> None:
        for thread in self._threads:
            thread.join()

    def _hire(self) -> None:
        worker = Worker(self._pool, iter(self._next_claim, None))
        thread = threads.start(f"{self._name}-{self._workers + 1}", worker.work, may_return=True)
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        self._workers += 1

    def _next_claim(self) -> Claim | None:
        with self._changed:
            self._idle += 1
            self._changed.wait_for(lambda: self._waiting or self._closed, _LEAVE_AFTER)
            self._idle -= 1
            if self._waiting:
                return self._waiting.popleft()
            self._workers -= 1
            return None


class WorkerWithSidelines(Worker):
    """The worker of a queue whose runner has many slots."""

    def __init__(self, pool: Employer, claims: Iterator[Claim], name: str) -> None:
        super().__init__(pool, iter(self._next_claim, None))
        self._all_claims = claims
        self._for_threads = Sideline(pool, f"{name}-thread", MOST_ON_THREADS)
        self._for_suspects = Sideline(pool, f"{name}-suspect", MOST_SUSPECTS)

    def work(self) -> None:
        super().work()
        self._for_threads.join()
        self._for_suspects.join()

    def give_back_unwanted(self) -> None:
        self._for_threads.give_back_unwanted()
        self._for_suspects.give_back_unwanted()

    def _next_claim(self) -> Claim | None:
        for claim in self._all_claims:
            kind = runner_for(claim, self._pool.catalog)
            if kind is None or kind.slots > 1:
                return claim
            (self._for_suspects if kind is ProcessRunner else self._for_threads).add(claim)
        self._for_threads.close()
        self._for_suspects.close()
        return None
