"""The routes that say how the daemon is."""

from __future__ import annotations

import asyncio
import os
import time
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from qdaemon import __version__
from qdaemon.api import render, schedule_status
from qdaemon.api.backend import Backend
from qdaemon.api.call import Answer, Call, flag, json_answer, number, text_answer
from qdaemon.api.daemon import Daemon, Lifecycle
from qdaemon.api.times import timestamp
from qdaemon.engine.isolation import isolation_of
from qdaemon.journal.database import Record
from qdaemon.journal.reader import View
from qdaemon.model.errors import JournalUnavailable
from qdaemon.model.job import STATES

if TYPE_CHECKING:
    from qdaemon.engine.run import Run  # It needs Linux; `qdaemon.testing` does not.

_STUCK_AFTER = 10.0
_MOST_RUNNING_SHOWN = 1000
_PATIENCE_IN_AN_OUTAGE = 0.5


async def status(call: Call) -> Answer:
    backend, may_be_partial = call.backend, flag(call.parameters.get("partial", "false"))
    whole = backend.read(lambda view: json_answer(_status(backend, view)))
    if not may_be_partial:
        return await whole
    patience = None if backend.daemon.dispatcher.writable else _PATIENCE_IN_AN_OUTAGE
    try:
        return await asyncio.wait_for(whole, patience)
    except (JournalUnavailable, TimeoutError) as error:
        daemon, cause = backend.daemon, str(error) or "it does not answer"
        runs = daemon.dispatcher.pool.running()
        return partial_status(daemon.state, daemon.started_at, cause, runs, daemon.drain_status())


def partial_status(
    state: Lifecycle,
    started_at: float,
    cause: str,
    runs: Sequence[Run] = (),
    drain: dict[str, Any] | None = None,
) -> Answer:
    """What the process knows without its journal."""
    shown = runs[:_MOST_RUNNING_SHOWN]
    return json_answer(
        {
            **_process(state, started_at),
            "journal_error": cause,
            "busy": len(runs),
            "running": [{"id": run.id, "task": run.task, "queue": run.queue} for run in shown],
            "drain": drain,
        }
    )


async def tasks(call: Call) -> Answer:
    known, wanted = call.backend.catalog.tasks, call.parameters.get("name")
    described = [
        {
            "name": name,
            "kind": "command" if spec.command else "function",
            "queue": spec.options.queue,
            "parameters": spec.parameters,
            "positional": spec.positional,
        }
        for name, spec in sorted(known.items())
        if wanted in (None, name)
    ]
    return json_answer({"tasks": described})


async def caller(call: Call) -> Answer:
    return json_answer({"role": call.caller.role, "token": call.caller.token})


async def shutdowns(call: Call) -> Answer:
    limit = call.query({"limit": number(1, 1000)}).get("limit", 20)

    def answer(view: View) -> Answer:
        return json_answer({"shutdowns": list(map(render.report, view.shutdowns(limit)))})

    return await call.backend.search(answer)


async def metrics(call: Call) -> Answer:
    body = await call.backend.scrape()
    return Answer(body, content_type="text/plain; version=0.0.4; charset=utf-8")


async def healthz(call: Call) -> Answer:
    busy_since = call.backend.daemon.dispatcher.busy_since
    if busy_since and time.monotonic() - busy_since > _STUCK_AFTER:
        return text_answer("the dispatcher is stuck", 503)
    return text_answer("ok")


async def readyz(call: Call) -> Answer:
    daemon = call.backend.daemon
    state: str = daemon.state if daemon.dispatcher.writable else "the journal is unwritable"
    if state == "running":
        state = daemon.dispatcher.pool.obstacle() or state
    return text_answer(state, 200 if state == "running" else 503)


def _process(state: Lifecycle, started_at: float) -> dict[str, Any]:
    return {
        "state": state,
        "pid": os.getpid(),
        "version": __version__,
        "started_at": timestamp(started_at),
    }


def _status(backend: Backend, view: View) -> dict[str, Any]:
    daemon = backend.daemon
    settings, dispatcher = daemon.catalog.settings, daemon.dispatcher
    counts, nodes, held = view.counts(), view.nodes(), view.held()
    held_here = [job for node in nodes if node["local"] for job in held[node["id"]]]
    declared = schedule_status.declared(daemon.catalog, view, daemon.catalog.schedules)
    return {
        **_process(daemon.state, daemon.started_at),
        "unit": daemon.unit,
        "workers": sum(queue.workers for queue in settings.queues.values()),
        "journal": {"kind": dispatcher.journal.db.kind, "writable": dispatcher.writable},
        "jobs": {state: sum(each[state] for each in counts.values()) for state in STATES},
        "queues": _queues(daemon, view, counts),
        "unknown_tasks": view.unknown_tasks(),
        "nodes": [_node(node, held[node["id"]]) for node in nodes],
        "running": [
            render.summary(job, backend)
            | {"kind": _kind(job, daemon), "step_at": timestamp(job["step_at"])}
            for job in view.running(held_here[:_MOST_RUNNING_SHOWN])
        ],
        "schedules": {
            each["id"]: {key: each[key] for key in ("status", "next_at", "last_success_at")}
            for each in (schedule_status.summary(row, daemon.catalog) for row in declared)
        },
        "shutdown": {
            key: getattr(settings.shutdown, key) for key in ("deadline", "kill_grace", "linger")
        },
        "drain": daemon.drain_status(),
    }


def _queues(daemon: Daemon, view: View, counts: dict[str, dict[str, int]]) -> dict[str, Any]:
    declared, paused = daemon.catalog.queues, view.paused()
    busy = Counter(run.queue for run in daemon.dispatcher.pool.running())
    busy += daemon.dispatcher.shared.reserved
    return {
        name: {
            "workers": declared[name].workers if name in declared else 0,
            "busy": busy[name],
            "isolation": declared[name].isolation if name in declared else None,
            "paused": name in paused,
            "oldest_queued_seconds": round(view.longest_wait(name), 3),
            "jobs": counts[name],
        }
        for name in dict.fromkeys([*declared, *counts])
    }


def _node(node: Record, held: list[int]) -> dict[str, Any]:
    return {
        **{key: node[key] for key in ("id", "pid", "state", "version", "release", "local")},
        "host": node["hostname"],
        "started_at": timestamp(node["started_at"]),
        "jobs": sorted(held),
    }


def _kind(job: Record, daemon: Daemon) -> str:
    if daemon.catalog.is_command(job["task"]):
        return "command"
    queue = daemon.catalog.settings.queues.get(job["queue"])
    return isolation_of(job["task"], queue.isolation if queue else "thread", job["crashes"])
