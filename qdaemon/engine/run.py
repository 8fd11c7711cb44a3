"""One run of a job, as the daemon sees it."""

from __future__ import annotations

import functools
import math
import signal
import threading
import time
from collections.abc import Callable

from qdaemon.engine.alarms import Alarms
from qdaemon.engine.catalog import Catalog
from qdaemon.engine.outcome_log import failure_notice, is_failure, log_outcome
from qdaemon.engine.output import Capture
from qdaemon.engine.transcript import RunTranscript
from qdaemon.model.job import Claim, Ending, Outcome
from qdaemon.model.retry_policy import decide
from qdaemon.runtime import logs
from qdaemon.runtime.app_logging import Notice
from qdaemon.runtime.logs import about
from qdaemon.runtime.state import Recorder, RunState, StopReason
from qdaemon.system.children import Child
from qdaemon.system.log import own_logger

log = own_logger(__name__)

_NOTICE = 0.5  # Seconds that a Python job has to leave by itself, before its process gets TERM.

_lock = threading.Lock()  # Shared: only jobs with a child process, or cut off, take it.
_making_transcript = threading.RLock()


class Run(RunState):
    """Its runner ends it. Any thread may stop it, or signal the process behind it."""

    child: Child | None = None
    cancel_coroutine: Callable[[], None] | None = None  # On a shared loop, what any signal does.
    can_be_asked = True  # False if it is to get its signal at once, as a command does.
    signalled = False  # Whether a signal of ours reached its process while that was alive.
    overdue_since = math.inf
    ended = False
    capture: Capture | None = None  # Its output, if it has any.
    told_elsewhere = False  # Whether an interpreter tells the application of its failure.
    _transcript: RunTranscript | None = None
    _last_signal: int | None = None

    def __init__(
        self,
        claim: Claim,
        recorder: Recorder,
        catalog: Catalog,
        alarms: Alarms,
        on_end: Callable[[Run, Outcome], None],
    ) -> None:
        super().__init__(claim, recorder)
        self.catalog = catalog  # A reload leaves a run with the settings that it began under.
        self.alarms = alarms
        self._on_end = on_end
        self._started_at, self._began = time.time(), time.monotonic()

    @property
    def id(self) -> int:
        return self.claim.id

    @property
    def task(self) -> str:
        return self.claim.task

    @property
    def queue(self) -> str:
        return self.claim.queue

    @property
    def has_output(self) -> bool:
        return self._transcript is not None

    def start_timeout(self, *, extra: float = 0.0) -> None:
        """Count the job's timeout from now, instead of from any earlier call."""
        if timeout := self.claim.options.timeout:
            self.alarms.after(timeout + extra, self._time_out)

    def end_early(self, reason: StopReason) -> None:
        """Ask it to stop. If it has a process, that gets TERM and then KILL."""
        self.stop(reason)
        self.overdue_since = min(self.overdue_since, time.monotonic())
        grace = self.catalog.settings.shutdown.kill_grace
        notice = min(_NOTICE, grace / 2) if self.can_be_asked else 0
        self.alarms.after(notice, functools.partial(self.send, signal.SIGTERM))
        self.alarms.after(grace, functools.partial(self.send, signal.SIGKILL))

    def end(self, ending: Ending) -> None:
        """Decide what becomes of the job, and hand that on. Only the first call counts."""
        if self.ended:
            return
        duration = time.monotonic() - self._began
        if self.reason:
            ending = self.explain(ending)
        outcome = decide(self.claim, ending, self._started_at, duration)
        try:
            if self.claim.options.timeout:
                self.alarms.cancel(self._time_out)
            self.close()
            if self._transcript:
                self._transcript.close()
                self.capture = self._transcript.capture
            log_outcome(outcome)
            if outcome.state != "succeeded":
                self._report_failure(outcome)
        finally:
            self.ended = True
            self._on_end(self, outcome)

    def foresee_failure(self, ending: Ending) -> Notice | None:
        """What the application is to be told, if the run ends this way."""
        if ending.kind == "succeeded":
            return None
        return failure_notice(decide(self.claim, self.explain(ending), self._started_at, 0.0))

    def transcript(self) -> RunTranscript:
        """Where a Python job's output goes."""
        if self._transcript:
            return self._transcript
        with _making_transcript:
            if self._transcript is None:
                self._transcript = RunTranscript(self.claim, self.catalog.settings)
                if self.closed:  # A thread that the job has left behind came just too late.
                    self._transcript.close()
            return self._transcript

    def send(self, number: int) -> None:
        with _lock:
            self._last_signal = number
            self._signal_child()
        if cancel := self.cancel_coroutine:
            cancel()

    def attach(self, child: Child) -> None:
        """Give the run its process, along with any signal that came for it in the meantime."""
        with _lock:
            self.child = child
            self._signal_child()

    def detach(self) -> None:
        with _lock:
            self.child = None

    def _report_failure(self, outcome: Outcome) -> None:
        raised = self.take_raised()
        settings = self.catalog.settings
        if self.capture and (settings.database or settings.sends_notices) and is_failure(outcome):
            outcome.output = self.capture.tail()
        if not self.told_elsewhere and (notice := failure_notice(outcome)):
            logs.tell(notice, raised, may_wait=True)

    def _time_out(self) -> None:
        try:
            log.warning("is past its timeout", extra=about(self.claim))
        finally:
            self.end_early("timeout")

    def _signal_child(self) -> None:
        if self.child and self._last_signal:
            self.signalled = self.signalled or not self.child.has_exited()
            self.child.send(self._last_signal)
