"""Ends jobs that are not running, and sees that every end is passed on to whoever waits for it."""

from collections.abc import Mapping

from qdaemon.journal import (
    debounce,
    failure_handlers,
    follow_ups,
    limits,
    marks,
    parking,
    unreported,
)
from qdaemon.journal.database import Database, lowest
from qdaemon.journal.parking import ChildEnd
from qdaemon.model.encoding import dumps
from qdaemon.model.job import Problem, State

EXPIRING = "expires_at IS NOT NULL AND state = 'queued'"  # The condition of an index.
EXPIRED = Problem("expired", "it expired before it could run")

_FEW_DEPENDENTS = 20
_LONGEST_CAUSE = 200
# Most jobs have neither, and one look at the range of their ids can show that for them all.
_ANY_IN_RANGE = f"""SELECT {lowest("parent", "dependencies WHERE parent BETWEEN ? AND ?")},
                           {lowest("follows", "jobs WHERE follows BETWEEN ? AND ?")}"""


def problem_json(problem: Problem | None) -> str | None:
    if problem is None:
        return None
    return dumps({key: value for key, value in problem._asdict().items() if value is not None})


def cause_of(problem: Problem) -> str:
    """What failures are grouped by: an exception's class, or else the code."""
    is_exception = problem.code == "exception"
    return (is_exception and problem.message.partition(":")[0][:_LONGEST_CAUSE]) or problem.code


def end(
    db: Database, state: State, problems: Mapping[int, Problem], *, was: State = "queued"
) -> list[int]:
    """End each of these jobs for its own reason, if it is still as it `was`. Return those ended."""
    errors = {each: (problem_json(each), cause_of(each)) for each in set(problems.values())}
    ended = db.bulk(
        """UPDATE jobs SET state = ?, error = given.problem, finished_at = ?, cancel = 0,
                           cause = given.cause, awaits = NULL, wake_at = NULL,
                           waiting = CASE WHEN waiting = 'inbox' THEN 'unchecked' END
           FROM given WHERE id = given.job AND state = given.was
           RETURNING id, waiting, task, schedule, gate, spawn""",
        "job bigint, was text, problem text, cause text",
        [(job, was, *errors[problem]) for job, problem in problems.items()],
        *(state, db.now),
    )
    marks.add_errors(db, ((job, errors[problems[job]][1]) for job, *_ in ended))
    if from_inbox := [job for job, waiting, *_ in ended if waiting]:
        marks.add_stored(db, from_inbox)
    limits.promote_next(db, (gate for *_, gate, _ in ended))
    parking.count(db, (ChildEnd(spawn, state) for *_, spawn in ended if spawn))
    follow_ups.add(db, "cancel children", jobs := [job for job, *_ in ended])
    if state == "failed":
        failure_handlers.submit_for(db, jobs)
    else:
        unreported.add(db, [job for job in jobs if problems[job] == EXPIRED])
    db.unrun += tuple(
        (task, schedule, "failed" if state == "failed" else "expired")
        for job, _, task, schedule, *_ in ended
        if state == "failed" or problems[job] == EXPIRED
    )
    note(db, jobs)
    return jobs


def note(db: Database, ended: list[int]) -> bool:
    """Leave word for `dependencies.tell`, at a cost that does not grow with the dependents.

    Their successors are released at once. True if any of these jobs has either.
    """
    if not ended:
        return False
    ((has_dependents, has_successors),) = db.all(_ANY_IN_RANGE, *[min(ended), max(ended)] * 2)
    released = bool(has_successors) and debounce.release(db, ended)
    if not has_dependents:
        return released
    dependent = "SELECT job FROM dependencies WHERE parent = ended.id ORDER BY job LIMIT 1"
    noted = db.run(
        f"""INSERT INTO untold (parent, wide, told_up_to)
            SELECT id, CASE WHEN ({dependent} OFFSET {_FEW_DEPENDENTS}) IS NULL THEN 0 ELSE 1 END, 0
            FROM {db.LIST_AS_IDS} AS ended WHERE ({dependent}) IS NOT NULL
            ON CONFLICT (parent) DO UPDATE SET wide = excluded.wide, told_up_to = 0""",
        list(set(ended)),
    )
    return released or noted > 0


def expire(db: Database) -> bool:
    """End one step of the jobs that have expired. False if there were none to be had."""
    sql = f"SELECT id FROM jobs WHERE {EXPIRING} AND expires_at <= ? LIMIT ? {db.SKIP_LOCKED}"
    db.meter.about(jobs := db.column(sql, db.now, db.meter.rows))
    return bool(end(db, "cancelled", dict.fromkeys(jobs, EXPIRED)))
