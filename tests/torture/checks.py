"""The promises. Each check takes the evidence and yields what is wrong with it."""

import math
import signal
from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

from tests.torture.kinds import CONCURRENCY, FATES, FLOWS, HAVE_HANDLERS, Fate, key_of, kind_of
from tests.torture.timing import BACKSTOP

_LONG_OVERDUE = 20.0  # Seconds.
_MOST_IN_A_TRANSACTION = 50  # Rows, when a step is 10 of them.


class Violation(NamedTuple):
    check: str
    detail: str

    def __str__(self):
        return f"{self.check}: {self.detail}"


# Jobs


def kept(evidence):
    """Every acknowledged job and child is in the journal once, under its id, and ran to its end."""
    for name, id in evidence.acknowledged.items():
        job = evidence.by_id.get(id)
        if not job or (job.name != name and not job.kind == kind_of(name) == "bounce"):
            yield f"{name} was acknowledged as job {id}, which is {job or 'gone'}"
    for name, count in Counter(job.name for job in evidence.jobs).items():
        if count > 1:
            yield f"{name} was stored {count} times"
    for job in evidence.jobs:
        runs = evidence.runs.get(job.name)
        is_unknown = (job.kind, job.state, job.error) == ("once", "failed", "unknown_outcome")
        if is_unknown or job.kind in FATES or evidence.was_dropped(job.name):
            continue
        if job.state not in ("succeeded", "failed") and not evidence.came_to_rest:
            continue  # It was still to run, or to be retried.
        if job.state != "succeeded":
            yield f"{job} did not succeed"
        elif not (runs and runs[-1].ended_at):
            yield f"{job} never ran to its end"


def not_repeated(evidence):
    gap = evidence.timing.last_line_to_return
    for name, runs in evidence.runs.items():
        if kind_of(name) in FATES:
            continue
        cancelled_at = evidence.cancelled_at.get(name, math.inf)
        may_leave = kind_of(name) in ("steps", "topples", *FLOWS) or cancelled_at < math.inf
        for run in runs[:-1]:
            life = evidence.lives[run.daemon]
            doubts = [*_doubts(evidence, name, run), (cancelled_at - gap, math.inf)]
            if run.ended_at and not any(first <= run.ended_at <= last for first, last in doubts):
                yield f"{name} ended at {run.ended_at} and ran again, after {life}"
            elif not (run.ended_at or may_leave or _doubts(evidence, name, run)):
                yield f"{name} was cut short for no reason, by {life}"


def no_overlap(evidence):
    for name, runs in evidence.runs.items():
        for earlier, later in pairwise(runs):
            if earlier.last_line > later.first_line:
                yield f"{name} ran under pids {earlier.daemon} and {later.daemon} at once"


def started_once(evidence):
    for name, runs in evidence.runs.items():
        if kind_of(name) == "once" and len(runs) > 1:
            yield f"{name}, with rerun=False, started {len(runs)} times"


def resumed(evidence):
    """No step is skipped. One is repeated only if its run was lost before its checkpoint."""
    for name, runs in evidence.runs.items():
        for earlier, later in pairwise(run for run in runs if run.steps):
            last, first = earlier.steps[-1], later.steps[0]
            is_saved = ["saved", str(last), ""] in earlier.notes
            in_doubt = not is_saved and _doubts(evidence, name, earlier)
            if first != last + 1 and not (first == last and in_doubt):
                yield f"{name} left pid {earlier.daemon} after step {last}, and went on at {first}"


def counted_apart(evidence):
    for job in evidence.jobs:
        if job.kind not in FATES and (job.failures or job.own_crashes != (job.kind == "topples")):
            yield f"{job} was charged for what it did not do"
    crashes = [report for report in evidence.reports if report["outcome"] == "crash"]
    held = sum(report["jobs"]["interrupted"] for report in crashes)
    charged = sum(job.crashes - job.own_crashes for job in evidence.jobs)
    # A host that renews its lease while its jobs are being taken gets no report for those.
    has_lapses = any(life.lapses for life in evidence.lives.values())
    if charged < held or (charged > held and not has_lapses):
        yield f"jobs were charged {charged} crashes, and crashed daemons held {held}"


