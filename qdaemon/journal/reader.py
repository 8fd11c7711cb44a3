"""Questions put to the journal, on connections of their own, so that they delay no write."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import fields
from typing import NamedTuple

from qdaemon.journal import (
    activity,
    declarations,
    overview,
    requests,
    search,
    steps,
    tags,
    workflow_view,
)
from qdaemon.journal.database import Database, Record
from qdaemon.journal.large_values import size_of, whole
from qdaemon.journal.placement import READY
from qdaemon.journal.schedule_view import ScheduleView
from qdaemon.journal.search.filters import Filter
from qdaemon.model.errors import JournalUnavailable, Refused
from qdaemon.model.job import AD_HOC, STATES
from qdaemon.model.report import Report

_SUMMARY = f"""id, task, queue, state, waiting, priority, owner, unique_key, limit_key, node, rerun,
               attempts, failures, interruptions, crashes, created_at, due_at, expires_at,
               started_at, finished_at, saved_at, progress, error, parent, wake_at, schedule,
               follows, (SELECT name FROM records WHERE id = awaits) AS awaited,
               CASE WHEN task = '{AD_HOC}' THEN substr({whole("payload")}, 1, 4096)
               END AS command"""
_VALUES = f"{whole('payload')} AS payload, {whole('saved')} AS saved, {whole('result')} AS result"
_HAS_RECORDS = "(SELECT 1 FROM records WHERE job = jobs.id LIMIT 1) AS has_records"
_READY = f"FROM jobs WHERE queue = ? AND {READY}"
_MOST_UNKNOWN_TASKS = 1000


class End(NamedTuple):
    id: int
    state: str | None = None  # None if there is no such job.
    value: str | None = None  # Its result or its error, once it has ended.
    task: str | None = None


class View:
    """The journal at one moment."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._summary = f"{_SUMMARY}, {tags.of_job(db)} AS tags"
        self.now = db.now

    def job(self, id: int) -> Record | None:
        """One job in full, with its history and the jobs it still waits for."""
        db = self._db
        sql = f"""SELECT {self._summary}, {_VALUES}, {_HAS_RECORDS}, options, awaits FROM jobs
                  WHERE id = ?"""
        for job in db.records(sql, id):
            history = """SELECT attempt, outcome, started_at, finished_at, error FROM attempts
                         WHERE job = ? ORDER BY attempt"""
            parents = "SELECT parent FROM dependencies WHERE job = ? ORDER BY parent"
            job["history"] = db.records(history, id) if job["attempts"] else []
            job["parents"] = db.column(parents, id) if job["waiting"] == "after" else []
            return job
        return None

    def hidden(self, task: str, options: str | None) -> list[str]:
        """What is to be redacted of a job with these stored options; see `model/redaction.py`."""
        return declarations.hidden(declarations.by_task(self._db, "redact"), task, options)

    def workflow(self, job: int, awaits: int | None) -> workflow_view.Outline:
        return workflow_view.outline(self._db, job, awaits)

    def ends(self, jobs: list[int], owner: int | None, most_bytes: int) -> list[End]:
        """For as many of the first jobs as fit, and at least one. With `owner`, only theirs."""
        db, (where, params) = self._db, Filter(owner=owner).sql()
        among = f"FROM jobs WHERE id {db.IN_LIST} AND {where}"
        large = size_of("result")
        sql = f"SELECT id, coalesce({large}, length(result), length(error), 0) {among}"
        sizes: dict[int, int] = dict(db.all(sql, jobs, *params))
        jobs = steps.first(jobs, lambda job: sizes.get(job, 0), most_bytes)
        sql = f"""SELECT id, state,
                         CASE WHEN finished_at > 0 THEN coalesce(error, {whole("result")}) END,
                         task
                  {among}"""
        found = {row[0]: End(*row) for row in db.all(sql, jobs, *params)}
        return [found.get(job) or End(job) for job in jobs]

    def search(self, which: Filter, top: int, wanted: int) -> search.Found:
        """One step of a search for the newest matches, from the id `top` down."""
        return search.step(self._db, which, top, wanted)

    def jobs(self, which: Filter, before: int | None, limit: int) -> list[Record]:
        """The newest matches, however many steps that takes."""
        jobs, top = list[int](), (before or search.NEWEST) - 1
        while top and len(jobs) < limit:
            more, top = self.search(which, top, limit - len(jobs))
            jobs += more
        return self.summaries(jobs)

    def summaries(self, jobs: list[int]) -> list[Record]:
        """Newest first."""
        sql = f"SELECT {self._summary} FROM jobs WHERE id {self._db.IN_LIST} ORDER BY id DESC"
        return self._db.records(sql, jobs)

    def tally(self, which: Filter) -> int | None:
        """How many jobs match, if that is known without a look at them."""
        if which.given - {"state", "queue", "action"} or which.waits:
            return None
        return sum(
            its[state]
            for queue, its in self.counts().items()
            if which.queue in (None, queue)
            for state in (STATES if which.states is None else which.states)
        )

    def failures(self) -> list[Record]:
        return overview.failures(self._db)

    def waits(self, queued: Mapping[str, int]) -> dict[str, dict[str | None, overview.Count]]:
        return overview.waits(self._db, queued)

    def activity(
        self, queues: list[str], start: float, step: int, points: int
    ) -> dict[str, activity.History]:
        return activity.history(self._db, queues, start, step, points)

    def existing(self, jobs: list[int]) -> set[int]:
        return set(self._db.column(f"SELECT id FROM jobs WHERE id {self._db.IN_LIST}", jobs))

    def over(self, jobs: list[int]) -> set[int]:
        """Those that have ended, or do not exist."""
        sql = f"""SELECT id FROM {self._db.LIST_AS_IDS} AS asked
                  WHERE (SELECT id FROM jobs WHERE id = asked.id AND finished_at IS NULL) IS NULL"""
        return set(self._db.column(sql, jobs))

    def output_tail(self, job: int, attempt: int) -> str | None:
        """The end of what a failed run wrote, if that was stored with its outcome."""
        sql = "SELECT output FROM attempts WHERE job = ? AND attempt = ?"
        tail: str | None = json.loads(self._db.value(sql, job, attempt) or "null")
        return tail

    def receipt(self, owner: int, key: str, digest: str) -> str | None:
        """The stored answer to this very request, if it has come before."""
        sql = "SELECT receipt FROM requests WHERE owner = ? AND key = ? AND digest = ?"
        stored: str | None = self._db.value(sql, owner, key, digest)
        if stored and not requests.receipt_in(stored):
            raise JournalUnavailable("this batch is still being stored; send it again")
        return stored

    def other_host(self, node: int | None) -> str | None:
        """The name of the host that a node was on, unless that is this one."""
        sql = "SELECT hostname FROM whereabouts WHERE node = ? AND host <> ?"
        return self._db.value(sql, node, self._db.host) if self._db.kind == "postgres" else None

    def newest_id(self) -> int:
        return self._db.value("SELECT max(id) FROM jobs") or 0

    def matching(self, jobs: list[int], which: Filter) -> list[tuple[int, bool]]:
        """Those that match but for `q`, oldest first, and whether their outcome is unknown."""
        where, params = which.sql()
        return self._db.all(
            f"""SELECT id, state = 'failed' AND cause = 'unknown_outcome' FROM jobs
                WHERE id {self._db.IN_LIST} AND {where} ORDER BY id""",
            *(jobs, *params),
        )

    def counts(self) -> dict[str, dict[str, int]]:
        """Jobs by queue and state. Takes the same time whatever their number."""
        counts: dict[str, dict[str, int]] = defaultdict(lambda: dict.fromkeys(STATES, 0))
        for queue, live, *ended in self._db.all(
            "SELECT queue, live, succeeded, failed, cancelled FROM tallies"
        ):
            if live or any(ended):
                counts[queue] = dict(zip(STATES, map(int, (live, 0, *ended)), strict=True))
        for queue, running in self._db.all(
            "SELECT queue || '', count(*) FROM jobs WHERE state = 'running' GROUP BY queue || ''"
        ):
            counts[queue]["queued"] -= running
            counts[queue]["running"] = running
        return counts

    def count_ready(self, queue: str, most: int) -> int:
        sql = f"SELECT count(*) FROM (SELECT 1 {_READY} LIMIT ?) AS counted"
        return int(self._db.value(sql, queue, most))

    def identity(self) -> str:
        """A word that is the same for all hosts that share this journal, and for no others."""
        sql = "SELECT md5(current_database() || date_part('epoch', pg_postmaster_start_time()))"
        return str(self._db.value(sql)[:12]) if self._db.kind == "postgres" else ""

    def longest_wait(self, queue: str) -> float:
        """How long the oldest job in line has been due, judged by the head of each priority."""
        oldest, priority = self.now, 2**31
        for _ in range(100):
            head = self._db.all(
                f"""SELECT priority, due_at {_READY} AND priority < ?
                    ORDER BY priority DESC, id LIMIT 100""",
                *(queue, priority),
            )
            if not head:
                break
            oldest = min(oldest, *(due_at for _, due_at in head))
            priority = head[-1][0]
        return self.now - oldest

    def held(self) -> dict[int, list[int]]:
        """The running jobs of each node, with those that have run longest first."""
        held = defaultdict(list)
        for _, job, node in sorted(
            self._db.all("SELECT started_at, id, node FROM jobs WHERE state = 'running'")
        ):
            held[node].append(job)
        return held

    def running(self, jobs: list[int]) -> list[Record]:
        step_at = "SELECT max(ended_at) FROM records WHERE job = jobs.id AND kind = 'step'"
        return self._db.records(
            f"""SELECT {self._summary}, ({step_at}) AS step_at FROM jobs
                WHERE id {self._db.IN_LIST} AND state || '' = 'running' ORDER BY id""",
            jobs,
        )

    def nodes(self) -> list[Record]:
        nodes = self._db.records(
            """SELECT id, host, hostname, pid, state, version, release, started_at FROM nodes
               WHERE state NOT IN ('starting', 'stopped') ORDER BY id"""
        )
        return [{**node, "local": node["host"] == self._db.host} for node in nodes]

    def paused(self) -> set[str]:
        return set(self._db.column("SELECT queue FROM paused_queues"))

    def unknown_tasks(self) -> list[str]:
        """The tasks that jobs are waiting for. Hops from name to name, however many jobs wait."""
        names, sql = [""], "SELECT min(task) FROM jobs WHERE waiting = 'task' AND task > ?"
        while len(names) <= _MOST_UNKNOWN_TASKS and (name := self._db.value(sql, names[-1])):
            names.append(name)
        return names[1:]

    @property
    def schedules(self) -> ScheduleView:
        return ScheduleView(self._db)

    def shutdowns(self, limit: int) -> list[Report]:
        """This host's reports, newest first."""
        sql = "SELECT report FROM shutdowns WHERE host = ? ORDER BY id DESC LIMIT ?"
        known = {each.name for each in fields(Report)}  # Other releases may have more, or fewer.
        stored = map(json.loads, self._db.column(sql, self._db.host, limit))
        return [Report(**{key: report[key] for key in known & report.keys()}) for report in stored]

    def shutdown_counts(self) -> dict[str, int]:
        sql = "SELECT outcome, count(*) FROM shutdowns WHERE host = ? GROUP BY outcome"
        return dict(self._db.all(sql, self._db.host))


class Reader:
    """Lends views to any thread."""

    def __init__(self, db: Database) -> None:
        self.kind = db.kind
        self._connect = db.another
        self._spare: list[Database] = []

    @contextmanager
    def view(self) -> Iterator[View]:
        try:
            db = self._spare.pop()
        except IndexError:
            db = self._connect()
        try:
            with db.snapshot():
                yield View(db)
        except Refused:  # That is an answer, and says nothing of the connection.
            self._spare.append(db)
            raise
        except BaseException:
            db.close()
            raise
        self._spare.append(db)

    def backup(self, path: str) -> None:
        with closing(self._connect()) as db:
            db.backup(path)

    def tidy(self) -> None:
        with closing(self._connect()) as db:
            db.tidy()

    def close(self) -> None:
        while self._spare:
            self._spare.pop().close()
