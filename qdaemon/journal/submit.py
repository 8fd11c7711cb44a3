"""Stores submissions, many at a time: each is planned or refused, and then all are written."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from qdaemon.journal import (
    debounce,
    dependencies,
    large_values,
    limits,
    marks,
    requests,
    tags,
    unique_keys,
)
from qdaemon.journal.database import Database, Row, types_of
from qdaemon.journal.dependencies import Edge, Parent
from qdaemon.journal.placement import Tasks
from qdaemon.journal.requests import Earlier, Receipt, Spawn, Submission
from qdaemon.model.encoding import dumps
from qdaemon.model.errors import Refused
from qdaemon.model.job import NewJob
from qdaemon.model.options import Options
from qdaemon.model.waiting import place

_NO_OPTIONS = Options()
_COLUMNS = """gate text, waiting text, queue text, priority bigint, task text, owner bigint,
              unique_key text, limit_key text, created_at float8, due_at float8, expires_at float8,
              clock float8, options text, parent bigint, spawn bigint, schedule text,
              payload text"""
_task_and_overrides = itemgetter(0, 2)
_kind_of = itemgetter(*map([*types_of(_COLUMNS)].index, marks.FACETS))


def submit_group(
    db: Database, tasks: Tasks, submissions: Sequence[Submission], backlog: int
) -> list[Receipt | Refused]:
    """As if one after another, but in the same few statements however many there are."""
    earlier = requests.earlier(db, submissions)
    runs = [alike(tasks, submission.jobs) for submission in submissions]
    draft = Draft(db, tasks, [run for its_runs in runs for run in its_runs])
    live = count_live(db)
    answers: list[Receipt | Refused] = []
    accepted = []
    for submission, its_runs in zip(submissions, runs, strict=True):
        try:
            if before := earlier.get((submission.owner, submission.key)):  # type: ignore[arg-type]
                answers.append(_answer_again(before, submission))
                continue
            if draft.has_after:
                require_parents(submission, draft.parents)
            receipt = draft.add(its_runs, submission.owner, Backlog(live, backlog))
        except Refused as refusal:
            answers.append(refusal)
            continue
        answers.append(receipt)
        accepted.append((submission, receipt))
        if submission.key is not None:
            earlier[submission.owner, submission.key] = Earlier(submission.digest, receipt)
    draft.write()
    requests.remember(db, accepted)
    return answers


def due_and_expiry(options: Options, now: float) -> tuple[float, float | None]:
    start = datetime.fromisoformat(options.start_at).timestamp() if options.start_at else now
    due_at = start + max(options.delay, options.debounce or 0)
    return due_at, None if options.expires is None else due_at + options.expires


def clock_of(db: Database, options: Options) -> float | None:
    """What a new job notes of the clock, if it has times that count from now."""
    relative = (options.delay or options.debounce or options.expires) and not options.start_at
    return db.clock_shift if relative else None


def count_live(db: Database) -> int:
    return int(db.value("SELECT jobs FROM backlog"))


def require_parents(submission: Submission, parents: Mapping[int, Parent]) -> None:
    for id in sorted(named_parents(submission.jobs)):
        if id not in parents or not (submission.trusted or parents[id].owner == submission.owner):
            raise Refused("unknown_dependency", f"after: there is no job {id}")


def named_parents(jobs: Iterable[NewJob]) -> set[int]:
    return {id for job in jobs if job.overrides for id in job.overrides.get("after", ())}


class Backlog(NamedTuple):
    live: int
    limit: int

    def require_room(self, more: int, already: int = 0) -> None:
        if more and (live := self.live + already) + more > self.limit:
            raise Refused(
                "backlog_full",
                f"{live:,} jobs are queued or running; {more:,} more would pass limits.backlog "
                f"({self.limit:,})",
            )


class Alike(NamedTuple):
    """Jobs in a row that differ only in their arguments, as most of a batch's do."""

    task: str
    options: Options
    jobs: list[NewJob]


def alike(tasks: Tasks, jobs: Iterable[NewJob]) -> list[Alike]:
    runs = []
    for (task, overrides), its_jobs in groupby(jobs, _task_and_overrides):
        options = tasks.get(task, _NO_OPTIONS)
        run = Alike(task, options._replace(**overrides) if overrides else options, [*its_jobs])
        if run.options.debounce and run.jobs[0].schedule:  # Its `overlap` decides instead.
            run = run._replace(options=run.options._replace(debounce=None))
        runs.append(run)
    return runs


