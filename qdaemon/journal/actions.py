"""What a person does to jobs and queues: cancel, retry, pause."""

from typing import NamedTuple

from qdaemon.journal import dependencies, endings, follow_ups, parking, placement, unique_keys
from qdaemon.journal.database import RULES, Database
from qdaemon.journal.parking import ChildEnd
from qdaemon.model.job import AD_HOC, Problem
from qdaemon.model.retry_policy import CANCELLED
from qdaemon.model.waiting import SKIPPABLE


class Acted(NamedTuple):
    """One step of a cancel or a retry."""

    changed: list[int]
    rest: list[int]  # The jobs that it did not get to, for another transaction.


def cancel(db: Database, jobs: list[int], why: Problem = CANCELLED) -> Acted:
    """End those that are queued, and flag those that are running for their node to stop."""
    step, rest = jobs[: db.meter.rows], jobs[db.meter.rows :]
    db.lock(RULES)
    sql = f"SELECT id, state FROM jobs WHERE id {db.IN_LIST} ORDER BY id {db.FOR_UPDATE}"
    states = db.all(sql, step)
    ended = endings.end(db, "cancelled", {job: why for job, its in states if its == "queued"})
    if running := [job for job, state in states if state == "running"]:
        db.run(  # A child keeps the reason, by which a retry knows what its parent's end did.
            f"""UPDATE jobs SET cancel = 1, error = CASE WHEN parent IS NULL THEN error ELSE ? END
                WHERE id {db.IN_LIST} AND cancel = 0""",
            *(endings.problem_json(why), running),
        )
    return Acted(sorted(ended + running), rest)


def retry(db: Database, jobs: list[int], dependents: bool = False, commands: bool = True) -> Acted:
    """Give each job one more run, now. One whose unique key is in use again is left alone.

    Its children that did not succeed are queued again before it. With `dependents`, so are the jobs
    that failed because of it, and theirs in turn. Without `commands`, no ad-hoc command is.
    """
    jobs = sorted(jobs)  # Parents first.
    db.lock(RULES)
    step = dependencies.within_one_step(db, jobs[: db.meter.rows])
    found = db.all(
        f"""SELECT id, task, unique_key, state, waiting, spawn FROM jobs WHERE id {db.IN_LIST}
            ORDER BY id {db.FOR_UPDATE}""",
        step,
    )
    holders = unique_keys.holders(db, {(task, key) for _, task, key, *_ in found if key})
    retried, checked, children = [], [], []
    for job, task, key, state, waiting, spawn in found:
        retriable = state in ("failed", "cancelled") or waiting in SKIPPABLE
        if task == AD_HOC and not commands:
            continue
        if retriable and (key is None or holders.setdefault((task, key), job) == job):
            retried.append(job)
            if waiting != "unchecked":  # Those ended in the inbox, and must still pass it.
                checked.append(job)
            if spawn and state != "queued":
                children.append(ChildEnd(spawn, state))
    db.run(
        f"""UPDATE jobs SET state = 'queued', finished_at = NULL, due_at = ?, expires_at = NULL,
                            clock = NULL, waiting = CASE WHEN waiting = 'unchecked' THEN 'inbox' END
            WHERE id {db.IN_LIST}""",
        *(db.now, retried),
    )
    parking.count(db, children, by=-1)
    if parents := follow_ups.add(db, "retry children", checked):
        db.run(f"UPDATE jobs SET waiting = 'children' WHERE id {db.IN_LIST}", parents)
    placement.place_again(db, sorted(set(checked) - set(parents)))
    failed_again = dependencies.fail_doomed(db, checked)
    if dependents:
        what: follow_ups.FollowUp = "retry dependents" if commands else "retry dependent tasks"
        follow_ups.add(db, what, sorted(set(retried) - set(failed_again)))
    return Acted(retried, jobs[len(step) :])


def set_paused(db: Database, queue: str, paused: bool) -> None:
    if paused:
        db.run("INSERT INTO paused_queues (queue) VALUES (?) ON CONFLICT DO NOTHING", queue)
    else:
        db.run("DELETE FROM paused_queues WHERE queue = ?", queue)
