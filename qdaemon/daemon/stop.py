"""The stop. `Stop.run` is the whole order of it; the methods below it are its steps."""

import os
import signal
import time
from concurrent import futures
from contextlib import suppress
from typing import NoReturn

from qdaemon.api import render
from qdaemon.api.daemon import stop_answer
from qdaemon.daemon import listeners
from qdaemon.daemon.budget import BACKSTOP_MARGIN, Budget
from qdaemon.daemon.leave import leave
from qdaemon.daemon.loop import Loop
from qdaemon.daemon.service import Service
from qdaemon.journal import Journal
from qdaemon.model.errors import JournalUnavailable
from qdaemon.model.report import MOST_NAMED, Report
from qdaemon.model.text import counted, span
from qdaemon.runtime.logs import about
from qdaemon.system import signals, threads
from qdaemon.system.log import own_logger

log = own_logger(__name__)

# In seconds.
_NOTE_TIMEOUT = 0.1
_REAP_TIMEOUT = 0.25
_GOODBYE_TIMEOUT = 0.1


class Stop:
    def __init__(self, service: Service, loop: Loop, budget: Budget) -> None:
        self._service = service
        self._loop = loop
        self._budget = budget
        self._pool = service.pool
        self._dispatcher = service.dispatcher
        self._phases: dict[str, float] = {}
        self._phase_began = budget.began
        self._older_jobs_cut_off: list[int] = []
        self._report: Report | None = None

    def run(self) -> NoReturn:
        """Ends with the exit. Signals are taken in every wait, and may move the budget."""
        budget, wait = self._budget, self._loop.wait

        self._begin_draining()
        # Once systemd has heard of a stop it sends no TERM, and that is what ends our patience.
        wait(lambda: self._all_done() or not budget.patient, until=lambda: budget.cut_off)
        self._tell_systemd()
        wait(self._all_done, until=lambda: budget.cut_off)
        self._end_phase("drain")

        if not self._all_done():
            self._cut_off()
            wait(self._nothing_worth_waiting_for, until=lambda: budget.deadline)
            self._kill_what_is_left()
        self._end_phase("cut_off")

        wait(lambda: False, until=lambda: budget.earliest_exit)
        self._finish_storing()
        self._end_phase("drain")

        self._service.state = "flushing"
        flush_by = min(time.monotonic(), budget.deadline) + budget.limits.flush_timeout
        self._stop_serving(flush_by)
        status = 0 if self._flush_journal(flush_by) else JournalUnavailable.status

        self._service.state = "stopped"
        self._say_goodbye(status, flush_by)
        self._exit(status)

    def _begin_draining(self) -> None:
        service, budget = self._service, self._budget
        self._dispatcher.handed_over = budget.handed_over
        noted = self._dispatcher.call_and_refresh(
            lambda journal: journal.set_state(
                "lingering" if budget.handed_over else "stopping", budget.cause
            ),
            insist=True,
        )
        service.jobs_at_stop = service.jobs_in_progress()
        self._pool.drain()
        futures.wait([noted], _NOTE_TIMEOUT)  # So that, on a sound disk, it precedes the news.
        service.state = "draining"
        self._loop.beat_now()
        jobs, left = counted(service.jobs_at_stop, "running job"), budget.deadline - budget.began
        log.info("draining: waiting up to %s for %s", span(left), jobs)

    def _tell_systemd(self) -> None:
        self._service.systemd.notify("STOPPING=1")  # After a handover, it no longer hears us.
        self._loop.beat_now()  # That has started its timer, so ask for the time that we need.

    def _all_done(self) -> bool:
        return self._pool.drained and not self._older_pids() and not self._loop.is_answering()

    def _nothing_worth_waiting_for(self) -> bool:
        # The grace is for processes to clean up in. Whoever forces a stop wants no more than that.
        only_threads = not self._pool.has_children() and not self._older_pids()
        return self._all_done() or (self._budget.forced and only_threads)

    def _older_pids(self) -> list[int]:
        """Processes from before an upgrade: ours to stop, unless we are one of them."""
        if self._budget.handed_over:
            return []
        return [node.pid for node in self._dispatcher.shared.predecessors]

    def _cut_off(self) -> None:
        log.warning("cutting off %s", counted(self._service.jobs_in_progress(), "job"))
        self._pool.signal_children(signal.SIGTERM)
        if not self._budget.handed_over:
            self._older_jobs_cut_off = self._dispatcher.shared.older_jobs
        self._signal_older(signals.CUT_OFF)

    def _kill_what_is_left(self) -> None:
        self._pool.signal_children(signal.SIGKILL)
        now, flush_timeout = time.monotonic(), self._budget.limits.flush_timeout
        reaped_by = now + min(_REAP_TIMEOUT, flush_timeout / 4)
        self._loop.wait(lambda: not self._pool.has_children(), until=lambda: reaped_by)
        # Older processes reach their deadline with ours, and then have a flush of their own.
        self._loop.wait(lambda: not self._older_pids(), until=lambda: now + flush_timeout / 3)
        self._signal_older(signal.SIGKILL)

    def _signal_older(self, number: int) -> None:
        for pid in self._older_pids():
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def _finish_storing(self) -> None:
        """A large batch takes longer than the flush has, and its client would have to resend it."""
        stored = self._service.server.batches_stored()
        stored.add_done_callback(lambda _: signals.wake())
        self._loop.wait(stored.done, until=lambda: self._budget.cut_off)

    def _stop_serving(self, flush_by: float) -> None:
        """Requests in flight get a share of the flush's time; the journal must have the rest."""
        server, share = self._service.server, _left(flush_by) / 3
        close_by = time.monotonic() + share
        if server.has_waiters:  # Or they are told that the drain's last jobs are still running.
            futures.wait([self._dispatcher.flush(sync=False)], share / 2)
        closed = server.close(patience=min(_left(close_by) / 2, 0.25))
        closed.add_done_callback(lambda _: signals.wake())
        self._loop.wait(closed.done, until=lambda: close_by)  # Some requests wait for this thread.
        if not self._budget.handed_over:
            listeners.remove_files(self._service.listeners)

    def _flush_journal(self, flush_by: float) -> bool:
        try:
            # Outcomes first, so that the report can say how long they took.
            self._dispatcher.flush().result(_left(flush_by))
            self._end_phase("flush")
            signed_off = self._dispatcher.call(self._sign_off, insist=True)
            self._report = signed_off.result(_left(flush_by))
        except TimeoutError:
            log.error("the journal could not be flushed; jobs that have finished may run again")
            return False
        return True

    def _sign_off(self, journal: Journal) -> Report:
        """Runs on the dispatcher, which knows for certain which jobs are still held."""
        budget, duration = self._budget, time.monotonic() - self._budget.began
        report = Report("clean", budget.cause, os.getpid(), time.time() - duration)
        report.duration = round(duration, 4)
        report.deadline = round(budget.deadline - budget.began, 4)
        report.phases = {phase: round(seconds, 4) for phase, seconds in self._phases.items()}

        held = self._pool.held
        for outcome in list(self._pool.finished_in_drain):
            kind = outcome.ending.kind
            if kind == "interrupted" and outcome.claim.id not in held:
                report.add_interrupted([outcome.claim])
            elif kind != "returned" and outcome.claim.id not in held:
                report.jobs["yielded" if kind in ("yielded", "parked") else "finished"] += 1
        report.add_interrupted(held.values())
        for job, task in journal.interrupted(self._older_jobs_cut_off):
            report.add_interrupted_job(job, task)

        if report.jobs["interrupted"]:
            report.outcome = "forced" if budget.forced else "deadline"
        elif budget.handed_over:
            report.outcome = "upgrade"
        # Other hosts may take abandoned jobs once the backstop is sure to have ended us.
        gone_in = budget.backstop + BACKSTOP_MARGIN - time.monotonic() if held else 0
        journal.leave(report, gone_in)
        return report

    def _say_goodbye(self, status: int, flush_by: float) -> None:
        service, report = self._service, self._report
        running = self._pool.running()
        for run in running[:MOST_NAMED]:
            fate = "runs again at the next start" if run.claim.options.rerun else "is not run again"
            log.warning("was interrupted, still running; it %s", fate, extra=about(run.claim))
        if others := running[MOST_NAMED:]:
            log.warning("%s more were interrupted, still running", f"{len(others):,}")
        if report:
            log.info("stopped: %s", report)
        service.systemd.notify(status=f"stopped: {report or 'the journal was not flushed'}")

        chores = [threads.in_background("checkpoint", self._dispatcher.journal.reader.tidy)]
        if not self._budget.handed_over:
            chores.append(threads.in_background("textfile", service.metrics.write_textfile))
        futures.wait(chores, max(_left(flush_by), _GOODBYE_TIMEOUT))

        answer = stop_answer(status, render.report(report) if report else None)
        for waiting in self._loop.awaiting_stop:
            waiting.set_result(answer)
        if self._loop.awaiting_stop:
            futures.wait([service.server.all_answered()], _GOODBYE_TIMEOUT)

    def _exit(self, status: int) -> NoReturn:
        """The application's exit handlers get what is left of the budget."""
        service, budget = self._service, self._budget
        # Or systemd would find the guard still there, and log a SIGKILL for a clean stop.
        dismiss_guard = service.systemd.is_listening and self._pool.drained
        by = budget.deadline + budget.limits.flush_timeout
        leave(status, service.process.logs, by, dismiss_guard=dismiss_guard)

    def _end_phase(self, phase: str) -> None:
        now = time.monotonic()
        self._phases[phase] = self._phases.get(phase, 0) + now - self._phase_began
        self._phase_began = now


def _left(until: float) -> float:
    return max(0.0, until - time.monotonic())
