"""The dispatcher: this process's only writer of the journal.

Each turn is one transaction. It records outcomes, applies requests, does chores and claims jobs,
each up to a bound, and leaves the rest for the next turn. The busier it is, the more each commit
carries. All state here belongs to its thread; others use `call` and `wake`, and read attributes.
"""

import math
import os
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from operator import attrgetter
from typing import Any, TypeVar

from qdaemon.engine.catalog import Catalog
from qdaemon.engine.mailbox import Mailbox, Request
from qdaemon.engine.maintenance.activity import Sampler
from qdaemon.engine.maintenance.lingering_runs import LingeringRuns
from qdaemon.engine.maintenance.notices import Notifier
from qdaemon.engine.maintenance.orphaned_output import OutputSweeper
from qdaemon.engine.maintenance.retention import Pruner
from qdaemon.engine.maintenance.schedules import Scheduler
from qdaemon.engine.outage import Outage
from qdaemon.engine.outcome_log import log_recovered_failure
from qdaemon.engine.pool import Pool
from qdaemon.engine.recorder import JournalRecorder
from qdaemon.journal import Journal, SharedState
from qdaemon.model.errors import Contended, JournalUnavailable, Refused
from qdaemon.model.job import Claim, Outcome
from qdaemon.model.retry_policy import give_back
from qdaemon.system import gil, threads
from qdaemon.system.log import own_logger

T = TypeVar("T")
log = own_logger(__name__)

# In seconds.
_SYNC_WITHIN = 0.5
_LONGEST_SLEEP = 5.0  # So that a jump of the wall clock is noticed.
_WHILE_CLAIMED_AHEAD = 0.005
_WHILE_SHARING = 0.05  # Processes on one host learn of each other's writes by looking.
_ROOM_FOR_OTHERS = 0.002  # And they get the write lock only between our turns.
_WHILE_FAILING = 0.25

_FEW_JOBS = 4  # Beside so few, a turn gets the GIL sooner by asking often than by staying in line.

_may_rerun, _wants_sync = attrgetter("options.rerun"), attrgetter("sync")


