"""Parses a job's arguments, without keeping the GIL from the daemon for long."""

import json
import threading
import time
from typing import Any

from qdaemon.system import collector

_LARGE = 64 * 1024
_REST = 1.0  # As a share of the parse before it.

_parse = json.JSONDecoder().raw_decode  # For a short payload, three times as fast as `loads`.
_one_at_a_time = threading.Lock()
# A queue has one worker in line for that, so a crowd of them does not hold up the other queues.
_place_in_line: dict[str, threading.Lock] = {}


def parse(payload: str, queue: str) -> Any:
    """The arguments by position, and those by name."""
    if len(payload) < _LARGE:
        return _parse(payload.lstrip())[0]
    # The parser keeps the GIL to the end. The dispatcher, which needs it after every statement,
    # would wait for a parse each time if the workers went from one straight to the next.
    with _place_in_line.setdefault(queue, threading.Lock()), _one_at_a_time:
        began = time.thread_time()
        with collector.paused():  # JSON has no cycles, and the search takes longer than the parse.
            arguments = json.loads(payload)
        time.sleep((time.thread_time() - began) * _REST)
    return arguments
