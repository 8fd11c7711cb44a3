"""The metrics of schedules."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from prometheus_client.core import Metric

from qdaemon.api import schedule_status
from qdaemon.daemon.metrics.families import counter, gauge
from qdaemon.engine.catalog import Catalog
from qdaemon.journal.database import Record
from qdaemon.journal.reader import View
from qdaemon.model.schedule import MISSES

if TYPE_CHECKING:
    from qdaemon.settings.cron import Cron


def of_schedules(catalog: Catalog, view: View) -> Iterator[Metric]:
    """Only the declared ones, since no label may take its value from a client."""
    rows = {row["name"]: row for row in schedule_status.declared(catalog, view, catalog.schedules)}

    def each(name: str, text: str, value: Callable[[Record], float | None]) -> Metric:
        samples = {schedule: value(row) or 0 for schedule, row in rows.items()}
        return gauge(f"schedule_{name}", text, samples, "schedule")

    yield each("enabled", "0 while a schedule is disabled.", lambda row: row["enabled"])
    yield each(
        "next_due_timestamp_seconds",
        "A schedule's next tick; 0 while it is disabled.",
        lambda row: row["enabled"] and row["next_at"],
    )
    yield each(
        "last_success_timestamp_seconds",
        "When a schedule's job last succeeded; 0 if never.",
        lambda row: row["last_success"],
    )
    yield each(
        "unfinished_age_seconds",
        "How long a schedule's oldest unfinished job has been due.",
        lambda row: row["current_run"] and max(0, view.now - row["current_run"]["due_at"]),
    )
    yield each(
        "overrun_seconds",
        "How long a schedule's oldest unfinished job is past the time when it should have ended.",
        lambda row: overrun(row, catalog.schedules[row["name"]].cron, view.now),
    )
    yield each(
        "missed_ticks_in_a_row",
        "Ticks that were skipped or refused since a schedule last submitted a job.",
        lambda row: row["missed_in_a_row"],
    )
    last = {name: row["last_run"] and row["last_run"]["state"] for name, row in rows.items()}
    ends = ("succeeded", "failed", "cancelled")
    outcomes = {(name, end): float(last[name] == end) for name in rows for end in ends}
    text = "1 for the way in which a schedule's last job ended."
    yield gauge("schedule_last_outcome", text, outcomes, "schedule", "outcome")
    missed = {(name, str(why)): rows[name][f"missed_{why}"] for name in rows for why in MISSES}
    yield counter("schedule_missed_ticks", "Ticks that made no job.", missed, "schedule", "reason")
    now = {name: schedule_status.status_of(row) for name, row in rows.items()}
    statuses = {(name, its): now[name] == its for name in rows for its in schedule_status.STATUSES}
    yield gauge("schedule_status", "1 for a schedule's status.", statuses, "schedule", "status")


def overrun(row: Record, cron: Cron, now: float) -> float:
    """Jobs that may overlap can all outlast their next tick, so the usual time is allowed too."""
    current, last = row["current_run"], row["last_run"]
    if not current:
        return 0.0
    due: float = current["due_at"]
    usual = 0.0
    if last and last["state"] == "succeeded":
        usual = last["finished_at"] - last["due_at"]
    return max(0.0, now - max(cron.next_after(due), due + 2 * usual))
