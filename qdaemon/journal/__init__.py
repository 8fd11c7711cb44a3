"""The journal: every job, and everything else that must outlive a process.

`Journal` is all that the engine sees. It belongs to one thread, the dispatcher, and its methods
are called inside `transaction`, many to a commit. None does more than a bounded amount of work
(see `steps.py`), given no more than a step. Other threads ask `journal.reader`.
"""

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager

from qdaemon.journal import (
    actions,
    activity,
    claims,
    declarations,
    nodes,
    placement,
    settle,
    steps,
    submit,
    unreported,
)
from qdaemon.journal.actions import Acted
from qdaemon.journal.batches import Batch
from qdaemon.journal.chores import Chores
from qdaemon.journal.claims import Vacancy
from qdaemon.journal.clock import Clock
from qdaemon.journal.database import Database
from qdaemon.journal.faults import Faults
from qdaemon.journal.nodes import NodeState, SharedState
from qdaemon.journal.pruning import Pruning
from qdaemon.journal.reader import Reader
from qdaemon.journal.records import Records
from qdaemon.journal.requests import Receipt, Submission
from qdaemon.journal.sqlite import SQLite
from qdaemon.model.errors import Misconfigured, Refused
from qdaemon.model.job import Claim, Outcome
from qdaemon.model.notice import NOTICE
from qdaemon.model.report import Report
from qdaemon.model.schedule import is_stored
from qdaemon.settings.schema import Retention, Settings
from qdaemon.system import descriptors

__all__ = [
    "Acted",
    "Batch",
    "Journal",
    "Receipt",
    "SharedState",
    "Submission",
    "Vacancy",
    "open_database",
]


def open_database(settings: Settings, *, in_use: bool) -> Database:
    """`in_use` says that an older process on this host is known to be using the journal."""
    in_use = in_use or nodes.any_alive(settings.state_dir)
    if not settings.database:
        return SQLite.open(settings.state_dir, in_use=in_use)
    require_psycopg()
    from qdaemon.journal.postgres import Postgres

    return Postgres.open(settings, in_use=in_use)


def require_psycopg() -> None:
    try:
        import psycopg  # noqa: F401
    except ImportError as error:
        raise Misconfigured(
            "database: PostgreSQL needs psycopg 3; install qdaemon[postgres], or your system's "
            f"python3-psycopg ({str(error).splitlines()[0]})"
        ) from None


