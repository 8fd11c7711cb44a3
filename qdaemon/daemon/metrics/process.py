"""The metrics of the daemon's own life: its state, release, reloads, upgrades and stops."""

from collections.abc import Iterator
from contextlib import suppress

from prometheus_client.core import Metric

from qdaemon import __version__
from qdaemon.api.daemon import LIFECYCLE
from qdaemon.daemon.metrics.families import counter, gauge
from qdaemon.daemon.metrics.measured import Measured
from qdaemon.journal.reader import View
from qdaemon.model import report
from qdaemon.model.text import printable
from qdaemon.system import memory


def of_process(service: Measured) -> Iterator[Metric]:
    states: dict[str, float] = {state: state == service.state for state in LIFECYCLE}
    yield gauge("state", "1 for the state that the daemon is in.", states, "state")
    writable = service.dispatcher.writable
    yield gauge("journal_writable", "0 while the journal cannot be written.", writable)

    drain = service.drain_status() if service.state != "stopped" else None
    jobs, seconds = (drain["remaining_jobs"], drain["remaining_seconds"]) if drain else (0, 0)
    yield gauge("drain_remaining_jobs", "Jobs that a stop is waiting for.", jobs)
    yield gauge("drain_remaining_seconds", "Time left until a stop's deadline.", seconds)
    deadline = service.settings.shutdown.deadline
    yield gauge("shutdown_deadline_seconds", "The shutdown.deadline setting.", deadline)

    yield counter("reloads", "Reloads of the settings.", service.reloads, "result")
    succeeded = service.last_reload_succeeded
    yield gauge("last_reload_successful", "0 if the last reload failed.", succeeded)


def of_release(service: Measured) -> Iterator[Metric]:
    live = service.state != "stopped"
    running = {(__version__, printable(service.release.name or "")): 1}
    yield gauge("release_info", "The code that is running.", running, "version", "release")
    text = "Upgrades that have failed since this release started."
    yield counter("upgrade_failures", text, service.failed_upgrades)
    older = len(service.dispatcher.shared.predecessors) * live
    yield gauge("lingering_processes", "Older processes that are finishing jobs.", older)
    text = "The memory of commands, interpreters and all else that the daemon has started."
    with suppress(OSError):  # Descriptors may be short.
        yield gauge("children_memory_bytes", text, memory.of_children() if live else 0)


def of_shutdowns(view: View) -> Iterator[Metric]:
    counts = dict.fromkeys(report.OUTCOMES, 0) | view.shutdown_counts()
    yield counter("shutdowns", "Stops on this host, kept across restarts.", counts, "outcome")
    for last in view.shutdowns(1):
        duration = last.duration or 0
        ended_at = last.started_at + duration
        phases = dict.fromkeys(report.PHASES, 0.0) | last.phases
        yield gauge("last_shutdown_duration_seconds", "How long the last stop took.", duration)
        yield gauge("last_shutdown_timestamp_seconds", "When the last stop ended.", ended_at)
        yield gauge("last_shutdown_phase_seconds", "The last stop's phases.", phases, "phase")
        yield gauge("last_shutdown_jobs", "What became of the last stop's jobs.", last.jobs, "fate")
