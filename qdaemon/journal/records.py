"""What a workflow has recorded: its steps, spawns and waits, and the events sent to it.

A method that takes a claim raises `Stale`, having written nothing, if that is no longer held.
"""

import json
from typing import NamedTuple

from qdaemon.journal import large_values, parking, steps, submit
from qdaemon.journal.database import Database, Row
from qdaemon.journal.placement import Tasks
from qdaemon.journal.requests import Receipt, Spawn, Submission
from qdaemon.model.errors import Refused
from qdaemon.model.job import Claim
from qdaemon.model.workflow import Wait, WaitKind, WaitOutcome, over_the_limit

_ONE_WAIT = f"{parking.WAIT} FROM records AS wait WHERE job = ? AND name = ? AND kind = ?"
_IS_BEING_CANCELLED = """
    SELECT cancel = 1 OR EXISTS (
        SELECT 1 FROM follow_ups WHERE job = jobs.id AND what = 'restore children'
    ) FROM jobs WHERE id = ?"""  # Or it was, and its children have yet to be queued again.


class Stale(Refused):
    def __init__(self) -> None:
        super().__init__("stale", "the job is no longer this run's")


class Spawned(NamedTuple):
    ids: list[int] | None  # None while its children are being unpacked.
    result_bytes: int


class Records:
    def __init__(self, db: Database, node: int) -> None:
        self._db = db
        self._node = node

    def recall(self, job: int, after: tuple[str, str]) -> list[Row]:
        """One step of a job's records, from ("", ""): name, kind, outcome and value."""
        db = self._db
        found = db.all(
            """SELECT id, size FROM records WHERE job = ? AND (name, kind) > (?, ?)
               ORDER BY name, kind LIMIT ?""",
            *(job, *after, db.meter.rows),
        )
        step = steps.first(found, lambda record: steps.weight(record[1]), db.meter.rows)
        db.meter.count_bytes(sum(size for _, size in step))
        sql = f"SELECT id, name, kind, outcome, value FROM records WHERE id {db.IN_LIST}"
        rows = {id: tuple(rest) for id, *rest in db.all(sql, [id for id, _ in step])}
        return [rows[id] for id, _ in step]

    def step(self, claim: Claim, name: str, value: str, seconds: float) -> None:
        db = self._db
        self.owner_of(claim)
        db.run(
            """INSERT INTO records (job, name, kind, began_at, ended_at, size, value)
               VALUES (?, ?, 'step', ?, ?, ?, ?) ON CONFLICT DO NOTHING""",
            *(claim.id, name, db.now - seconds, db.now, len(value), value),
        )
        db.meter.count_bytes(len(value))

    def wait(
        self, claim: Claim, name: str, kind: WaitKind, seconds: float | None, until: float | None
    ) -> tuple[WaitOutcome | None, str | None]:
        """Begin a wait, or look at one that has begun. Return its outcome, and its event's value.

        With no outcome, the job is to park. The limit, `seconds` or `until`, is the first call's.
        """
        db = self._db
        self.owner_of(claim)
        if kind == "join" and db.value(_IS_BEING_CANCELLED, claim.id):
            raise Stale  # It would fail for its children's cancel, and a retry would not undo that.
        limit = (until, None) if seconds is None else (db.now + seconds, db.clock_shift)
        db.run(
            """INSERT INTO records (job, name, kind, began_at, until, clock)
               VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING""",
            *(claim.id, name, kind, db.now, *limit),
        )
        ((id, *fields),) = db.all(
            f"SELECT id, {_ONE_WAIT}",
            *(db.clock_shift, claim.id, name, kind),
        )
        if (outcome := Wait(*fields).outcome(db.now)) is None:
            db.run("UPDATE jobs SET awaits = ? WHERE id = ?", id, claim.id)
            return None, None
        sql = "UPDATE records SET outcome = ?, ended_at = ? WHERE id = ? AND outcome IS NULL"
        db.run(sql, outcome, db.now, id)
        has_value = (kind, outcome) == ("receive", "met")
        return outcome, self._event(claim.id, name) if has_value else None

    def spawn(self, tasks: Tasks, claim: Claim, name: str, children: Submission, most: int) -> None:
        """Store a step of children at most, with their record. More go through a `Batch`."""
        db = self._db
        draft = submit.Draft(db, tasks, runs := submit.alike(tasks, children.jobs))
        submit.require_parents(children, draft.parents)
        submit.Backlog(submit.count_live(db), most).require_room(len(children.jobs))
        if spawn := self.begin_spawn(claim, name, len(children.jobs)):
            receipt = draft.add(runs, children.owner, spawn=spawn)
            draft.write()
            db.run("UPDATE records SET value = ? WHERE id = ?", receipt.dump(), spawn.record)

    def begin_spawn(self, claim: Claim, name: str, children: int) -> Spawn | None:
        """None if it has been recorded before."""
        db = self._db
        self.owner_of(claim)
        if db.value("SELECT cancel FROM jobs WHERE id = ?", claim.id):
            raise Stale  # Were it to succeed all the same, nothing would cancel these children.
        record = db.value(
            """INSERT INTO records (job, name, kind, began_at, ended_at, children)
               VALUES (?, ?, 'spawn', ?, ?, ?) ON CONFLICT DO NOTHING RETURNING id""",
            *(claim.id, name, db.now, None if children else db.now, children),
        )
        return Spawn(claim.id, record) if record else None

    def spawned(self, job: int, name: str) -> Spawned | None:
        sql = (
            "SELECT value, result_bytes FROM records WHERE job = ? AND name = ? AND kind = 'spawn'"
        )
        for receipt, result_bytes in self._db.all(sql, job, name):
            return Spawned(Receipt.load(receipt).ids if receipt else None, result_bytes)
        return None

    def ends_of(self, children: list[int]) -> list[Row]:
        """For one step of these: the id, state, result or error, and task."""
        db, children = self._db, children[: self._db.meter.rows]
        sizes = large_values.sizes(db, children, "result")
        sql = f"SELECT id, state FROM jobs WHERE id {db.IN_LIST}"
        states: dict[int, str] = dict(db.all(sql, children))

        def weigh(job: int) -> int:
            return steps.weight(sizes[job]) if states.get(job) == "succeeded" else steps.ERROR_ROWS

        step = steps.first(children, weigh, db.meter.rows)
        db.meter.count_bytes(sum(sizes[job] for job in step))
        sql = f"""SELECT id, state, coalesce(error, {large_values.whole("result")}), task
                  FROM jobs WHERE id {db.IN_LIST}"""
        found = {job: rest for job, *rest in db.all(sql, step)}
        return [(job, *found.get(job, (None, None, None))) for job in step]

    def send(self, job: int, name: str, value: str) -> bool:
        """Keep an event, and wake the job if it waits for that. False if the wait has timed out."""
        db = self._db
        state = db.value(f"SELECT state FROM jobs WHERE id = ? {db.FOR_UPDATE}", job)
        if state is None:
            raise Refused("not_found", f"there is no job {job}")
        if (earlier := self._event(job, name)) is None:
            if state not in ("queued", "running"):
                raise Refused("wrong_state", f"job {job} has ended, and takes no more events")
            self._add_event(job, name, value)
        elif earlier != value and _canonical(earlier) != _canonical(value):
            raise Refused("event_conflict", f"job {job} has been sent another value for {name!r}")
        waits = map(Wait._make, db.all(f"SELECT {_ONE_WAIT}", db.clock_shift, job, name, "receive"))
        return all(wait.outcome(db.now) == "met" for wait in waits)

    def cut_wait_short(self, job: int) -> bool:
        """End a parked job's delay, or time its wait out, now. For `qdaemon.testing`."""
        db = self._db
        has_limit = db.run(
            """UPDATE records SET until = ?, clock = NULL
               WHERE id = (SELECT awaits FROM jobs WHERE id = ?) AND until IS NOT NULL""",
            *(db.now, job),
        )
        parking.review(db, [job])
        return bool(has_limit)

    def owner_of(self, claim: Claim) -> int:
        db = self._db
        owner: int | None = db.value(
            f"""SELECT owner FROM jobs
                WHERE id = ? AND node = ? AND claim = ? AND state || '' = 'running'
                {db.FOR_UPDATE}""",
            *(claim.id, self._node, claim.number),
        )
        if owner is None:
            raise Stale
        return owner

    def _event(self, job: int, name: str) -> str | None:
        sql = "SELECT value FROM records WHERE job = ? AND name = ? AND kind = 'event'"
        value: str | None = self._db.value(sql, job, name)
        self._db.meter.count_bytes(len(value or ""))
        return value

    def _add_event(self, job: int, name: str, value: str) -> None:
        db = self._db
        ((records, size),) = db.all(
            """SELECT count(*), coalesce(sum(size), 0) FROM records
               WHERE job = ? AND kind NOT IN ('join', 'receive')""",
            job,
        )
        db.meter.count_statement(records)
        if why := over_the_limit(records + 1, int(size) + len(value)):
            raise Refused("too_large", why)
        db.run(
            """INSERT INTO records (job, name, kind, began_at, ended_at, size, value)
               VALUES (?, ?, 'event', ?, ?, ?, ?)""",
            *(job, name, db.now, db.now, len(value), value),
        )
        db.meter.count_bytes(len(value))
        parking.review(db, [job])


def _canonical(value: str) -> str:
    return json.dumps(json.loads(value), sort_keys=True)
