"""The listening sockets: bound here, or inherited from systemd or from an upgrade."""

from __future__ import annotations

import errno
import os
import socket
import stat
from contextlib import suppress
from dataclasses import dataclass

from qdaemon.api.http import tls
from qdaemon.api.http.acceptor import Network
from qdaemon.model.errors import AlreadyRunning, CannotStart, Misconfigured
from qdaemon.settings.schema import Settings
from qdaemon.system import descriptors
from qdaemon.system.systemd import Systemd

API, METRICS, HTTP = "api", "metrics", "http"
_BACKLOG = 4096  # Clients wait here all through a restart.


class PortTaken(Misconfigured):
    """Another process listens there."""


@dataclass
class Listener:
    name: str  # API, METRICS or HTTP if qdaemon bound it; anything else is a .socket unit's.
    socket: socket.socket
    stored: bool = False  # Whether systemd holds it too.

    @property
    def ours(self) -> bool:
        return self.name in (API, METRICS, HTTP)

    @property
    def path(self) -> str | None:
        return str(self.socket.getsockname()) if self.socket.family == socket.AF_UNIX else None

    def close(self) -> None:
        descriptors.forget(self.socket.fileno())
        self.socket.close()


def for_settings(settings: Settings, have: list[Listener]) -> tuple[list[Listener], Network | None]:
    """The listeners that `settings` call for, using those in `have` that fit. Closes none of those.

    With them comes the one that serves the API over TCP, if any does.
    """
    wanted, network = [listener for listener in have if not listener.ours], None
    api = next((each for each in have if _is_at(each, settings.socket)), None)
    try:
        if settings.metrics.listen:
            wanted.append(_tcp_listener(METRICS, settings.metrics.listen, have))
        if settings.http.listen:
            context = tls.context_for(settings.http)
            wanted.append(_tcp_listener(HTTP, settings.http.listen, have))
            network = Network(wanted[-1].socket, context)
        wanted.append(api or Listener(API, _bind_unix(settings.socket)))
    except CannotStart:
        close_new(wanted, have)
        raise
    return [each for at, each in enumerate(wanted) if each not in wanted[:at]], network


def close_new(listeners: list[Listener], had: list[Listener]) -> None:
    for listener in listeners:
        if listener not in had:
            listener.close()


def publish(listeners: list[Listener], replaced: list[Listener], systemd: Systemd) -> None:
    """Have systemd hold `listeners` over restarts, and drop those that they replace."""
    for listener in replaced:
        if listener not in listeners:
            systemd.unstore(listener.name)
            listener.stored = False
            remove_files(
                [listener] if listener.path not in [each.path for each in listeners] else []
            )
            listener.close()
    for listener in listeners:
        if listener.ours and not listener.stored:
            listener.stored = systemd.store(listener.name, listener.socket)


def remove_files(listeners: list[Listener]) -> None:
    """Unless systemd holds the socket: then clients wait on it for the next start."""
    for listener in listeners:
        if listener.ours and listener.path and not listener.stored:
            with suppress(OSError):
                os.unlink(listener.path)


def _is_at(listener: Listener, path: str) -> bool:
    with suppress(OSError):
        return listener.path is not None and os.path.samefile(listener.path, path)
    return False


def _bind_unix(path: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        _remove_if_stale(path)
        listener.bind(path)
        os.chmod(path, 0o660)
        listener.listen(_BACKLOG)
    except OSError as error:
        raise Misconfigured(f"socket: cannot listen on {path}: {error.strerror}") from None
    descriptors.keep_private(listener.fileno())
    return listener


def _remove_if_stale(path: str) -> None:
    if not os.path.lexists(path):
        return None
    if not stat.S_ISSOCK(os.lstat(path).st_mode):
        raise Misconfigured(f"socket: {path} exists and is not a socket; it was left alone")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(path)
        except ConnectionRefusedError:
            return os.unlink(path)
        except BlockingIOError:
            pass
    raise AlreadyRunning(f"another process is listening on {path}")


def _tcp_listener(name: str, address: tuple[str, int], have: list[Listener]) -> Listener:
    try:
        family, _, _, _, resolved = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
        others = [each for each in have if each.path is None]
        for listener in others:
            host, port = listener.socket.getsockname()[:2]
            # Port 0 asks for any, but not for the one that serves something else.
            is_any = address[1] == 0 and listener.name == name
            if host != resolved[0] or not (port == address[1] or is_any):
                continue
            if listener.name == name or not listener.ours:
                return listener
            taken_over = listener.socket.dup()  # From [metrics] by [http], or the other way.
            descriptors.keep_private(taken_over.fileno())
            return Listener(name, taken_over)
        outgoing = [each.socket for each in others if each.name == name or not each.ours]
        return Listener(name, _bind_tcp(family, resolved, outgoing))
    except (OSError, UnicodeError) as error:
        where = f"{address[0]}:{address[1]}"
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        is_taken = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
        kind = PortTaken if is_taken else Misconfigured
        raise kind(f"{name}.listen: cannot listen on {where}: {reason}") from None


def _bind_tcp(
    family: socket.AddressFamily, address: object, outgoing: list[socket.socket]
) -> socket.socket:
    # Moving from 127.0.0.1 to 0.0.0.0 needs both on the one port for a moment.
    for each in outgoing:
        each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    listener = socket.create_server(
        address,  # type: ignore[arg-type]
        family=family,
        backlog=_BACKLOG,
        reuse_port=bool(outgoing),
    )
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 0)
    descriptors.keep_private(listener.fileno())
    return listener