class Dispatcher:
    def __init__(self, journal: Journal, catalog: Catalog, on_change: Callable[[], None]) -> None:
        """`on_change` is called when a worker has gone home, or an older process has exited."""
        self.journal = journal
        self.handed_over = False  # Set once a successor uses the journal too.
        self.turns = 0
        self.busy_since: float | None = None
        self.shared = SharedState()
        self.lingering_runs = LingeringRuns()
        self.on_finished: Callable[[list[Outcome]], None] = lambda outcomes: None

        self._on_change = on_change
        self._mailbox = Mailbox()
        self.call, self.post, self.wake = self._mailbox.call, self._mailbox.post, self._mailbox.wake
        # Both are kept until they are committed, however long that is.
        self._requests: deque[Request] = deque()
        self._outcomes: list[Outcome] = []
        self._applying: Request | None = None
        self._after_fault = False
        self._claimed_once_only = False  # Then so may the next turn, which is synced just in case.
        self._left_chores = False  # The last turn did some, and more were due.
        self._outage: Outage | None = None
        self._refresh_at = self._advance_at = 0.0
        self._sync_at = math.inf
        self._recorder = JournalRecorder(self._mailbox)
        self._sweeper = OutputSweeper(journal.reader, catalog.settings)
        self.pool = Pool(catalog, self._recorder, self.wake, on_change)
        self._sampler = Sampler(self.pool.stats)
        self._take_settings(catalog)
        self.configure(catalog)

    def start(self) -> None:
        threads.start("dispatcher", self._turn_forever)
        threads.start("output-sweeper", self._sweeper.sweep_forever)

    @property
    def writable(self) -> bool:
        return self._outage is None

    def call_and_refresh(self, work: Callable[[Journal], T], *, insist: bool = False) -> Future[T]:
        """As `call`, for work that a refresh must follow, such as a cancel or a pause."""

        def work_then_refresh(journal: Journal) -> T:
            self._refresh_at = 0.0
            return work(journal)

        return self.call(work_then_refresh, insist=insist)

    def flush(self, *, sync: bool = True) -> Future[None]:
        """Answer once the outcome of every run that has ended is on disk, or only committed."""
        flushed: Future[None] = Future()

        def check(committed: object = None) -> None:
            if committed and not (self._outcomes or self.pool.has_outcomes):
                flushed.set_result(None)
            else:
                self.call(lambda journal: None, insist=True, sync=sync).add_done_callback(check)

        check()
        return flushed

    def configure(self, catalog: Catalog) -> Future[None]:
        def apply(journal: Journal) -> None:
            journal.offer(catalog.options)
            queues = catalog.settings.queues.items()
            journal.set_queue_rates({name: queue.rate for name, queue in queues if queue.rate})
            self._take_settings(catalog)

        return self.call_and_refresh(apply, insist=True)

    def take_turn(self) -> float:
        """Return how long to sleep if nothing comes. Raises only for a bug with no way round."""
        self.busy_since = time.monotonic()
        self._requests += self._mailbox.take()
        # While we are behind, slots that we freed would only fill up again.
        is_behind = bool(self._outcomes) and self.writable
        if not is_behind:
            self._outcomes += self.pool.collect(may_start=self.writable)
        try:
            sleep = _WHILE_SHARING if self._can_stand_aside() else self._transact()
        except Exception as error:
            sleep = self._recover_from(error)
        self.busy_since = None
        self.turns += 1
        return 0.0 if is_behind and self.writable else sleep

    def _turn_forever(self) -> None:
        while True:
            sleep = self.take_turn()
            gil.set_urgent(len(self.pool.held) > _FEW_JOBS or self.pool.draining)
            if sleep <= 0 and self.shared.predecessors:
                time.sleep(_ROOM_FOR_OTHERS)
            self._requests += self._mailbox.take(sleep)

    def _transact(self) -> float:
        journal, now = self.journal, time.monotonic()
        if self._after_fault and self._requests:
            # By themselves, so that a job which one of them stores or retries is there to blame.
            with journal.transaction(sync=True):
                answers = self._apply_requests()
            self._answer(answers)
        sync = any(map(_wants_sync, self._requests))
        sync = sync or now >= self._sync_at or not self.writable or self._claimed_once_only
        with journal.transaction(sync=sync):
            journal.faults.fail_the_blamed()
            sleep = self._recorder.flush(journal, self._outcomes, now=bool(self._requests))
            outcomes = self._record_outcomes()
            answers = self._apply_requests() if self._requests and not self._after_fault else []
            shared = self._refresh() if now >= self._refresh_at else None
            # Whoever asked may have sat through one turn of long chores, and is spared a second.
            is_spared = bool(answers) and self._left_chores
            does_chores = (bool(shared) or now >= self._advance_at) and not is_spared
            if does_chores and journal.advance():
                self._refresh_at = 0.0
            if not self.pool.draining:
                sleep = min(sleep, self._scheduler.fire_due(journal, refreshed=bool(shared)))
                sleep = min(sleep, self._pruner.prune_if_due(journal))
                sleep = min(sleep, self._notifier.submit_due(journal, refreshed=bool(shared)))
            if self.handed_over:
                self.lingering_runs.pass_on(journal, outcomes)
            else:
                sleep = min(sleep, self.lingering_runs.take_over(journal, refreshed=bool(shared)))
            self._sampler.sample_if_due(journal, stopping=self.pool.draining)
            claims = journal.claim(self.pool.vacancies(shared or self.shared))
            due_in = journal.next_due()

        journal.faults.committed(recorded_runs=bool(outcomes))
        self._after_fault = False
        self._advance_at = math.inf if due_in is None else now + due_in
        self._left_chores = does_chores and due_in == 0
        del self._outcomes[: len(outcomes)]
        if shared:
            self._act_on(shared)
        self._answer(answers)
        if outcomes:
            self.on_finished(outcomes)
        self._recorder.committed()
        self._pruner.committed()
        self._sampler.committed()
        self.lingering_runs.committed()
        self._hand_out(claims)
        if self._outage:
            self._outage = None
            log.info("the journal is writable again")
        return min(sleep, self._time_to_next_turn(now))

    def _record_outcomes(self) -> list[Outcome]:
        outcomes = self.journal.one_step_of(self._outcomes) if self._outcomes else []
        if outcomes and self.journal.settle(outcomes):
            self._advance_at = 0.0
        if self._outage:
            ours = self.pool.held.keys() | {outcome.claim.id for outcome in self._outcomes}
            self.journal.give_back_all_but(ours)
        return outcomes

    def _apply_requests(self) -> list[Any]:
        allowance, answers = self.journal.allowance(), []
        for request in self._requests:
            self._applying = request
            try:
                answers.append(request.work(self.journal))
            except Refused as refusal:
                answers.append(refusal)
            if not allowance:
                break
        self._applying = None
        return answers

    def _answer(self, answers: list[Any]) -> None:
        for answer in answers:
            request = self._requests.popleft()
            if isinstance(answer, Refused):
                request.answer.set_exception(answer)
            else:
                request.answer.set_result(answer)

    def _hand_out(self, claims: list[Claim]) -> None:
        self._claimed_once_only = not all(map(_may_rerun, claims))
        # A job that may start only once must be known to have started, and every job keep its id.
        db = self.journal.db
        if (self._claimed_once_only and db.unsynced()) or (claims and db.has_unsynced_jobs()):
            try:
                with self.journal.transaction(sync=True):
                    pass
            except Exception:
                self._outcomes += map(give_back, claims)
                raise
        if claims:
            self.pool.hand_out(claims)

    def _time_to_next_turn(self, began: float) -> float:
        unsynced = self.journal.db.unsynced()
        self._sync_at = min(self._sync_at, began + _SYNC_WITHIN) if unsynced else math.inf
        if self._requests or self._outcomes or self.pool.has_outcomes:
            return 0.0
        longest = _WHILE_CLAIMED_AHEAD if self.pool.claimed_ahead else _LONGEST_SLEEP
        next_chore = min(self._advance_at, self._sync_at, self._refresh_at)
        return min(longest, next_chore - time.monotonic())

    def _take_settings(self, catalog: Catalog) -> None:
        self._scheduler = Scheduler(catalog, os.geteuid())
        self._notifier = Notifier(catalog.settings, os.geteuid())
        self._pruner = Pruner(catalog.settings.retention, self._sweeper.delete)
        self._sweeper.settings = catalog.settings

    # Other processes

    def _can_stand_aside(self) -> bool:
        """After an upgrade, write only when we must: a job with the GIL keeps our lock held too."""
        if not self.handed_over or self._requests or self._outcomes or self._recorder.pending:
            return False
        if not self.writable or self.journal.db.unsynced():
            return False
        if self.journal.node.peek_at_cancelled() == set(self.shared.cancelled):
            return True
        self._refresh_at = 0.0
        return False

    def _refresh(self) -> SharedState:
        shared = self.journal.refresh()
        sharing = shared.predecessors or self.handed_over
        good_for = min(shared.good_for, _WHILE_SHARING) if sharing else shared.good_for
        self._refresh_at = time.monotonic() + good_for
        return shared

    def _act_on(self, shared: SharedState) -> None:
        before, self.shared = self.shared, shared
        for report in shared.recovered:
            log.warning("recovered from the end of pid %d: %s", report.pid, report)
        for outcome in shared.failed:
            log_recovered_failure(outcome)
        self.pool.follow(shared)
        if len(before.predecessors) != len(shared.predecessors):
            self._on_change()

    # When a turn fails

    def _recover_from(self, error: Exception) -> float:
        """Nothing of the turn was stored. Return how long to sleep before the next."""
        request, self._applying = self._applying, None
        self._refresh_at = 0.0
        is_passing = isinstance(error, JournalUnavailable | MemoryError | OSError)  # Or a shortage.
        self._recorder.rolled_back(try_again=is_passing)  # Else the progress may be the cause.
        self._scheduler.forget()
        self._notifier.forget()
        self._pruner.forget()
        self.lingering_runs.forget()
        if isinstance(error, Contended):
            return 0.0
        if is_passing:
            self._wait_for_storage(str(error) or "the daemon is out of memory")
            return _WHILE_FAILING
        if request:
            log.error("a request could not be applied", exc_info=error)
            self._requests.remove(request)
            request.answer.set_exception(error)
        elif not self._after_fault:
            self._after_fault = True
        elif job := self.journal.faults.blame(error):
            self._outcomes = [outcome for outcome in self._outcomes if outcome.claim.id != job]
        return 0.0

    def _wait_for_storage(self, cause: str) -> None:
        self._outage = self._outage or Outage()
        self._outage.note(cause)
        for request in self._requests:
            if not request.insist:
                request.answer.set_exception(JournalUnavailable(cause))
        self._requests = deque(request for request in self._requests if request.insist)
        self._outage.kill_blocker(self.journal, self.shared)
