"""The option `debounce`: a submission replaces the job that has its unique key, or follows it.

A job that has begun cannot be given other arguments. So it gets a *successor*, which has the same
key, waits as "previous", and can be replaced in its turn.
"""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from qdaemon.journal import large_values, placement
from qdaemon.journal.database import RULES, Database
from qdaemon.model.encoding import dumps

LONGEST = 10  # Times its duration, for which a job can be put off in all.

_WITH_ARGUMENTS = ("headers", "typed")
_PLACED = (None, "delay", "retry", "limit", "rate")  # Waits that a later due time comes before.


class Replacement(NamedTuple):
    owner: int
    payload: str
    overrides: Mapping[str, Any]
    seconds: float


class Latest(NamedTuple):
    """The last job in line for a key."""

    id: int
    has_begun: bool = False


def latest(db: Database, names: Collection[tuple[str, str]]) -> dict[tuple[str, str], Latest]:
    """By task and key. No other host can claim or end these during this transaction."""
    if not names:
        return {}
    with_key = """SELECT id FROM jobs
                  WHERE task = given.task AND unique_key = given.name AND finished_at IS NULL"""
    pairs = db.bulk(
        f"SELECT ({with_key} AND follows IS NULL), ({with_key} AND follows + 0 > 0) FROM given",
        "task text, name text",
        list(names),
    )
    rows = db.all(
        f"""SELECT id, task, unique_key,
                   state <> 'queued' OR saved IS NOT NULL
                   OR (SELECT id FROM records WHERE job = jobs.id AND kind <> 'event' LIMIT 1) > 0
            FROM jobs WHERE id {db.IN_LIST} AND coalesce(finished_at, 0) = 0
            ORDER BY follows IS NOT NULL, id {db.FOR_UPDATE}""",
        [job for pair in pairs for job in pair if job],
    )
    return {(task, key): Latest(job, bool(has_begun)) for job, task, key, has_begun in rows}


def follow(db: Database, successors: Iterable[tuple[int, int, str]]) -> None:
    """Each is a job that has been stored without its key, the job before it, and that key."""
    db.bulk(
        """UPDATE jobs SET waiting = 'previous', follows = given.previous, unique_key = given.name
           FROM given WHERE id = given.job""",
        "job bigint, previous bigint, name text",
        list(successors),
    )


def release(db: Database, ended: list[int]) -> bool:
    """Pass the keys of those that have really ended to their successors. True if any had one."""
    successors = db.column(
        f"""UPDATE jobs AS this SET follows = NULL WHERE follows {db.IN_LIST}
              AND (SELECT finished_at FROM jobs WHERE id = this.follows) IS NOT NULL
            RETURNING id""",
        ended,
    )
    if successors:
        db.lock(RULES)  # Or another host could release one from its parents just as we read them.
    placement.place_again(db, successors)
    return bool(successors)


def replace(db: Database, submitted: Iterable[tuple[int, Replacement]]) -> None:
    """Give each job the last arguments that its own owner has submitted, and restart its wait."""
    if not (submitted := list(submitted)):
        return
    by_owner = {(job, new.owner): new for job, new in submitted}
    rows, payloads, put_off = [], {}, []
    for job, owner, waiting, options, created_at, due_at in db.all(
        f"""SELECT id, owner, waiting, options, created_at, due_at + coalesce(? - clock, 0)
            FROM jobs WHERE id {db.IN_LIST} AND state || '' = 'queued'""",
        *(db.clock_shift, sorted({job for job, _ in submitted})),
    ):
        if not (new := by_owner.get((job, owner))):
            continue  # Its owner could read another user's arguments, and would lose their own.
        by = max(0.0, min(db.now + new.seconds, created_at + LONGEST * new.seconds) - due_at)
        payloads[job] = new.payload
        rows.append((job, large_values.in_row(new.payload), _options(options, new.overrides), by))
        if by and waiting in _PLACED:
            put_off.append(job)
    db.bulk(
        """UPDATE jobs SET payload = given.arguments, options = given.overrides,
                           due_at = due_at + given.later, expires_at = expires_at + given.later
           FROM given WHERE id = given.job""",
        "job bigint, arguments text, overrides text, later float8",
        rows,
    )
    db.run(f"DELETE FROM large_values WHERE job {db.IN_LIST} AND field = 'payload'", [*payloads])
    large_values.store(db, "payload", payloads.items())
    placement.place_again(db, put_off)


def _options(stored: str | None, new: Mapping[str, Any]) -> str | None:
    """The job keeps its options, but for those that go with the arguments."""
    options = json.loads(stored or "{}")
    options = {key: options[key] for key in options if key not in _WITH_ARGUMENTS}
    options |= {key: new[key] for key in _WITH_ARGUMENTS if key in new}
    if "redact" in new:
        options["redact"] = sorted({*options.get("redact", ()), *new["redact"]})
    return dumps(options) if options else None
