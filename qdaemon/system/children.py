"""The daemon's own child processes: each in its own process group, and none outliving it."""

import functools
import os
import select
import signal
import sys
import threading
from _signal import SIG_IGN, getsignal  # type: ignore[import-not-found]  # No slow enums.
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from qdaemon.system import descriptors, guard, marks
from qdaemon.system.descendants import Descendants
from qdaemon.system.log import own_logger
from qdaemon.system.pidfd import pidfd_send_signal
from qdaemon.system.program import Directory, Program, search

log = own_logger(__name__)

Environment = Mapping[str, str] | Mapping[bytes, bytes]

_UNKNOWN_STATUS = 255
_EVERY_SIGNAL = [int(each) for each in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}]
_guard_pid: int | None = None
_guard_pipe: int | None = None


def spawn(argv: Sequence[str], env: Environment, fds: Mapping[int, int | None], **how: Any) -> int:
    """Start a program in a new session. `fds` maps its descriptors to ours; None is /dev/null.

    `how` is any of the other fields of a `Program`, such as `cwd`.
    """
    pid, pidfd = _program(argv, env, fds, **how).start()
    os.close(pidfd)
    return pid


def _program(
    argv: Sequence[str], env: Environment, fds: Mapping[int, int | None], **how: Any
) -> Program:
    variables = _encoded(env)
    return Program(
        argv[0],
        search(os.fsencode(argv[0]), variables.get(b"PATH")),
        list(map(os.fsencode, argv)),
        list(map(b"=".join, variables.items())),
        {theirs: _null() if ours is None else ours for theirs, ours in fds.items()},
        new_session=True,
        not_ignored=_ignored_signals(),
        **how,
    )


def _encoded(env: Mapping[Any, Any]) -> Mapping[bytes, bytes]:
    if isinstance(next(iter(env), None), bytes):
        return env
    return {os.fsencode(key): os.fsencode(value) for key, value in env.items()}


@functools.cache
def _null() -> int:
    return os.open(os.devnull, os.O_RDWR)


def _ignored_signals() -> list[int]:
    return [number for number in _EVERY_SIGNAL if getsignal(number) == SIG_IGN]


def start_guard(node_lock: int) -> None:
    global _guard_pid, _guard_pipe
    name = os.urandom(8).hex()
    read_end, write_end = os.pipe()
    _guard_pid = spawn(
        [sys.executable, "-I", "-S", guard.__file__, name, str(marks.NODE)],
        {key: value for key, value in os.environ.items() if key != guard.VARIABLE},
        {0: read_end, 1: None, 2: None, 3: node_lock},
        blocked=_EVERY_SIGNAL,  # What stops the daemon must not stop the guard.
    )
    os.close(read_end)
    os.environ[guard.VARIABLE] = name
    _guard_pipe = write_end
    os.register_at_fork(after_in_child=_report_fork)


def is_guarded() -> bool:
    return _guard_pipe is not None


def dismiss_guard() -> None:
    """Have the guard do now what it does when we die, and wait until it has gone."""
    global _guard_pipe
    pipe, _guard_pipe = _guard_pipe, None
    if pipe is not None and _guard_pid is not None:
        os.close(pipe)
        os.waitpid(_guard_pid, 0)


def watch_group(group: int) -> None:
    """Have the guard kill this process group if we die."""
    _tell_guard(b"+%d\n" % group)


def release_group(group: int) -> None:
    _tell_guard(b"-%d\n" % group)


def _tell_guard(line: bytes) -> None:
    if _guard_pipe is not None:
        with suppress(BrokenPipeError):
            os.write(_guard_pipe, line)


def _report_fork() -> None:
    global _guard_pipe
    if _guard_pipe is not None:
        marks.put_on(0, marks.NODE)
        _tell_guard(b"=%d\n" % os.getpid())
        os.close(_guard_pipe)  # Or the guard would wait for this child too.
        _guard_pipe = None


class Child:
    """A guarded process and its descendants. Its owner waits for it; any thread may signal it."""

    def __init__(
        self,
        argv: Sequence[str],
        env: Environment,
        fds: Mapping[int, int | None],
        cwd: Directory | None = None,
        nice: int = 0,
    ) -> None:
        """If this raises OSError, the program has not run."""
        mark = marks.new()
        self.pid, pidfd = _program(argv, env, fds, cwd=cwd, nice=nice, mark=mark).start()
        watch_group(self.pid)
        self.exited = descriptors.keep_private(descriptors.set_aside(pidfd))
        self.status: int | None = None  # Set by `end`.
        self._descendants = Descendants(self.pid, mark)
        self._lock = threading.Lock()

    def begin_run(self) -> None:
        """For one that runs job after job: tell what it starts from now on from what it has."""
        mark = marks.new()
        marks.put_on(self.pid, mark)
        self._descendants = Descendants(self.pid, mark)

    def has_new_descendants(self) -> bool:
        return self._descendants.any_are_new()

    def memory(self, limit: int = 0) -> int:
        """The bytes that it and its descendants hold. One within `limit` may be too high."""
        return self._descendants.memory(limit)

    def send(self, number: int) -> None:
        self._send_to_group(number)
        self._descendants.send_soon(number)

    def has_exited(self) -> bool:
        return self.exit_status() is not None

    def exit_status(self) -> int | None:
        """What `end` will return, or None while it runs."""
        with self._lock:
            if self.status is not None:
                return self.status
            try:
                exit = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            except ChildProcessError:
                return _UNKNOWN_STATUS
        return exit and (exit.si_status if exit.si_code == os.CLD_EXITED else -exit.si_status)

    def wait(self, patience: float) -> int:
        """Return its exit status. After this many seconds it is killed, but no other process is."""
        while (status := self.exit_status()) is None:
            exit = select.poll()
            exit.register(self.exited, select.POLLIN)
            if not exit.poll(patience * 1000):
                with suppress(ProcessLookupError, PermissionError):
                    pidfd_send_signal(self.exited, signal.SIGKILL)
                exit.poll()
        return status

    def end_descendants(self, grace: float) -> None:
        """Before `end`: return when it has gone, and all that it started, however far away.

        They get TERM, unless it has been sent, and KILL when the grace is over or that is sent.
        """
        if self.status is None:
            if not self._descendants.was_sent(signal.SIGTERM):
                self._send_to_group(signal.SIGTERM)
            self._descendants.end(grace)

    def end(self) -> int:
        """Kill what is left of the group. Return the exit status, or minus the signal."""
        if self.status is not None:
            return self.status
        descriptors.close(self.exited)
        self._descendants.close()
        self._send_to_group(signal.SIGKILL)
        with suppress(ChildProcessError):
            os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
        release_group(self.pid)
        with self._lock:
            try:
                self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            except ChildProcessError:
                log.warning("a task's os.wait() took the exit status of pid %d", self.pid)
                self.status = _UNKNOWN_STATUS
            return self.status

    def _send_to_group(self, number: int) -> None:
        with self._lock, suppress(ProcessLookupError, PermissionError):
            if self.status is None:  # Once reaped, its number may be somebody else's.
                os.killpg(self.pid, number)


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    name = {each.value: each.name for each in signal.Signals}.get(-status, f"signal {-status}")
    return f"was killed by {name}"
