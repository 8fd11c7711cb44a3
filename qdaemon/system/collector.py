"""Keeps Python's garbage collector from running in the middle of a call."""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_pause = threading.Lock()  # A process that was forked during one would never collect again.
os.register_at_fork(
    before=_pause.acquire, after_in_parent=_pause.release, after_in_child=_pause.release
)


@contextmanager
def paused() -> Iterator[None]:
    with _pause:
        was_collecting = gc.isenabled()
        try:
            gc.disable()
            yield
        finally:
            if was_collecting:
                gc.enable()
