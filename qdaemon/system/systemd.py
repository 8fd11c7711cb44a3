"""Talks to systemd, from the main thread. Without systemd, every call does nothing."""

import os
import re
import socket
import time
from contextlib import suppress

import sdnotify

from qdaemon.model.text import printable
from qdaemon.system import descriptors
from qdaemon.system.log import own_logger

log = own_logger(__name__)

_FIRST_PASSED_FD = 3

# These address this one process: a job that saw them could speak for the service.
_OWN = (
    *("NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC", "MAINPID", "MANAGERPID"),
    *("LISTEN_PID", "LISTEN_PIDFDID", "LISTEN_FDS", "LISTEN_FDNAMES", "FDSTORE"),
    *("SYSTEMD_EXEC_PID", "INVOCATION_ID", "JOURNAL_STREAM"),
    *("MEMORY_PRESSURE_WATCH", "MEMORY_PRESSURE_WRITE"),
)


class Systemd:
    def __init__(self) -> None:
        """Take systemd's variables out of the environment, before any task can see them."""
        self._notifier = sdnotify.SystemdNotifier()
        if self._notifier.socket:
            self._notifier.socket.setblocking(False)  # Or ten unread messages would hang a stop.
            self._notifier.debug = True  # Or it would hide that a message was dropped.
        self._env = {key: os.environ.pop(key) for key in _OWN if key in os.environ}

    @property
    def is_listening(self) -> bool:
        return self._notifier.socket is not None

    @property
    def unit(self) -> str | None:
        """The service that we are, and not one that merely holds the terminal we came from."""
        if "INVOCATION_ID" in self._env and "NOTIFY_SOCKET" in self._env:
            with suppress(OSError), open("/proc/self/cgroup", errors="replace") as groups:
                for line in groups:
                    if found := re.match(r"\d+:(?:name=systemd)?:.*/([^/]+\.service)\b", line):
                        return found[1]
        return None

    @property
    def watchdog_interval(self) -> float | None:
        if self._env.get("WATCHDOG_PID", str(os.getpid())) != str(os.getpid()):
            return None
        return int(self._env.get("WATCHDOG_USEC", 0)) / 1e6 or None

    @property
    def owns_stderr(self) -> bool:
        stderr = os.fstat(2)
        return self._env.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"

    def notify(self, *assignments: str, status: str | None = None) -> None:
        if status is not None:
            # sdnotify encodes Latin-1, and drops the whole message over one other character.
            text = printable(status, 500).encode("ascii", "backslashreplace").decode()
            assignments = (*assignments, f"STATUS={text}")
        if self._notifier.socket:
            self._send("\n".join(assignments))

    def detach(self) -> None:
        """Another process speaks for the service now."""
        self._notifier.socket = None

    def _send(self, message: str) -> None:
        # A busy systemd must still hear what changes its state, but a deaf one must not delay us.
        vital = message.startswith(("READY", "MAINPID"))
        for _ in range(100 if vital else 1):
            try:
                self._notifier.notify(message)
                return
            except BlockingIOError:
                time.sleep(0.005 if vital else 0)
            except OSError:
                break
        log.debug("systemd did not take %s", message)

    def passed_sockets(self) -> list[tuple[str, socket.socket]]:
        """Listeners from a .socket unit or from the fd store, with their names."""
        if self._env.get("LISTEN_PID") != str(os.getpid()):
            return []
        count = int(self._env.get("LISTEN_FDS", 0))
        names = self._env.get("LISTEN_FDNAMES", "").split(":") + [""] * count
        return [
            (names[at], socket.socket(fileno=descriptors.keep_private(_FIRST_PASSED_FD + at)))
            for at in range(count)
        ]

    def store(self, name: str, listener: socket.socket) -> bool:
        """Have systemd hold a listener over restarts, in place of any under that name."""
        self.unstore(name)
        if not self._notifier.socket or "INVOCATION_ID" not in self._env:
            return False
        # sdnotify cannot pass descriptors, and systemd-python would block holding the GIL.
        with suppress(OSError):
            message = f"FDSTORE=1\nFDNAME={name}".encode()
            socket.send_fds(self._notifier.socket, [message], [listener.fileno()])
            return True
        return False

    def unstore(self, name: str) -> None:
        if "INVOCATION_ID" in self._env:
            self.notify("FDSTOREREMOVE=1", f"FDNAME={name}")
