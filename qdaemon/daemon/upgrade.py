"""Upgrade: a new process proves itself, takes over, and leaves this one to finish its jobs.

The two may be different releases, so what passes between them only ever gains keys. The new one
gets a channel, the state directory's lock and the listeners as descriptors 3, 4, 5..., and then:

    old: {"fixed", "listeners"}    new: {"pid"} once it is ready, or {"error"}
    old: {"quiet"}, the word to go. Until that is sent, nothing has changed.
"""

import os
import signal
import socket
from contextlib import suppress

from qdaemon.child import Channel
from qdaemon.daemon.listeners import Listener
from qdaemon.daemon.reload import NEED_RESTART
from qdaemon.daemon.service import Service
from qdaemon.model.errors import CannotStart, Misconfigured, Refused
from qdaemon.model.text import span
from qdaemon.settings.schema import Settings
from qdaemon.system import children, descriptors, gil, signals
from qdaemon.system.log import own_logger

log = own_logger(__name__)

MOST_LINGERING = 8

_VARIABLE = "QDAEMON_UPGRADE"
_CHANNEL_FD, _LOCK_FD, _FIRST_LISTENER_FD = 3, 4, 5
# It waits until it is guarded. Its directory may be that of a release which has been deleted.
_LAUNCH = f'read -r _ <&{_CHANNEL_FD} || exit; cd "$0" || cd /; exec "$@"'
_JOURNAL_TIMEOUT = 2.0
_CONTAINER_INITS = ("(tini)", "(docker-init)", "(dumb-init)", "(catatonit)")


class Successor:
    """The new process, as the old one sees it."""

    def __init__(self, service: Service) -> None:
        """Raises Refused if there can be no upgrade now."""
        parent = signals.process_name(os.getppid())
        ends_container = os.getppid() == 1 and parent.endswith(_CONTAINER_INITS)
        if service.process.init or (ends_container and not service.process.upgraded):
            raise _failed("a container ends with its first process; replace the container instead")
        if len(service.dispatcher.shared.predecessors) >= MOST_LINGERING:
            raise _failed(
                f"{MOST_LINGERING} older processes are still finishing jobs, which is the most "
                "allowed; wait for one, cancel its jobs, or restart"
            )
        self._service = service
        self._group: int | None = None
        self._abandoned = False
        self.pid = 0

    def prove(self) -> None:
        """Start it and wait until it is ready. Not for the main thread."""
        gil.set_urgent(False)  # Or the new process would pass that on to its jobs.
        timeout = self._service.settings.shutdown.upgrade_timeout
        ours, theirs = socket.socketpair()
        descriptors.keep_private(ours.fileno())
        ours.settimeout(timeout)
        self._channel = Channel(ours)
        try:
            with theirs:
                self._spawn(theirs.fileno())
            listeners = [(each.name, each.stored) for each in self._service.listeners]
            self._channel.send({"fixed": _fixed(self._service.settings), "listeners": listeners})
            answer = self._channel.receive()
        except TimeoutError:
            answer = {"error": f"the new process was not ready within {span(timeout)}"}
        except OSError:
            answer = {"error": "the new process ended before it was ready; the log may say why"}
        if self._abandoned or "error" in answer:
            self.abandon()
        if self._group:
            os.waitpid(self._group, 0)  # It has forked and exited, or been killed.
        if self._abandoned:
            self._let_go()
            raise _failed(answer.get("error", "the daemon is stopping"))
        self.pid = answer["pid"]

    def hand_over(self) -> None:
        """Make it the daemon. After this there is no way back."""
        service = self._service
        assert self._group
        log.info("handing over to pid %d", self.pid)
        quiet = service.state == "quiet"
        service.pool.open = False
        try:
            # Once this is through, our last claim is in the journal for the other to count.
            service.dispatcher.call(lambda journal: None).result(_JOURNAL_TIMEOUT)
            if signals.stop_is_pending():  # It is meant for the service, and would end only us.
                raise InterruptedError("the daemon is stopping")
            children.release_group(self._group)
            service.systemd.notify(f"MAINPID={self.pid}")
            self._channel.send({"quiet": quiet})
        except Exception as error:  # Whatever it is, we must go back to starting jobs.
            service.systemd.notify(f"MAINPID={os.getpid()}")
            service.set_quiet(quiet)
            self.abandon()
            raise _failed(f"the handover failed: {str(error) or 'the journal is stuck'}") from None
        finally:
            self._let_go()
        service.systemd.detach()
        descriptors.close(service.state_lock)

    def abandon(self) -> None:
        self._abandoned = True
        if self._group:
            with suppress(ProcessLookupError):
                os.killpg(self._group, signal.SIGKILL)

    def _let_go(self) -> None:
        group, self._group = self._group, None
        if group:
            children.release_group(group)
        self._channel.close()

    def _spawn(self, channel: int) -> None:
        service, launch = self._service, self._service.process.launch
        env = {key: value for key, value in launch.env.items() if not key.startswith("LISTEN_")}
        env.pop("WATCHDOG_PID", None)  # Without it, the watchdog is whoever is the main process.
        fds = [channel, service.state_lock, *(each.socket.fileno() for each in service.listeners)]
        self._group = children.spawn(
            ["/bin/sh", "-c", _LAUNCH, launch.cwd, *launch.argv],
            {**env, _VARIABLE: "1"},
            dict(enumerate(fds, _CHANNEL_FD)),
        )
        # Were we to die now, it would keep the state directory from the next start.
        children.watch_group(self._group)
        if self._abandoned:
            self.abandon()  # The stop came before there was anything to kill.
        self._channel.send("guarded")  # For the shell, which takes this line and no more.


class Predecessor:
    """The old process, as the new one sees it."""

    def __init__(self) -> None:
        self._channel = Channel(socket.socket(fileno=descriptors.keep_private(_CHANNEL_FD)))
        greeting = self._channel.receive()
        self._fixed = greeting["fixed"]
        self.state_lock = descriptors.keep_private(_LOCK_FD)
        self.listeners = [
            Listener(name, socket.socket(fileno=descriptors.keep_private(fd)), stored)
            for fd, (name, stored) in enumerate(greeting["listeners"], _FIRST_LISTENER_FD)
        ]

    @classmethod
    def find(cls) -> "Predecessor | None":
        """Call before any thread exists."""
        if not os.environ.pop(_VARIABLE, None):
            return None
        if os.fork():  # systemd can wait only for a process that is its own child.
            os._exit(0)
        return cls()

    def check(self, settings: Settings) -> None:
        for key, value in _fixed(settings).items():
            if self._fixed.get(key, value) != value:
                raise Misconfigured(f"{key}: an upgrade cannot change this; restart instead")

    def report(self, error: CannotStart) -> None:
        with suppress(OSError):
            self._channel.send({"error": str(error)})

    def wait_for_handover(self) -> bool:
        """Return whether to start quiet."""
        try:
            self._channel.send({"pid": os.getpid()})
            quiet = bool(self._channel.receive()["quiet"])
        except OSError:
            raise CannotStart("the upgrade was called off") from None
        self._channel.close()
        return quiet


def _fixed(settings: Settings) -> dict[str, str]:
    return {key: str(getattr(settings, key)) for key in NEED_RESTART}


def _failed(why: str) -> Refused:
    return Refused("upgrade_failed", why)
