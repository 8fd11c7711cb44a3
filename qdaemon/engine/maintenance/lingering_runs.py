"""Carries the counts of a lingering process, which nobody scrapes, to the one that took over.

Runs on the dispatcher of each, inside its transaction.
"""

import json
import math
from collections import defaultdict
from collections.abc import Sequence

from qdaemon.engine.stats import OUTCOMES, QueueStats, measure
from qdaemon.journal import Journal, uncounted
from qdaemon.model.encoding import dumps
from qdaemon.model.job import Outcome


class LingeringRuns:
    def __init__(self) -> None:
        self.stats: dict[str, QueueStats] = defaultdict(QueueStats)  # Of older processes' runs.
        self._taken: list[str] = []
        self._may_be_more = False

    def pass_on(self, journal: Journal, outcomes: Sequence[Outcome]) -> None:
        by_queue = defaultdict(list)
        for outcome in outcomes:
            if outcome.ending.kind != "returned":
                by_queue[outcome.claim.queue].append(outcome)
        if rows := [(queue, *each) for queue, runs in by_queue.items() for each in measure(runs)]:
            uncounted.add(journal.db, dumps(rows))

    def take_over(self, journal: Journal, *, refreshed: bool) -> float:
        """Return the seconds until the next step."""
        if not (refreshed or self._may_be_more):
            return math.inf
        allowance = journal.allowance()
        while runs := uncounted.take(journal.db):
            self._taken.append(runs)
            if not allowance:
                break
        self._may_be_more = bool(runs)
        return 0.0 if runs else math.inf

    def committed(self) -> None:
        while self._taken:
            for queue, source, (outcomes, durations, waits) in json.loads(self._taken.pop()):
                known = [each for each in outcomes if each in OUTCOMES]  # Releases may differ.
                self.stats[queue].by_source[tuple(source)].add(known, durations, waits)

    def forget(self) -> None:
        self._taken = []
