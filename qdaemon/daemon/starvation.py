"""Keeps busy thread jobs from starving the end of a stop. Runs on the alarm thread."""

import time

from qdaemon.daemon.budget import Budget
from qdaemon.engine.pool import Pool
from qdaemon.system import brake, gil
from qdaemon.system.log import own_logger

log = own_logger(__name__)

# In seconds.
_LOOK_EVERY = 0.05
_STARVED = 2 * gil.URGENT_SLACK  # The flush has hundreds of waits, and cannot afford such ones.

_WAITS_AHEAD = 3  # The next look may be this much later than the worst so far.


class StarvationWatch:
    def __init__(self, pool: Pool, budget: Budget) -> None:
        self._pool = pool
        self._budget = budget
        self._longest_wait = 0.0
        self._look_in(0)

    def _look_in(self, seconds: float) -> None:
        self._due_at = time.monotonic() + seconds
        self._pool.alarms.after(seconds, self._look)

    def _look(self) -> None:
        now, budget = time.monotonic(), self._budget
        self._longest_wait = wait = max(self._longest_wait, now - self._due_at)
        last_chance = max(budget.cut_off, budget.deadline - _WAITS_AHEAD * wait)
        if self._pool.drained:
            return
        if wait > _STARVED and (budget.forced or now >= last_chance):
            brake.apply()
            log.info("slowing the thread jobs that are left, so that the flush gets its time")
        else:
            self._look_in(_LOOK_EVERY)
