"""What a `Client` needs of a way to reach a daemon."""

import json
import os
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from qdaemon.client.amap import amap
from qdaemon.model.encoding import dumps, encode

ANSWER_TIMEOUT = 60.0  # Long enough for a request to wait out the daemon's start.
BUSY_PAUSE = 1.0  # The longest, for a daemon that has too much to do already.
LONGEST_POLL = 30.0
NEVER = float("inf")

ONE_JOB, _MANY_JOBS = "/v1/jobs", "/v1/jobs/batch"
CONTENT = {"task", "args", "kwargs", "command"}


class Request(NamedTuple):
    """One call of the HTTP API."""

    method: str
    target: str
    body: bytes = b""
    idempotency_key: str | None = None
    timeout: float | None = ANSWER_TIMEOUT  # For each answer.
    until: float = NEVER  # The monotonic time at which to stop trying, with TimeoutError.
    held: float = 0.0  # How long the daemon is asked to hold back its answer.


class CheckedName(str):
    """A task's name in a prepared job. `check` raises if another function has since taken it."""

    check: Callable[[], None]

    def __new__(cls, name: str, check: Callable[[], None]) -> "CheckedName":
        new = super().__new__(cls, name)
        new.check = check
        return new

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


class Transport:
    """Any thread or event loop may use one. One that speaks the API needs `send` and `asend`."""

    @property
    def destination(self) -> Hashable:
        """Equal for transports that reach the same daemon as the same caller."""
        return self

    @property
    def longest_poll(self) -> float:
        """For how many seconds one request may wait for a job."""
        return LONGEST_POLL

    def send(self, request: Request) -> bytes:
        """The body of the answer. Raises Refused or Unreachable."""
        raise NotImplementedError

    async def asend(self, request: Request) -> bytes:
        raise NotImplementedError

    def submit(self, job: Mapping[str, Any]) -> int:
        id: int = self.store(ONE_JOB, encode_job(job))["id"]
        return id

    async def asubmit(self, job: Mapping[str, Any]) -> int:
        id: int = (await self.astore(ONE_JOB, encode_job(job)))["id"]
        return id

    def submit_many(self, jobs: Iterable[Mapping[str, Any]]) -> list[int]:
        ids: list[int] = self.store(_MANY_JOBS, _encode_batch(jobs))["ids"]
        return ids

    async def asubmit_many(self, jobs: Iterable[Mapping[str, Any]]) -> list[int]:
        body = _batch_of(await amap(_encode_in_batch, jobs))
        ids: list[int] = (await self.astore(_MANY_JOBS, body))["ids"]
        return ids

    def store(self, target: str, body: str) -> Any:
        return json.loads(self.send(_submission(target, body)).decode())

    async def astore(self, target: str, body: str) -> Any:
        return json.loads(await self.asend(_submission(target, body)))


# While it is set, every client in the process uses this in place of its own. For `qdaemon.testing`.
stand_in: Transport | None = None


def encode_job(job: Mapping[str, Any], encoder: Callable[[object], str] = encode) -> str:
    """One job as the API takes it. What is wrong with it is raised here, in the caller."""
    try:
        return encoder(_with_clean_options(job))
    except TypeError:
        from qdaemon.client.typed import as_json
    return encoder(_with_clean_options(as_json(job)))


def _encode_in_batch(job: Mapping[str, Any]) -> str:
    return encode_job(job, dumps)  # The daemon checks the limits, and says which job is over.


def _encode_batch(jobs: Iterable[Mapping[str, Any]]) -> str:
    jobs = [_with_clean_options(job) for job in jobs]
    with suppress(TypeError):
        return dumps({"jobs": jobs})
    return _batch_of(map(_encode_in_batch, jobs))


def _batch_of(encoded: Iterable[str]) -> str:
    return f'{{"jobs":[{",".join(encoded)}]}}'


def _submission(target: str, body: str) -> Request:
    """A request that doubles no job if it is sent again."""
    # Keys that rise with time land on one page of the journal's index, not all over it.
    return Request("POST", target, body.encode(), f"{time.time_ns():x}{os.urandom(8).hex()}")


def _with_clean_options(job: Mapping[str, Any]) -> dict[str, Any]:
    if job.keys() <= CONTENT:
        return dict(job)
    from qdaemon.model.options import read_options

    options = read_options({key: value for key, value in job.items() if key not in CONTENT})
    return {key: value for key, value in job.items() if key in CONTENT} | options
