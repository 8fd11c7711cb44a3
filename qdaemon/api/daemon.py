"""What the API needs of the daemon around it."""

from __future__ import annotations

import os
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Literal, Protocol

if TYPE_CHECKING:
    from qdaemon.engine.catalog import Catalog
    from qdaemon.engine.dispatcher import Dispatcher

Lifecycle = Literal["starting", "running", "quiet", "draining", "flushing", "stopped"]
LIFECYCLE: tuple[Lifecycle, ...] = (
    "starting",
    "running",
    "quiet",
    "draining",
    "flushing",
    "stopped",
)

Verb = Literal["stop", "patient_stop", "quiet", "resume", "reload", "upgrade"]


class Daemon(Protocol):
    """Read from the HTTP thread. Only the main thread changes any of it."""

    state: Lifecycle
    started_at: float
    unit: str | None
    catalog: Catalog
    dispatcher: Dispatcher

    def order(self, verb: Verb, cause: str) -> Future[dict[str, Any]]:
        """Ask the main thread for something. The answer may be Refused."""

    def refuses_submissions(self) -> bool: ...

    def drain_status(self) -> dict[str, Any] | None: ...

    def render_metrics(self) -> bytes:
        """Reads the journal, so not for the event loop."""


def stop_answer(exit_status: int, report: dict[str, Any] | None) -> dict[str, Any]:
    """The daemon's last words to whoever asked it to stop."""
    return {
        "pid": os.getpid(),
        "pid_namespace": os.stat("/proc/self/ns/pid").st_ino,
        "exit_status": exit_status,
        "report": report,
    }
