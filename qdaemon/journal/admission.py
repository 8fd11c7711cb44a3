"""Checks the limits of jobs that are about to be claimed, in a few statements for them all."""

from collections.abc import Sequence
from dataclasses import dataclass

from qdaemon.journal import limits
from qdaemon.journal.database import RULES, Database
from qdaemon.journal.limits import at_gate
from qdaemon.model.job import Claim
from qdaemon.model.values import seconds_between_starts

_GATES = f"""
    SELECT name,
           (SELECT count(*) {at_gate("name")} AND waiting IS NULL AND state || '' = 'running'),
           coalesce((SELECT next_at FROM rates WHERE gate = name), 0),
           (SELECT id {at_gate("name")} AND waiting = 'limit' LIMIT 1) IS NOT NULL
    FROM given"""
# For each gate and queue one job watches the clock, and the rest wait behind it.
_WAIT_FOR_RATE = f"""
    UPDATE jobs AS this SET due_at = given.at, clock = ?, waiting = CASE
        WHEN is_first = 1 AND (SELECT id {at_gate("this.gate")} AND waiting = 'rate'
                                 AND queue = this.queue LIMIT 1) IS NULL
        THEN 'rate' ELSE 'limit' END
    FROM given WHERE id = given.job"""


@dataclass(slots=True)
class _Gate:
    running: int
    next_at: float  # When its rate allows the next start.
    has_waiting: bool
    has_watcher: bool = False


class Admission:
    """Decides on one queue's first ready jobs, in order. Those that may not start are made to wait.

    It stops early at a job that lets in another, since that one may come before the rest.
    """

    def __init__(self, db: Database, claims: Sequence[Claim]) -> None:
        self.admitted: list[Claim] = []
        self.decided = 0
        self._db = db
        self._moved: dict[int, str | None] = {}
        self._full: list[int] = []
        self._early: list[tuple[int, float, int]] = []
        self._next_starts: dict[str, float] = {}
        self._passed: set[str | None] = set()  # The gates whose next job may now be first.

        names = [limits.gate_of(claim.task, claim.options) for claim in claims]
        self._gates = self._look_up({name for name in names if name})
        for claim, name in zip(claims, names, strict=True):
            self.decided += 1
            if name != claim.gate:  # A deploy has added, changed or dropped its limit.
                self._passed.add(claim.gate)
                self._moved[claim.id] = name
            stored, claim.gate = claim.gate, name
            if self._decide(claim) or stored not in (None, name):
                break
        self._write()

    def promote_next(self) -> bool:
        """Call this once the admitted jobs are running. True if any other may now be ready."""
        limits.promote_next(self._db, self._passed)
        return any(self._passed)

    def _look_up(self, names: set[str]) -> dict[str, _Gate]:
        if names:
            self._db.lock(RULES)
        rows = self._db.bulk(_GATES, "name text", [(name,) for name in names])
        return {name: _Gate(*state) for name, *state in rows}

    def _decide(self, claim: Claim) -> bool:
        """True if it starts, and leaves room for a job that waits behind it."""
        if not claim.gate:
            self.admitted.append(claim)
            return False
        gate, most, rate = self._gates[claim.gate], claim.options.concurrency, claim.options.rate
        if most is not None and gate.running >= most:
            self._full.append(claim.id)
            return False
        if rate is not None:
            db, gap = self._db, seconds_between_starts(rate)
            is_early = gate.next_at > db.now
            if not is_early or limits.is_too_far_off(db, gate.next_at, gap):
                gate.next_at = self._next_starts[claim.gate] = db.now + gap
            if is_early:
                self._early.append((claim.id, gate.next_at, int(not gate.has_watcher)))
                gate.has_watcher = True
                return False
        self.admitted.append(claim)
        gate.running += 1
        if gate.has_waiting:
            self._passed.add(claim.gate)
        return gate.has_waiting and rate is None and gate.running != most

    def _write(self) -> None:
        db = self._db
        db.bulk(
            "UPDATE jobs SET gate = given.name FROM given WHERE id = given.job",
            "job bigint, name text",
            [*self._moved.items()],
        )
        db.bulk(
            """INSERT INTO rates (gate, next_at) SELECT name, at FROM given WHERE TRUE
               ON CONFLICT (gate) DO UPDATE SET next_at = excluded.next_at""",
            "name text, at float8",
            [*self._next_starts.items()],
        )
        if self._full:
            db.run(f"UPDATE jobs SET waiting = 'limit' WHERE id {db.IN_LIST}", self._full)
        db.bulk(
            _WAIT_FOR_RATE, "job bigint, at float8, is_first bigint", self._early, db.clock_shift
        )