class Draft:
    """Jobs that are about to be stored. Until `write`, each goes by a negative id: ~its index."""

    def __init__(self, db: Database, tasks: Tasks, runs: Sequence[Alike]) -> None:
        """Looks up all that any of `runs` will need."""
        self._db = db
        self._tasks = tasks
        self._keys = unique_keys.Line(db, [run[:2] for run in runs if run.options.unique])
        named = {id for run in runs for id in run.options.after}
        self.has_after = bool(named)
        self.parents = dependencies.hold_parents(db, named)
        self._usual_columns: dict[tuple[str, int], Row] = {}  # By task and owner.
        self._rows: list[Row] = []
        self._edges: list[Edge] = []
        self._tagged: list[tuple[int, Sequence[str]]] = []
        self._successors: list[tuple[int, int, str]] = []
        self._replacements: list[tuple[int, debounce.Replacement]] = []
        self._receipts: list[Receipt] = []

    def add(
        self,
        runs: Sequence[Alike],
        owner: int,
        backlog: Backlog | None = None,
        spawn: Spawn | None = None,
    ) -> Receipt:
        """Add all of them, or raise Refused. The receipt's ids are final after `write`."""
        receipt = Receipt([], [], self._db.now)
        rows: list[Row] = []
        edges: list[Edge] = []
        tagged: list[tuple[int, Sequence[str]]] = []
        successors, replacements = [], []
        self._keys.forget()
        for run in runs:
            family = spawn or (None, None)
            columns = self._remembered_columns(run, owner) + family
            unique, seconds = run.options.unique, run.options.debounce
            parents = self.parents.keys() & run.options.after
            first = len(self._rows) + len(rows)
            if unique is None and not (parents or run.options.tags):
                receipt.ids.extend(range(~first, ~first - len(run.jobs), -1))
                rows += [(*columns, job.schedule, job.payload) for job in run.jobs]
                continue
            for job in run.jobs:
                id = ~(len(self._rows) + len(rows))
                if unique is not None:
                    twin, previous = self._keys.join(id, run.task, run.options)
                    if twin and seconds:
                        new = debounce.Replacement(owner, job.payload, job.overrides, seconds)
                        replacements.append((twin, new))
                    if twin:
                        receipt.duplicates.append(len(receipt.ids))
                        receipt.ids.append(twin)
                        continue
                    if previous:  # The rest of the run only replace it.
                        successors.append((id, previous, unique))
                        keyless = run._replace(options=run.options._replace(unique=None))
                        columns = self._columns(keyless, owner) + family
                if parents:
                    edges += [(id, parent) for parent in sorted(parents)]
                receipt.ids.append(id)
                rows.append((*columns, job.schedule, job.payload))
            if run.options.tags:
                tagged += [
                    (at, run.options.tags) for at in range(first, len(self._rows) + len(rows))
                ]
        if backlog:
            backlog.require_room(len(rows), already=len(self._rows))
        self._rows += rows
        self._edges += edges
        self._tagged += tagged
        self._keys.keep()
        self._successors += successors
        self._replacements += replacements
        self._receipts.append(receipt)
        return receipt

    def write(self) -> None:
        db, rows = self._db, self._rows
        large = {
            at: row[-1] for at, row in enumerate(rows) if len(row[-1]) > large_values.MOST_IN_ROW
        }
        for at in large:
            rows[at] = (*rows[at][:-1], large_values.ELSEWHERE)
        gates = self._ready_where_alone()
        ids = db.insert_numbered("jobs", _COLUMNS, rows)
        marks.add_new(db, ids, [*map(_kind_of, rows)])
        if self._tagged:
            tags.add(db, ((ids[at], its) for at, its in self._tagged))
        if large:
            large_values.store(db, "payload", [(ids[at], payload) for at, payload in large.items()])
        if self._successors:
            debounce.follow(db, [(ids[~job], before, key) for job, before, key in self._successors])
        if self._edges:
            dependencies.link(
                db, [(ids[~job], parent) for job, parent in self._edges], self.parents
            )
        if gates:
            limits.promote_next(db, gates)
        if self._replacements:
            replacements = [(id if id > 0 else ids[~id], new) for id, new in self._replacements]
            debounce.replace(db, replacements)
        for receipt in self._receipts:
            receipt.ids[:] = [id if id > 0 else ids[~id] for id in receipt.ids]

    def _ready_where_alone(self) -> set[str]:
        """Spare a job that has its gate to itself the wait. Return the other gates."""
        if not (limited := [row[0] for row in self._rows if row[1] == "limit"]):
            return set()
        gates = Counter(limited)
        if alone := limits.unused(self._db, [gate for gate, jobs in gates.items() if jobs == 1]):
            for at, (gate, waiting, *rest) in enumerate(self._rows):
                if waiting == "limit" and gate in alone:
                    self._rows[at] = (gate, None, *rest)
        return gates.keys() - alone

    def _remembered_columns(self, run: Alike, owner: int) -> Row:
        """In a crowd of submissions, most are of the same few tasks, and set no option."""
        if run.jobs[0].overrides or run.jobs[0].schedule:
            return self._columns(run, owner)
        if (columns := self._usual_columns.get((run.task, owner))) is None:
            columns = self._usual_columns[run.task, owner] = self._columns(run, owner)
        return columns

    def _columns(self, run: Alike, owner: int) -> Row:
        db, (task, options, jobs) = self._db, run
        due_at, expires_at = due_and_expiry(options, db.now)
        gate = limits.gate_of(task, options)
        parents = [self.parents[id].state for id in options.after if id in self.parents]
        waiting = place(
            has_task=task in self._tasks,
            has_parents=parents.count("succeeded") < len(parents),
            due_in=due_at - db.now,
            is_limited=gate is not None,
        )
        overrides = dumps(jobs[0].overrides) if jobs[0].overrides else None
        return (
            *(gate, waiting, options.queue, options.priority, task, owner, options.unique),
            *(options.key, db.now, due_at, expires_at, clock_of(db, options), overrides),
        )


def _answer_again(before: Earlier, submission: Submission) -> Receipt:
    if receipt := before.receipt_for(submission):
        return receipt
    raise Refused("journal_unavailable", "this batch is still being stored; send it again")
