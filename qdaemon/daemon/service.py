"""A started daemon's parts, and where it is in its life. Only the main thread changes these."""

import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

from qdaemon.api.backend import Backend
from qdaemon.api.daemon import Lifecycle, Verb
from qdaemon.api.http.page import Page
from qdaemon.api.http.server import Server
from qdaemon.daemon.budget import Budget
from qdaemon.daemon.launch import Launch
from qdaemon.daemon.listeners import Listener
from qdaemon.daemon.metrics import Metrics
from qdaemon.engine.catalog import Catalog
from qdaemon.engine.dispatcher import Dispatcher
from qdaemon.engine.release import Release
from qdaemon.journal import Journal
from qdaemon.model.text import counted, span
from qdaemon.runtime.logs import Logs
from qdaemon.settings.schema import Settings
from qdaemon.system import signals
from qdaemon.system.init import Init
from qdaemon.system.systemd import Systemd

Answer = Future[dict[str, Any]]


class Order(NamedTuple):
    verb: Verb
    cause: str
    answer: Answer


@dataclass
class Process:
    """What exists before any settings are read."""

    launch: Launch
    init: Init | None
    upgraded: bool  # Whether an upgrade started it.
    systemd: Systemd
    logs: Logs


class Service:
    def __init__(
        self,
        process: Process,
        release: Release,
        catalog: Catalog,
        journal: Journal,
        listeners: list[Listener],
        state_lock: int,
    ) -> None:
        self.process = process
        self.systemd = process.systemd
        self.unit = process.systemd.unit
        self.release = release
        self.catalog = catalog
        self.listeners = listeners
        self.state_lock = state_lock

        self.state: Lifecycle = "starting"
        self.started_at = time.time()
        self.budget: Budget | None = None  # Set once a stop has begun.
        self.jobs_at_stop = 0
        self.reloads: Counter[str] = Counter(success=0, failure=0)
        self.last_reload_succeeded = True
        self.failed_upgrades = 0
        self.orders: deque[Order | Callable[[], None]] = deque()  # Any thread may append.

        self.dispatcher = Dispatcher(journal, catalog, signals.wake)
        self.pool = self.dispatcher.pool
        self.metrics = Metrics(self)
        self.server = Server(self, _load_page)

    @property
    def settings(self) -> Settings:
        return self.catalog.settings

    def set_quiet(self, quiet: bool) -> None:
        self.pool.open = not quiet
        self.state = "quiet" if quiet else "running"
        self.dispatcher.wake()

    def close_listeners(self) -> None:
        while self.listeners:
            self.listeners.pop().close()

    def on_main_thread(self, work: Order | Callable[[], None]) -> None:
        self.orders.append(work)
        signals.wake()

    def order(self, verb: Verb, cause: str) -> Answer:
        answer: Answer = Future()
        answer.set_running_or_notify_cancel()
        self.on_main_thread(Order(verb, cause, answer))
        return answer

    def refuses_submissions(self) -> bool:
        budget = self.budget
        if budget is None or budget.handed_over or not budget.limits.refuse_submissions:
            return False
        return time.monotonic() >= budget.began + budget.limits.unready_delay

    def jobs_in_progress(self) -> int:
        """Those of older processes too, since a stop waits for them."""
        return len(self.pool.running()) + self.dispatcher.shared.reserved.total()

    def drain_status(self) -> dict[str, Any] | None:
        if (budget := self.budget) is None:
            return None
        now = time.monotonic()
        return {
            "elapsed_seconds": round(now - budget.began, 3),
            "remaining_seconds": round(max(0, budget.deadline - now), 3),
            "jobs_at_start": self.jobs_at_stop,
            "remaining_jobs": self.jobs_in_progress(),
            "patient": budget.patient,
        }

    def render_metrics(self) -> bytes:
        return self.metrics.render()

    def status_line(self) -> str:
        """For `systemctl status`."""
        if drain := self.drain_status():
            names = ", ".join(f"{run.id} {run.task}" for run in self.pool.running()[:5])
            jobs, left = counted(drain["remaining_jobs"], "job"), span(drain["remaining_seconds"])
            return f"{self.state}: {jobs}, {left} left" + (f" ({names})" if names else "")
        if not self.dispatcher.writable:
            return "cannot write the journal"
        if obstacle := self.pool.obstacle():
            return f"{self.state}, but {obstacle}"
        workers = sum(queue.workers for queue in self.settings.queues.values())
        return f"{self.state}: {self.jobs_in_progress()} of {counted(workers, 'worker')} busy"


def _load_page(backend: Backend) -> Page:
    from qdaemon.web.in_daemon import TokenDoor
    from qdaemon.web.site import Site

    return Site(TokenDoor(backend)).answer
