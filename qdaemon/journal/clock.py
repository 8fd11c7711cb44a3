"""Lets a wait of ten minutes take ten minutes, even if the database's clock is set meanwhile.

Each transaction compares that clock with one that is never set. A jump is added to `clock.shift`.
A job whose times are relative notes the shift that they were worked out under, so those that are
out of date can be found and moved, a step at a time. A job with a `start_at` notes none.
"""

import math
import time

from qdaemon.journal.database import Database, highest, lowest
from qdaemon.system.log import own_logger

log = own_logger(__name__)

_SMALLEST_JUMP = 1.0
_RELATIVE = "jobs WHERE clock IS NOT NULL AND finished_at IS NULL"

# SQL for the shift in force, and the lowest and highest that any job has noted.
SHIFTS = f"(SELECT shift FROM clock), {lowest('clock', _RELATIVE)}, {highest('clock', _RELATIVE)}"


class Clock:
    """Each transaction calls `before` as it asks to begin, `check` once it has, and `committed`."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._asked_at = 0.0
        # How far its clock is ahead of ours, at least and at most: we cannot tell when it was read.
        self._lead = self._last_lead = (-math.inf, math.inf)
        self._shift = 0.0  # As it was when the lead was measured. Another host may add to it later.
        self._last_shift: float | None = None

    def before(self) -> None:
        self._asked_at = _uptime()

    def check(self) -> None:
        db = self._db
        self._lead = (db.now - _uptime(), db.now - self._asked_at)
        if self._last_shift is None or self._jump():
            self._catch_up()
        self._shift = db.clock_shift

    def committed(self) -> None:
        self._last_lead, self._last_shift = self._lead, self._shift

    def _catch_up(self) -> None:
        db = self._db
        db.clock_shift = shift = db.value(f"SELECT shift FROM clock {db.FOR_UPDATE}")
        jump = self._jump(recorded=shift - (self._last_shift or 0))  # By a node that was first.
        # A host whose machine was paused sees the server's clock jump forward, though it did not.
        if jump < 0 or (jump > 0 and not db.lease):
            self._record(jump)

    def _jump(self, recorded: float = 0.0) -> float:
        """How far the clock has surely jumped since the last commit, beyond what is recorded."""
        if (forward := self._lead[0] - self._last_lead[1] - recorded) > _SMALLEST_JUMP:
            return forward
        back = self._lead[1] - self._last_lead[0] - recorded
        return back if back < -_SMALLEST_JUMP else 0.0

    def _record(self, jump: float) -> None:
        db = self._db
        log.warning("the clock has jumped by %+.0fs; delays keep their length", jump)
        db.clock_shift += jump
        db.run("UPDATE clock SET shift = ?", db.clock_shift)
        db.run(
            """UPDATE nodes SET lease_until = lease_until + ?, seen_at = seen_at + ?
               WHERE lease_until IS NOT NULL AND seen_at > ?""",
            *(jump, jump, db.now + _SMALLEST_JUMP),
        )


def move_waits(db: Database) -> bool:
    """Bring one step of jobs up to date with the clock. False if there were none to be had."""
    jobs: list[int] = []
    for side in "<>":
        sql = f"SELECT id FROM {_RELATIVE} AND clock {side} ? LIMIT ? {db.SKIP_LOCKED}"
        jobs += db.column(sql, db.clock_shift, db.meter.rows - len(jobs))
    db.meter.about(jobs)
    db.run(
        f"""UPDATE jobs SET due_at = due_at + (? - clock), expires_at = expires_at + (? - clock),
                            wake_at = wake_at + (? - clock), clock = ?
            WHERE id {db.IN_LIST}""",
        *[db.clock_shift] * 4,
        jobs,
    )
    return bool(jobs)


def _uptime() -> float:
    """Unlike the monotonic clock, this goes on while the machine is suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)
