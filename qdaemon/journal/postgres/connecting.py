"""Reaches one of a URL's servers, and tells one that is away from one that will not have us."""

import ctypes
import ctypes.util
import os
import re
import select
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from typing import Any

import psycopg
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from qdaemon.model.errors import JournalUnavailable, Misconfigured

_TIMEOUT = 3
_DEFAULTS = {"connect_timeout": _TIMEOUT, "application_name": "qdaemon"}
_PLACES = ("host", "hostaddr", "port")
# A failed login, a missing database or right, and a bad value or name in the URL's `options`.
_CODES_THAT_NEED_A_PERSON = re.compile(r":  (28...|3D000|42...|22023)$", re.MULTILINE)
# libpq's own complaints and PgBouncer's have no code of their own, and are in English.
_WORDS_THAT_NEED_A_PERSON = re.compile(
    "password|authentication failed|does not exist|no such (database|user)|invalid"
)
_PQERRORS_SQLSTATE = 3
_PROBES = 5
_POOLED = (
    "this is a pooler in transaction or statement mode, and each of qdaemon's connections needs a "
    "session of its own; name the server itself, or a pool with pool_mode = session"
)


class Rejected(JournalUnavailable):
    """The server is there, but will not have us."""


def connect(url: str) -> psycopg.Connection[Any]:
    """Tries each server in turn, which psycopg 3.1.7 does not do after a silent one."""
    *others, last = _servers(url)
    for server in others:
        with suppress(psycopg.OperationalError):
            return _connect_to(server)
    return _connect_to(last)


def connect_vetted(url: str) -> psycopg.Connection[Any]:
    """Like `connect`, but raises Rejected if waiting would not make this URL usable."""
    for server in _servers(url):
        try:
            connection = _connect_to(server)
        except psycopg.OperationalError as error:
            if _needs_a_person(server, error):
                raise Rejected(message_of(error)) from None
            failure = error
            continue
        with ExitStack() as on_failure:
            on_failure.callback(connection.close)
            if _shares_sessions(connection, server):  # Our settings would land in others' sessions.
                raise Rejected(_POOLED)
            on_failure.pop_all()
        return connection
    raise failure


def message_of(error: psycopg.Error) -> str:
    said = str(error).strip().partition("\n")[0]
    return f"PostgreSQL: {' '.join(said.split())}"


def _connect_to(server: dict[str, Any]) -> psycopg.Connection[Any]:
    return psycopg.connect(autocommit=True, prepare_threshold=1, **server)


def _servers(url: str) -> Iterator[dict[str, Any]]:
    given = _DEFAULTS | _parameters(url) | {"client_encoding": "utf8"}
    places = (given.get(key, os.environ.get(f"PG{key.upper()}", "")) for key in _PLACES)
    lists = {
        key: str(place).split(",")
        for key, place in zip(_PLACES, places, strict=True)
        if "," in str(place)
    }
    if len(set(map(len, lists.values()))) != 1:  # One server, or lists that libpq will refuse.
        yield given
        return
    for place in zip(*lists.values(), strict=True):
        yield given | dict(zip(lists, place, strict=True))


def _parameters(url: str) -> dict[str, Any]:
    # A password that breaks the URL lands in other parts of it, which errors do quote.
    with suppress(psycopg.Error, ValueError):
        given = conninfo_to_dict(url)
        place = f"{given.get('host', '')}{given.get('dbname', '')}"
        if "@" not in place and re.fullmatch(r"[\d,]*", str(given.get("port", ""))):
            return given
    raise Misconfigured(
        "database: this is not a valid PostgreSQL URL; "
        "in a password, write @ as %40, / as %2F and % as %25"
    )


def _needs_a_person(server: dict[str, Any], error: psycopg.Error) -> bool:
    if isinstance(error, psycopg.errors.ConnectionTimeout):
        return False
    without_names = re.sub("\".*?\"|'.*?'", "", message_of(error))
    return bool(
        _WORDS_THAT_NEED_A_PERSON.search(without_names)
        or _CODES_THAT_NEED_A_PERSON.search(_failure_in_codes(server))
    )


def _failure_in_codes(server: dict[str, Any]) -> str:
    """Connect once more, for the SQLSTATE. The server's words are in its own language.

    libpq gives the code only under a setting that psycopg does not wrap.
    """
    # The compiled psycopg may have a libpq of its own, which is reached through it.
    compiled = pq.__impl__ != "python" and sys.modules[pq.PGconn.__module__].__file__
    libpq = ctypes.CDLL(compiled or ctypes.util.find_library("pq"))
    attempt = pq.PGconn.connect_start(make_conninfo(**server).encode())
    try:
        libpq.PQsetErrorVerbosity(ctypes.c_void_p(attempt.pgconn_ptr), _PQERRORS_SQLSTATE)
        awaited = select.POLLOUT
        while attempt.status not in (pq.ConnStatus.OK, pq.ConnStatus.BAD):
            poller = select.poll()
            poller.register(attempt.socket, awaited)
            if not poller.poll(_TIMEOUT * 1000):
                break
            is_reading = attempt.connect_poll() == pq.PollingStatus.READING
            awaited = select.POLLIN if is_reading else select.POLLOUT
        return attempt.error_message.decode(errors="replace")
    finally:
        attempt.finish()


def _shares_sessions(first: psycopg.Connection[Any], server: dict[str, Any]) -> bool:
    """Whether a connection moves between the server's sessions, or two land on the same."""

    def session_of(connection: psycopg.Connection[Any]) -> int:
        row = connection.execute("SELECT pg_backend_pid()", prepare=False).fetchone()
        return int(row[0]) if row else 0

    own = session_of(first)
    if own == first.info.backend_pid:  # A pooler makes this number up.
        return False
    with closing(_connect_to(server)) as second:
        # Twice running on the first, or a pool that takes two sessions in turn would pass.
        return any(
            session_of(first) != own or session_of(second) == own or session_of(first) != own
            for _ in range(_PROBES)
        )
