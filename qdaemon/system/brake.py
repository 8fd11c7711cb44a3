"""Slows threads that run tasks to a crawl, so that the daemon's own threads can have the GIL.

The GIL knows no priorities: beside 64 busy threads, each system call costs the daemon a wait for
all of them. So the interpreter's tracing makes those threads sleep. Nothing is raised in them.
"""

import ctypes
import sys
import time
from collections.abc import Callable
from itertools import chain, repeat
from threading import get_ident
from types import FrameType

from qdaemon.system import threads

_SLEEP = 1.0  # Seconds at each step. Not for ever, in case it holds a lock that we need.
_CALL_TASKS = tuple(
    f"qdaemon.runtime.{name}"
    for name in ("execution", "event_loop", "loop_execution", "shared_loop")
)
_HOLD_OUR_LOCKS = ("qdaemon", "logging", "importlib")
_TOOL_ID = 4  # One that sys.monitoring has not set aside.

_Tracer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object)
_SetTrace = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, _Tracer, ctypes.c_void_p)
_GetThreadState = ctypes.PYFUNCTYPE(ctypes.c_void_p)

_fitted: dict[int, int] = {}  # The interpreter's state for each thread.


def fit() -> Callable[[], object]:
    """Make this thread one that `apply` slows. Before it ends, it must call what is returned."""
    thread = get_ident()
    _fitted[thread] = _GetThreadState(("PyThreadState_Get", ctypes.pythonapi))()
    return lambda: _fitted.pop(thread, None)


def apply() -> None:
    """There is no way back."""
    if sys.version_info >= (3, 12):
        events = sys.monitoring.events
        sys.monitoring.use_tool_id(_TOOL_ID, "qdaemon")
        for event in (events.JUMP, events.PY_START):
            sys.monitoring.register_callback(_TOOL_ID, event, lambda *_: _crawl(sys._getframe(1)))
        sys.monitoring.set_events(_TOOL_ID, events.JUMP | events.PY_START)
    else:
        set_trace = _SetTrace(("_PyEval_SetTrace", ctypes.pythonapi))
        # Loops in C keep the GIL, so they are quick, and no thread can end while one runs.
        states = chain.from_iterable([_fitted.values()])
        list(map(set_trace, states, repeat(_tracer), repeat(None)))
        # A loop of one instruction never starts a new line.
        with threads.frames() as frames:
            list(map(setattr, frames.values(), repeat("f_trace_opcodes"), repeat(True)))


def _crawl(frame: FrameType) -> int:
    if get_ident() in _fitted and _is_in_a_task(frame):
        time.sleep(_SLEEP)
    return 0


def _is_in_a_task(innermost: FrameType) -> bool:
    frame: FrameType | None = innermost
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if module.partition(".")[0] in _HOLD_OUR_LOCKS:
            return module in _CALL_TASKS and frame is not innermost
        frame = frame.f_back
    return False


_tracer = _Tracer(lambda _, frame: _crawl(frame))
