"""Nodes: the daemon processes on a journal, who is alive, and what the dead leave behind.

On its own host a node is alive while its lock file is held, so death is known and never guessed.
From another host it is alive while its lease runs.
"""

import json
import math
import os
import socket
from collections import Counter
from collections.abc import Container, Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from qdaemon import __version__
from qdaemon.journal import claims, settle
from qdaemon.journal.database import Database
from qdaemon.journal.older_jobs import OlderJobs
from qdaemon.journal.steps import Allowance
from qdaemon.model.encoding import dumps
from qdaemon.model.errors import JournalUnavailable
from qdaemon.model.job import AD_HOC, Claim, Ending, Outcome, Problem
from qdaemon.model.options import Options
from qdaemon.model.report import MOST_NAMED, Report
from qdaemon.model.retry_policy import decide, give_back
from qdaemon.system import descriptors

NodeState = Literal["starting", "running", "lingering", "stopping", "stopped"]

_CRASHED = Ending("orphaned", problem=Problem("crashed", "the daemon died while it held this job"))
_INTERRUPTED = Ending("interrupted")
_SOONEST_REFRESH = 0.05
_CANCELLED = "SELECT id FROM jobs WHERE node = ? AND state = 'running' AND cancel = 1"


class Node(NamedTuple):
    id: int
    host: str
    pid: int
    state: NodeState
    cause: str | None
    changed_at: float
    lease_until: float | None
    tasks: str


_COLUMNS = ", ".join(Node._fields)


@dataclass
class SharedState:
    """What other processes, and people, have done that this node must act on."""

    paused: set[str] = field(default_factory=set)
    cancelled: list[int] = field(default_factory=list)  # Among the jobs that this node holds.
    predecessors: list[Node] = field(default_factory=list)  # Older, alive, and on this host.
    reserved: Counter[str] = field(default_factory=Counter)  # Their running jobs, by queue.
    older_jobs: list[int] = field(default_factory=list)  # The same jobs, by id.
    has_other_hosts: bool = False
    foreign_tasks: set[str] = field(default_factory=set)  # What they can run.
    recovered: list[Report] = field(default_factory=list)  # Of nodes found dead just now.
    failed: list[Outcome] = field(default_factory=list)  # Their jobs that may not run again.
    recovering: bool = False  # Whether a dead node still holds jobs.
    good_for: float = math.inf  # Seconds until another host's lease could run out.


