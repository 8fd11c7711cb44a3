"""The `rate` of a whole queue, which every host counts against.

Its jobs stay ready, and a node just takes none until the queue's next start is due. So this comes
before a job's own limits, and one that those turn away uses up no start.
"""

from collections.abc import Mapping

from qdaemon.journal import limits
from qdaemon.journal.database import RULES, Database
from qdaemon.model.values import seconds_between_starts

_AT_ONCE = 0.02  # Seconds' worth of starts. A turn for each would not keep up with a high rate.


class QueueRates:
    """For one node."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._gaps: dict[str, float] = {}
        self._opens_at: dict[str, float] = {}  # When each queue's next start is due, as last seen.

    def __contains__(self, queue: str) -> bool:
        return queue in self._gaps

    def set(self, rates: Mapping[str, str]) -> None:
        self._gaps = {queue: seconds_between_starts(rate) for queue, rate in rates.items()}
        self.forget()

    def forget(self) -> None:
        """After a rollback, only the journal knows which starts have counted."""
        self._opens_at.clear()

    def next_due(self) -> float | None:
        """Seconds until a queue that is held back may start a job."""
        if not self._opens_at:
            return None
        now = self._db.now
        return min((at - now for at in self._opens_at.values() if at > now), default=None)

    def starts_allowed(self, queue: str) -> int:
        """For a queue that has a job ready. Follow it with `note_starts`."""
        db, gap = self._db, self._gaps[queue]
        most = max(1, int(_AT_ONCE / gap))
        if db.now < self._opens_at.get(queue, 0) <= db.now + most * gap:
            return 0  # Turns for other queues need not wait for the lock.
        db.lock(RULES)
        next_at = db.value("SELECT next_at FROM rates WHERE gate = ?", _gate(queue)) or 0
        if next_at <= db.now:
            return most
        if limits.is_too_far_off(db, next_at, most * gap):
            self.note_starts(queue, most)
        else:
            self._opens_at[queue] = next_at
        return 0

    def note_starts(self, queue: str, starts: int) -> None:
        if starts:
            self._opens_at[queue] = next_at = self._db.now + starts * self._gaps[queue]
            self._db.run(
                """INSERT INTO rates (gate, next_at) VALUES (?, ?)
                   ON CONFLICT (gate) DO UPDATE SET next_at = excluded.next_at""",
                *(_gate(queue), next_at),
            )


def _gate(queue: str) -> str:
    return f"queue:{queue}"
