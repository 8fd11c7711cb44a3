"""Notes each queue's rate and backlog. Runs on the dispatcher, and never wakes it."""

from collections.abc import Mapping

from qdaemon.engine.stats import QueueStats
from qdaemon.journal import Journal
from qdaemon.journal.activity import EVERY, Ended


class Sampler:
    def __init__(self, stats: Mapping[str, QueueStats]) -> None:
        self._stats = stats
        self._last_turn: float | None = None
        self._stored: dict[str, Ended] = {}  # This process's totals, as the journal has them,
        self._storing = self._stored  # and as it will once this turn is committed.

    def sample_if_due(self, journal: Journal, *, stopping: bool) -> None:
        """On the first turn of each interval, for the one before. In a stop, on any with news."""
        now = journal.db.now
        before, self._last_turn, self._storing = self._last_turn or now, now, self._stored
        is_due = now // EVERY != before // EVERY
        if not (is_due or stopping):
            return
        self._storing = {
            queue: Ended(its.count("succeeded"), its.count("failed"))
            for queue, its in self._stats.items()
        }
        ended = {
            queue: Ended(total.succeeded - stored.succeeded, total.failed - stored.failed)
            for queue, total in self._storing.items()
            if total != (stored := self._stored.get(queue, Ended()))
        }
        if is_due or ended:
            journal.record_activity(ended, min(before, now))

    def committed(self) -> None:
        self._stored = self._storing
