"""Parses a job's arguments, without keeping the GIL from the daemon for long."""

import gc
import json
import os
import threading
import time
from typing import Any

_LARGE = 64 * 1024
_REST = 1.0  # As a share of the parse before it.

_parse = json.JSONDecoder().raw_decode  # For a short payload, three times as fast as `loads`.
_one_at_a_time = threading.Lock()
# A queue has one worker in line for that, so a crowd of them does not hold up the other queues.
_place_in_line: dict[str, threading.Lock] = {}

_collector_off = threading.Lock()  # A process that was forked then would never turn it on.
os.register_at_fork(
    before=_collector_off.acquire,
    after_in_parent=_collector_off.release,
    after_in_child=_collector_off.release,
)


def parse(payload: str, queue: str) -> Any:
    """The arguments by position, and those by name."""
    if len(payload) < _LARGE:
        return _parse(payload.lstrip())[0]
    # The parser keeps the GIL to the end. The dispatcher, which needs it after every statement,
    # would wait for a parse each time if the workers went from one straight to the next.
    with _place_in_line.setdefault(queue, threading.Lock()), _one_at_a_time:
        began = time.thread_time()
        arguments = _parse_without_collecting(payload)
        time.sleep((time.thread_time() - began) * _REST)
    return arguments


def _parse_without_collecting(payload: str) -> Any:
    """JSON has no cycles, and to search it for them takes longer than to parse it."""
    with _collector_off:
        was_collecting = gc.isenabled()
        try:
            gc.disable()
            return json.loads(payload)
        finally:
            if was_collecting:
                gc.enable()
