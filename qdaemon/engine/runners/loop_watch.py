"""Finds out who is blocking a shared loop. It looks from the alarm thread, while there are jobs."""

import asyncio
import threading
import time
import traceback
from collections.abc import Callable
from itertools import dropwhile, takewhile
from types import FrameType

from qdaemon.engine.run import Run
from qdaemon.model.job import Claim
from qdaemon.model.text import printable
from qdaemon.runtime.job import current
from qdaemon.runtime.logs import about
from qdaemon.runtime.loop_execution import LoopRun
from qdaemon.runtime.shared_loop import SharedLoop
from qdaemon.system import threads
from qdaemon.system.log import own_logger

log = own_logger(__name__)

_LOOK_EVERY = 0.125
# Looks, rather than seconds, so that a process which was suspended blames nobody.
_NAMED_AFTER = 2
_OBSTACLE_AFTER = 80
_LOG_EVERY = 60.0  # Seconds, for each task.

_THE_LOOPS_OWN = ("asyncio.base_events", "selectors")


class LoopWatch:
    def __init__(
        self, shared: SharedLoop, thread: threading.Thread, is_busy: Callable[[], bool]
    ) -> None:
        self.obstacle: str | None = None
        self._shared = shared
        self._thread = thread
        self._is_busy = is_busy
        self._watching = False
        self._has_turned = True
        self._callback: FrameType | None = None  # Where the loop was at the last look,
        self._looks = 0  # and for how many before that.
        self._log_at: dict[str | None, float] = {}

    def begin(self, run: Run) -> None:
        if not self._watching:
            self._watching, self._alarms, self._queue = True, run.alarms, run.queue
            self._alarms.after(_LOOK_EVERY, self._look)

    def _look(self) -> None:
        self._watching = False  # First: a job that comes later is seen below, or begins anew.
        if not self._is_busy():
            self.obstacle = self._callback = None
            return
        self._watching = True
        self._alarms.after(_LOOK_EVERY, self._look)

        with threads.frames() as innermost:
            frames = _frames_of_the_callback(innermost.get(self._thread.ident or 0))
            # A loop with thousands of jobs may take long to come round, with none of them to blame.
            is_stuck = frames and frames[0] is self._callback and not self._has_turned
            self._looks = self._looks + 1 if is_stuck else 0
            claim = _culprit(frames) if self._looks in (_NAMED_AFTER, _OBSTACLE_AFTER) else None
        self._callback = frames[0] if frames else None
        if self._has_turned:
            self._has_turned = False
            self._shared.post(self._note_turn)

        if self._looks < _OBSTACLE_AFTER:
            self.obstacle = None
        if self._looks == _NAMED_AFTER:
            self._name(claim, frames)
        elif self._looks == _OBSTACLE_AFTER:
            who = f"job {claim.id} {claim.task}" if claim else "a task"
            self.obstacle = f"{who} is blocking the event loop of the queue {self._queue}"
            log.error("%s", self.obstacle, extra=about(detail=_stack(frames)))

    def _note_turn(self) -> None:
        self._has_turned = True

    def _name(self, claim: Claim | None, frames: list[FrameType]) -> None:
        task, now = claim.task if claim else None, time.monotonic()
        if now >= self._log_at.get(task, 0):
            self._log_at[task] = now + _LOG_EVERY
            log.warning(
                "%s blocking the event loop, so every job of the queue %s waits; "
                "await the slow call, or move it to asyncio.to_thread",
                *("is" if claim else "a task or a hook is", self._queue),
                extra=about(claim, detail=_stack(frames)),
            )


_TURN = SharedLoop.turn_until.__code__


def _frames_of_the_callback(innermost: FrameType | None) -> list[FrameType]:
    """Outermost first. There are none while the loop waits for something to do."""
    if innermost is None:
        return []
    outwards = (frame for frame, _ in traceback.walk_stack(innermost))
    inside = list(takewhile(lambda it: it.f_code is not _TURN, outwards))
    return list(dropwhile(lambda it: _module_of(it) in _THE_LOOPS_OWN, reversed(inside)))


def _culprit(frames: list[FrameType]) -> Claim | None:
    """By its context, which the tasks and callbacks that a job starts have too."""
    for frame in filter(_is_machinery, frames):
        owner = frame.f_locals.get("self")
        if isinstance(owner, asyncio.Handle) and (job := owner._context.get(current)):  # type: ignore[attr-defined]
            return job._run.claim  # type: ignore[no-any-return]
        if isinstance(owner, LoopRun):  # uvloop's handles have no frames.
            return owner.run.claim
    return None


def _stack(frames: list[FrameType]) -> str:
    """No source lines: reading them would mean waiting on the disk."""
    return "\n".join(
        printable(f'  File "{it.f_code.co_filename}", line {it.f_lineno}, in {it.f_code.co_name}')
        for it in dropwhile(_is_machinery, frames)
    )


def _is_machinery(frame: FrameType) -> bool:
    return _module_of(frame).partition(".")[0] in ("asyncio", "qdaemon")


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
