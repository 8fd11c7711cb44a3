"""Everything that one run of a job has started, wherever it has gone since.

A process counts if it has the run's mark, is in the group or the session of the run's first
process, or is the child of one that counts. Any thread may signal them, and one ends them.
"""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from qdaemon.system import descriptors, marks, memory, processes
from qdaemon.system.log import own_logger
from qdaemon.system.processes import Process

log = own_logger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.05
_CENSUS_LASTS = 0.5  # For memory, where it is needed only to find orphans.

# A search takes too long for the main thread, which at a stop signals every job.
_messenger = ThreadPoolExecutor(1, "qdaemon-descendants")


class Descendants:
    def __init__(self, leader: int, mark: int) -> None:
        """The leader must not be reaped before `close`: its pid names the group and the session."""
        self._leader = leader
        self._mark = mark
        self._began = processes.ticks_now()
        self._asked_at: dict[int, float] = {}  # By signal.
        self._lock = threading.Lock()  # For all that follows.
        self._closed = False
        self._sent: set[int] = set()
        self._signalled: list[Process] = []
        self._listed = {leader}
        self._out_of_reach: set[tuple[int, int]] = set()

    def was_sent(self, number: int) -> bool:
        return number in self._asked_at

    def send_soon(self, number: int) -> None:
        """Signal those outside the leader's group, which the caller has signalled as a whole."""
        self._asked_at.setdefault(number, time.monotonic())
        with suppress(RuntimeError):  # With no thread to be had, it waits for `end`.
            _messenger.submit(self._send_unless_done, number)

    def any_are_new(self) -> bool:
        """Whether the leader has descendants that are this run's, and not an earlier one's."""
        try:
            census = processes.census(time.monotonic())
            pids = self._listed_in(census)
            return any(
                each.alive and (each.mark == self._mark or each.started > self._began)
                for each in filter(None, map(Process.read, pids - {self._leader}))
            )
        except OSError:
            return True

    def memory(self, limit: int) -> int:
        """What they and the leader hold, as `memory.estimate` gives it. 0 if we cannot look."""
        try:
            census = processes.census(time.monotonic() - _CENSUS_LASTS)
            return memory.estimate({self._leader, *self._listed_in(census)}, limit)
        except OSError:
            return 0

    def end(self, grace: float) -> None:
        """Return when all have gone. They get KILL once `grace` has passed since their TERM."""
        kill_at = self._asked_at.setdefault(signal.SIGTERM, time.monotonic()) + grace
        pause = _FIRST_PAUSE
        while True:
            try:
                if not self._press_on(kill=time.monotonic() >= kill_at):
                    return
            except OSError as error:
                if error.errno not in descriptors.SHORTAGES:
                    raise
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def close(self) -> None:
        with self._lock:
            self._closed = True

    def _press_on(self, *, kill: bool) -> bool:
        """Return whether any may be left."""
        kill = kill or self.was_sent(signal.SIGKILL)
        with self._lock:
            # While one is acting on its TERM, what it starts in order to clean up is left alone.
            if not kill and any(each.still_runs() for each in self._signalled):
                return True
            now, listed = time.monotonic(), len(self._listed)
            if kill:
                processes.census(now).kill_all_with(self._mark)
            self._send(self._find(now), signal.SIGKILL if kill else signal.SIGTERM)
            # One that is first seen dead may have left a child that the search was too early for.
            return bool(self._signalled) or len(self._listed) > listed

    def _send_unless_done(self, number: int) -> None:
        with self._lock:
            if self._closed or number in self._sent:
                return
            if number == signal.SIGKILL:  # The quick part. `end` sees to the rest.
                processes.census(self._asked_at[number]).kill_all_with(self._mark)
            else:
                self._send(self._find(self._asked_at[number]), number)

    def _send(self, found: list[Process], number: int) -> None:
        # The oldest first, or a script would see its child end, and go on to its next line.
        for process in sorted(found, key=lambda each: (each.started, each.pid)):
            if process.group == self._leader and number not in self._sent | {signal.SIGKILL}:
                continue  # It has had this one, with its group.
            try:
                process.send(number)
            except PermissionError:
                self._out_of_reach.add(process.identity)
                log.warning("a job left pid %d running, and it is another user's", process.pid)
        self._sent.add(number)
        self._signalled = [each for each in found if each.identity not in self._out_of_reach]

    def _find(self, since: float) -> list[Process]:
        """Those that are alive. One that was signalled counts even if its parent has gone since."""
        census = processes.census(since)
        pending = self._listed_in(census)
        self._listed |= pending
        pending.update(each.pid for each in self._signalled)
        found: dict[int, Process] = {}
        while pending:
            process = Process.read(pending.pop())
            if process is None or process.pid in found or not self._counts(process, found):
                continue
            if process.alive:
                found[process.pid] = process
                pending.update(census.children_of(process.pid))
        return [each for each in found.values() if each.identity not in self._out_of_reach]

    def _listed_in(self, census: processes.Census) -> set[int]:
        return {*census.with_mark.get(self._mark, ()), *census.in_session.get(self._leader, ())}

    def _counts(self, process: Process, found: dict[int, Process]) -> bool:
        if process.mark == self._mark or process.group == self._leader:
            return True
        if marks.is_ours(process.mark):  # An earlier job in the same interpreter detached it.
            return False
        return (
            process.session == self._leader
            or process.parent in found
            or any(process.identity == each.identity for each in self._signalled)
        )
