"""The main thread's loop: its one way to wait, and what each signal and order means."""

import math
import os
import signal
import time
from collections.abc import Callable
from concurrent.futures import Future

from qdaemon.daemon.budget import Budget
from qdaemon.daemon.heartbeat import Heartbeat
from qdaemon.daemon.reload import open_log, reload
from qdaemon.daemon.service import Answer, Order, Service
from qdaemon.daemon.starvation import StarvationWatch
from qdaemon.daemon.upgrade import Successor
from qdaemon.model.errors import Misconfigured, Refused
from qdaemon.system import signals, threads
from qdaemon.system.log import own_logger
from qdaemon.system.timer import SignalTimer

log = own_logger(__name__)

_FIRST_REQUEST_TIMEOUT = 5.0  # Seconds to send their request, after a handover.


class Loop:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._heartbeat = Heartbeat(service)
        self._alarm = SignalTimer(signals.WAKE)
        self._backstop = SignalTimer(signal.SIGKILL)
        self._successor: Successor | None = None
        self.awaiting_stop: list[Answer] = []
        self._connections_closed: Future[None] | None = None  # Only after a handover.

    def wait(
        self, done: Callable[[], object], until: Callable[[], float] = lambda: math.inf
    ) -> None:
        """Take signals and orders until `done`, or until a time that these may bring forward."""
        while not done() and time.monotonic() < until():
            self._heartbeat.beat_if_due()
            self._alarm.fire_at(min(until(), self._heartbeat.next_at))
            self._take(signals.wait())
            while self._service.orders:
                order = self._service.orders.popleft()
                self._obey(order) if isinstance(order, Order) else order()

    def beat_now(self) -> None:
        self._heartbeat.next_at = 0
        self._heartbeat.beat_if_due()

    def is_answering(self) -> bool:
        """Whether requests from before a handover are still worth staying for."""
        closed, budget = self._connections_closed, self._service.budget
        if not closed or not budget or closed.done():
            return False
        # Not for all of `linger`: a client that has stalled would hold up every later stop.
        return time.monotonic() < budget.began + max(budget.limits.deadline, _FIRST_REQUEST_TIMEOUT)

    def _take(self, info: signal.struct_siginfo) -> None:
        if info.si_signo == signals.WAKE:
            return
        stop_begins = self._service.budget is None
        self._move_budget(info, time.monotonic())
        cause = signals.describe(info)  # Only now: beside busy jobs, reading a file takes long.
        if stop_begins and self._service.budget:
            self._service.budget.cause = cause
        log.info("received %s", cause)
        try:
            match info.si_signo:
                case signal.SIGHUP:
                    self._on_reload()
                case signal.SIGUSR1:
                    self._on_reopen()
                case signal.SIGUSR2:
                    self._on_upgrade(cause, Future())
                case signal.SIGWINCH if not signals.has_terminal():  # Else it is just a resize.
                    self._on_quiet(True)
        except Refused as refusal:
            if refusal.code != "reload_failed":  # That has logged itself.
                log.warning("ignored %s: %s", cause, refusal)

    def _move_budget(self, info: signal.struct_siginfo, now: float) -> None:
        match info.si_signo:
            case signal.SIGTERM | signal.SIGINT:
                self._stop("a signal", now).hurry(now)
            case signal.SIGQUIT:
                budget = self._stop("a signal", now, patient=True)
                if signals.from_terminal(info):
                    budget.force(now)
            case signals.CUT_OFF:
                self._stop("a signal", now).cut_off_now(now)
        self._arm_backstop()

    def _obey(self, order: Order) -> None:
        verb, cause, answer = order
        log.info("received %s", cause)
        try:
            if (budget := self._service.budget) and budget.handed_over:
                raise Refused("stopping", "a newer process has just taken over; ask again")
            if verb == "upgrade":
                self._on_upgrade(cause, answer)
            elif verb == "reload":
                answer.set_result({"changed": self._on_reload()})
            elif verb in ("quiet", "resume"):
                self._on_quiet(verb == "quiet")
                answer.set_result({"state": self._service.state})
            else:
                self._on_stop_order(cause, answer, patient=verb == "patient_stop")
        except Refused as refusal:
            answer.set_exception(refusal)
        self._arm_backstop()

    def _on_stop_order(self, cause: str, answer: Answer, *, patient: bool) -> None:
        now = time.monotonic()
        budget = self._stop(cause, now, patient=patient)
        if not patient:  # Asking twice is not asking for a cut-off.
            budget.start_deadline(now)
        self.awaiting_stop.append(answer)

    def _on_quiet(self, quiet: bool) -> None:
        self._refuse_if_stopping()
        self._service.set_quiet(quiet)
        log.info("quiet: no job starts until qdaemon resume" if quiet else "starting jobs again")
        self.beat_now()

    def _on_reload(self) -> list[str]:
        self._refuse_if_stopping()
        if self._successor:
            raise Refused("wrong_state", "an upgrade is under way")
        return reload(self._service)

    def _on_reopen(self) -> None:
        def reopen() -> None:
            try:
                self._service.process.logs.switch_to(open_log(self._service.settings))
            except Misconfigured as error:
                log.error("%s", error)

        threads.in_background("reopen", reopen)

    def _on_upgrade(self, cause: str, answer: Answer) -> None:
        self._refuse_if_stopping()
        if self._successor:
            raise Refused("wrong_state", "an upgrade is already under way")
        try:
            successor = self._successor = Successor(self._service)
        except Refused:
            self._service.failed_upgrades += 1
            raise
        proof = threads.in_background("upgrade", successor.prove)
        proof.add_done_callback(
            lambda _: self._service.on_main_thread(
                lambda: self._finish_upgrade(successor, proof, cause, answer)
            )
        )

    def _finish_upgrade(
        self, successor: Successor, proof: Future[None], cause: str, answer: Answer
    ) -> None:
        self._successor = None
        service = self._service
        try:
            self._refuse_if_stopping()
            proof.result()
            successor.hand_over()
        except Exception as error:
            service.failed_upgrades += 1
            log.error("upgrade failed, and nothing has changed: %s", error)
            answer.set_exception(Refused("upgrade_failed", str(error)))
            return
        log.info("pid %d has taken over", successor.pid)
        self._stop(cause, time.monotonic(), patient=True).handed_over = True
        self._arm_backstop()
        # Held open, they would keep a restart from binding should the new process die.
        service.server.listen_on([], None).add_done_callback(
            lambda _: service.on_main_thread(service.close_listeners)
        )
        self._connections_closed = service.server.close(_FIRST_REQUEST_TIMEOUT, keep_last=False)
        self._connections_closed.add_done_callback(lambda _: signals.wake())
        answer.set_result({"pid": successor.pid, "previous_pid": os.getpid()})

    def _stop(self, cause: str, now: float, *, patient: bool = False) -> Budget:
        """The stop that is under way, begun now if there was none."""
        service = self._service
        if service.budget is None:
            service.pool.open = False
            service.budget = Budget(service.settings.shutdown, cause, now, patient)
            StarvationWatch(service.pool, service.budget)
            if self._successor:
                self._successor.abandon()
        return service.budget

    def _arm_backstop(self) -> None:
        if self._service.budget:
            self._backstop.fire_at(self._service.budget.backstop)

    def _refuse_if_stopping(self) -> None:
        if self._service.budget:
            raise Refused("wrong_state", "the daemon is stopping")
