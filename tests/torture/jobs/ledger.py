"""Appends lines of "EVENT NAME RUN DAEMON TIME" to the ledger, on a disk that never fails."""

import itertools
import os
import time

_LEDGER = os.open(os.environ["TORTURE_LEDGER"], os.O_WRONLY | os.O_APPEND)
_DAEMON = os.environ.setdefault("TORTURE_DAEMON", str(os.getpid()))  # Its children inherit this.
_numbers = itertools.count()

IN_DAEMON = str(os.getpid()) == _DAEMON


def begin(name):
    """Note the start of a run, and return a function that notes its other events."""
    run = f"{os.getpid()}.{next(_numbers)}"

    def note(event):
        _write(event, name, run)

    note("start")
    return note


def _write(event, name, run):
    os.write(_LEDGER, f"{event} {name} {run} {_DAEMON} {time.time()}\n".encode())


def _kill_and_note(pid, number, kill=os.kill):
    """So that the test knows which stops a daemon has passed on to a lingering process."""
    _write("signal", pid, int(number))
    kill(pid, number)


if IN_DAEMON:
    from qdaemon.api.http import shortcut

    def _answer_and_note(body, created=shortcut.created):
        """So that the test knows that its single submissions do take the fast path."""
        _write("shortcut", "-", "-")
        return created(body)

    os.kill, shortcut.created = _kill_and_note, _answer_and_note
