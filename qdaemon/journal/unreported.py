"""Failures that nobody has been told of yet, counted in the transaction that records them.

Failures of one kind share a row, so the table stays small however many there are. They are
*gathered* into notices now and then, and all that came before then is *owed* until it is in one.
"""

import math
from collections import defaultdict

from qdaemon.journal.database import Database, Record, lowest
from qdaemon.model.notice import NOTICE
from qdaemon.model.schedule import is_stored

_FAR_OFF = 1e18
_LONG_TURN = 5.0  # Seconds.
_FIRST_AND_GATHERED = f"""SELECT {lowest("first_at", "unreported")},
                                 (SELECT coalesce(max(gathered_at), 0) FROM notifiers)"""


def set_wanted(db: Database, wanted: bool) -> None:
    """Say whether this host sends notices. While any does, all count their failures."""
    db.lock("notifiers")
    if wanted:
        sql = "INSERT INTO notifiers (host, gathered_at) VALUES (?, 0) ON CONFLICT DO NOTHING"
        db.run(sql, db.host)
    else:
        others = "SELECT host FROM nodes WHERE state <> 'stopped'"
        db.run(f"DELETE FROM notifiers WHERE host = ? OR host NOT IN ({others})", db.host)


def add(db: Database, failed: list[int]) -> None:
    if not (failed and db.value("SELECT 1 FROM notifiers LIMIT 1")):
        return
    kinds = defaultdict(list)
    sql = f"SELECT id, task, coalesce(schedule, ''), cause FROM jobs WHERE id {db.IN_LIST}"
    for job, task, schedule, cause in db.all(sql, failed):
        if task != NOTICE:
            kinds[task, "" if is_stored(schedule) else schedule, cause or "unknown"].append(job)
    db.bulk(
        """INSERT INTO unreported
               (host, first_at, last_at, task, schedule, cause, jobs, job, error, output)
           SELECT ?, ?, ?, task, schedule, cause, many, last,
                  (SELECT error FROM jobs WHERE id = last),
                  (SELECT output FROM attempts WHERE job = last
                      AND attempt = (SELECT attempts FROM jobs WHERE id = last))
           FROM given WHERE true
           ON CONFLICT (host, task, schedule, cause) DO UPDATE SET
               jobs = unreported.jobs + excluded.jobs, last_at = excluded.last_at,
               job = excluded.job, error = excluded.error, output = excluded.output""",
        "task text, schedule text, cause text, many bigint, last bigint",
        [(*kind, len(jobs), max(jobs)) for kind, jobs in kinds.items()],
        *(db.host, db.now, db.now),
    )
    db.has_unreported = True
    _put_after_gathering(db)


def _put_after_gathering(db: Database) -> None:
    """If another host has gathered since this turn began, our new rows are for the next notice."""
    gathered = db.value("SELECT coalesce(max(gathered_at), 0) FROM notifiers")
    if 0 < gathered - db.now < _LONG_TURN:
        sql = "UPDATE unreported SET first_at = ? WHERE first_at = ? AND host = ?"
        db.run(sql, math.nextafter(gathered, math.inf), db.now, db.host)


def due_at(db: Database, delay: float, interval: float) -> float:
    """When failures are next to be gathered. A time ahead of the clock holds nothing up."""
    ((first, gathered),) = db.all(_FIRST_AND_GATHERED)
    if first is None:
        return math.inf
    if first <= gathered or max(first, gathered) > db.now + delay + interval:
        return db.now
    return float(max(first + delay, gathered + interval))


def owed(db: Database) -> list[Record]:
    """One step of the rows, oldest first and without their texts. Call it when they are due."""
    ((first, gathered),) = db.all(_FIRST_AND_GATHERED)
    if first is not None and not first <= gathered <= db.now:
        db.run("UPDATE notifiers SET gathered_at = ?", db.now)
        gathered = db.now if first <= db.now else _FAR_OFF  # The clock may have been set back.
    step = "FROM unreported WHERE first_at <= ? ORDER BY first_at LIMIT ?"
    params = gathered, db.meter.rows
    columns = "id, task, schedule, cause, jobs, first_at, last_at, job"
    rows = db.records(f"SELECT {columns} {step} {db.SKIP_LOCKED}", *params)
    # A row that another host is adding to would need a notice of its own, so it is worth a wait.
    is_patient = 0 <= db.now - gathered < _LONG_TURN
    return [] if is_patient and len(rows) < len(db.all(f"SELECT id {step}", *params)) else rows


def texts(db: Database, rows: list[int]) -> dict[int, tuple[str | None, str | None]]:
    """The error and the output in each of these rows, as JSON."""
    sql = f"SELECT id, error, output FROM unreported WHERE id {db.IN_LIST}"
    return {id: (error, output) for id, error, output in db.all(sql, rows)}


def remove(db: Database, rows: list[int]) -> None:
    db.run(f"DELETE FROM unreported WHERE id {db.IN_LIST}", rows)
