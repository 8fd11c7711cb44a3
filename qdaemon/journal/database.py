"""What the journal needs of a database.

The journal's SQL is written once, in the subset that SQLite and PostgreSQL share, with `?` for
parameters. The few phrases that they spell differently are attributes, to be put in by f-string.
Where a test is written as `state || '' = ...`, that keeps PostgreSQL from using an index for it.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from qdaemon.journal.steps import Meter

Row = tuple[Any, ...]
Record = dict[str, Any]

# The lock for limits, unique keys and dependencies. Only one, so that there is no order to keep.
RULES = "rules"


class BadStatement(Exception):
    """The database refused a statement for the values in it. Storage is not at fault."""


@dataclass(slots=True)
class Period:
    zone: int
    writer: int
    earliest: float
    latest: float


@dataclass(slots=True)
class Remembered:
    """What a connection knows that it has written for `marks.py`, and need not write again."""

    marks: set[tuple[tuple[str, ...], int]] = field(default_factory=set)
    since: float = 0.0
    period: Period | None = None

    def forget(self) -> None:
        self.marks, self.period = set(), None


class Database(ABC):
    """One connection, used by one thread at a time. Storage faults raise JournalUnavailable."""

    IN_LIST: str  # Follows a column, and takes a list as its one parameter.
    LIST_AS_IDS: str  # A table with the one column `id`, from such a list.
    JSON_ARRAY: str  # The function that makes one of its arguments.
    JSON_LIST: str  # The aggregate that makes one of a column.
    LIKE_ANY_CASE: str  # LIKE, whatever the case of ASCII letters.
    UPDATE_MANY: str  # UPDATE, without the means to undo that one statement by itself.
    FOR_UPDATE: str  # Ends a SELECT, and keeps other writers from its rows.
    SKIP_LOCKED: str  # The same, leaving out the rows that another writer has.

    kind: str
    host: str  # Nodes with the same host share a state directory, and so see each other's locks.
    meter: Meter
    remembered: Remembered
    now: float  # The database's clock when the transaction began.
    clock_shift = 0.0  # The sum of that clock's jumps; see `clock.py`.
    lease: float | None = None  # Seconds, if other hosts can use this database.
    has_jobs_to_adopt = False  # It has itself stored jobs that wait as "task"; see `chores.py`.
    has_unreported = False  # It has itself counted failures for a notice; see `unreported.py`.
    unrun: tuple[Row, ...] = ()  # This transaction's part of `Journal.unrun`; see `endings.py`.
    amnesty_until = 0.0  # After an outage, hosts have until then to renew leases that ran out.

    @abstractmethod
    def transaction(self, *, sync: bool) -> AbstractContextManager[None]:
        """Write. With `sync`, this and every earlier commit are on disk when it ends."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[None]:
        """Read, from one moment in time, without holding up a writer."""

    @abstractmethod
    def all(self, sql: str, *params: Any) -> list[Row]: ...

    @abstractmethod
    def records(self, sql: str, *params: Any) -> list[Record]: ...

    @abstractmethod
    def run(self, sql: str, *params: Any) -> int:
        """Return the number of rows changed."""

    # Many rows at once. Their `columns` are written as "id bigint, name text, at float8".

    @abstractmethod
    def bulk(self, sql: str, columns: str, rows: Sequence[Row], *params: Any) -> list[Row]:
        """Run `sql` with `rows` as the table `given`, and return what it selects or returns.

        It may be run for a part of the rows at a time, so none may depend on another.
        """

    @abstractmethod
    def insert(self, table: str, columns: str, rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def insert_numbered(self, table: str, columns: str, rows: Sequence[Row]) -> Sequence[int]:
        """Return the new rows' ids, which rise in the order given."""

    @abstractmethod
    def lock(self, *names: str) -> None:
        """Keep other writers who ask for one of `names` waiting until this transaction ends."""

    @abstractmethod
    def try_lock(self, name: str) -> bool:
        """As `lock`, but False if another writer has it."""

    @abstractmethod
    def unsynced(self) -> bool:
        """Whether a power cut could still undo a commit."""

    def has_unsynced_jobs(self) -> bool:
        """Whether it might undo any node's storing of a job, whose id would then go to another."""
        return False

    @abstractmethod
    def blocker(self) -> int | None:
        """The local process that keeps this one from writing, if there is one."""

    @abstractmethod
    def backup(self, path: str) -> None: ...

    @abstractmethod
    def another(self) -> "Database":
        """A second connection, for reading."""

    @abstractmethod
    def tidy(self) -> None:
        """Housekeeping before the process exits. Never waits for anyone, and never fails."""

    @abstractmethod
    def close(self) -> None: ...

    def column(self, sql: str, *params: Any) -> list[Any]:
        return [row[0] for row in self.all(sql, *params)]

    def value(self, sql: str, *params: Any) -> Any:
        rows = self.all(sql, *params)
        return rows[0][0] if rows else None


@functools.cache
def types_of(columns: str) -> dict[str, str]:
    """Each column's type, by name, from the form that the bulk methods take."""
    return dict(column.split() for column in columns.split(","))


def lowest(column: str, source: str) -> str:
    """SQL for one end of an index. For `min`, PostgreSQL may read all of it."""
    return f"(SELECT {column} FROM {source} ORDER BY {column} LIMIT 1)"


def highest(column: str, source: str) -> str:
    return f"(SELECT {column} FROM {source} ORDER BY {column} DESC LIMIT 1)"
