"""The journal's database for several hosts: PostgreSQL, in the schema `qdaemon`.

Every commit is synced. Were the server to forget a claim, the job would start on a second host.
"""

import functools
import json
import math
import os
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import compress
from pathlib import Path
from typing import Any

import psycopg

from qdaemon.journal.database import BadStatement, Database, Record, Remembered, Row, types_of
from qdaemon.journal.postgres import schema
from qdaemon.journal.postgres.connecting import Rejected, connect, connect_vetted
from qdaemon.journal.postgres.link import NOW, Link, faults
from qdaemon.journal.steps import Meter
from qdaemon.model.encoding import dumps
from qdaemon.model.errors import Contended, JournalUnavailable, Misconfigured
from qdaemon.settings.schema import Settings

# In seconds. The dispatcher's must stay well inside the watchdog's time.
_WRITER_PATIENCE = 5.0
_READER_PATIENCE = 10.0
_CONTENTION_IS_AN_OUTAGE_AFTER = 10.0

# A step finds its few rows through an index and in its order. Judging by stale statistics, the
# planner might rather hash or sort a whole table.
_BY_INDEX_ONLY = "SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_sort = off"
_HOST_FILE = "host"
_LOCK_ID = "hashtextextended('qdaemon ' || name, 0)"
_ARRAYS = {
    "text": "json_array_elements_text(?::json)",
    "float8": "unnest(?::float8[])",
    "bigint": "unnest(?::bigint[])",
}
# Escapes for letters outside ASCII would need a server that knows their encoding.
_dumps_text = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Postgres(Database):
    IN_LIST = "= ANY(?)"
    LIST_AS_IDS = "(SELECT unnest(?::bigint[]) AS id)"
    JSON_ARRAY = "json_build_array"
    JSON_LIST = "json_agg"
    LIKE_ANY_CASE = 'COLLATE "C" ILIKE'
    UPDATE_MANY = "UPDATE"
    FOR_UPDATE = "FOR UPDATE"
    SKIP_LOCKED = "FOR UPDATE SKIP LOCKED"

    kind = "postgres"
    lease: float

    def __init__(self, url: str, host: str, lease: float, *, writer: bool) -> None:
        """Connects when it is first used, and again whenever the connection has been lost."""
        self.meter = Meter()
        self.remembered = Remembered()
        self.url = url
        self.host = host
        self.lease = lease
        self.backend: int | None = None  # The server process that our commits come from.
        self._writer_id = secrets.randbits(31) if writer else None
        self._link: Link | None = None
        self._locks: set[str] = set()
        self._contended_since = math.inf

    @classmethod
    def open(cls, settings: Settings, *, in_use: bool = False) -> "Postgres":
        """Create or migrate the schema. One that we cannot read is left untouched."""
        assert settings.database
        host = host_id(settings.state_dir)
        with setting_up(settings) as link:
            schema.migrate(link, host, in_use=in_use)
        return cls(settings.database, host, settings.lease, writer=True)

    @contextmanager
    def transaction(self, *, sync: bool) -> Iterator[None]:
        try:
            with faults(self._roll_back):
                self._locks.clear()
                link = self._begin("BEGIN")
                yield
                link.execute("COMMIT")
        except Contended as error:
            self._contended_since = min(self._contended_since, time.monotonic())
            if time.monotonic() - self._contended_since > _CONTENTION_IS_AN_OUTAGE_AFTER:
                raise JournalUnavailable(str(error)) from None
            raise
        self._contended_since = math.inf

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        with faults(self._roll_back):
            link = self._begin("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield
            link.execute("COMMIT")

    def all(self, sql: str, *params: Any) -> list[Row]:
        return self._execute(sql, params).fetchall()

    def records(self, sql: str, *params: Any) -> list[Record]:
        cursor = self._execute(sql, params)
        names = [column.name for column in cursor.description or ()]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def run(self, sql: str, *params: Any) -> int:
        return self._execute(sql, params).rowcount

    def bulk(self, sql: str, columns: str, rows: Sequence[Row], *params: Any) -> list[Row]:
        if not rows:
            return []
        given, arrays = _by_column(columns, rows)
        cursor = self._execute(f"WITH given AS ({given}) {sql}", [*arrays, *params])
        self.meter.spent += max(0, len(rows) - cursor.rowcount)
        return cursor.fetchall() if cursor.description else []

    def insert(self, table: str, columns: str, rows: Sequence[Row]) -> None:
        self.bulk(_insertion(table, columns), columns, rows)

    def insert_numbered(self, table: str, columns: str, rows: Sequence[Row]) -> Sequence[int]:
        return [
            id for (id,) in self.bulk(f"{_insertion(table, columns)} RETURNING id", columns, rows)
        ]

    def lock(self, *names: str) -> None:
        if wanted := sorted(set(names) - self._locks):
            self.run(
                f"SELECT pg_advisory_xact_lock({_LOCK_ID}) FROM unnest(?::text[]) AS name", wanted
            )
            self._locks.update(wanted)

    def try_lock(self, name: str) -> bool:
        sql = f"SELECT pg_try_advisory_xact_lock({_LOCK_ID}) FROM CAST(? AS text) AS name"
        if name not in self._locks and self.value(sql, name):
            self._locks.add(name)
        return name in self._locks

    def unsynced(self) -> bool:
        return False

    def blocker(self) -> None:
        """The server itself ends a session that sits in a transaction."""

    def backup(self, path: str) -> None:
        raise JournalUnavailable(
            "the journal is in PostgreSQL; back it up with pg_dump --schema qdaemon"
        )

    def another(self) -> "Postgres":
        return Postgres(self.url, self.host, self.lease, writer=False)

    def tidy(self) -> None:
        """The server does its own."""

    def close(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()

    def _execute(self, sql: str, params: Sequence[Any]) -> psycopg.Cursor[Any]:
        assert self._link
        cursor = self._link.execute(_translate(sql), [_adapt(param) for param in params])
        self.meter.count_statement(max(cursor.rowcount, 0))
        return cursor

    def _begin(self, begin: str) -> Link:
        begin = f"{begin}; SELECT {NOW}"
        if self._link:
            with suppress(psycopg.Error):  # Closed while idle, which says nothing of the server.
                (self.now,) = self._link.row(begin)
                return self._link
            self.close()
        link = self._link = self._connect()
        (self.now,) = link.row(begin)
        return link

    def _connect(self) -> Link:
        if self._writer_id is None:
            return Link(connect(self.url), _READER_PATIENCE, _READER_PATIENCE)
        link = Link(connect(self.url), _WRITER_PATIENCE, idle_limit=self.lease / 3)
        try:
            # Our last session may yet commit what we gave up on. It must be over before we look.
            up_since, now = link.row(
                f"""SELECT pg_terminate_backend(pid) FROM pg_locks
                    WHERE locktype = 'advisory' AND objsubid = 2
                      AND classid = {os.getpid()} AND objid = {self._writer_id};
                    SELECT pg_advisory_lock({os.getpid()}, {self._writer_id});
                    SELECT gather_tallies();
                    {_BY_INDEX_ONLY};
                    SELECT date_part('epoch', pg_postmaster_start_time()), {NOW}"""
            )
        except BaseException:
            link.close()
            raise
        self.amnesty_until = (up_since if self.backend is None else now) + self.lease / 3
        self.backend = link.pid
        return link

    def _roll_back(self) -> None:
        try:
            if self._link:
                self._link.execute("ROLLBACK")
        except psycopg.Error:
            self.close()


@contextmanager
def setting_up(settings: Settings) -> Iterator[Link]:
    """A connection for work that may take long, and that a person is there to put right."""
    assert settings.database
    try:
        with faults():
            connection = connect_vetted(settings.database)
            with closing(Link(connection, math.inf, settings.lease)) as link:
                yield link
    except (Rejected, BadStatement) as error:
        raise Misconfigured(f"database: {error}") from None


def host_id(state_dir: str) -> str:
    """A host is a state directory. Names will not do: containers change theirs, or share one."""
    path = Path(state_dir, _HOST_FILE)
    if not path.exists() or not path.stat().st_size:
        path.write_text(f"{secrets.token_hex(8)}\n")
    return path.read_text().strip()


def known_host_id(state_dir: str) -> str | None:
    with suppress(OSError):
        return Path(state_dir, _HOST_FILE).read_text().strip()
    return None


@functools.lru_cache(maxsize=256)
def _translate(sql: str) -> str:
    return sql.replace("%", "%%").replace("?", "%s")


def _adapt(param: Any) -> Any:
    if type(param) is list and param and type(param[0]) is int:
        return _array(param)
    return param


def _array(numbers: Sequence[Any]) -> str:
    return f"{{{dumps(numbers)[1:-1]}}}"  # Many times faster than psycopg's own list dumper.


def _insertion(table: str, columns: str) -> str:
    return f"INSERT INTO {table} ({', '.join(types_of(columns))}) SELECT * FROM given"


def _by_column(columns: str, rows: Sequence[Row]) -> tuple[str, list[str]]:
    """A query that gives `rows`, with a parameter for each column that is not NULL throughout."""
    bound, arrays = [], []
    for kind, column in zip(types_of(columns).values(), zip(*rows, strict=True), strict=True):
        bound.append(column[0] is not None or column.count(None) < len(rows))
        if bound[-1]:
            arrays.append(_dumps_text(column) if kind == "text" else _array(column))
    return _from_arrays(columns, tuple(bound)), arrays


@functools.lru_cache(maxsize=256)
def _from_arrays(columns: str, bound: tuple[bool, ...]) -> str:
    types = types_of(columns)
    given = list(compress(types, bound))
    shown = (name if name in given else f"NULL::{kind} AS {name}" for name, kind in types.items())
    arrays = ", ".join(_ARRAYS[types[name]] for name in given)
    return f"SELECT {', '.join(shown)} FROM ROWS FROM ({arrays}) AS arrays ({', '.join(given)})"
