"""What the main thread does on a timer: checks, systemd's status and watchdog, the textfile."""

import os
import threading
import time
import traceback
from concurrent.futures import Future

from qdaemon.api.http.server import Server
from qdaemon.daemon.fatal import give_up
from qdaemon.daemon.service import Service
from qdaemon.engine.alarms import Alarms
from qdaemon.engine.dispatcher import Dispatcher
from qdaemon.runtime.logs import about
from qdaemon.system import threads
from qdaemon.system.log import own_logger

log = own_logger(__name__)

_BEAT = 1.0
_TEXTFILE_EVERY = 15.0
_SLACK_FOR_SYSTEMD = 2.0


class Heartbeat:
    def __init__(self, service: Service) -> None:
        self._service = service
        watchdog = service.systemd.watchdog_interval
        self._ping_every = watchdog / 6 if watchdog else None
        self._interval = min(_BEAT, self._ping_every or _BEAT)
        self.next_at = self._ping_at = self._textfile_at = 0.0
        self._status = ""
        self._turns = dict[str, int]()
        self._lock_file = _file_behind(service.state_lock)
        self._misses = 0
        self._textfile: Future[None] | None = None

    def beat_if_due(self) -> None:
        now = time.monotonic()
        if now < self.next_at:
            return
        self.next_at = now + self._interval
        service, budget = self._service, self._service.budget
        self._look_for_losses()
        messages = []
        if self._ping_every and now >= self._ping_at:
            self._ping_at = now + self._ping_every
            if self._everything_turns():
                messages.append("WATCHDOG=1")
        if budget:  # Pings do not extend TimeoutStopSec.
            left = budget.backstop - now + _SLACK_FOR_SYSTEMD
            messages.append(f"EXTEND_TIMEOUT_USEC={int(left * 1e6)}")
        status = service.status_line()
        if messages or status != self._status:
            self._status = status
            service.systemd.notify(*messages, status=status)
        if now >= self._textfile_at and not budget:
            self._textfile_at = now + _TEXTFILE_EVERY
            self._write_textfile()

    def _look_for_losses(self) -> None:
        threads.look_for_vanished()
        if not self._service.budget and _file_behind(self._service.state_lock) != self._lock_file:
            give_up(self._service.process.logs, "a task has closed the daemon's own descriptors")

    def _everything_turns(self) -> bool:
        """Whether each loop has gone round since it was last asked to."""
        service = self._service
        loops: dict[str, Dispatcher | Server | Alarms] = {
            "dispatcher": service.dispatcher,
            "HTTP loop": service.server,
            "alarm thread": service.pool.alarms,
        }
        turns = {name: loop.turns for name, loop in loops.items()}
        stuck = [name for name in turns if turns[name] == self._turns.get(name)]
        self._turns = turns
        for loop in loops.values():
            loop.wake()
        self._misses = self._misses + 1 if stuck else 0
        if self._misses == 3:  # Half of the watchdog's time: the stacks are logged before it fires.
            message = "the %s has stopped turning, so the watchdog is not being fed"
            log.error(message, " and the ".join(stuck), extra=about(detail=_thread_stacks()))
        return not stuck

    def _write_textfile(self) -> None:
        if self._service.settings.metrics.textfile and (
            not self._textfile or self._textfile.done()
        ):
            self._textfile = threads.in_background("textfile", self._service.metrics.write_textfile)


def _file_behind(fd: int) -> tuple[int, int] | None:
    try:
        status = os.fstat(fd)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _thread_stacks() -> str:
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    with threads.frames() as frames:
        stacks = {ident: list(traceback.walk_stack(frame)) for ident, frame in frames.items()}
    lines = []
    for ident, stack in stacks.items():
        lines.append(f"Thread {names.get(ident, ident)}:")
        # No source lines: reading them would mean waiting on the disk.
        for each, line in reversed(stack):
            lines.append(
                f'  File "{each.f_code.co_filename}", line {line}, in {each.f_code.co_name}'
            )
    return "\n".join(lines)
