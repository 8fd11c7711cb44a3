"""Claims ready jobs, and records what their runs save on the way."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from qdaemon.journal import endings, large_values, placement, steps
from qdaemon.journal.admission import Admission
from qdaemon.journal.database import Database, Row, lowest
from qdaemon.journal.foreign_jobs import ForeignJobs
from qdaemon.journal.large_values import ELSEWHERE
from qdaemon.journal.placement import READY, Tasks, in_force
from qdaemon.journal.queue_rates import QueueRates
from qdaemon.model.job import Claim
from qdaemon.model.options import Options

# Most jobs have none of these, so a claim fetches them as one column, and only if any is set.
_SELDOM_SET = "saved, attempts, parks, failures, crashes, own_crashes, gate, schedule, spawn"
_ANY_SET = """attempts > 0 OR coalesce(saved, gate, schedule) IS NOT NULL OR spawn IS NOT NULL
              OR expires_at IS NOT NULL"""
_NOTHING_SET = None, (None, 0, 0, 0, 0, 0, None, None, None)

COLUMNS = f"id, task, payload, due_at, {_SELDOM_SET}"  # In the order of Claim's first fields.

# For a bulk statement that is given each `job` and its claim's `number`, and takes the node. As one
# test, it leaves PostgreSQL no way to find the rows but by their ids.
STILL_HELD = "id = given.job AND (claim = given.number AND node = ? AND state = 'running') IS TRUE"

_LARGEST_AHEAD = 32 * 1024  # Bytes. Jobs that are claimed ahead wait in memory.
_LEAST_REACH = 8
_QUEUES_WORTH_A_LOOK = 2  # With more, it is quicker to ask first which have a job ready.
_UNLESS_PAUSED = "AND NOT EXISTS (SELECT 1 FROM paused_queues WHERE queue = ?)"
_FIRST_READY = f"SELECT id FROM jobs WHERE queue = ? AND {READY} ORDER BY priority DESC, id LIMIT 1"
_QUEUES_WITH_JOBS = f"""
    WITH RECURSIVE found (name) AS (
        SELECT {lowest("queue", f"jobs WHERE {READY}")}
        UNION ALL
        SELECT {lowest("queue", f"jobs WHERE {READY} AND queue > name")}
        FROM found WHERE name IS NOT NULL
    ) SELECT name FROM found"""


class Vacancy(NamedTuple):
    queue: str
    free: int  # Slots that are waiting for a job.
    ahead: int = 0  # Jobs to take beyond those, if they can safely be given back.


class Claimer:
    """Claims for one node."""

    def __init__(self, db: Database, node: int) -> None:
        self._db = db
        self._node = node
        self._number = 0
        self._last_served: dict[str, int] = {}
        self._reach: dict[str, int] = {}  # For a queue, how many jobs are worth fetching at once.
        self.tasks: Tasks = {}
        self.foreign = ForeignJobs(db)
        self.rates = QueueRates(db)
        self.has_rivals = False  # Other hosts claim too.
        self._cut_short = False  # The last claim stopped early, and there may be more to take.
        self._met_lock = False  # It passed a job that a rival had locked, and may yet leave.

    def claim(self, vacancies: Sequence[Vacancy]) -> list[Claim]:
        """Fill the vacancies, as far as an allowance goes. Queues that miss out are first next."""
        self._number += 1
        self._cut_short = self._met_lock = False
        if len(vacancies) > _QUEUES_WORTH_A_LOOK:
            with_jobs = set(self._db.column(_QUEUES_WITH_JOBS))
            vacancies = [vacancy for vacancy in vacancies if vacancy.queue in with_jobs]
        allowance, claimed = steps.Allowance(self._db.meter), list[Claim]()
        for vacancy in sorted(vacancies, key=lambda each: self._last_served.get(each.queue, 0)):
            if self._cut_short or (claimed and not allowance):
                self._cut_short = True
                break
            self._last_served[vacancy.queue] = self._number
            fill = self._fill_at_rate if vacancy.queue in self.rates else self._fill
            claimed += fill(vacancy, allowance)
        self._cut_short |= self.foreign.take_unfinished()
        return claimed

    def next_due(self) -> float | None:
        """Seconds until `claim` could take more, unprompted. Ask once after each."""
        cut_short, met_lock = self._cut_short, self._met_lock
        self._cut_short = self._met_lock = False
        if cut_short:
            return 0.0
        return steps.WHILE_ANOTHER_HOST_IS_AT_IT if met_lock else self.rates.next_due()

    def claim_now(self, job: int) -> Claim | None:
        db = self._db
        self._number += 1
        for *columns, queue, overrides in db.all(
            f"""SELECT {COLUMNS}, queue, options FROM jobs
                WHERE id = ? AND state = 'queued'
                  AND coalesce(waiting, '')
                      NOT IN ('previous', 'after', 'children', 'event', 'timer')""",
            job,
        ):
            options = in_force(self.tasks[columns[1]], overrides)
            claim = Claim(*columns, queue, options, self._number)  # type: ignore[call-arg]
            db.run("UPDATE jobs SET waiting = NULL WHERE id = ?", job)
            self._take([claim])
            return claim
        return None

    def _fill(self, vacancy: Vacancy, allowance: steps.Allowance) -> list[Claim]:
        claims: list[Claim] = []
        while self._look(vacancy, claims) and len(claims) < vacancy.free + vacancy.ahead:
            if not allowance:
                self._cut_short = True
                break
        return claims

    def _fill_at_rate(self, vacancy: Vacancy, allowance: steps.Allowance) -> list[Claim]:
        """None is claimed ahead, since it would start later than it was counted."""
        queue, free, _ = vacancy
        if not (free and self._db.value(_FIRST_READY, queue)):
            return []
        allowed = min(free, self.rates.starts_allowed(queue))
        claims = self._fill(Vacancy(queue, allowed), allowance) if allowed else []
        self.rates.note_starts(queue, len(claims))
        return claims

    def _look(self, vacancy: Vacancy, claims: list[Claim]) -> bool:
        """Add one step of the queue's first jobs to `claims`. True if there may be more."""
        db, queue, free = self._db, vacancy.queue, vacancy.free - len(claims)
        count = min(free + vacancy.ahead, self._reach.get(queue, steps.ROWS), db.meter.rows)
        in_order, params = self._candidates(queue, count)
        rows = self._lock_first(in_order, params, count)
        if rows and self._take_from(rows, queue, count, free, claims):
            return True
        if self.has_rivals and len(claims) < vacancy.free and not self._met_lock:
            self._met_lock = bool(db.value(f"SELECT id {in_order} LIMIT 1", *params))
        return False

    def _take_from(
        self, rows: list[Row], queue: str, count: int, free: int, claims: list[Claim]
    ) -> bool:
        """`rows` are what a look for `count` jobs found. True if another look may find more."""
        db, reach = self._db, self._reach.get(queue, steps.ROWS)
        db.meter.about([row[0] for row in rows])
        found, are_plain = self._read(rows, queue)
        fitting = self._light_enough(found if are_plain else _patient_enough(found, free), free)
        if are_plain:
            taken, decided, has_promoted = fitting, len(fitting), False
            self._take(taken)
        else:
            admission = Admission(db, fitting)
            taken, decided = admission.admitted, admission.decided
            self._take([claim for claim in taken if claim.options.rerun])
            self._take([claim for claim in taken if not claim.options.rerun])
            has_promoted = admission.promote_next()
        claims += taken

        if decided < len(found):
            self._reach[queue] = 2 * decided + _LEAST_REACH
            return has_promoted or len(taken) < free
        if len(rows) == reach < steps.ROWS:
            self._reach[queue] = 4 * reach
        return has_promoted or len(rows) == count

    def _read(self, rows: list[Row], queue: str) -> tuple[list[Claim], bool]:
        """The jobs that can run here, and whether all are plain. The others are dealt with."""
        db, tasks, number, now = self._db, self.tasks, self._number, self._db.now
        found, unknown, expired = [], [], []
        are_plain, last_options = True, None  # Most jobs share the options of the one before.
        for id, task, payload, due_at, overrides, seldom_set in rows:
            expires_at, rest = _NOTHING_SET if seldom_set is None else _unpack(seldom_set)
            if expires_at and expires_at <= now:
                expired.append(id)
            elif (options := tasks.get(task)) is None:
                unknown.append(id)
            else:
                if overrides:
                    options = in_force(options, overrides)
                claim = Claim(id, task, payload, due_at, *rest, queue, options, number)  # type: ignore[call-arg]
                if claim.gate or (options is not last_options and not _is_plain(options)):
                    are_plain = False
                last_options = options
                found.append(claim)
        if unknown:
            placement.await_task(db, unknown)
        if expired:
            endings.end(db, "cancelled", dict.fromkeys(expired, endings.EXPIRED))
        return found, are_plain

    def _candidates(self, queue: str, count: int) -> tuple[str, list[Any]]:
        """SQL for the ready jobs that we may take the next `count` from, and its parameters."""
        db = self._db
        which, params = f"queue = ? AND {READY}", [queue]
        if self.foreign.tasks:
            which, params = self.foreign.passing_by(queue, count)
        if db.lease:  # A busy node could claim once more before it hears of another host's pause.
            which, params = f"{which} {_UNLESS_PAUSED}", [*params, queue]
        return f"FROM jobs WHERE {which} ORDER BY priority DESC, id", params

    def _lock_first(self, in_order: str, params: list[Any], count: int) -> list[Row]:
        db = self._db
        return db.all(
            f"""SELECT id, task, payload, due_at, options, CASE WHEN {_ANY_SET} THEN CAST(
                    {db.JSON_ARRAY}(expires_at + coalesce(? - clock, 0), {_SELDOM_SET}) AS text
                ) END
                {in_order} LIMIT ? {db.SKIP_LOCKED}""",
            *(db.clock_shift, *params, count),
        )

    def _light_enough(self, claims: list[Claim], free: int) -> list[Claim]:
        """The first of these, as far as their values make a step and may wait in memory."""
        if not (large := _with_large_values(claims)):
            return claims
        sizes = large_values.sizes(self._db, [claim.id for claim in large])
        for at, claim in enumerate(claims):
            if at >= free and sizes[claim.id] > _LARGEST_AHEAD:
                claims = claims[:at]
                break
        return steps.first(claims, lambda claim: steps.weight(sizes[claim.id]), self._db.meter.rows)

    def _take(self, claims: list[Claim]) -> None:
        """They must agree in their `rerun`."""
        if not claims:
            return
        db = self._db
        db.run(
            f"""{db.UPDATE_MANY} jobs
                SET state = 'running', node = ?, claim = ?, rerun = ?, started_at = ?
                WHERE id {db.IN_LIST}""",
            *(self._node, self._number, int(claims[0].options.rerun), db.now),
            [claim.id for claim in claims],
        )
        load_large_values(db, claims)


