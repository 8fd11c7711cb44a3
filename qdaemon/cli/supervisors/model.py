"""What `qdaemon check` needs to know of whatever stops the daemon, and what it says of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Level = Literal["error", "warning"]
Volume = Literal["own", "shared", "temporary"]  # Each replica's own, or one for them all.


@dataclass(frozen=True)
class Finding:
    level: Level
    code: str
    where: str
    problem: str
    fix: str


@dataclass(frozen=True)
class Sandbox:
    """Directories, as patterns. Those that are restricted map to the setting that does it."""

    hidden: Mapping[str, str]
    shown: tuple[str, ...]
    read_only: Mapping[str, str]
    writable: tuple[str, ...]


@dataclass(frozen=True)
class Storage:
    replicas: int
    mounts: Mapping[str, Volume]
    image_may_keep: bool = False  # Whether a VOLUME of the image would outlive the container.


@dataclass(frozen=True)
class Supervisor:
    name: str
    window: float  # Seconds from the request to stop until SIGKILL; may be infinite.
    setting: str  # Sets the window, with {} for the seconds.
    pre_stop: float = 0.0  # The part of the window that passes before the signal.
    extendable: bool = False  # It heeds EXTEND_TIMEOUT_USEC.
    daemon_is_pid_1: bool = False
    wrapper: str | None = None  # A program that may stay PID 1, for all that we know.
    sandbox: Sandbox | None = None
    storage: Storage | None = None
    findings: tuple[Finding, ...] = ()


def stop_signal_findings(signal: str, where: str, fix: str) -> list[Finding]:
    name = signal.upper().removeprefix("SIG")
    if name in ("TERM", "15", "INT", "2"):
        return []
    if name in ("QUIT", "3"):
        problem = "SIGQUIT is a patient stop: shutdown.linger bounds it, not the deadline"
        return [Finding("warning", "patient_stop", where, problem, fix)]
    return [Finding("error", "stop_signal", where, f"{signal} does not start a drain", fix)]
