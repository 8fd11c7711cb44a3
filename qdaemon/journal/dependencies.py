"""Jobs that wait for others, through `after`.

An *edge* ties a job to one parent. It is a row of `dependencies` until the parent has succeeded,
and then one of `needs`, which keeps the parent's result from being pruned too soon. A parent's end
only puts it in `untold`; `tell` then works through its edges, a step at a time.
"""

from collections.abc import Iterable, Mapping
from operator import itemgetter
from typing import NamedTuple

from qdaemon.journal import endings, placement
from qdaemon.journal.database import RULES, Database, Row
from qdaemon.model.job import Problem, State

Edge = tuple[int, int]  # A job, and its parent.

# In what a step may weigh. Edges are much smaller than jobs, and a step writes a page for each
# parent that it names, however few of its jobs share that parent.
EDGES_PER_ROW = 16

_EDGE = "job bigint, parent bigint"
_FATES = {"failed": "failed", "cancelled": "was cancelled"}
_NARROW_PER_STEP = 200
# Edges are indexed by job and by parent. A step that takes a few edges of each of several parents
# writes few pages of either index, where all the edges of one would write a page for each.
_WIDE_PER_STEP = 32
_NO_MORE = 2**63 - 1


class Parent(NamedTuple):
    owner: int
    state: State


class _Share(NamedTuple):
    """The dependents of one parent that a step tells: those with ids past one, up to another."""

    parent: int
    state: State
    past: int
    last: int


def hold_parents(db: Database, jobs: Iterable[int]) -> dict[int, Parent]:
    """Those that exist. None can end or be pruned until this transaction has."""
    if not (wanted := sorted(jobs)):
        return {}
    sql = f"SELECT id, owner, state FROM jobs WHERE id {db.IN_LIST} ORDER BY id {db.FOR_UPDATE}"
    return {id: Parent(owner, state) for id, owner, state in db.all(sql, wanted)}


def link(db: Database, edges: list[Edge], parents: Mapping[int, Parent]) -> None:
    """Store new jobs' edges, and fail the jobs whose parents have already failed."""
    edges = sorted(edges, key=itemgetter(1))  # Each page of the index by parent is written once.
    met = [edge for edge in edges if parents[edge[1]].state == "succeeded"]
    unmet = [edge for edge in edges if parents[edge[1]].state != "succeeded"]
    db.insert("needs", _EDGE, met)
    db.insert("dependencies", _EDGE, unmet)
    _fail(db, [(job, parent, parents[parent].state) for job, parent in unmet])


def fail_doomed(db: Database, jobs: list[int]) -> list[int]:
    """Fail those of these jobs that have a failed parent, and return them."""
    sql = f"""SELECT job, parent, (SELECT state FROM jobs WHERE id = dependencies.parent)
              FROM dependencies WHERE job {db.IN_LIST} ORDER BY job, parent"""
    return _fail(db, db.all(sql, jobs))


def within_one_step(db: Database, jobs: list[int]) -> list[int]:
    """The first of these sorted jobs, as far as their own edges make a step."""
    sql = f"SELECT job FROM dependencies WHERE job {db.IN_LIST} ORDER BY job LIMIT 1 OFFSET ?"
    last = db.value(sql, jobs, db.meter.rows * EDGES_PER_ROW)
    return jobs if last is None else [job for job in jobs if job <= last]


def tell(db: Database, *, wide: bool) -> bool:
    """Release or fail one step of the dependents of ended jobs. False if another host is at it.

    Parents with many dependents are told apart from the rest, which so never wait behind them.
    """
    if not db.try_lock(RULES):  # Or a job that another host is retrying could miss the news.
        return False
    untold = db.all(
        f"""SELECT parent, told_up_to FROM untold WHERE wide = ?
            ORDER BY parent DESC LIMIT ? {db.FOR_UPDATE}""",
        *(int(wide), min(_WIDE_PER_STEP if wide else _NARROW_PER_STEP, db.meter.rows)),
    )
    if not untold:
        return False
    shares = _shares(db, untold)
    edges = db.bulk(
        """SELECT job, parent FROM given CROSS JOIN dependencies
           WHERE parent = given.id AND job > given.past AND job <= given.last""",
        "id bigint, past bigint, last bigint",
        [(share.parent, share.past, share.last) for share in shares.values()],
    )
    unfinished = {share.parent: share.last for share in shares.values() if share.last < _NO_MORE}
    db.bulk(
        "UPDATE untold SET told_up_to = given.last FROM given WHERE parent = given.id",
        "id bigint, last bigint",
        list(unfinished.items()),
    )
    if told := [parent for parent, _ in untold if parent not in unfinished]:
        db.run(f"DELETE FROM untold WHERE parent {db.IN_LIST}", told)

    db.meter.about([job for job, _ in edges])
    _release(db, [edge for edge in edges if shares[edge[1]].state == "succeeded"])
    _fail(db, [(job, parent, shares[parent].state) for job, parent in edges])
    return True


def _shares(db: Database, untold: list[Row]) -> dict[int, _Share]:
    """Divide a step among these parents. One that has been retried since has no news any more."""
    rows = db.bulk(
        """SELECT given.id, (SELECT state FROM jobs WHERE id = given.id), given.past,
                  (SELECT job - 1 FROM dependencies WHERE parent = given.id AND job > given.past
                   ORDER BY job LIMIT 1 OFFSET ?)
           FROM given""",
        "id bigint, past bigint",
        untold,
        db.meter.rows // len(untold),
    )
    return {
        parent: _Share(parent, state, past, last or _NO_MORE)
        for parent, state, past, last in rows
        if state not in (None, "queued", "running")
    }


def _release(db: Database, met: list[Edge]) -> None:
    if not met:
        return
    sql = "DELETE FROM dependencies WHERE (job, parent) IN (SELECT job, parent FROM given)"
    db.bulk(sql, _EDGE, met)
    db.insert("needs", _EDGE, met)
    free = db.column(
        f"""SELECT id FROM {db.LIST_AS_IDS} AS told
            WHERE (SELECT parent FROM dependencies WHERE job = told.id LIMIT 1) IS NULL
              AND (SELECT waiting FROM jobs WHERE id = told.id) = 'after'""",
        list({job for job, _ in met}),
    )
    placement.place_again(db, free)


def _fail(db: Database, edges: list[tuple[int, int, str]]) -> list[int]:
    """Fail each job for the first of its parents that has failed. The edges stay, for a retry."""
    fatal = sorted((edge for edge in edges if edge[2] in _FATES), reverse=True)
    problems = {
        job: Problem("dependency_failed", f"job {parent}, which it waited for, {_FATES[state]}")
        for job, parent, state in fatal
    }
    return endings.end(db, "failed", problems)