def _unpack(seldom_set: str) -> tuple[float | None, Sequence[Any]]:
    expires_at, *rest = json.loads(seldom_set)
    return expires_at, rest


def _is_plain(options: Options) -> bool:
    return options.rerun and not options.limited


def _patient_enough(claims: list[Claim], free: int) -> list[Claim]:
    """The first of these, as far as each has a slot or could be given back at no cost."""
    for at in range(max(free, 0), len(claims)):
        options = claims[at].options
        if options.rate is not None or not options.rerun:
            return claims[:at]  # A claim uses up a start under its rate, or its only one.
    return claims


def load_large_values(db: Database, claims: Sequence[Claim]) -> None:
    if large := _with_large_values(claims):
        stored = large_values.load(db, [claim.id for claim in large])
        for claim in large:
            claim.payload = claim.payload or stored[claim.id, "payload"]
            claim.saved = stored.get((claim.id, "saved"), claim.saved)


def _with_large_values(claims: Sequence[Claim]) -> list[Claim]:
    return [claim for claim in claims if claim.payload == ELSEWHERE or claim.saved == ELSEWHERE]


def checkpoint(db: Database, node: int, claim: Claim, saved: str) -> bool:
    is_held = db.run(
        """UPDATE jobs SET saved = ?, saved_at = ?
           WHERE id = ? AND node = ? AND claim = ? AND state = 'running'""",
        *(large_values.in_row(saved), db.now, claim.id, node, claim.number),
    )
    if is_held:
        large_values.discard(db, "saved", claim.id)
        large_values.store(db, "saved", [(claim.id, saved)])
    return bool(is_held)


def progress(db: Database, node: int, reports: Sequence[tuple[Claim, str]]) -> None:
    db.bulk(
        f"UPDATE jobs SET progress = given.report FROM given WHERE {STILL_HELD}",
        "job bigint, number bigint, report text",
        [(claim.id, claim.number, report) for claim, report in reports],
        node,
    )
