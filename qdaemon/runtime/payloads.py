"""Parses a job's arguments, without keeping the GIL from the daemon for long."""

import gc
import json
import threading
import time
from typing import Any

_LARGE = 64 * 1024
_REST = 1.0  # As a share of the parse before it.

_parse = json.JSONDecoder().raw_decode  # For a short payload, three times as fast as `loads`.
_one_at_a_time = threading.Lock()


def parse(payload: str) -> Any:
    """The arguments by position, and those by name."""
    if len(payload) < _LARGE:
        return _parse(payload.lstrip())[0]
    # The parser keeps the GIL to the end. The dispatcher, which needs it after every statement,
    # would wait for a parse each time if the workers went from one straight to the next.
    with _one_at_a_time:
        began = time.thread_time()
        arguments = _parse_without_collecting(payload)
        time.sleep((time.thread_time() - began) * _REST)
    return arguments


def _parse_without_collecting(payload: str) -> Any:
    """JSON has no cycles, and to search it for them takes longer than to parse it."""
    was_collecting = gc.isenabled()
    try:
        gc.disable()
        return json.loads(payload)
    finally:
        if was_collecting:
            gc.enable()