class Membership:
    """This process as a node."""

    def __init__(self, db: Database, state_dir: str | None, release: str | None) -> None:
        self._db = db
        self._lock_dir = os.path.join(state_dir or "", "nodes")
        self._release = release
        self._cause: str | None = None
        self._tasks = "[]"
        self._older: dict[int, OlderJobs] = {}  # By node.
        self.state: NodeState = "starting"
        self.lock: int | None = None
        if state_dir is None:
            with db.transaction(sync=False):
                self._started_at = db.now
                self.id: int = self._enrol()
            return
        os.makedirs(self._lock_dir, 0o700, exist_ok=True)
        with ExitStack() as on_failure:  # A start that tries again must not find itself alive.
            on_failure.callback(db.close)
            with db.transaction(sync=True):
                self._started_at = db.now
                self._remove_stray_locks()
                self.id = self._enrol()
                # Locked before the commit, so that nobody ever sees this node without its lock.
                lock = descriptors.try_lock(self._lock_path(self.id))
                if lock is None:
                    raise BlockingIOError(f"{self._lock_path(self.id)} is held by another process")
                on_failure.callback(descriptors.close, lock)
            self.lock = lock
            on_failure.pop_all()

    def rejoin(self) -> None:
        """Come back after others took us for dead. Claim numbers go on, so old ones stay stale."""
        self._enrol(id=self.id)

    def has_left(self) -> bool:
        return bool(self._db.value("SELECT state = 'stopped' FROM nodes WHERE id = ?", self.id))

    def shorten_lease(self, seconds: float) -> None:
        until = self._db.now + seconds
        sql = "UPDATE nodes SET lease_until = ? WHERE id = ? AND lease_until > ?"
        self._db.run(sql, until, self.id, until)

    def give_back_all_but(self, held: Container[int]) -> None:
        unseen = [claim for claim, _ in self._claims_of(self.id, 2**31) if claim.id not in held]
        settle.settle(self._db, self.id, [give_back(claim) for claim in unseen])

    def set_state(self, state: NodeState, cause: str | None) -> None:
        self.state, self._cause = state, cause
        self._db.run(
            "UPDATE nodes SET state = ?, cause = ?, changed_at = ? WHERE id = ?",
            *(state, cause, self._db.now, self.id),
        )

    def advertise(self, tasks: list[str]) -> None:
        self._tasks = dumps(tasks)
        self._db.run("UPDATE nodes SET tasks = ? WHERE id = ?", self._tasks, self.id)

    def refresh(self) -> SharedState:
        """Look at the other nodes, and recover the jobs of those that are dead."""
        db = self._db
        shared = SharedState(paused=set(db.column("SELECT queue FROM paused_queues")))
        others = f"SELECT {_COLUMNS} FROM nodes WHERE id <> ? ORDER BY id"
        allowance, older = Allowance(db.meter), {}
        for node in map(Node._make, db.all(others, self.id)):
            local = self._is_local(node)
            if local and node.id > self.id:
                continue  # Our successor looks after us, not we after it.
            if not local:
                shared.good_for = min(shared.good_for, max(self._time_left(node), _SOONEST_REFRESH))
            if not self._is_alive(node):
                if shared.recovering or (shared.recovered and not allowance):
                    shared.recovering = True
                else:
                    self._recover(node, shared)
            elif local:
                shared.predecessors.append(node)
                jobs = older[node.id] = self._older.get(node.id) or OlderJobs(db, node.id)
                jobs.look(is_lingering=node.state == "lingering")
                shared.older_jobs += jobs.queues
                shared.reserved += jobs.counts
            else:
                shared.has_other_hosts = True
                shared.foreign_tasks.update(json.loads(node.tasks))
        self._older = older
        if shared.recovering:
            shared.good_for = 0.0
        shared.cancelled = db.column(_CANCELLED, self.id)
        return shared

    def peek_at_cancelled(self) -> set[int]:
        """That part of a refresh, from outside a transaction."""
        with self._db.snapshot():
            return set(self._db.column(_CANCELLED, self.id))

    def _enrol(self, **known: int) -> int:
        db = self._db
        row = {
            **known,
            "host": db.host,
            "hostname": socket.gethostname(),
            "pid": os.getpid(),
            "version": __version__,
            "release": self._release,
            "tasks": self._tasks,
            "state": self.state,
            "cause": self._cause,
            "started_at": self._started_at,
            "changed_at": db.now,
            "seen_at": db.now,
            "lease_until": db.lease and db.now + db.lease,
        }
        id: int = db.value(
            f"""INSERT INTO nodes ({", ".join(row)}) VALUES ({", ".join("?" * len(row))})
                ON CONFLICT DO NOTHING RETURNING id""",
            *row.values(),
        )
        return id

    def _remove_stray_locks(self) -> None:
        """Those of nodes that have been struck off."""
        known = {self._lock_path(node) for node in self._db.column("SELECT id FROM nodes")}
        for file in list(os.scandir(self._lock_dir)):
            if file.path not in known and not descriptors.is_locked(file.path):
                with suppress(FileNotFoundError):
                    os.unlink(file.path)

    def _is_local(self, node: Node) -> bool:
        # A copy of our state directory has our name, but none of the lock files made since.
        return node.host == self._db.host and (
            node.lease_until is None or os.path.exists(self._lock_path(node.id))
        )

    def _is_alive(self, node: Node) -> bool:
        if self._is_local(node):
            return descriptors.is_locked(self._lock_path(node.id))
        return self._time_left(node) > 0

    def _time_left(self, node: Node) -> float:
        if node.lease_until is None:
            return math.inf
        amnesty_until = 0 if node.state == "stopped" else self._db.amnesty_until
        return max(node.lease_until, amnesty_until) - self._db.now

    def _claims_of(self, node: int, most: int) -> Iterator[tuple[Claim, float]]:
        """Each with the time that it was made. None can end until this transaction has."""
        for *columns, queue, rerun, number, started_at in self._db.all(
            f"""SELECT {claims.COLUMNS}, queue, rerun, claim, started_at FROM jobs
                WHERE node = ? AND state = 'running' ORDER BY id LIMIT ? {self._db.FOR_UPDATE}""",
            *(node, most),
        ):
            options = Options(rerun=bool(rerun))
            yield Claim(*columns, queue, options, number), started_at  # type: ignore[call-arg]

    def _recover(self, node: Node, shared: SharedState) -> None:
        """Queue one step of a dead node's jobs again. With the last, strike the node off."""
        db = self._db
        unchanged = "FROM nodes WHERE id = ? AND coalesce(lease_until, 0) = ?"
        # A dead process's last transaction may still be open. Our own host's is worth the wait.
        lock = db.FOR_UPDATE if self._is_local(node) else db.SKIP_LOCKED
        sql = f"SELECT recovered, {_COLUMNS} {unchanged} {lock}"
        if not (found := db.all(sql, node.id, node.lease_until or 0)):
            return  # It has just renewed its lease, or another host got there first.
        earlier, node = found[0][0], Node._make(found[0][1:])
        held = list(self._claims_of(node.id, db.meter.rows + 1))
        ending = _CRASHED if node.state == "running" else _INTERRUPTED
        left = [
            decide(claim, ending, started_at, max(0, db.now - started_at))
            for claim, started_at in held[: db.meter.rows]
        ]
        settle.settle(db, node.id, left)
        shared.failed += [each for each in left if each.state == "failed"]
        db.meter.about()
        if len(left) < len(held):
            db.run("UPDATE nodes SET recovered = recovered + ? WHERE id = ?", len(left), node.id)
            shared.recovering = True
            return
        # Its lock file stays until the next start: after a rollback, it still shows whose it was.
        db.run("DELETE FROM nodes WHERE id = ?", node.id)
        if node.state not in ("starting", "stopped"):  # Else it never served, or left a report.
            shared.recovered.append(
                self._report_death(node, [each.claim for each in left], earlier)
            )

    def _report_death(self, node: Node, last_held: list[Claim], others: int) -> Report:
        if node.state == "running":
            report = Report("crash", "it died without a stop", node.pid, self._db.now)
        else:
            report = Report("killed", node.cause or "unknown", node.pid, node.changed_at)
        named, unnamed = last_held[:MOST_NAMED], last_held[MOST_NAMED:]
        claims.load_large_values(self._db, [claim for claim in named if claim.task == AD_HOC])
        report.add_interrupted(named)
        report.jobs["interrupted"] += len(unnamed) + others
        store_report(self._db, node.host, report)
        return report

    def _lock_path(self, node: int) -> str:
        return os.path.join(self._lock_dir, f"{node}.lock")


def any_alive(state_dir: str) -> bool:
    """Whether a daemon process on this host has the journal open."""
    try:
        return any(descriptors.is_locked(str(lock)) for lock in Path(state_dir).glob("nodes/*"))
    except OSError as error:
        raise JournalUnavailable(str(error)) from None


def store_report(db: Database, host: str, report: Report) -> None:
    db.run(
        "INSERT INTO shutdowns (host, outcome, report) VALUES (?, ?, ?)",
        *(host, report.outcome, dumps(asdict(report))),
    )
