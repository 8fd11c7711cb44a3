"""Moves queued jobs from one wait to the next, until they are ready to be claimed."""

import functools
import json
from collections import defaultdict
from collections.abc import Mapping

from qdaemon.journal import limits, marks, steps, tags
from qdaemon.journal.database import RULES, Database
from qdaemon.model.options import Options
from qdaemon.model.waiting import place

Tasks = Mapping[str, Options]  # The tasks that a node has, with their own options.

# Each is the condition of an index.
READY = "state = 'queued' AND waiting IS NULL"
TIMED = "waiting IN ('delay', 'retry', 'rate')"


def in_force(defaults: Options, overrides: str | None) -> Options:
    """A stored job's options."""
    # The cache would keep a long `after`, which is of no more use.
    merge = _merge if len(overrides or "") < 1000 else _merge.__wrapped__
    return merge(defaults, overrides)


@functools.lru_cache(maxsize=1024)
def _merge(defaults: Options, overrides: str | None) -> Options:
    given = json.loads(overrides or "{}")
    if "redact" in given:  # A submission can only add to it.
        given["redact"] = sorted({*given["redact"], *defaults.redact})
    # A newer node may have stored options that this one does not know.
    return defaults._replace(**{key: given[key] for key in Options._fields if key in given})


def place_again(db: Database, jobs: list[int]) -> None:
    """For jobs whose wait is over: make each ready, or have it wait for what is next in its way."""
    if not jobs:
        return
    waiting_for, gates = defaultdict(list), set()
    for job, due_at, gate, parent in db.all(
        f"""SELECT id, due_at + coalesce(? - clock, 0), gate,
                   (SELECT parent FROM dependencies WHERE job = jobs.id LIMIT 1)
            FROM jobs WHERE id {db.IN_LIST} AND state = 'queued' {db.FOR_UPDATE}""",
        *(db.clock_shift, jobs),
    ):
        reason = place(
            has_task=True, has_parents=bool(parent), due_in=due_at - db.now, is_limited=bool(gate)
        )
        waiting_for[reason].append(job)
        gates.add(gate)
    for reason, its_jobs in waiting_for.items():
        db.run(f"UPDATE jobs SET waiting = ? WHERE id {db.IN_LIST}", reason, its_jobs)
    limits.promote_next(db, gates)


def wake_due(db: Database) -> bool:
    """Place one step of the jobs whose time has come. False if there were none to be had."""
    due = f"SELECT id FROM jobs WHERE {TIMED} AND due_at <= ? ORDER BY due_at LIMIT ?"
    jobs = db.column(f"{due} {db.SKIP_LOCKED}", db.now, db.meter.rows)
    db.meter.about(jobs)
    place_again(db, jobs)
    return bool(jobs)


def await_task(db: Database, jobs: list[int]) -> None:
    """For ready jobs whose task has gone."""
    sql = f"UPDATE jobs SET waiting = 'task' WHERE id {db.IN_LIST} RETURNING gate"
    limits.promote_next(db, db.column(sql, jobs))


def adopt(db: Database, tasks: Tasks) -> steps.Left:
    """Place one step of the jobs that waited for a task we have."""
    sql = f"SELECT id FROM jobs WHERE waiting = 'task' AND task {db.IN_LIST} LIMIT ?"
    if not (waiting := db.column(sql, list(tasks), db.meter.rows)):
        return "nothing"
    sql = f"SELECT id, task, options FROM jobs WHERE id {db.IN_LIST} AND waiting || '' = 'task'"
    if not (rows := db.all(f"{sql} {db.SKIP_LOCKED}", waiting)):
        return "locked"
    db.meter.about(jobs := [row[0] for row in rows])
    db.lock(RULES)  # Or another host could release one from its parents just as we read them.
    adopted, tagged = [], []
    for job, task, overrides in rows:
        options = in_force(tasks[task], overrides)
        gate = limits.gate_of(task, options)
        adopted.append((job, options.queue, options.priority, options.key, gate))
        tagged.append((job, options.tags))
    db.bulk(
        """UPDATE jobs SET queue = given.queue, priority = given.priority,
                           limit_key = given.limit_key, gate = given.gate
           FROM given WHERE id = given.job""",
        "job bigint, queue text, priority bigint, limit_key text, gate text",
        adopted,
    )
    marks.add_moved(db, ((job, queue) for job, queue, *_ in adopted))
    tags.add(db, tagged)
    place_again(db, jobs)
    return "more" if len(jobs) < len(waiting) or len(waiting) == db.meter.rows else "nothing"
