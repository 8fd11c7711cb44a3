"""The metrics of queues and tasks."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from prometheus_client.core import Metric

from qdaemon.daemon.metrics.families import counter, gauge, histogram
from qdaemon.daemon.metrics.measured import Measured
from qdaemon.engine.stats import OUTCOMES, Source, Tally
from qdaemon.journal.reader import View

_MOST_DUE_COUNTED = 100_000
_UNRUN = ("failed", "expired")


def of_workers(service: Measured) -> Iterator[Metric]:
    queues, live = service.settings.queues, service.state != "stopped"
    runs = service.pool.running() if live else []
    busy = Counter(run.queue for run in runs) + service.dispatcher.shared.reserved
    workers = {}
    for name, queue in queues.items():
        workers[name, "busy"] = busy[name] * live
        workers[name, "idle"] = max(0, queue.workers - busy[name]) * live
    yield gauge("workers", "Workers, busy and idle.", workers, "queue", "state")
    late = Counter(run.queue for run in runs if run.overdue)
    overdue = {name: late[name] for name in queues}
    yield gauge("jobs_overdue", "Jobs still running after a timeout or cancel.", overdue, "queue")


def of_runs(service: Measured) -> Iterator[Metric]:
    """Those that ended here, and in the processes that were left lingering."""
    catalog = service.catalog
    of_queue = defaultdict[str, list[Tally]](list)
    of_source = defaultdict[Source, list[Tally]](list)
    for stats in service.pool.stats, service.dispatcher.lingering_runs.stats:
        for queue, its in stats.copy().items():
            for source, tally in its.by_source.copy().items():
                of_queue[queue].append(tally)
                of_source[source].append(tally)

    queues = {name: Tally(of_queue[name]) for name in catalog.queues}
    ended = {(name, how): n for name in queues for how, n in queues[name].outcomes.items()}
    yield counter("jobs_finished", "Runs that ended, and how.", ended, "queue", "outcome")
    durations = {name: each.durations for name, each in queues.items()}
    yield histogram("job_duration_seconds", "How long runs took.", durations, "queue")
    waits = {name: each.waits for name, each in queues.items()}
    yield histogram("job_wait_seconds", "Time from being due to starting.", waits, "queue")

    # Each is there at 0 before its first run, or `increase` would miss that.
    sources = dict.fromkeys((task, "") for task in catalog.options)
    sources |= dict.fromkeys((each.task, name) for name, each in catalog.schedules.items())
    runs = {
        (*source, how): sum(tally.outcomes[how] for tally in of_source.get(source, ()))
        for source in sources
        for how in OUTCOMES
    }
    yield counter("task_runs", "Each task's runs that ended.", runs, "task", "schedule", "outcome")
    counts = service.dispatcher.journal.unrun
    unrun = {(*source, why): counts[*source, why] for source in sources for why in _UNRUN}
    text = "Each task's jobs that failed or expired while they waited."
    yield counter("task_unrun_jobs", text, unrun, "task", "schedule", "reason")
    of_task = defaultdict[str, list[Tally]](list)
    for source in sorted(sources.keys() & of_source.keys()):
        of_task[source[0]] += of_source[source]
    durations = {task: Tally(tallies).durations for task, tallies in of_task.items()}
    yield histogram("task_duration_seconds", "How long each task's runs took.", durations, "task")


def of_journal(service: Measured, view: View) -> Iterator[Metric]:
    declared, live = service.catalog.queues, service.state != "stopped"
    counts = view.counts()
    queues = dict.fromkeys([*declared, *counts])
    jobs = {(name, state): n for name in queues for state, n in counts[name].items()}
    if not live:  # What we abandoned is queued again as soon as we are gone.
        for name in queues:
            jobs[name, "queued"] += jobs[name, "running"]
            jobs[name, "running"] = 0
    yield gauge("jobs", "Jobs in the journal.", jobs, "queue", "state")
    due = {
        name: counts[name]["queued"] and view.count_ready(name, _MOST_DUE_COUNTED)
        for name in queues
    }
    yield gauge("jobs_due", "Queued jobs that wait only for a worker.", due, "queue")
    ages = {name: view.longest_wait(name) * live for name in queues}
    text = "How long the oldest job in line has been due."
    yield gauge("oldest_queued_job_age_seconds", text, ages, "queue")
    paused = view.paused()
    flags: dict[str, float] = {name: name in paused for name in queues}
    yield gauge("queue_paused", "1 while a queue is paused.", flags, "queue")
    identity = {(service.dispatcher.journal.reader.kind, view.identity()): 1}
    yield gauge("journal_info", "The journal that these figures are of.", identity, "kind", "id")
