"""Answers what a running workflow asks of the journal. Runs on the thread that asks.

A question is a list that JSON can carry, since it may come from a child interpreter. Each answer
takes as many transactions as it must, and none of them is more than a step.
"""

import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVar

from qdaemon.engine.catalog import Catalog
from qdaemon.journal import Batch, Journal, Submission, steps
from qdaemon.journal.records import Spawned
from qdaemon.model import values
from qdaemon.model.encoding import checked_json
from qdaemon.model.errors import JournalUnavailable, Refused
from qdaemon.model.job import Claim, NewJob
from qdaemon.model.options import PARSERS
from qdaemon.model.values import Invalid

T = TypeVar("T")

_CHILD_KEYS = {"task": values.name, "args": values.array, "kwargs": values.table, **PARSERS}
_WHILE_UNPACKING = 0.005
_WHILE_FAILING = 0.25

_one_large_spawn = threading.Lock()  # Or a small request would wait for a part of each.


class Transact(Protocol):
    def __call__(self, work: Callable[[Journal], T], *, insist: bool, sync: bool) -> T:
        """Do `work` in a transaction, as `Mailbox.call` would, and wait for it."""


class Workflows:
    def __init__(self, transact: Transact) -> None:
        self._transact = transact

    def answer(self, claim: Claim, catalog: Catalog, question: object) -> dict[str, Any]:
        """Gives {"answer"}, or {"refused"} with a code and a message. Raises ValueError."""
        try:
            return {"answer": self._answer(claim, catalog, question)}
        except Refused as refusal:
            return {"refused": [refusal.code, refusal.message]}

    def _answer(self, claim: Claim, catalog: Catalog, question: object) -> Any:
        match question:
            case ["recall", str(name), str(kind)]:
                after = (values.string(name), values.string(kind))
                return self._read(lambda journal: journal.records.recall(claim.id, after))
            case ["step", name, value, seconds]:
                step = (values.label(name), checked_json(value), values.duration(seconds))
                return self._write(lambda journal: journal.records.step(claim, *step))
            case ["wait", name, ("join" | "delay" | "receive") as kind, seconds, until]:
                wait = (values.label(name), kind, _time(seconds), _time(until))
                return self._write(lambda journal: journal.records.wait(claim, *wait))
            case ["spawn", name, list(calls)]:
                children = [_child(catalog, claim, call, at) for at, call in enumerate(calls)]
                return self._spawn(claim, values.label(name), children, catalog)
            case ["spawned", name]:
                return self._spawned(claim, values.label(name))
            case ["ends", list(ids)] if all(type(id) is int and 0 < id < 2**63 for id in ids):
                return self._read(lambda journal: journal.records.ends_of(ids))
        raise ValueError("not a workflow's question")

    def _spawn(self, claim: Claim, name: str, jobs: list[NewJob], catalog: Catalog) -> Spawned:
        backlog = catalog.settings.limits.backlog
        children = Submission(jobs, self._read(lambda journal: journal.records.owner_of(claim)))
        if children.weight <= steps.ROWS or len(jobs) == 1:
            self._write(lambda its: its.records.spawn(its.tasks, claim, name, children, backlog))
        else:
            while not self._read(lambda journal: journal.records.spawned(claim.id, name)):
                with suppress(JournalUnavailable), _one_large_spawn:
                    self._spawn_in_parts(claim, name, children, backlog)
                    break
                time.sleep(_WHILE_FAILING)
        return self._spawned(claim, name)

    def _spawn_in_parts(self, claim: Claim, name: str, children: Submission, backlog: int) -> None:
        def add_part(start: int, journal: Journal) -> int | None:
            record = partial(journal.records.begin_spawn, claim, name, len(children.jobs))
            return batch.add_part(journal.db, journal.tasks, start, backlog, record)

        batch, once = Batch(children), partial(self._transact, insist=False, sync=True)
        try:
            start = once(lambda journal: batch.open(journal.db, journal.node.id))
            while start is not None:
                start = once(partial(add_part, start))
        except BaseException:
            self._write(lambda journal: batch.abandon(journal.db))
            raise

    def _spawned(self, claim: Claim, name: str) -> Spawned:
        def look(journal: Journal) -> tuple[Spawned | None, bool]:
            return journal.records.spawned(claim.id, name), journal.db.has_unsynced_jobs()

        spawned, unsynced = self._read(look)
        while spawned and spawned.ids is None:
            time.sleep(_WHILE_UNPACKING)
            spawned, unsynced = self._read(look)
        if not spawned:
            raise Refused("internal", "the children could not be stored; the daemon's log says why")
        if unsynced:  # After a power cut, their ids could go to other jobs.
            self._write(lambda journal: None)
        return spawned

    def _read(self, work: Callable[[Journal], T]) -> T:
        return self._transact(work, insist=True, sync=False)

    def _write(self, work: Callable[[Journal], T]) -> T:
        return self._transact(work, insist=True, sync=True)


def _time(sent: object) -> float | None:
    if sent is None or (isinstance(sent, float) and 0 <= sent < 1e11):
        return sent
    raise ValueError("not a time")


def _child(catalog: Catalog, parent: Claim, call: object, position: int) -> NewJob:
    try:
        given = values.table(json.loads(values.string(call)))
        if "command" in given:
            raise Invalid("an ad-hoc command cannot be a child; give it a name in the settings")
        overrides = values.fields(given, _CHILD_KEYS)
        if not (task := overrides.pop("task", None)):
            raise Invalid("this key is required", "task")
        args, kwargs = overrides.pop("args", []), overrides.pop("kwargs", {})
        if "unique" in overrides or (task in catalog.tasks and catalog.tasks[task].options.unique):
            raise Invalid("a child has one parent, so it cannot have this option", "unique")
        if parent.options.on_failure is False:  # Or a handler's children could submit it for ever.
            overrides.setdefault("on_failure", False)
        return catalog.new_job(task, args, kwargs, overrides)
    except (Invalid, Refused) as error:
        code = error.code if isinstance(error, Refused) else "invalid"
        raise Refused(code, f"calls[{position}]: {error}") from None
