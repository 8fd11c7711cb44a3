"""A worker: a thread that takes one queue's claims, and starts each with the runner it needs."""

from collections.abc import Iterator
from typing import Protocol

from qdaemon.engine.catalog import Catalog
from qdaemon.engine.run import Run
from qdaemon.engine.runners.choice import runner_for
from qdaemon.engine.runners.runner import Origin, Runner
from qdaemon.engine.shortage import Shortage, Shortages
from qdaemon.model.job import Claim, Ending, Problem
from qdaemon.runtime.endings import format_traceback
from qdaemon.runtime.logs import about
from qdaemon.system.log import own_logger

log = own_logger(__name__)

_MOST_FALSE_STARTS = 3


class Employer(Protocol):
    """What a worker needs of the pool."""

    catalog: Catalog
    origin: Origin
    shortages: Shortages

    def is_wanted(self, claim: Claim) -> bool: ...

    def begin(self, claim: Claim) -> Run | None:
        """None if the job may not start after all. The claim has then gone back."""

    def give_back(self, claim: Claim) -> None: ...


class Worker:
    def __init__(self, pool: Employer, claims: Iterator[Claim]) -> None:
        self._pool = pool
        self._claims = claims
        self._runners: dict[type[Runner], Runner] = {}
        self._kind: type[Runner] | None = None
        self._chosen_on: tuple[Catalog, str, int] | None = None
        self._claim: Claim | None = None  # These two are what it would drop, were it to die now.
        self._run: Run | None = None
        self._false_starts = 0

    def work(self) -> None:
        """Returns when it is sent home. Raises only if it can no longer start any job."""
        while True:
            try:
                self._take_claims()
                break
            except BaseException as error:
                self._start_afresh(error)
        self._close_runners()

    def obstacles(self) -> Iterator[str]:
        """For any thread."""
        return filter(None, (runner.obstacle() for runner in self._runners.copy().values()))

    def give_back_unwanted(self) -> None:
        """For any thread. Only a worker that keeps claims waiting has any."""

    def _take_claims(self) -> None:
        # An exception that a task has set for this thread cannot land between these two lines.
        for claim in self._claims:
            self._claim = claim
            if run := self._pool.begin(claim):
                self._run, self._false_starts = run, 0
                self._start(run)
            self._claim = self._run = None

    def _start(self, run: Run) -> None:
        # To choose costs a tenth of a short job, and most are like the one before.
        claim = run.claim
        if (grounds := (run.catalog, claim.task, claim.crashes)) != self._chosen_on:
            self._kind, self._chosen_on = runner_for(claim, run.catalog), grounds
        if (kind := self._kind) is None:
            return run.end(Ending("returned"))
        try:
            if kind not in self._runners:
                self._runners[kind] = kind(self._pool.origin)
            self._runners[kind].start(run)
        except Shortage as shortage:
            self._pool.shortages.meet(run.queue, shortage)
            run.end(Ending("returned"))

    def _start_afresh(self, error: BaseException) -> None:
        """Replace all but the thread itself, since there may be no other to be had."""
        claim, run, self._claim, self._run = self._claim, self._run, None, None
        self._false_starts += run is None
        if self._false_starts >= _MOST_FALSE_STARTS:
            raise error
        traceback = format_traceback(error)
        log.error("a worker has died, and is replaced", extra=about(claim, detail=traceback))
        self._close_runners()  # First, so that no process of this run is left beside the next.
        if run:
            run.end(Ending("crashed", problem=Problem("crashed", "its worker died", traceback)))
        elif claim:
            self._pool.give_back(claim)

    def _close_runners(self) -> None:
        while self._runners:
            try:
                self._runners.popitem()[1].close()
            except BaseException:
                log.exception("a worker hook failed on the way out")
