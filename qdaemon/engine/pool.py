"""The pool: every queue's slots and workers, and the jobs that are running.

The main thread opens, closes, resizes and drains it. The dispatcher fills its slots and collects
the outcomes. They share only flags, queues, and containers that are copied before they are read.
"""

import functools
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import groupby
from operator import attrgetter

from qdaemon.engine.alarms import Alarms
from qdaemon.engine.catalog import Catalog
from qdaemon.engine.completions import Completions
from qdaemon.engine.run import Run
from qdaemon.engine.runners.choice import runner_of
from qdaemon.engine.runners.runner import Origin
from qdaemon.engine.shortage import Shortages
from qdaemon.engine.sideline import WorkerWithSidelines
from qdaemon.engine.slots import Crew, Slots, Vacancies
from qdaemon.engine.stats import QueueStats
from qdaemon.engine.worker import Worker
from qdaemon.journal import SharedState, Vacancy
from qdaemon.model.errors import Misconfigured
from qdaemon.model.job import Claim, Outcome
from qdaemon.model.retry_policy import give_back
from qdaemon.runtime.state import Recorder
from qdaemon.system import threads

_STUCK_AFTER = 60.0  # Seconds past its timeout or cancel.


class Pool:
    def __init__(
        self,
        catalog: Catalog,
        recorder: Recorder,
        wake: Callable[[], None],
        on_drained: Callable[[], None],
    ) -> None:
        """`wake` wakes the dispatcher, and `on_drained` is called when a worker has gone home."""
        self.open = False
        self.fenced = False  # The node's lease is in doubt.
        self.draining = False
        self.held: dict[int, Claim] = {}
        self.stats: dict[str, QueueStats] = defaultdict(QueueStats)
        self.finished_in_drain: list[Outcome] = []
        self.wake = wake
        self.alarms = Alarms()
        self.origin = Origin.note()
        self.shortages = Shortages(self.alarms, wake)

        self._recorder = recorder
        self._on_drained = on_drained
        self._completions = Completions(self.alarms, wake)
        self._slots: dict[str, Slots] = {}
        self._busy: set[Slots] = set()  # Those that hold a claim, so that idle queues cost nothing.
        self._vacancies = Vacancies()
        self._paused: set[str] = set()
        self._workers: set[Worker] = set()
        self._runs: dict[Claim, Run] = {}
        self.configure(catalog)

    def may_start(self, queue: str) -> bool:
        """Whether this queue's jobs may be claimed, kept waiting for a worker, or started."""
        return self.open and not (
            self.fenced or queue in self._paused or queue in self.shortages.held_back
        )

    def obstacle(self) -> str | None:
        """Why due jobs will not start, when nobody has asked for that."""
        if self.fenced:
            return "the lease is not renewed"
        runs, long_ago = self._runs.copy().values(), time.monotonic() - _STUCK_AFTER
        for queue in self.shortages.lasting():
            if not any(run.child for run in runs if run.queue == queue):
                return f"the queue {queue} is short of descriptors, processes or memory"
        stuck = Counter(run.queue for run in runs if run.overdue_since <= long_ago)
        for queue, jobs in stuck.items():
            if jobs >= self._slots[queue].size > 0:
                return f"the queue {queue} is full of jobs that ignore a timeout or cancel"
        return next((each for worker in self._workers.copy() for each in worker.obstacles()), None)

    def configure(self, catalog: Catalog) -> None:
        """Take new settings. A worker that is no longer wanted finishes its job first."""
        wanted = dict.fromkeys(self._slots, (0, 1)) | {
            name: (queue.workers, runner_of(queue.isolation).slots)
            for name, queue in catalog.queues.items()
        }
        self._slots = {name: Slots(name) for name in wanted} | self._slots
        self.catalog = catalog
        # Growing may fail, so it comes first: undoing it then needs no new thread.
        for name, slots in self._slots.items():
            self._grow(slots, *wanted[name])
        for name, slots in self._slots.items():
            self._shrink(slots, *wanted[name])
        self._slots = dict(self._slots)  # A new object, by which the vacancies know of the sizes.

    def drain(self) -> None:
        """Start nothing more, tell running jobs, and send each worker home after its job."""
        self.open = False
        self.draining = True
        for run in self.running():
            run.stop("shutdown")
        for slots in self._slots.values():
            self._shrink(slots, 0)

    @property
    def drained(self) -> bool:
        return not self._workers

    def running(self) -> list[Run]:
        return sorted(self._runs.copy().values(), key=attrgetter("claim.id"))

    def has_children(self) -> bool:
        return any(run.child for run in self._runs.copy().values())

    def signal_children(self, number: int) -> None:
        for run in self.running():
            run.send(number)

    # For the dispatcher

    def vacancies(self, shared: SharedState) -> list[Vacancy]:
        """The queues that have room for more jobs."""
        self._paused = shared.paused
        rooms = self._vacancies.among(self._slots, shared)
        return [room for room in rooms if self.may_start(room.queue)]

    def hand_out(self, claims: list[Claim]) -> None:
        self.held |= {claim.id: claim for claim in claims}
        for queue, its_claims in groupby(claims, attrgetter("queue")):
            slots = self._slots[queue]
            slots.hand_out(list(its_claims))
            self._busy.add(slots)
            self._vacancies.update(slots)

    def collect(self, *, may_start: bool) -> list[Outcome]:
        """One bounded step of the runs that have ended and the claims that are to go back.

        Their slots are free. If more are left, the dispatcher is woken to collect again.
        """
        for slots in self._busy:
            keep = may_start and self.may_start(slots.name)
            for claim in slots.withdraw_if_stale() if keep else slots.withdraw():
                self.give_back(claim)
        if self._holds_halted_claims():
            self._give_back_unwanted()
        outcomes = self._completions.take()
        by_queue = defaultdict(list)
        for outcome in outcomes:
            self.held.pop(outcome.claim.id, None)
            by_queue[outcome.claim.queue].append(outcome)
        for queue, its_outcomes in by_queue.items():
            self._release(self._slots[queue], its_outcomes)
        return outcomes

    @property
    def has_outcomes(self) -> bool:
        """Whether `collect` has more to return."""
        return bool(self._completions)

    def follow(self, shared: SharedState) -> None:
        """Act on pauses and cancels."""
        self._paused, any_waits = shared.paused, False
        for claim in filter(None, map(self.held.get, shared.cancelled)):
            if not claim.cancelled:
                claim.cancelled = True  # A worker that has yet to start it sees this.
                if run := self._runs.get(claim):
                    run.end_early("cancel")
                else:
                    any_waits = True
        if any_waits or self._holds_halted_claims():
            self._give_back_unwanted()

    @property
    def claimed_ahead(self) -> bool:
        return any(slots.claimed_ahead for slots in self._busy)

    def _holds_halted_claims(self) -> bool:
        return not all(self.may_start(slots.name) for slots in self._busy)

    def _give_back_unwanted(self) -> None:
        """In a sideline they would wait for as long as the jobs ahead of them take."""
        for worker in self._workers.copy():
            worker.give_back_unwanted()

    def _release(self, slots: Slots, outcomes: list[Outcome]) -> None:
        slots.held -= len(outcomes)
        if not slots.held:
            self._busy.discard(slots)
        if runs := [outcome for outcome in outcomes if outcome.ending.kind != "returned"]:
            self.stats[slots.name].add(runs)
            self.shortages.note_progress(slots.name)
            slots.learn(sum(map(attrgetter("duration"), runs)), len(runs))
        self._vacancies.update(slots)

    # For the workers

    def is_wanted(self, claim: Claim) -> bool:
        return not claim.cancelled and self.may_start(claim.queue)

    def begin(self, claim: Claim) -> Run | None:
        run = Run(claim, self._recorder, self.catalog, self.alarms, self._complete)
        self._runs[claim] = run  # First: whoever closes the pool sees this run, or is seen.
        if not self.is_wanted(claim):
            self._complete(run, give_back(claim))
            return None
        if claim.options.timeout:
            run.start_timeout()
        return run

    def give_back(self, claim: Claim) -> None:
        self._completions.add(give_back(claim))

    def _complete(self, run: Run, outcome: Outcome) -> None:
        if self.draining:
            self.finished_in_drain.append(outcome)
        more_to_come = self.open and self._slots[outcome.claim.queue].crew.has_waiting()
        self._completions.add(outcome, more_to_come=more_to_come)
        self._runs.pop(run.claim, None)

    def _grow(self, slots: Slots, size: int, per_worker: int) -> None:
        crew, workers = _crew_for(slots, size, per_worker)
        while crew.workers < workers:
            if crew is slots.single:
                name, worker = f"{slots.name}-{crew.workers + 1}", Worker(self, crew.claims())
            else:
                name, worker = slots.name, WorkerWithSidelines(self, crew.claims(), slots.name)
            self._workers.add(worker)
            try:
                threads.start(name, functools.partial(self._employ, worker), may_return=True)
            except RuntimeError:
                self._workers.remove(worker)
                raise Misconfigured(
                    f"queues.{slots.name}.workers: the system allows no more than {crew.workers} "
                    f"of these {workers} threads; lower it, or raise TasksMax or ulimit -u"
                ) from None
            crew.workers += 1

    def _shrink(self, slots: Slots, size: int, per_worker: int = 1) -> None:
        """Also makes the new size and crew the ones in force."""
        slots.crew, workers = _crew_for(slots, size, per_worker)
        slots.size = size
        for crew in slots.single, slots.multiple:
            while crew.workers > (workers if crew is slots.crew else 0):
                crew.send_one_worker_home()

    def _employ(self, worker: Worker) -> None:
        worker.work()
        self._workers.discard(worker)
        self.wake()
        self._on_drained()


def _crew_for(slots: Slots, size: int, per_worker: int) -> tuple[Crew, int]:
    return slots.single if per_worker == 1 else slots.multiple, math.ceil(size / per_worker)
