"""The work that the journal owes by itself, and the share of a turn that it gets.

A *chore* takes one step at each call. What is still to do can be read from the journal, so any
node can go on with it, also after a crash.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

from qdaemon.journal import batches, clock, dependencies, endings, inbox, limits, parking, placement
from qdaemon.journal.database import Database, highest, lowest
from qdaemon.journal.relatives import Relatives
from qdaemon.journal.steps import WHILE_ANOTHER_HOST_IS_AT_IT, Allowance, Left

Chore = Callable[[], bool]  # False if it could do nothing.

_WHAT_IS_OWED = f"""
    SELECT {clock.SHIFTS},
           {lowest("due_at", f"jobs WHERE {placement.TIMED}")},
           {lowest("expires_at", f"jobs WHERE {endings.EXPIRING}")},
           {lowest("wake_at", "jobs WHERE wake_at IS NOT NULL")}, {lowest("since", "follow_ups")},
           {lowest("wide", "untold")}, {highest("wide", "untold")},
           {batches.FIRST_DUE}"""


class Chores:
    def __init__(self, db: Database, tasks: Callable[[], placement.Tasks]) -> None:
        self._db = db
        self._tasks = tasks
        self._relatives = Relatives(db)
        self._chores: dict[str, Chore] = {  # The one that has waited longest comes first.
            "clock": partial(clock.move_waits, db),
            "expire": partial(endings.expire, db),
            "wake": partial(placement.wake_due, db),
            "unpark": partial(parking.wake_due, db),
            "follow up": self._relatives.follow_up,
            "tell few": partial(dependencies.tell, db, wide=False),
            "tell many": partial(dependencies.tell, db, wide=True),
            "batches": self._unpack,
            "inbox": partial(self._take_in, "inbox", inbox.let_in),
            "adopt": partial(self._take_in, "adopt", placement.adopt),
            "limits": self._reconsider,
        }
        self._asked_for = frozenset[str]()  # These are too costly to look for on every turn.
        self._adopts = False
        self._last_gate = ""
        self._stuck: set[str] = set()
        self.committed()

    def look_for_new_jobs(self, wanted: bool) -> None:
        """Those that wait for a task of ours, or in the inbox."""
        self._adopts = wanted
        chores = {"adopt", "inbox"} if self._db.kind == "postgres" else {"adopt"}
        self._asked_for = self._asked_for | chores if wanted else self._asked_for - chores

    def reconsider_limits(self) -> None:
        self._asked_for |= {"limits"}
        self._last_gate = ""

    def committed(self) -> None:
        self._as_committed = self._asked_for, self._last_gate

    def rolled_back(self) -> None:
        """So that the steps that were undone are taken again."""
        self._asked_for, self._last_gate = self._as_committed

    def advance(self) -> bool:
        """Have the due chores take turns, for one allowance. True if they cancelled any job."""
        self._stuck, self._relatives.has_cancelled = set(), False
        allowance = Allowance(self._db.meter)
        for name in self._due_in_turn():
            self._chores[name] = chore = self._chores.pop(name)
            if not chore():
                self._stuck.add(name)
            self._db.meter.about()
            if not allowance:
                break
        return self._relatives.has_cancelled

    def next_due(self) -> float | None:
        """Seconds until `advance` has something to do."""
        waits = [
            max(at - self._db.now, WHILE_ANOTHER_HOST_IS_AT_IT if name in self._stuck else 0.0)
            for name, at in self._times().items()
        ]
        return min(waits, default=None)

    def _due_in_turn(self) -> Iterator[str]:
        while (
            due := {name for name, at in self._times().items() if at <= self._db.now} - self._stuck
        ):
            yield from [name for name in self._chores if name in due]

    def _times(self) -> dict[str, float]:
        """When each chore that has work is due."""
        db = self._db
        ((db.clock_shift, *row),) = db.all(_WHAT_IS_OWED)
        if db.has_jobs_to_adopt and self._adopts:
            db.has_jobs_to_adopt = False
            self._asked_for |= {"adopt"}
        if row.count(None) == len(row) and not self._asked_for:
            return {}
        *noted, due_at, expires_at, wake_at, follow_up, narrowest, widest, batch = row
        owed = {"tell few": narrowest == 0, "tell many": widest == 1}
        owed |= {"batches": batch, "follow up": follow_up}
        times = dict.fromkeys([*self._asked_for, *filter(owed.get, owed)], -math.inf)
        if set(noted) - {None, db.clock_shift}:  # Until those are moved, no time can be trusted.
            return times | {"clock": -math.inf}
        timed = {"expire": expires_at, "wake": due_at, "unpark": wake_at}
        return times | {name: at for name, at in timed.items() if at is not None}

    def _unpack(self) -> bool:
        if self._adopts:  # The node that accepted the batch may have lacked a task that we have.
            self._asked_for |= {"adopt"}
        return batches.unpack_or_delete(self._db)

    def _take_in(self, name: str, step: Callable[[Database, placement.Tasks], Left]) -> bool:
        if (left := step(self._db, self._tasks())) == "nothing":
            self._asked_for -= {name}
        return left != "locked"

    def _reconsider(self) -> bool:
        self._last_gate = limits.reconsider(self._db, self._last_gate) or ""
        if not self._last_gate:
            self._asked_for -= {"limits"}
        return True
