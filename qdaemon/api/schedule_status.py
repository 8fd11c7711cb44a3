"""Schedules as the API shows them."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from qdaemon.api import tokens
from qdaemon.api.times import timestamp
from qdaemon.engine.catalog import Catalog
from qdaemon.journal import schedules
from qdaemon.journal.database import Record
from qdaemon.journal.reader import View
from qdaemon.model.schedule import MISSES, name_in

STATUSES = ("disabled", "failing", "skipped", "running", "queued", "ok", "cancelled", "not_yet_due")

_LONGEST_MESSAGE = 500


def declared(catalog: Catalog, view: View, names: Iterable[str]) -> list[Record]:
    """Their rows, filled in from the catalog as those of stored schedules are."""
    stored, rows = view.schedules.named(names := list(names)), []
    for name in names:
        schedule = catalog.schedules[name]
        row = stored.get(name) or _before_its_first_turn(name)
        row["next_at"] = row["next_at"] or schedule.cron.next_after(view.now)
        row.update(task=schedule.task, overlap=schedule.overlap, jitter=schedule.jitter)
        row.update(cron=schedule.cron.expression, timezone=schedule.cron.timezone)
        row["enabled"] = schedule.enabled and row["enabled"]
        row["source"] = "settings" if name in catalog.settings.schedules else "code"
        rows.append(row)
    return rows


def stored(row: Record) -> Record:
    cron, timezone = schedules.timing_in(row)
    return row | {"cron": cron, "timezone": timezone, "source": "api"}


def summary(row: Record, catalog: Catalog) -> dict[str, Any]:
    last, current = row["last_run"], row["current_run"]
    return {
        "id": row["name"],
        "name": name_in(row["name"]),
        **{key: row[key] for key in ("source", "owner", "task", "cron", "timezone")},
        "token": tokens.name_of(catalog.settings, row["owner"] or 0),
        "overlap": bool(row["overlap"]),
        "jitter": row["jitter"],
        "enabled": bool(row["enabled"]),
        "status": status_of(row),
        "next_at": timestamp(row["next_at"]) if row["enabled"] else None,
        "last_success_at": timestamp(row["last_success"]),
        "last_run": last and _run(last, "finished_at") | {"error": _error(last["error"])},
        "current_run": current and _run(current, "due_at", "started_at"),
        "missed": {miss: row[f"missed_{miss}"] for miss in MISSES},
        "missed_in_a_row": row["missed_in_a_row"],
        "problem": row["problem"],
    }


def status_of(row: Record) -> str:
    if not row["enabled"]:
        return "disabled"
    if row["problem"]:
        return "failing"
    if current := row["current_run"]:
        return "skipped" if row["missed_in_a_row"] else str(current["state"])
    if not (last := row["last_run"]):
        return "ok" if row["last_success"] else "not_yet_due"
    return {"succeeded": "ok", "failed": "failing"}.get(last["state"], "cancelled")


def _run(job: Record, *times: str) -> dict[str, Any]:
    return {"id": job["id"], "state": job["state"], **{key: timestamp(job[key]) for key in times}}


def _error(stored: str | None) -> dict[str, str] | None:
    if not stored:
        return None
    error = json.loads(stored)
    return {"code": error["code"], "message": error["message"][:_LONGEST_MESSAGE]}


def _before_its_first_turn(name: str) -> Record:
    counts = {f"missed_{miss}": 0 for miss in (*MISSES, "in_a_row")}
    return defaultdict(lambda: None, counts, name=name, enabled=True)
