"""Threads that the process never waits for at exit, and none of which can die unseen."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from types import FrameType
from typing import TypeVar

from qdaemon.system import collector, gil

T = TypeVar("T")
OnLoss = Callable[[str, BaseException | None], object]

_on_loss: OnLoss | None = None
_needed: dict[int, str] = {}  # Names, by the kernel's thread id.


def on_loss(handler: OnLoss) -> None:
    """Say what to do when a thread from `start` is lost. It gets a sentence and any exception."""
    global _on_loss
    _on_loss = handler


def start(
    name: str, work: Callable[[], object], *, may_return: bool = False, urgent: bool = False
) -> threading.Thread:
    """For work that the daemon cannot do without. An `urgent` thread gets the GIL before jobs."""

    def run() -> None:
        gil.set_urgent(urgent)
        _needed[threading.get_native_id()] = name
        try:
            work()
        except BaseException as error:
            if not _on_loss:
                raise
            _on_loss(f"the {name} thread has died", error)
        finally:
            del _needed[threading.get_native_id()]
        if _on_loss and not may_return:
            _on_loss(f"the {name} thread has returned", None)

    return _start(name, run)


def look_for_vanished() -> None:
    """C code can end a thread without a trace in Python, so this asks the kernel."""
    for id, name in _needed.copy().items():
        try:
            os.getpriority(os.PRIO_PROCESS, id)
        except ProcessLookupError:
            if _on_loss and id in _needed:
                _on_loss(f"the {name} thread has vanished", None)


@contextmanager
def frames() -> Iterator[dict[int, FrameType]]:
    """Where each thread is, by its `ident`. Read `f_back` and `f_locals` only inside the block.

    Python 3.11 may collect garbage in the middle of any of these. It then deadlocks (gh-106883),
    or lets the other thread run on, and reads a frame that has gone.
    """
    with collector.paused():
        yield sys._current_frames()  # noqa: TID251


def in_background(name: str, work: Callable[[], T]) -> Future[T]:
    """For what may hang on a disk or a pipe: the caller decides how long to wait."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    try:
        _start(name, run)
    except RuntimeError as error:  # Jobs may have used up the threads; the caller must live on.
        future.set_exception(error)
    return future


def _start(name: str, run: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    return thread
