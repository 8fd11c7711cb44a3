"""The daemon's time limits, and what the checks allow beyond them. All are in seconds."""

from typing import NamedTuple

DEADLINE, LINGER, KILL_GRACE = 0.7, 1.2, 0.2  # So short that cut-offs are common.
BACKSTOP = 0.5


class Timing(NamedTuple):
    """The times that a busy machine could overrun."""

    flush_timeout: float = 1.5
    lease: float = 4.0
    patience: float = 30.0  # For anything that must happen.
    to_die: float = 0.5  # For a signal to be taken, and a process to be cleared away.
    last_line_to_return: float = 0.3  # A job that is cut off in this gap has not finished.
    return_to_commit: float = 2.0

    def times(self, slack):
        return Timing(*(round(seconds * slack, 3) for seconds in self))
