"""One connection to PostgreSQL, which never waits for ever and never names the password."""

import math
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg

from qdaemon.journal.database import BadStatement
from qdaemon.journal.postgres.connecting import Rejected, message_of
from qdaemon.model.errors import Contended, JournalUnavailable

NOW = "date_part('epoch', clock_timestamp())"

_SESSION = {
    "search_path": "qdaemon",
    "default_transaction_isolation": "'read committed'",
    # A deadlock takes the server a second to find. Giving up and starting over is quicker.
    "lock_timeout": 200,
    # A queue's statistics are always stale, and a plan made for an empty one would be kept.
    "plan_cache_mode": "force_custom_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",  # Only plain index scans mark dead entries as such.
    "jit": "off",
    # Or what large jobs write piles up in the kernel, and goes out at once while commits wait.
    "backend_flush_after": "'256kB'",
    # So that the server, too, notices a host that has vanished.
    "tcp_keepalives_idle": 10,
    "tcp_keepalives_interval": 5,
    "tcp_user_timeout": 20_000,
}
_ALWAYS_SYNC = """SELECT set_config('synchronous_commit', 'on', false)
                  WHERE current_setting('synchronous_commit') = 'off'"""
_BAD_VALUES = ("21", "22", "23", "54")  # Classes of SQLSTATE.
_CONFLICTS = (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected)


class Link:
    """Used by one thread at a time. `patience` is how long the server has for each answer."""

    def __init__(
        self, connection: psycopg.Connection[Any], patience: float, idle_limit: float
    ) -> None:
        self.connection = connection
        self._cursor = self.connection.cursor()
        self._patience = patience
        self._answer_by = math.inf
        self._timed_out = False
        self._closed = threading.Event()
        limits = {
            "statement_timeout": 0 if patience == math.inf else int(patience * 900),
            "idle_in_transaction_session_timeout": int(idle_limit * 1000),
        }
        settings = (f"SET {name} = {value}" for name, value in (_SESSION | limits).items())
        try:
            if patience < math.inf:
                twin = socket.socket(fileno=os.dup(self.connection.fileno()))
                threading.Thread(target=self._watch, args=[twin], name="link", daemon=True).start()
            (self.pid,) = self.row("; ".join([*settings, _ALWAYS_SYNC, "SELECT pg_backend_pid()"]))
        except BaseException as error:
            self.close()
            if isinstance(error, OSError | RuntimeError):  # Out of descriptors or threads.
                raise JournalUnavailable(f"cannot connect to PostgreSQL: {error}") from None
            raise

    def execute(self, sql: str, params: Sequence[Any] | None = None) -> psycopg.Cursor[Any]:
        """Without `params`, this may be several statements."""
        self._answer_by = time.monotonic() + self._patience
        try:
            return self._cursor.execute(sql, params, prepare=None if params is not None else False)
        except psycopg.OperationalError:
            if self._timed_out:
                raise psycopg.OperationalError(f"no answer within {self._patience:g}s") from None
            raise
        finally:
            self._answer_by = math.inf

    def row(self, sql: str, params: Sequence[Any] | None = None) -> tuple[Any, ...]:
        """The first row of the last statement."""
        cursor = self.execute(sql, params)
        while cursor.nextset():
            pass
        return cursor.fetchone() or ()

    def close(self) -> None:
        self._closed.set()
        self.connection.close()

    def _watch(self, twin: socket.socket) -> None:
        # TCP's timeouts miss a frozen server, or a proxy, whose kernel still acknowledges.
        with twin, suppress(OSError):
            while not self._closed.wait(min(self._answer_by - time.monotonic(), self._patience)):
                if time.monotonic() >= self._answer_by:
                    self._timed_out = True
                    twin.shutdown(socket.SHUT_RDWR)
                    return


@contextmanager
def faults(clean_up: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Turns psycopg's errors into ours. Theirs are left out of tracebacks: they may hold a URL."""
    try:
        yield
    except BaseException as error:
        clean_up()
        if not isinstance(error, psycopg.Error):
            raise
        message = message_of(error)
        if isinstance(error, _CONFLICTS):
            raise Contended(message) from None
        if isinstance(error, psycopg.DataError) or (error.sqlstate or "")[:2] in _BAD_VALUES:
            raise BadStatement(message) from None
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            raise Rejected(message) from None
        raise JournalUnavailable(message) from None