class Journal:
    def __init__(self, db: Database, state_dir: str | None, release: str | None = None) -> None:
        """Join the journal as a new node."""
        self.db = db
        self.reader = Reader(db)
        self.faults = Faults(db)
        self.node = nodes.Membership(db, state_dir, release)
        self.records = Records(db, self.node.id)  # For workflows.
        # Jobs that failed or expired outside a run, by task, declared schedule and reason.
        self.unrun: Counter[tuple[str, str, str]] = Counter()
        self._claimer = claims.Claimer(db, self.node.id)
        self._chores = Chores(db, lambda: self.tasks)
        self._clock = Clock(db)
        self._pruning = Pruning(db)

    @classmethod
    def in_memory(cls) -> "Journal":
        """One that nobody shares and nothing outlives. Views and transactions must not overlap."""
        return cls(SQLite.in_memory(), None)

    @contextmanager
    def transaction(self, *, sync: bool) -> Iterator[None]:
        """Raises JournalUnavailable for a fault of storage. For any other, see `faults`."""
        self._clock.before()
        self.db.unrun = ()
        try:
            with self.db.transaction(sync=sync):
                self.db.meter.about()
                self._clock.check()
                yield
        except BaseException:
            self._chores.rolled_back()
            self._claimer.rates.forget()
            self.db.remembered.forget()
            raise
        self._clock.committed()
        self._chores.committed()
        self._count_unrun()

    def _count_unrun(self) -> None:
        for task, schedule, reason in self.db.unrun:
            if task in self.tasks:  # Clients can make up other names without end.
                declared = "" if not schedule or is_stored(schedule) else schedule
                self.unrun[task, declared, reason] += 1

    def allowance(self) -> steps.Allowance:
        """For one stage of a turn: true until it has had its share."""
        return steps.Allowance(self.db.meter)

    def close(self) -> None:
        """Leave as a killed process would, with nothing recorded."""
        self.reader.close()
        self.db.close()
        if self.node.lock is not None:
            descriptors.close(self.node.lock)

    # A job's life

    def submit(self, submission: Submission, backlog: int) -> Receipt:
        """Store jobs, or raise Refused having stored nothing. For more than a step, see `Batch`."""
        (answer,) = self.submit_group([submission], backlog)
        if isinstance(answer, Refused):
            raise answer
        return answer

    def submit_group(self, group: Sequence[Submission], backlog: int) -> list[Receipt | Refused]:
        """As `submit` for each in turn, at little more than the cost of one."""
        return submit.submit_group(self.db, self.tasks, group, backlog)

    def claim(self, vacancies: Sequence[Vacancy]) -> list[Claim]:
        """Take the first ready jobs of these queues. Each queue's claims are together, in order."""
        if not vacancies:
            return []
        claimed = self._claimer.claim(vacancies)
        self.db.meter.about()
        return claimed

    def claim_now(self, job: int) -> Claim | None:
        """Take this queued job, whatever time or limit it waits for. For `qdaemon.testing`."""
        return self._claimer.claim_now(job)

    def checkpoint(self, claim: Claim, saved: str) -> bool:
        """False if the claim is stale."""
        return claims.checkpoint(self.db, self.node.id, claim, saved)

    def progress(self, reports: Sequence[tuple[Claim, str]]) -> None:
        claims.progress(self.db, self.node.id, reports)

    def one_step_of(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """The first of these, as many as one transaction should `settle`."""
        return settle.one_step_of(self.db, outcomes)

    def settle(self, outcomes: Sequence[Outcome]) -> bool:
        """Record how runs ended. True if that may have given `advance` something to do."""
        has_chores = settle.settle(self.db, self.node.id, outcomes)
        self.db.meter.about()
        return has_chores

    def give_back_all_but(self, held: Container[int]) -> None:
        """After a failure: a commit whose answer was lost may have claimed jobs for us."""
        self.node.give_back_all_but(held)

    # What people do

    def cancel(self, jobs: list[int]) -> Acted:
        return actions.cancel(self.db, jobs)

    def retry(self, jobs: list[int], dependents: bool = False, commands: bool = True) -> Acted:
        return actions.retry(self.db, jobs, dependents, commands)

    def set_paused(self, queue: str, paused: bool) -> None:
        actions.set_paused(self.db, queue, paused)

    # What time does

    def advance(self) -> bool:
        """Do some chores, such as waking jobs or telling dependents. True if a refresh is due."""
        return self._chores.advance()

    def next_due(self) -> float | None:
        """Seconds until `advance` or `claim` could do something new, unprompted."""
        if (start := self._claimer.next_due()) == 0:
            return 0.0
        chore = self._chores.next_due()
        return chore if start is None else start if chore is None else min(chore, start)

    def prune(self, retention: Retention) -> tuple[list[int], bool]:
        """Delete one step of old jobs. Return them, and whether more may be left."""
        return self._pruning.step(retention)

    def record_activity(self, ended: Mapping[str, activity.Ended], at: float) -> None:
        """Note how many runs have ended in each queue since the last call, and every backlog."""
        activity.record(self.db, ended, at)

    # This node, and the others

    @property
    def tasks(self) -> placement.Tasks:
        return self._claimer.tasks

    def offer(self, tasks: placement.Tasks) -> None:
        """Say which tasks this node can run, and with what options."""
        self._claimer.tasks = tasks
        self.node.advertise(sorted(tasks))
        declarations.publish(self.db, tasks)
        unreported.set_wanted(self.db, NOTICE in tasks)
        self._chores.reconsider_limits()

    def set_queue_rates(self, rates: Mapping[str, str]) -> None:
        self._claimer.rates.set(rates)

    def refresh(self) -> SharedState:
        """Catch up with other processes, and make dead ones' jobs runnable again."""
        shared = self.node.refresh()
        self._claimer.has_rivals = shared.has_other_hosts
        self._claimer.foreign.tasks = frozenset(shared.foreign_tasks - self.tasks.keys())
        # After an upgrade it is for the new release to say which tasks exist, and their options.
        self._chores.look_for_new_jobs(self.node.state != "lingering")
        return shared

    def set_state(self, state: NodeState, cause: str | None = None) -> None:
        """Decides whether this node's death would count as a crash or as an interruption."""
        self.node.set_state(state, cause)

    def interrupted(self, jobs: list[int]) -> list[tuple[int, str]]:
        """The id and task of those among `jobs` that are still held, or whose run was cut off."""
        return settle.interrupted(self.db, jobs)

    def leave(self, report: Report, gone_in: float | None = None) -> None:
        """Store the last word. Jobs still held become claimable once this process is gone.

        Other hosts cannot see that, so `gone_in` promises it within so many seconds.
        """
        if not self.node.has_left():  # The answer to an earlier try may have been lost.
            nodes.store_report(self.db, self.db.host, report)
        self.node.set_state("stopped", report.cause)
        if gone_in is not None:
            self.node.shorten_lease(gone_in)
