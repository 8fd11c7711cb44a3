"""Carries running jobs' checkpoints, progress and workflows' questions to the journal."""

import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from qdaemon.engine.mailbox import Mailbox
from qdaemon.engine.run import Run
from qdaemon.engine.workflows import Workflows
from qdaemon.journal import Journal, steps
from qdaemon.model.encoding import dumps
from qdaemon.model.job import Claim, Outcome
from qdaemon.runtime.state import RunState

_PROGRESS_EVERY = 0.25
_FAR_OFF = 1e9  # Seconds. It also stands in for an estimate that has overflowed.


class _Progress(NamedTuple):
    claim: Claim
    done: float
    total: float | None
    first: tuple[float, float]  # When this run first reported, and how far it was then.


class JournalRecorder:
    """Workers call `checkpoint`, `ask` and `progress`; the dispatcher calls the rest."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._unwritten: dict[int, _Progress] = {}
        self._uncommitted: list[_Progress] = []
        self._written_at = 0.0
        self._workflows = Workflows(lambda work, **how: mailbox.call(work, **how).result())

    @property
    def pending(self) -> bool:
        return bool(self._unwritten)

    def checkpoint(self, run: RunState, saved: str) -> bool:
        claim = run.claim
        stored = self._mailbox.call(lambda journal: journal.checkpoint(claim, saved), insist=True)
        # Even in a stop: a job that left without its checkpoint would repeat the step.
        return stored.result()

    def ask(self, run: RunState, question: object) -> dict[str, Any]:
        assert isinstance(run, Run)
        return self._workflows.answer(run.claim, run.catalog, question)

    def progress(self, run: RunState, done: float, total: float | None) -> None:
        run.first_progress = first = run.first_progress or (time.time(), done)
        was_idle = not self._unwritten
        self._unwritten[run.claim.id] = _Progress(run.claim, done, total, first)
        if was_idle:
            self._mailbox.wake()

    def flush(self, journal: Journal, ended: Sequence[Outcome] = (), *, now: bool) -> float:
        """Write a step of the latest progress, if it is time. Return the seconds until it next is.

        It is the last chance for the jobs that have `ended`, so theirs is written too.
        """
        if not self._unwritten:
            return math.inf
        wait = self._written_at + _PROGRESS_EVERY - time.monotonic()
        if wait > 0 and not (now or ended):
            return wait
        self._written_at = time.monotonic()
        reports = []
        last = {each.claim.id for each in ended if each.claim.id in self._unwritten}
        for job in last.union(list(self._unwritten)[: steps.ROWS]):
            self._uncommitted.append(report := self._unwritten.pop(job))
            claim, done, total, (first_at, first_done) = report
            ends_at = None
            if total is not None and total >= done > first_done:
                left = (time.time() - first_at) * ((total - done) / (done - first_done))
                ends_at = time.time() + (left if 0 <= left < _FAR_OFF else _FAR_OFF)
            reports.append((claim, dumps({"done": done, "total": total, "ends_at": ends_at})))
        journal.progress(reports)
        return _PROGRESS_EVERY

    def committed(self) -> None:
        self._uncommitted.clear()

    def rolled_back(self, *, try_again: bool) -> None:
        """The next flush may write that progress again, unless a job has reported since."""
        reports, self._uncommitted = self._uncommitted, []
        for report in reports if try_again else ():
            self._unwritten.setdefault(report.claim.id, report)
