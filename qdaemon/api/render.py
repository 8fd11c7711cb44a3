"""Journal records as the API shows them."""

import json
import time
from dataclasses import asdict
from typing import Any

from qdaemon.api import tokens, workflow
from qdaemon.api.backend import Backend
from qdaemon.api.call import Call
from qdaemon.api.times import timestamp
from qdaemon.journal.database import Record
from qdaemon.journal.reader import View
from qdaemon.model import redaction, waiting
from qdaemon.model.encoding import TYPED, dumps
from qdaemon.model.job import AD_HOC
from qdaemon.model.report import Report
from qdaemon.model.text import span

_AS_STORED = ("id", "task", "queue", "state", "priority", "owner", "node", "parent", "schedule")
_SMALL_PAYLOAD = 4096
_COUNTS = ("failures", "interruptions", "crashes")
_TIMES = ("created_at", "due_at", "expires_at", "started_at", "finished_at", "saved_at")


def summary(job: Record, backend: Backend) -> dict[str, Any]:
    """A job as lists show it."""
    error = _parse(job["error"])
    return {
        **{key: job[key] for key in _AS_STORED},
        "token": tokens.name_of(backend.catalog.settings, job["owner"]),
        "unique": job["unique_key"],
        "key": job["limit_key"],
        "tags": sorted(_parse(job["tags"])) if job["tags"] not in (None, "[]") else [],
        "waiting": _why_waiting(job, backend) if job["state"] == "queued" else None,
        "error": error and {key: error[key] for key in error if key != "traceback"},
        **{key: job[key] for key in _COUNTS},
        **{key: timestamp(job[key]) for key in _TIMES},
        "progress": _progress(job),
        "rerun": bool(job["rerun"]),
        "command": job["command"] and _start_of_argv(job["command"]),
    }


def full(job: Record, view: View, call: Call) -> bytes:
    """A job with all that is known of it. Its large parts are JSON already, and are not parsed."""
    secret = hidden(job["task"], job["options"], view, call)
    args, kwargs = _halves(redaction.masked_payload(job["payload"], secret))
    history = [_attempt(run, _parse(run["error"])) for run in job["history"]]
    if job["state"] == "succeeded":
        history.append(_attempt({**job, "attempt": job["attempts"], "outcome": "succeeded"}, None))
    options = _parse(job["options"]) or {}
    parsed = summary(job, call.backend) | {
        # The SQL function stores any JSON as options.
        "headers": options.pop("headers", {}) if isinstance(options, dict) else {},
        "options": options,
        "history": history[-100:],
        "workflow": workflow.of(job, view),
    }
    if (job["result"] or "").startswith(TYPED):
        parsed["result_typed"] = True
    as_stored = {
        "result": job["result"],
        "error": job["error"],
        "command": args if job["task"] == AD_HOC else None,
        "args": args,
        "kwargs": kwargs,
        "saved": job["saved"],
    }
    head = dumps({key: parsed[key] for key in parsed if key not in as_stored})[:-1]
    tail = "".join(f',"{key}":{text or "null"}' for key, text in as_stored.items())
    return f"{head}{tail}}}\n".encode()


def hidden(task: str, options: str | None, view: View, call: Call) -> list[str]:
    """Which of a job's or a schedule's arguments this caller may not see."""
    return [] if call.caller.sees_secrets else view.hidden(task, options)


def report(stored: Report) -> dict[str, Any]:
    return {**asdict(stored), "started_at": timestamp(stored.started_at)}


def _halves(payload: str) -> tuple[str, str]:
    """The JSON of the arguments, and of the keywords. Most jobs have only one or the other."""
    if len(payload) > _SMALL_PAYLOAD:
        if payload.startswith("[[") and payload.endswith("],{}]"):
            return payload[1 : -len(",{}]")], "{}"
        if payload.startswith("[[],{") and payload.endswith("}]"):
            return "[]", payload[len("[[],") : -1]
    args, kwargs = json.loads(payload)
    return dumps(args), dumps(kwargs)


def _attempt(run: Record, error: object) -> dict[str, Any]:
    return {
        "attempt": run["attempt"],
        "outcome": run["outcome"],
        "started_at": timestamp(run["started_at"]),
        "finished_at": timestamp(run["finished_at"]),
        "error": error,
    }


def _progress(job: Record) -> dict[str, Any] | None:
    if not (stored := _parse(job["progress"])):
        return None
    ends_at = stored["ends_at"] if job["state"] == "running" else None
    done, total = (
        int(n) if n is not None and n == int(n) else n for n in (stored["done"], stored["total"])
    )
    remaining = ends_at and round(max(0.0, ends_at - time.time()), 3)
    return {"done": done, "total": total, "remaining_seconds": remaining}


def _why_waiting(job: Record, backend: Backend) -> dict[str, str]:
    code, queue = job["waiting"], job["queue"]
    due_in = span(max(0, (job["wake_at"] or job["due_at"]) - time.time()))
    if code == "children" and not job["awaited"]:
        message = "its children are being queued again"
    elif code:
        parents = ", ".join(f"job {parent}" for parent in job.get("parents", ())[:10])
        message = waiting.MESSAGES.get(code, str(code)).format(
            task=job["task"],
            follows=job["follows"],
            parents=parents or "other jobs",
            due_in=due_in,
            name=job["awaited"],
            limit=f", and times out in {due_in}" if job["wake_at"] else "",
        )
    else:
        code, message = why_not_started(queue, backend)
    return {"code": code, "message": message}


def why_not_started(queue: str, backend: Backend) -> tuple[str, str]:
    """The code and the message for a queue's ready jobs."""
    declared = backend.catalog.queues.get(queue)
    if backend.is_paused(queue):
        return "paused", f"the queue {queue} is paused"
    if declared is None or not declared.workers:
        return "no_queue", f"the settings give the queue {queue} no workers"
    if backend.state != "running":
        return "not_running", f"the daemon is {backend.state}, and starts no jobs"
    if declared.rate:
        return "rate", f"it is in line in the queue {queue}, whose rate is {declared.rate}"
    return "workers", f"it is in line for a worker of the queue {queue}"


def _start_of_argv(payload: str) -> list[str]:
    """The whole words in a payload that may have been cut short."""
    words, at, decoder = list[str](), len("[["), json.JSONDecoder()
    while payload[at - 1 : at] != "]":
        try:
            word, end = decoder.raw_decode(payload, at)
        except ValueError:
            return [*words, "..."]
        words.append(word)
        at = end + 1
    return words


def _parse(text: str | None) -> Any:
    return None if text is None else json.loads(text)
