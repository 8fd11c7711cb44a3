"""Stands where systemd would: starts daemons, hears them, and notes how each one ends.

It runs as PID 1, so that processes started by an upgrade are its children too.
"""

import math
import os
import signal
import socket
import struct
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from qdaemon.system.signals import CUT_OFF
from tests.torture.starter import Starter
from tests.torture.timing import DEADLINE, KILL_GRACE, LINGER

_SO_TIMESTAMP = 29


class Stuck(Exception):
    """The daemon did not do what the run cannot go on without."""

    def __init__(self, detail, check="served"):
        super().__init__(detail)
        self.check = check


@dataclass
class Life:
    """One daemon process. Times are the wall clock's, as in the ledger."""

    pid: int
    host: str
    is_successor: bool = False  # Started by an upgrade.
    ready: bool = False
    cut_off_at: float = math.inf  # The earliest at which it may cut jobs off,
    deadline_at: float = math.inf  # and when its jobs' time is up.
    killed: bool = False
    aborted: bool = False  # By the test, for its stacks.
    struck: bool = False  # Robbed of a thread that it needs.
    hindered: bool = False  # Kept from writing the journal during its stop.
    lapses: list[tuple[float, float]] = field(default_factory=list)  # Of its lease.
    status: int | None = None
    seen_at: float = 0.0  # It ended between these two.
    ended_at: float = math.inf
    fatal_fault_at: float = math.inf  # When the fault that it ended in began.
    history: list[tuple[float, str]] = field(default_factory=list, repr=False)
    log_from: int | None = field(default=None, repr=False)  # Where its stop is in its host's log.
    log_to: int | None = field(default=None, repr=False)

    @property
    def alive(self):
        return self.status is None

    @property
    def stopping(self):
        return self.deadline_at < math.inf

    def must_stop_within(self, seconds, since):
        self.cut_off_at = min(self.cut_off_at, since + seconds - KILL_GRACE)
        self.deadline_at = min(self.deadline_at, since + seconds)

    def got(self, number, at, sender):
        """Only a signal that was really sent to this process moves its times."""
        name = "the cut-off signal" if number == CUT_OFF else signal.Signals(number).name
        self.history.append((at, f"got {name} from {sender}"))
        if number == signal.SIGKILL:
            self.killed = True
        elif number == signal.SIGABRT:
            self.aborted = True
        elif number == CUT_OFF:
            self.must_stop_within(KILL_GRACE, at)
        elif number == signal.SIGTERM:
            self.must_stop_within(DEADLINE, at)


class Supervisor:
    def __init__(self, home, hosts, timing):
        self.home = home
        self.hosts = {host.name: host for host in hosts}
        self.timing = timing
        self.lives = {}
        self.fault_began_at = time.time()
        self._notify = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._notify.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self._notify.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
        self._notify.bind(str(home / "notify"))
        env = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(home),
            "NOTIFY_SOCKET": str(home / "notify"),
            "TORTURE_LEDGER": str(home / "ledger"),
        }
        self._starter = Starter(env, ["journal.postgres"] if hosts[0].database else [])

    @property
    def living(self):
        return [life for life in self.lives.values() if life.alive]

    def launch(self, host):
        self._make_main(host, self._starter.start(["run", "--config", host.settings], host.log))

    def send(self, life, number):
        if life.alive:
            if number == signal.SIGTERM:
                self._mark_log(life)
            life.got(number, time.time(), "the test")
            os.kill(life.pid, number)

    def wait_until(self, condition, what, check="served", every=0.015):
        if not (met := self.wait_at_most(self.timing.patience, condition, every)):
            raise Stuck(f"gave up waiting for {what}", check)
        return met

    def poll_until(self, condition, what, check="served"):
        """For a condition that costs the daemon a request."""
        return self.wait_until(condition, what, check, every=0.1)

    def wait_at_most(self, seconds, condition=lambda: False, every=0.015):
        give_up_at = time.monotonic() + seconds
        while True:
            self._reap()
            if (met := condition()) or time.monotonic() >= give_up_at:
                return met
            time.sleep(every)

    def kill_all(self):
        def none_is_left():
            for life in self.living:  # One may have handed over with its last breath.
                if not life.killed:
                    self.send(life, signal.SIGKILL)
            return not self.living

        self.wait_until(none_is_left, "killed daemons to end")

    def show_threads(self):
        """End each daemon, so that its log says where every thread was."""
        for life in self.living:
            with suppress(OSError), open(self.hosts[life.host].log, "a") as log:
                for thread in Path(f"/proc/{life.pid}/task").iterdir():
                    state = (thread / "stat").read_text().rpartition(")")[2].split()[0]
                    where = [(thread / name).read_text().strip() for name in ("wchan", "syscall")]
                    print("--- thread", thread.name, state, *where, file=log)
            self.send(life, signal.SIGABRT)
        self.wait_at_most(self.timing.to_die, lambda: not self.living)

    def close(self):
        self.kill_all()
        self._starter.close()
        self._notify.close()

    def _make_main(self, host, pid, *, is_successor=False):
        if pid not in self.lives:
            self.lives[pid] = Life(pid, host.name, is_successor)
            host.lives.append(self.lives[pid])
        host.main = self.lives[pid]

    def _mark_log(self, life):
        if life.log_from is None:
            life.log_from = self.hosts[life.host].log.stat().st_size

    def _reap(self):
        ended, looked_at = {}, time.time()
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                ended[child[0]] = os.waitstatus_to_exitcode(child[1])
        self._listen()  # In between, so that a process's last words come before its end.
        for life in self.living:
            if life.pid in ended:
                life.status, life.ended_at = ended[life.pid], time.time()
                life.fatal_fault_at = self.fault_began_at
                life.log_to = self.hosts[life.host].log.stat().st_size
            else:
                life.seen_at = looked_at

    def _listen(self):
        with suppress(BlockingIOError):
            while True:
                message, extras, *_ = self._notify.recvmsg(4096, 128)
                extras = {kind: data for _, kind, data in extras}
                pid, _, _ = struct.unpack("3i", extras[socket.SCM_CREDENTIALS])
                seconds, microseconds = struct.unpack("2l", extras[_SO_TIMESTAMP])
                for line in message.decode().split("\n"):
                    self._hear(self.lives[pid], line, seconds + microseconds / 1e6)

    def _hear(self, sender, line, at):
        key, _, value = line.partition("=")
        if key in ("STOPPING", "MAINPID"):
            sender.history.append((at, f"said {line}"))
        if key == "READY":
            sender.ready = True
        elif key == "MAINPID":
            self._make_main(self.hosts[sender.host], int(value), is_successor=True)
            if int(value) != sender.pid:
                self._mark_log(sender)
                sender.must_stop_within(LINGER, at)
