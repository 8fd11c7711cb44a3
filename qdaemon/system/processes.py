"""The processes on this host, as /proc shows them. Any thread may call."""

import os
import signal
import threading
import time
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from qdaemon.system import marks
from qdaemon.system.pidfd import pidfd_open, pidfd_send_signal

_LISTINGS = 4
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")


class Process(NamedTuple):
    pid: int
    started: int  # In ticks since the boot. With the pid, it names one process for good.
    parent: int
    group: int
    session: int
    mark: int | None
    alive: bool

    @classmethod
    def read(cls, pid: int) -> "Process | None":
        try:
            with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
                fields = file.read(4096).rpartition(b")")[2].split()
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            return None
        parent, group, session = map(int, fields[1:4])
        # It shows as a zombie once its first thread has ended, though others may run on.
        alive = fields[0] not in b"ZX" or int(fields[17]) > 1
        return cls(pid, int(fields[19]), parent, group, session, marks.of(pid), alive)

    @property
    def identity(self) -> tuple[int, int]:
        return self.pid, self.started

    def still_runs(self) -> bool:
        now = self.read(self.pid)
        return now is not None and now.identity == self.identity and now.alive

    def send(self, number: int) -> None:
        """Signal this process, and never another that has got its pid."""
        with suppress(ProcessLookupError):
            pidfd = pidfd_open(self.pid)
            try:
                if self.still_runs():
                    pidfd_send_signal(pidfd, number)
            finally:
                os.close(pidfd)


class Census:
    """Pids by mark and by session. It opens no file for these, so it takes microseconds a pid."""

    def __init__(self) -> None:
        self.began = time.monotonic()
        self.with_mark: dict[int | None, list[int]] = defaultdict(list)
        self.in_session: dict[int, list[int]] = defaultdict(list)
        self._pids: list[int] = []
        self._children: dict[int, list[int]] | None = None
        listed: set[str] = set()
        for _ in range(_LISTINGS):  # One that forks and exits as we look is in the next listing.
            if not (new := set(os.listdir("/proc")) - listed):
                break
            listed |= new
            for pid in sorted(map(int, filter(str.isdigit, new))):
                self._add(pid)

    def children_of(self, pid: int) -> list[int]:
        """The first call reads a file for every process."""
        with _lock:
            if self._children is None:
                children = defaultdict(list)
                for process in filter(None, map(Process.read, self._pids)):
                    children[process.parent].append(process.pid)
                self._children = children
        return self._children.get(pid, [])

    def kill_all_with(self, mark: int) -> None:
        """The newest first, and with no file to read, so as to catch one that keeps forking."""
        for pid in reversed(self.with_mark.get(mark, ())):
            with suppress(ProcessLookupError, PermissionError):
                pidfd = pidfd_open(pid)
                try:
                    if marks.of(pid) == mark:  # Still, so the descriptor is not for a newcomer.
                        pidfd_send_signal(pidfd, signal.SIGKILL)
                finally:
                    os.close(pidfd)

    def _add(self, pid: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            self.in_session[os.getsid(pid)].append(pid)
            self.with_mark[marks.of(pid)].append(pid)
            self._pids.append(pid)


_lock = threading.Lock()
_latest: Census | None = None


def census(since: float) -> Census:
    """One that began after this `time.monotonic()`. Hundreds of jobs that end at once share it."""
    global _latest
    with _lock:
        if _latest is None or _latest.began <= since:
            _latest = Census()
        return _latest


def ticks_now() -> int:
    return int(time.clock_gettime(time.CLOCK_BOOTTIME) * _TICKS_A_SECOND)
