"""Reads how the last stage of a Dockerfile starts and stops. Debian has no library for this."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from qdaemon.cli.supervisors.container import Launch
from qdaemon.cli.supervisors.model import Supervisor

DOCKER_WINDOW = 10.0
_DEFAULT_SHELL = ("/bin/sh", "-c")
_HEREDOC = re.compile(r"""(?<!\S)\d*<<-?["']?([A-Za-z_][\w.-]*)""")


def recognises(text: str) -> bool:
    return next(_instructions(text), ("", ""))[0] in ("FROM", "ARG")


def read(text: str) -> Launch:
    stages: dict[str, tuple[Launch, tuple[str, ...]]] = {}
    stage, launch, command_is_inherited = "", Launch(), True
    shell: tuple[str, ...] = _DEFAULT_SHELL
    for keyword, rest in _instructions(text):
        match keyword:
            case "FROM":
                names = [word for word in rest.lower().split() if not word.startswith("--")] or [""]
                launch, shell = stages.get(names[0], (Launch(), _DEFAULT_SHELL))
                stage, command_is_inherited = names[2] if len(names) > 2 else "", True
            case "SHELL":
                shell = _argv(rest, shell)
            case "CMD":
                launch, command_is_inherited = replace(launch, command=_argv(rest, shell)), False
            case "ENTRYPOINT":
                command = () if command_is_inherited else launch.command
                launch = replace(launch, entrypoint=_argv(rest, shell), command=command)
            case "STOPSIGNAL":
                launch = replace(launch, stop_signal=rest.strip("\"'"))
        stages[stage] = launch, shell
    return launch


def under_docker_run(path: str, launch: Launch) -> Supervisor:
    return Supervisor(
        name=path,
        window=DOCKER_WINDOW,
        setting="docker run --stop-timeout {}",
        daemon_is_pid_1=not launch.start.parent,
        wrapper=launch.start.unknown,
        findings=tuple(launch.findings(path)),
    )


def _argv(rest: str, shell: tuple[str, ...]) -> tuple[str, ...]:
    """Whatever is not a JSON list, such as one in single quotes, goes to the shell."""
    try:
        parsed = json.loads(rest)
    except ValueError:
        parsed = None
    return tuple(map(str, parsed)) if isinstance(parsed, list) else (*shell, rest)


def _instructions(text: str) -> Iterator[tuple[str, str]]:
    escape = "`" if re.match(r"(?i)(#\s*\w+\s*=.*\n)*#\s*escape\s*=\s*`", text) else "\\"
    lines = (line.rstrip() for line in text.split("\n"))
    instruction = ""
    for line in lines:
        if not line or line.lstrip().startswith("#"):
            continue
        instruction += line.removesuffix(escape)
        if line.endswith(escape) or not instruction.strip():
            continue
        keyword, *rest = instruction.split(maxsplit=1)
        yield keyword.upper(), "".join(rest)
        if keyword.upper() in ("RUN", "COPY", "ADD"):
            for delimiter in _HEREDOC.findall(instruction):
                for body in lines:
                    if body.strip() == delimiter:
                        break
        instruction = ""
