"""Calls functions at set times, on a thread that sleeps while there are none."""

import heapq
import itertools
import math
import threading
import time
from collections.abc import Callable

from qdaemon.system import threads
from qdaemon.system.log import own_logger

log = own_logger(__name__)

Action = Callable[[], object]

_STALE_ANYWAY = 64


class Alarms:
    def __init__(self) -> None:
        self.turns = 0
        self._changed = threading.Condition()
        # Each of thousands of jobs may have a timeout. Most are cancelled, so the heap has only
        # their numbers, and is rebuilt when most of it is stale.
        self._numbers: dict[Action, int] = {}
        self._actions: dict[int, Action] = {}
        self._heap: list[tuple[float, int]] = []
        self._count = itertools.count()
        self._waking_at = math.inf
        threads.start("alarms", self._ring_forever, urgent=True)

    def after(self, seconds: float, action: Action) -> None:
        with self._changed:
            self._unset(action)
            when, number = time.monotonic() + seconds, next(self._count)
            self._numbers[action], self._actions[number] = number, action
            heapq.heappush(self._heap, (when, number))
            if when < self._waking_at:
                self._changed.notify()

    def cancel(self, action: Action) -> None:
        with self._changed:
            self._unset(action)

    def wake(self) -> None:
        """Have the thread add to `turns`, to show that no action is holding it up."""
        self.after(0, self._count_turn)

    def _unset(self, action: Action) -> None:
        self._actions.pop(self._numbers.pop(action, -1), None)
        if len(self._heap) > 2 * len(self._actions) + _STALE_ANYWAY:
            self._heap = [alarm for alarm in self._heap if alarm[1] in self._actions]
            heapq.heapify(self._heap)

    def _count_turn(self) -> None:
        self.turns += 1

    def _ring_forever(self) -> None:
        while True:
            action = self._next()
            try:
                action()
            except BaseException:
                log.exception("an alarm failed")

    def _next(self) -> Action:
        with self._changed:
            while True:
                while self._heap and self._heap[0][1] not in self._actions:
                    heapq.heappop(self._heap)
                self._waking_at, number = self._heap[0] if self._heap else (math.inf, -1)
                if (left := self._waking_at - time.monotonic()) <= 0:
                    action = self._actions[number]
                    self._unset(action)
                    return action
                self._changed.wait(left if self._heap else None)
