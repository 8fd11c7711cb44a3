"""The routes that take jobs in."""

import hashlib
from collections.abc import Iterator
from typing import Any

from qdaemon.api import parsing, render
from qdaemon.api.call import SMALL_BODY, Answer, Call, flag, json_answer
from qdaemon.api.caller import Caller
from qdaemon.api.submission import Terms, check, submit
from qdaemon.api.times import timestamp
from qdaemon.engine.catalog import Catalog
from qdaemon.journal import Receipt, Submission
from qdaemon.journal.submit import due_and_expiry
from qdaemon.model import encoding, values
from qdaemon.model.job import AD_HOC
from qdaemon.model.options import PARSERS, Options, read_options
from qdaemon.model.values import Invalid

_MAX_BATCH_BYTES = 16 * 1024 * 1024
_MAX_JOB_BYTES = 3 * encoding.MAX_BYTES + 65536  # Escapes can triple what is within the limit.
_SHOWN = {"task", *PARSERS}


async def submit_one(call: Call) -> Answer:
    backend, body = call.backend, await _body(call, _MAX_JOB_BYTES)
    terms, given = _terms(call, body, is_batch=False), parsing.one_job(body)
    jobs = [given]
    if len(body) > SMALL_BODY:  # Its tree may be large, so let it go before the wait for the disk.
        given = {key: value for key, value in values.table(given).items() if key in _SHOWN}
        await backend.rest()
    receipt = await submit(backend, call.caller, _emptying(jobs), terms)
    if not receipt.duplicates:
        return accepted(given, backend.catalog, receipt)
    (id,) = receipt.ids
    existing = await backend.read(lambda view: view.job(id))
    if existing and call.caller.sees(existing["owner"]):
        return json_answer(render.summary(existing, backend) | {"result": None})
    return json_answer({"id": id, "state": existing["state"] if existing else None})


async def submit_batch(call: Call) -> Answer:
    body = await _body(call, _MAX_BATCH_BYTES)
    terms = _terms(call, body, is_batch=True)
    receipt = await submit(call.backend, call.caller, parsing.batch(body), terms)
    duplicates = {"duplicates": receipt.duplicates} if receipt.duplicates else {}
    return json_answer({"ids": receipt.ids, **duplicates}, 201)


def read_one(body: bytes, key: str, catalog: Catalog, caller: Caller) -> tuple[Any, Submission]:
    """What `submit_one` makes of a small body: the job as it was given, and its submission."""
    given = encoding.decode(body)
    jobs, trusted = [check(given, catalog, caller, False)], caller.only_owner is None
    return given, Submission(jobs, caller.identity, trusted, key, _digest(body, "/v1/jobs"))


def _emptying(jobs: list[object]) -> Iterator[object]:
    while jobs:
        yield jobs.pop()


async def _body(call: Call, limit: int) -> bytes:
    body = await call.body(limit)
    if len(body) > SMALL_BODY:
        await call.backend.make_way()
    return body


def _terms(call: Call, body: bytes, *, is_batch: bool) -> Terms:
    known_only = call.query({"known": flag}).get("known", False)
    if (key := call.idempotency_key) is None:
        return Terms(is_batch, known_only)
    try:
        values.label(key)
    except Invalid as error:
        raise error.under("Idempotency-Key") from None
    return Terms(is_batch, known_only, key, _digest(body, call.path))


def _digest(body: bytes, path: str) -> str:
    return hashlib.blake2b(body, digest_size=12, person=path.encode()).hexdigest()


def accepted(given: dict[str, Any], catalog: Catalog, receipt: Receipt) -> Answer:
    """The job at the moment it was stored: no read is needed, and a resend says the same."""
    task = given.get("task") or AD_HOC
    spec = catalog.tasks.get(task)
    options = spec.options if spec else Options()
    if not given.keys().isdisjoint(PARSERS):
        overrides = {key: given[key] for key in given if key in PARSERS}
        options = options._replace(**read_options(overrides))
    due_at, expires_at = due_and_expiry(options, receipt.at)
    created_at = timestamp(receipt.at)
    job = {
        "id": receipt.ids[0],
        "task": task,
        "queue": options.queue,
        "state": "queued",
        "priority": options.priority,
        "unique": options.unique,
        "key": options.key,
        "tags": sorted(options.tags),
        "result": None,
        "error": None,
        "failures": 0,
        "interruptions": 0,
        "crashes": 0,
        "created_at": created_at,
        "due_at": created_at if due_at == receipt.at else timestamp(due_at),
        "expires_at": timestamp(expires_at),
        "started_at": None,
        "finished_at": None,
    }
    return json_answer(job, 201)
