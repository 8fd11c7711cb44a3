"""What a run leaves behind: the jobs' own ledger, and the journal as its database reads it."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.torture.kinds import kind_of


@dataclass
class Run:
    daemon: int
    first_line: int
    last_line: int = 0
    ended_at: float | None = None
    steps: list[int] = field(default_factory=list)
    notes: list[list[str]] = field(default_factory=list)  # Each a verb, a subject and a value.


class Job(NamedTuple):
    id: int
    name: str
    error: str | None
    state: str
    failures: int
    crashes: int
    own_crashes: int
    finished_at: float | None
    parent: int | None
    waiting: str | None
    awaits: str | None  # The name of the wait that it is parked for.

    @property
    def kind(self):
        return kind_of(self.name)


class Record(NamedTuple):
    began_at: float
    value: object


_JOBS = """
    SELECT id,
           coalesce((SELECT value FROM large_values WHERE job = jobs.id AND field = 'payload'),
                    payload),
           error, state, failures, crashes, own_crashes, finished_at, parent, waiting,
           (SELECT name FROM records WHERE id = jobs.awaits)
    FROM jobs ORDER BY id"""
_RECORDS = "SELECT job, name, kind, began_at, value FROM records"
_TALLIES = "SELECT sum(live), sum(succeeded), sum(failed), sum(cancelled) FROM tallies"


class Evidence:
    def __init__(self, supervisor, store, producers, sender, came_to_rest):
        self.came_to_rest = came_to_rest
        self.timing = supervisor.timing
        self.lives = supervisor.lives
        self.acknowledged = dict(producers.acknowledged)
        self.sent = sender.sent
        self.runs, self.shortcuts = _read_ledger(supervisor.home / "ledger", self.lives)
        self.damage = store.damage()
        with store.connect() as db:
            reports = db.execute("SELECT report FROM shutdowns")
            self.reports = [json.loads(text) for (text,) in reports]
            self.jobs = [
                Job(id, _name_in(payload), error and json.loads(error)["code"], *rest)
                for id, payload, error, *rest in db.execute(_JOBS)
            ]
            self.by_id = {job.id: job for job in self.jobs}
            self.records = {
                (self.by_id[job].name, name, kind): Record(began_at, value and json.loads(value))
                for job, name, kind, began_at, value in db.execute(_RECORDS)
                if job in self.by_id
            }
            self.tallies = [int(count or 0) for count in db.execute(_TALLIES).fetchone()]

        # For each job in a family that was cancelled: the parent of them all, and when that was.
        self.roots, self.cancelled_at = {}, {}
        for job in self.jobs:
            parent = self.by_id.get(job.parent, job)
            if root := job if job.name in sender.cancelled else self.roots.get(parent.name):
                self.roots[job.name] = root
                self.cancelled_at[job.name] = sender.cancelled[root.name]

    def values(self, name, verb, subject):
        """What a workflow "did" or "got" for a step or an event, over all its runs."""
        notes = (note for run in self.runs.get(name, ()) for note in run.notes)
        return [value for *about, value in notes if about == [verb, subject]]

    def was_cut_off(self, name, life):
        """Whether this daemon's report owns up to it. One that is too long names only some jobs."""
        return any(
            report["jobs"]["interrupted"] > len(named := report["interrupted"])
            or any(getattr(self.by_id.get(job["id"]), "name", name) == name for job in named)
            for report in self.reports
            if report["pid"] == life.pid
        )

    def was_dropped(self, name):
        """Whether its family was cancelled, and nobody had cause to retry it."""
        if not (root := self.roots.get(name)):
            return False
        # A power cut can undo a success that the sender saw, and let the cancel win after all.
        seemed_done = any(run.ended_at for run in self.runs[root.name])
        return root.kind == "dropped" or (seemed_done and root.state == "cancelled")


def _name_in(payload):
    args, kwargs = json.loads(payload)
    return args[-2] if args else f"handler-{kwargs['job']}"


def _read_ledger(path, lives):
    """Each job's runs in order, and a count of shortcuts. Signals are told to the `lives`."""
    runs, shortcuts = defaultdict(dict), 0
    with open(path) as ledger:
        for number, line in enumerate(ledger):
            event, name, key, daemon, at = line.split()
            if event == "shortcut":
                shortcuts += 1
                continue
            if event == "signal":
                if life := lives.get(int(name)):
                    life.got(int(key), float(at), f"pid {daemon}")
                continue
            if event == "start":
                runs[name][key, daemon] = Run(int(daemon), number)
            run = runs[name][key, daemon]
            run.last_line = number
            if event == "end":
                run.ended_at = float(at)
            elif event.isdigit():
                run.steps.append(int(event))
            elif ":" in event:
                run.notes.append(event.split(":"))
    return {name: list(by_key.values()) for name, by_key in runs.items()}, shortcuts