# Options


def limited(evidence):
    for key in set(map(key_of, evidence.runs)):
        if (limit := CONCURRENCY.get(kind_of(key))) and (
            crowd := _first_crowd(evidence, key, limit)
        ):
            yield f"{crowd} ran at once, with concurrency={limit}"


def debounced(evidence):
    """A job has the arguments of the last submission that it was the answer to, and runs alone."""
    bounces = [name for name in evidence.acknowledged if kind_of(name) == "bounce"]
    for id, name in {evidence.acknowledged[name]: name for name in bounces}.items():
        if id in evidence.by_id and evidence.by_id[id].name != name:
            yield f"{name} was the last submission for {evidence.by_id[id]}"
    for key in set(map(key_of, bounces)):
        if crowd := _first_crowd(evidence, key, 1):
            yield f"{crowd} ran at once, with one debounce key"


def handled(evidence):
    handlers = Counter(job.name for job in evidence.jobs if job.kind == "handler")
    for job in evidence.jobs:
        wanted = job.state == "failed" and job.kind in HAVE_HANDLERS
        if (count := handlers[f"handler-{job.id}"]) != wanted:
            yield f"{job} has {count} handlers"


# Workflows


def replayed(evidence):
    """No recorded step runs again. Each time that a step runs, it returns a new token."""
    for name, runs in evidence.runs.items():
        for step in {step for run in runs for verb, step, _ in run.notes if verb == "did"}:
            *earlier, last = evidence.values(name, "did", step)
            record = evidence.records.get((name, step, "step"))
            got = set(evidence.values(name, "got", step))
            if record and record.value in earlier:
                yield f"{name} ran its step {step} again, after {record.value} was recorded"
            elif got - {last} or (got and not record):
                yield f"{name} got {got} from its step {step}, which last gave {last}: {record}"


def woken(evidence):
    """No job is parked with nothing to wait for."""
    with_live_children = {job.parent for job in evidence.jobs if not job.finished_at}
    last_exit = max(life.ended_at for life in evidence.lives.values())
    for job in evidence.jobs:
        delay = evidence.records.get((job.name, job.awaits, "delay"))
        if job.waiting == "children" and job.id not in with_live_children:
            yield f"{job} is parked, and has no unfinished child"
        elif job.waiting == "event" and (job.name, job.awaits, "event") in evidence.records:
            yield f"{job} is parked, and its event has come"
        elif job.waiting == "timer" and not (delay and last_exit < delay.began_at + _LONG_OVERDUE):
            yield f"{job} is parked, and its delay is over"


def delivered(evidence):
    """Every run gets each event that was taken in time, and a timeout for each that was late."""
    for (name, event), sent in evidence.sent.items():
        got = set(evidence.values(name, "got", event))
        if not got and evidence.was_dropped(name):
            continue
        if got != {"nothing" if sent.late else sent.value}:
            yield f"{name} was sent {event} as {sent}, and got {got or 'no answer'}"


def passed_down(evidence):
    """A parent's cancel reaches all its descendants, and so does its retry."""
    for job in evidence.jobs:
        if evidence.was_dropped(job.name):
            if job.state not in ("succeeded", "cancelled"):
                yield f"{job} outlived the cancel of {evidence.roots[job.name].name}"
        elif job.state == "cancelled" and job.parent:
            yield f"{job} was left cancelled"


# One job and the rest


def contained(evidence):
    """A job that misbehaves or is damaged meets its own fate. `kept` sees to all the others."""
    for job in evidence.jobs:
        fate = Fate(job.state, job.error, job.failures, job.own_crashes)
        if fate != FATES.get(job.kind, fate):
            yield f"{job} should have met {FATES[job.kind]}"


