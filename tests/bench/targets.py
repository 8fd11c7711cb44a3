"""What qdaemon aims for. Each is the ratio of one of its figures to another from the same run."""

from typing import NamedTuple

from tests.bench.systems import FREE_THREADED, QDAEMON_ON_POSTGRES


class Target(NamedTuple):
    what: str
    ours: tuple[str, str]  # A subject, and the name of a figure.
    theirs: tuple[tuple[str, ...], str]  # Of these subjects, the one that does best counts.
    at_least: float | None = None
    at_most: float | None = None

    def figures_in(self, results):
        """Ours and theirs. One that was not measured is None."""
        subjects, name = self.theirs
        theirs = filter(None, (results.median(subject, name) for subject in subjects))
        return results.median(*self.ours), (max if self.at_least else min)(theirs, default=None)

    def is_met_by(self, ratio):
        return ratio >= self.at_least if self.at_least else ratio <= self.at_most


def _against(other, figure, what, ours=None, subject="qdaemon", **bound):
    return Target(what, (subject, ours or figure), ((other,), figure), **bound)


def _against_best(peer, figure, what, ours=None, subject="qdaemon", **bound):
    return Target(what, (subject, ours or figure), ((peer, f"{peer}, tuned"), figure), **bound)


_ON_POSTGRES, _FREE_THREADED = QDAEMON_ON_POSTGRES.name, FREE_THREADED.name
PARKED, UNPARKED = "With parked workflows", "With none"

TARGETS = [
    _against_best("Huey", "drain", "No-op jobs a second, to Huey's", at_least=15),
    _against("Huey, unsynced", "drain", "The same, to Huey's unsynced", at_least=3),
    _against(
        *("qdaemon", "drain", "Jobs with distinct concurrency keys, to plain ones"),
        ours="keyed",
        at_least=1 / 6,
    ),
    _against("qdaemon", "drain", "`rerun=False` jobs, to plain ones", ours="once", at_least=0.1),
    _against(
        *(_FREE_THREADED, "one_core", "Jobs that compute, on free-threaded 3.14: two cores to one"),
        ours="two_cores",
        subject=_FREE_THREADED,
        at_least=1.7,
    ),
    _against_best(
        *("Huey", "submit", "Synced submissions over 64 connections, to Huey's one producer"),
        ours="crowd",
        at_least=3,
    ),
    _against_best(
        *("Huey", "submit", "In batches of 1,000, to the same"), ours="batches", at_least=25
    ),
    _against_best(
        *("Celery", "submit", "From one producer, to Celery's on a synced Redis"), at_least=1
    ),
    _against_best("Dramatiq", "submit", "The same, to Dramatiq's", at_least=1),
    _against_best("Celery", "latency_ms", "Submit to start, to Celery's", at_most=0.7),
    _against_best("Huey", "stop_ms", "Idle stop, to Huey's", at_most=0.5),
    _against(
        *("Celery", "launch_ms", "Launch to first job, to Celery's at its defaults"), at_most=1 / 3
    ),
    _against_best("Celery", "memory_mb", "Idle memory, to Celery's", at_most=1),
    _against("qdaemon", "xargs", "`true` as a job, to `xargs -P4`", ours="commands", at_least=0.5),
    _against(
        *("qdaemon", "python_ms", "`qdaemon submit`, to `python -c pass`"), ours="cli_ms", at_most=5
    ),
    _against_best(
        *("Procrastinate", "drain", "No-op jobs a second on PostgreSQL, to Procrastinate's"),
        subject=_ON_POSTGRES,
        at_least=5,
    ),
    _against_best("PgQueuer", "drain", "The same, to PgQueuer's", subject=_ON_POSTGRES, at_least=1),
]

WORKFLOW_TARGETS = [
    _against("DBOS", "steps", "Recorded steps a second, to DBOS's", at_least=5),
    _against("DBOS, tuned", "steps", "The same, to DBOS's tuned", at_least=5),
    _against("DBOS", "children", "Children a second, to DBOS's", at_least=100),
    _against("DBOS, tuned", "children", "The same, to DBOS's tuned", at_least=100),
    # These should be the same. The bounds allow for noise.
    _against(UNPARKED, "peak_mb", "Memory in MB, parked to none", subject=PARKED, at_most=1.1),
    _against(UNPARKED, "start_ms", "Start in ms, likewise", subject=PARKED, at_most=1.2),
    _against(UNPARKED, "wake_ups", "Idle wake-ups a second, likewise", subject=PARKED, at_most=1.2),
]
