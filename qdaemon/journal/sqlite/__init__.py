"""The journal's database on one host: SQLite in WAL mode."""

import functools
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from qdaemon.journal import migrations
from qdaemon.journal.database import BadStatement, Database, Record, Remembered, Row, types_of
from qdaemon.journal.sqlite import files
from qdaemon.journal.sqlite.rows import as_queries
from qdaemon.journal.sqlite.write_lock import WriteLock
from qdaemon.journal.steps import Meter
from qdaemon.model.encoding import dumps
from qdaemon.model.errors import JournalUnavailable, Misconfigured

FILE_NAME = "journal.db"

_IN_MEMORY = "/in-memory"
_OLDEST_SQLITE = (3, 35)  # For RETURNING.
_WRITE_A_PAGE = f"PRAGMA application_id = {files.APPLICATION_ID}"
_BAD_VALUES = (
    sqlite3.DataError,
    sqlite3.IntegrityError,
    sqlite3.InterfaceError,
    sqlite3.ProgrammingError,
)


class SQLite(Database):
    IN_LIST = "IN (SELECT value FROM json_each(?))"
    LIST_AS_IDS = "(SELECT value AS id FROM json_each(?))"
    JSON_ARRAY = "json_array"
    JSON_LIST = "json_group_array"
    LIKE_ANY_CASE = "LIKE"
    UPDATE_MANY = "UPDATE OR FAIL"  # An error undoes the whole transaction anyway.
    FOR_UPDATE = SKIP_LOCKED = ""  # A transaction has the whole database to itself.

    kind = "sqlite"
    host = ""

    def __init__(self, path: str) -> None:
        require_version()
        self.meter = Meter()
        self.remembered = Remembered()
        self._path = path
        self._connection = files.connect(path, "memory" if path == _IN_MEMORY else "rw")
        self._execute = self._connection.execute
        self._write_lock: WriteLock | None = None  # Only a writer on disk has one.
        self._syncing: bool | None = None
        self._changes_at_sync: int | None = 0
        self._has_unsynced_jobs = False
        self._others_version: int | None = None  # It changes when another connection commits.

    @classmethod
    def open(cls, state_dir: str, *, in_use: bool = False) -> "SQLite":
        """Open, create or migrate the journal. One that we cannot read is left untouched."""
        path = os.path.join(state_dir, FILE_NAME)
        with files.faults(path):
            if not os.path.exists(path):
                files.create_private(path)
            missing = migrations.pending(cls.kind, files.inspect(path), path, in_use=in_use)
            database = cls(path)
            database._write_lock = WriteLock(path)
            database._execute("PRAGMA journal_mode = WAL")
            database._execute("PRAGMA wal_autocheckpoint = 4000")
            database._execute(f"PRAGMA journal_size_limit = {32 * 1024 * 1024}")
            if missing:
                database._migrate(missing)
            database._execute("PRAGMA temp_store = MEMORY")  # Steps keep what goes there small.
        return database

    @classmethod
    def in_memory(cls) -> "SQLite":
        database = cls(_IN_MEMORY)
        for migration in migrations.available(cls.kind):
            database._connection.executescript(migration.sql)
        return database

    @contextmanager
    def transaction(self, *, sync: bool) -> Iterator[None]:
        if self._write_lock:
            self._write_lock.acquire(files.BUSY_TIMEOUT)
        try:
            if sync != self._syncing:
                self._execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
                self._syncing = sync
            self._execute("BEGIN IMMEDIATE")
            self.now = time.time()
            self._notice_other_writers()
            is_behind = self.unsynced() or self._has_unsynced_jobs
            yield
            if sync and is_behind:
                # SQLite syncs only a commit that writes, and an UPDATE to the same values does not.
                self._execute(_WRITE_A_PAGE)
            self._execute("COMMIT")
        except BaseException as error:
            with suppress(sqlite3.Error):
                self._connection.rollback()
            if isinstance(error, _BAD_VALUES):
                raise BadStatement(str(error)) from error
            if not isinstance(error, sqlite3.Error):
                raise
            self._changes_at_sync = None  # So the next sync writes, and shows whether that works.
            self._checkpoint()  # On a full disk, the WAL may then start over in the space it has.
            raise JournalUnavailable(f"{self._path}: {error}") from error
        finally:
            if self._write_lock:
                self._write_lock.release()
        if sync:
            self._changes_at_sync = self._connection.total_changes
            self._has_unsynced_jobs = False

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        with files.faults(self._path):
            self._execute("BEGIN")
            self.now = time.time()
            try:
                yield
            finally:
                self._connection.rollback()

    def all(self, sql: str, *params: Any) -> list[Row]:
        rows = self._execute(sql, _adapt(params)).fetchall()
        self.meter.count_statement(len(rows))
        return rows

    def stream(self, sql: str) -> Iterator[Row]:
        """For more rows than fit in memory."""
        return self._execute(sql)

    def records(self, sql: str, *params: Any) -> list[Record]:
        cursor = self._execute(sql, _adapt(params))
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor]

    def run(self, sql: str, *params: Any) -> int:
        changed = self._execute(sql, _adapt(params)).rowcount
        self.meter.count_statement(max(changed, 0))
        return changed

    def bulk(self, sql: str, columns: str, rows: Sequence[Row], *params: Any) -> list[Row]:
        if not rows:
            return []
        self.meter.count_statement(len(rows))
        found = []
        for given, values in as_queries(rows):
            statement = f"WITH given ({_names(columns)}) AS ({given}) {sql}"
            found += self._execute(statement, (*values, *params)).fetchall()
        return found

    def insert(self, table: str, columns: str, rows: Sequence[Row]) -> None:
        self.insert_numbered(table, columns, rows)

    def insert_numbered(self, table: str, columns: str, rows: Sequence[Row]) -> Sequence[int]:
        if not rows:
            return ()
        self.meter.count_statement(len(rows))
        for given, values in as_queries(rows):
            cursor = self._execute(f"INSERT INTO {table} ({_names(columns)}) {given}", values)
        self._has_unsynced_jobs |= table == "jobs"
        last = cursor.lastrowid or 0
        return range(last - len(rows) + 1, last + 1)  # With one writer, ids leave no gaps.

    def lock(self, *names: str) -> None:
        """A transaction has the whole database to itself."""

    def try_lock(self, name: str) -> bool:
        return True

    def unsynced(self) -> bool:
        return self._connection.total_changes != self._changes_at_sync

    def has_unsynced_jobs(self) -> bool:
        return self._has_unsynced_jobs

    def blocker(self) -> int | None:
        return self._write_lock.holder() if self._write_lock else None

    def backup(self, path: str) -> None:
        with files.faults(path):
            files.back_up(self._connection, path)

    def another(self) -> "SQLite":
        with files.faults(self._path):
            return self if self._path == _IN_MEMORY else SQLite(self._path)

    def tidy(self) -> None:
        with (
            suppress(OSError, sqlite3.Error, JournalUnavailable),
            closing(WriteLock(self._path)) as lock,
        ):
            lock.acquire(timeout=0.01)
            self._checkpoint()
            # A write now starts the WAL over. Or the next daemon would read and copy it all again.
            self._execute("PRAGMA busy_timeout = 0")
            self._execute("PRAGMA synchronous = NORMAL")
            self._execute(_WRITE_A_PAGE)

    def close(self) -> None:
        self._connection.close()
        lock, self._write_lock = self._write_lock, None
        if lock:
            lock.close()

    def _notice_other_writers(self) -> None:
        """In an upgrade, the other process may have stored jobs that it has yet to sync."""
        (version,) = self._execute("PRAGMA data_version").fetchone()
        self._has_unsynced_jobs |= version != self._others_version
        self._others_version = version

    def _migrate(self, missing: list[migrations.Migration]) -> None:
        assert self._write_lock
        scripts = (f"{each.script}; PRAGMA user_version = {each.version}" for each in missing)
        # What a long statement would have to undo goes to a file: /tmp may be memory, or read-only.
        directory = os.path.dirname(self._path).replace("'", "''")
        self._write_lock.acquire(files.BUSY_TIMEOUT)
        try:
            self._execute(f"PRAGMA temp_store_directory = '{directory}'")
            self._connection.executescript(
                f"""BEGIN IMMEDIATE; {"; ".join(scripts)};
                    PRAGMA application_id = {files.APPLICATION_ID}; COMMIT"""
            )
        finally:
            self._connection.rollback()
            self._write_lock.release()
            self._execute("PRAGMA temp_store_directory = ''")  # It holds for the whole process.

    def _checkpoint(self) -> None:
        with suppress(sqlite3.Error):
            self._execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()


def require_version() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise Misconfigured(
            f"this Python has SQLite {sqlite3.sqlite_version}, and qdaemon needs 3.35 or later; "
            "use a newer Python or system, or set database to use PostgreSQL"
        )


def _adapt(params: Sequence[Any]) -> Sequence[Any]:
    if list not in map(type, params):
        return params
    return [dumps(param) if type(param) is list else param for param in params]


@functools.cache
def _names(columns: str) -> str:
    return ", ".join(types_of(columns))
