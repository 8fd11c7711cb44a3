"""Gets the daemon's own threads the GIL soon, even when dozens of thread jobs compete for it.

A free GIL goes to the thread that has waited longest. But each wait times out after one switch
interval, and begins again at the back of the line, so among many threads the winner is a matter of
chance. A thread whose timers the kernel may fire late stays in line for longer, and so comes first.
"""

import ctypes
import sys

from qdaemon.system import libc

# In seconds.
_SWITCH_INTERVAL = 0.0005  # Python's own 5 ms would be paid at every journal call.
URGENT_SLACK = 0.003  # More would suit hundreds of busy threads, and cost more beside one.

_PR_SET_TIMERSLACK, _PR_GET_TIMERSLACK = 29, 30

_usual_slack = libc.quick.prctl(_PR_GET_TIMERSLACK, 0, 0, 0, 0)


def switch_often() -> None:
    sys.setswitchinterval(_SWITCH_INTERVAL)


def set_urgent(urgent: bool) -> None:
    """For the calling thread. The threads and programs that it starts inherit this."""
    nanoseconds = round(URGENT_SLACK * 1e9) if urgent else _usual_slack
    libc.quick.prctl(_PR_SET_TIMERSLACK, ctypes.c_ulong(nanoseconds), 0, 0, 0)
