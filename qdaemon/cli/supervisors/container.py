"""What Dockerfiles, Compose files and manifests share: a command line and a stop signal."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from qdaemon.cli.supervisors import command_line
from qdaemon.cli.supervisors.model import Finding, stop_signal_findings
from qdaemon.model import values
from qdaemon.model.text import suggestion
from qdaemon.model.values import Invalid


@dataclass(frozen=True)
class Launch:
    """How a container's first process is started, and how it is told to stop."""

    entrypoint: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    stop_signal: str = "SIGTERM"

    @property
    def start(self) -> command_line.Start:
        return command_line.examine(self.entrypoint + self.command)

    def overridden(
        self, entrypoint: tuple[str, ...] | None, command: tuple[str, ...] | None, signal: object
    ) -> "Launch":
        """In Compose and Kubernetes alike, a new entrypoint discards the image's command."""
        launch = self if entrypoint is None else replace(self, entrypoint=entrypoint, command=())
        if command is not None:
            launch = replace(launch, command=command)
        return launch if signal is None else replace(launch, stop_signal=str(signal))

    def findings(self, where: str) -> list[Finding]:
        found = stop_signal_findings(self.stop_signal, where, "make SIGTERM the stop signal")
        if script := self.start.script:
            fix = 'use the exec form, ["qdaemon", "run"] in double quotes'
            found.append(command_line.shell_finding(script, where, fix))
        if obstacle := self.start.obstacle:
            found.append(command_line.obstacle_finding(obstacle, where))
        return found


class Candidate(NamedTuple):
    """A service or container that may be the daemon's."""

    name: str
    spec: dict[str, Any]
    parent: dict[str, Any]


def daemons_among(candidates: Sequence[Candidate], name: str | None) -> list[Candidate]:
    """Those that run qdaemon, by the best evidence there is."""
    names = {each.name for each in candidates}
    if name is not None:
        if name not in names:
            raise Invalid(f"no service or container {name!r}{suggestion(name, names)}")
        return [each for each in candidates if each.name == name]
    found = (
        [each for each in candidates if _runs_qdaemon(each.spec)]
        or [each for each in candidates if "qdaemon" in each.name]
        or [each for each in candidates if "qdaemon" in str(each.spec.get("image"))]
    )
    if not found and len(candidates) > 1:
        choices = ", ".join(sorted(names))
        raise Invalid(f"cannot tell which of {choices} runs qdaemon; say which with --name")
    return found or list(candidates)


def words(value: object) -> tuple[str, ...]:
    """A command as a list, or as a string that is split like a shell's but given to none."""
    if not isinstance(value, str):
        return values.list_of(str)(value)
    try:
        return tuple(shlex.split(value))
    except ValueError:
        raise values.expected("a command whose quotes are closed", value) from None


def optional(table: dict[str, Any], key: str, read: values.Parser[values.T]) -> values.T | None:
    try:
        return None if table.get(key) is None else read(table[key])
    except Invalid as error:
        raise error.under(key) from None


def _runs_qdaemon(spec: dict[str, Any]) -> bool:
    line = " ".join(str(spec.get(key, "")) for key in ("entrypoint", "command", "args"))
    return bool(re.search(r"\bqdaemon\W+run\b", line))
