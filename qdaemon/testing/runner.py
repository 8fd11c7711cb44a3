"""Runs the jobs of a journal in memory, on the thread that asks, and so in its transaction."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from qdaemon.client.tasks import registered, registry
from qdaemon.journal.database import Record
from qdaemon.journal.reader import View
from qdaemon.model import encoding, values
from qdaemon.model.errors import JobFailed
from qdaemon.runtime.job import current
from qdaemon.runtime.results import result_of_job
from qdaemon.testing import pending
from qdaemon.testing.memory import MemoryBackend
from qdaemon.testing.pending import Pending
from qdaemon.testing.runs import Runs


class Submitted:
    """A job as the daemon would have received it."""

    def __init__(self, runner: "Runner", stored: Record) -> None:
        self.id: int = stored["id"]
        self.task: str = stored["task"]
        self.parent: int | None = stored["parent"]
        self._read_call(stored)
        self._is_for_later = stored["due_at"] > stored["created_at"] or "start_at" in self.options
        self._runner = runner
        self._task = registry.get(self.task)  # The test may yet define another of this name.

    def _read_call(self, stored: Record) -> None:
        self.args: list[Any]
        self.kwargs: dict[str, Any]
        self.args, self.kwargs = json.loads(stored["payload"])
        self.options: dict[str, Any] = json.loads(stored["options"] or "{}")
        self.headers: dict[str, str] = self.options.pop("headers", {})

    def __repr__(self) -> str:
        state = self._runner.stored(self.id)["state"]
        return f"<qdaemon job {self.id} {self.task} {self.args} {self.kwargs}: {state}>"

    def run(self, *, interrupt: bool = False) -> Any:
        """Run it to its end, after the jobs it waits for. Return its result, or raise JobFailed."""
        self._runner.finish(self.id, interrupt)
        return self._runner.result(self.id)

    def send(self, name: str, value: object = None) -> None:
        """As `Handle.send`, which works only inside the block."""
        event = (self.id, values.label(name), encoding.encode(value))
        self._runner.backend.write(lambda journal: journal.records.send(*event))
        self._runner.catch_up()


class Runner:
    """An `eager` one runs each job once it is due. Any runs a job that is waited for."""

    def __init__(self, *, eager: bool, interrupt: bool) -> None:
        self.backend = MemoryBackend(on_wait=lambda id: self.wait_for([id]))
        self.shown: list[Submitted] = []  # The test's own list, which it may clear.
        self._eager = eager
        self._interrupt = interrupt
        self._lock = threading.Lock()
        self._jobs: dict[int, Submitted] = {}
        self._untried: dict[int, Submitted] = {}
        self._held: set[int] = set()  # Those that were tried, and had to wait.
        self._seen: set[int] = set()  # Those whose end the test has learned of.

    def catch_up(self) -> None:
        """Learn of new jobs, and run what is due."""
        duplicated = self.backend.take_duplicated()
        self._list_new_jobs()
        for id in duplicated:  # A debounced submission may have changed them.
            self._jobs[id]._read_call(self.stored(id))
        # What a job submits runs after that job, so a long chain does not exhaust the stack.
        if self._eager and current.get(None) is None:
            while due := self._due():
                for id in due:
                    self._advance(id, self._interrupt)

    def wait_for(self, jobs: list[int]) -> None:
        for id in jobs:
            self.finish(id, self._interrupt)

    def finish(self, id: int, interrupt: bool) -> None:
        """The test waits for this job, so no event can come: waits run out, or this raises."""
        while held := self._advance(id, interrupt):
            self._require_tasks(held)
            if any(job.state == "running" for job in held):
                return  # On another thread.
            if not (limits := [(job.wake_at, job.id) for job in held if job.wake_at]):
                raise TimeoutError(f"job {id} cannot end: {_why_stuck(held)}")
            self.backend.cut_wait_short(min(limits)[1])

    def stored(self, id: int) -> Record:
        job = self.backend.look(lambda view: view.job(id))
        assert job, "nothing is pruned"
        return job

    def result(self, id: int) -> Any:
        self._seen.add(id)
        job = self.stored(id)
        if job["state"] in ("failed", "cancelled"):
            problem = json.loads(job["error"])
            error = JobFailed(problem["code"], f"job {id} {job['state']}: {problem['message']}")
            if "traceback" in problem:
                error.add_note(problem["traceback"])
            raise error
        return result_of_job(job["result"], job["task"])

    def note_look_at(self, jobs: list[int]) -> None:
        self._seen |= self.backend.look(lambda view: view.existing(jobs) & view.over(jobs))

    def raise_unseen_failure(self) -> None:
        """A job that was only captured does not count, even if it has failed with a parent."""
        for id in self.backend.query(pending.unjoined_failures):
            if id not in self._untried and id not in self._seen:
                self.result(id)
        held = self.backend.query(lambda db: pending.needed_by(db, list(self._held)))
        self._require_tasks([job for job in held if job.parent and job.id not in self._seen])

    def _advance(self, id: int, interrupt: bool) -> list[Pending]:
        """Run the job, and all that it waits for, as far as they get. Return those left."""
        while True:
            left = self.backend.query(lambda db: pending.needed_by(db, [id]))
            self._list_new_jobs()
            ours = [job for job in left if job.task in registry]
            for job in ours:
                self._untried.pop(job.id, None)
                self._held.add(job.id)
            if all(job.is_held for job in ours):
                if not left:
                    self._untried.pop(id, None)
                return left
            for job in ours:
                if not job.is_held or job.waiting == "after":  # Its turn may have come by now.
                    self._work(self._jobs[job.id], interrupt)

    def _work(self, job: Submitted, interrupt: bool) -> None:
        runs = Runs(self.backend, job.id, interrupt)
        with registered(job._task or registry[job.task]):
            if asyncio._get_running_loop():  # A task may need a loop of its own, or block.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(runs.work).result()
            else:
                runs.work()

    def _require_tasks(self, jobs: list[Pending]) -> None:
        if missing := [job for job in jobs if job.task not in registry]:
            self._seen.update(job.id for job in missing if job.parent)
            task, parent = missing[0].task, missing[0].parent
            joined = f", so job {parent} cannot join its child {missing[0].id}" if parent else ""
            raise LookupError(f"{task} is not a Python task that has been imported{joined}")

    def _list_new_jobs(self) -> None:
        def new_jobs(view: View) -> list[Record]:
            known = next(reversed(self._jobs), 0)
            return list(filter(None, map(view.job, range(known + 1, view.newest_id() + 1))))

        with self._lock:
            for stored in self.backend.look(new_jobs):
                job = Submitted(self, stored)
                self._jobs[job.id] = self._untried[job.id] = job
                self.shown.append(job)

    def _due(self) -> list[int]:
        tried = list(self._held)
        held = self.backend.query(lambda db: pending.among(db, tried)) if tried else []
        self._held -= set(tried) - {job.id for job in held}
        woken = [job.id for job in held if not job.is_held and job.task in registry]
        return woken + [job.id for job in list(self._untried.values()) if self._is_due(job)]

    def _is_due(self, job: Submitted) -> bool:
        if job.task not in registry or job._is_for_later:
            return False
        parents = job.options.get("after")
        return not parents or self.backend.look(lambda view: view.over(parents) == set(parents))


def _why_stuck(held: list[Pending]) -> str:
    for job in held:
        if job.waiting == "event":
            return (
                f"job {job.id} ({job.task}) waits for the event {job.awaits!r}, with no timeout; "
                f"call send({job.awaits!r}, ...) on it first"
            )
    return f"the jobs {', '.join(str(job.id) for job in held[:10])} wait for each other"
