"""Keeps large arguments, checkpoints and results out of the jobs' own rows.

A job's row is then always small, so that cancelling, releasing or listing jobs costs the same
whatever they carry. In the row, such a value is the empty string, which no JSON is.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from qdaemon.journal.database import Database

Field = Literal["payload", "saved", "result"]

MOST_IN_ROW = 2048  # Migration 0002 and the SQL function `submit` have this figure too.
ELSEWHERE = ""
_MOST_IN_BULK = 64 * 1024  # For PostgreSQL, a bulk statement quotes its values once more.


def in_row(value: str | None) -> str | None:
    return ELSEWHERE if value and len(value) > MOST_IN_ROW else value


def whole(field: Field) -> str:
    """SQL for a field of `jobs`, wherever it is."""
    stored = f"SELECT value FROM large_values WHERE job = jobs.id AND field = '{field}'"
    return f"CASE WHEN {field} = '' THEN ({stored}) ELSE {field} END"


def size_of(field: Field) -> str:
    """SQL for the size of a field of `jobs` that is kept here, or NULL if it is in the row."""
    return f"(SELECT size FROM large_values WHERE job = jobs.id AND field = '{field}')"


def store(db: Database, field: Field, values: Iterable[tuple[int, str | None]]) -> None:
    """Store those that `in_row` left out."""
    rows = [(job, field, len(its), its) for job, its in values if its and len(its) > MOST_IN_ROW]
    modest = [row for row in rows if row[2] <= _MOST_IN_BULK]
    db.insert("large_values", "job bigint, field text, size bigint, value text", modest)
    for row in rows:
        if row[2] > _MOST_IN_BULK:
            db.run("INSERT INTO large_values (job, field, size, value) VALUES (?, ?, ?, ?)", *row)
    db.meter.count_bytes(sum(row[2] for row in rows))


def load(db: Database, jobs: list[int]) -> dict[tuple[int, Field], str]:
    sql = f"SELECT job, field, value FROM large_values WHERE job {db.IN_LIST}"
    values = {(job, field): value for job, field, value in db.all(sql, jobs)}
    db.meter.count_bytes(sum(map(len, values.values())))
    return values


def sizes(db: Database, jobs: list[int], field: Field | None = None) -> Counter[int]:
    """Of one field, or of all together."""
    sql = f"""SELECT job, sum(size) FROM large_values
              WHERE job {db.IN_LIST} AND field = coalesce(?, field) GROUP BY job"""
    return Counter({job: int(size) for job, size in db.all(sql, jobs, field)})


def discard(db: Database, field: Field, job: int) -> None:
    db.run("DELETE FROM large_values WHERE job = ? AND field = ?", job, field)