def in_steps(evidence):
    """The jobs that one transaction ends have the same time, so this counts and needs no clock."""
    ends = Counter(job.finished_at for job in evidence.jobs if job.kind == "buried")
    for at, count in ends.items():
        if at and count > _MOST_IN_A_TRANSACTION:
            yield f"the transaction at {at} ended {count} dependents"


# Daemons


def on_time(evidence):
    timing = evidence.timing
    for life in evidence.lives.values():
        late = life.seen_at - life.deadline_at - timing.flush_timeout
        if late > BACKSTOP + timing.to_die:
            yield f"{life} was still there {late:.2f} s after its deadline and flush_timeout"


def exit_status(evidence):
    for life in evidence.lives.values():
        is_fenced = any(
            first <= life.ended_at and life.seen_at <= last for first, last in life.lapses
        )
        allowed = {0} if life.stopping else set()
        allowed |= {-signal.SIGKILL} if life.killed else set()
        allowed |= {-signal.SIGABRT} if life.aborted else set()
        allowed |= {70} if life.struck else set()
        allowed |= {74, -signal.SIGKILL} if life.hindered or is_fenced else set()
        allowed |= {1} if life.is_successor and not life.ready else set()  # It was called off.
        if life.status not in allowed:
            yield f"{life} should not have ended so"


def reported(evidence):
    outcomes = defaultdict(list)
    for report in evidence.reports:
        outcomes[report["pid"]].append(report["outcome"])
    for life in evidence.lives.values():
        fitting = {"clean", "deadline", "forced", "upgrade"} if life.stopping else set()
        if life.status != 0:
            fitting |= {"crash", "killed"} if life.stopping else {"crash"}
        found = outcomes[life.pid]
        most = 1 + len(life.lapses)  # Other hosts also report each time that they take it for dead.
        is_due = life.ready and not life.aborted  # No start follows an abort, to record it.
        if is_due and not (0 < len(found) <= most and fitting & set(found)):
            yield f"{life} left the reports {found}"


def intact(evidence):
    yield from evidence.damage[:1]
    states = Counter(job.state if job.finished_at else "live" for job in evidence.jobs)
    counts = [states[state] for state in ("live", "succeeded", "failed", "cancelled")]
    if evidence.tallies != counts:
        yield f"the journal counts {evidence.tallies} jobs, and holds {counts}"


CHECKS = (
    *(kept, not_repeated, no_overlap, started_once, resumed, counted_apart),
    *(limited, debounced, handled),
    *(replayed, woken, delivered, passed_down),
    *(contained, in_steps),
    *(on_time, exit_status, reported, intact),
)
# A run that was broken off would fail these with work that was merely still to come.
_ONLY_AT_REST = (handled, woken, delivered, passed_down, contained, reported)


def violations(evidence):
    due = [check for check in CHECKS if evidence.came_to_rest or check not in _ONLY_AT_REST]
    return [Violation(check.__name__, detail) for check in due for detail in check(evidence)]


def _doubts(evidence, name, run):
    """The spans of time in which work that was done in this run may be done again."""
    life, timing = evidence.lives[run.daemon], evidence.timing
    spans = [(first - timing.return_to_commit, last) for first, last in life.lapses]
    if life.status != 0:
        spans.append((life.fatal_fault_at - timing.return_to_commit, math.inf))
    if life.ended_at >= life.cut_off_at and (life.status or evidence.was_cut_off(name, life)):
        spans.append((life.cut_off_at - timing.last_line_to_return, math.inf))
    return spans


def _first_crowd(evidence, key, most):
    """The names of the first runs with this key of which there were more than `most` at once."""
    runs = [
        (run.first_line, run.last_line, name)
        for name, its_runs in evidence.runs.items()
        if key_of(name) == key
        for run in its_runs
    ]
    running = []
    for first, last, name in sorted(runs):
        running = [each for each in running if each[0] > first] + [(last, name)]
        if len(running) > most:
            return [name for _, name in running]
    return None
