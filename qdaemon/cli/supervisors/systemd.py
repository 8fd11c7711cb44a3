"""Judges how a systemd unit starts the daemon, confines it and stops it."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

from qdaemon.cli.supervisors import command_line, systemctl, unit_files
from qdaemon.cli.supervisors.model import Finding, Sandbox, Supervisor, stop_signal_findings
from qdaemon.cli.supervisors.timespan import seconds_in
from qdaemon.cli.supervisors.unit_files import Service
from qdaemon.model.errors import Misconfigured
from qdaemon.settings.socket import read_text

_DEFAULT_WINDOW = "90s"
_LISTENING = ("main", "exec")
_HOMES = ("/home", "/root", "/run/user")
_TEMPORARY = ("/tmp", "/var/tmp")
_READ_ONLY_UNDER = {"strict": ("/",), "full": ("/usr", "/boot", "/etc")}
_MADE_UNDER = {
    "RuntimeDirectory": "/run",
    "StateDirectory": "/var/lib",
    "CacheDirectory": "/var/cache",
    "LogsDirectory": "/var/log",
}
_KILL = re.compile(r"\b(?:p?kill|killall)\b(?:\s+(?:-s\s*|--signal[= ]|-)([A-Z]{3,}\d?|\d+)\b)?")
_WAITS = re.compile(r"\b(while|until|pidwait)\b|\btail\b.*--pid|--wait\b")


def recognises(text: str) -> bool:
    return bool(re.search(r"(?m)^[ \t]*\[Service\][ \t]*$", text))


def read(path: str, text: str) -> Supervisor:
    """A unit that was given as a file, with the drop-ins that apply to it."""
    file, usual = Path(path).absolute(), unit_files.directories()
    drop_ins = unit_files.drop_ins(file.name, usual if file.parent in usual else [file.parent])
    return _supervisor(path, Service(file.name, [text, *_texts(drop_ins)]))


def installed(name: str) -> Supervisor:
    unit = name if name.endswith(".service") else f"{name}.service"
    if loaded := systemctl.show(unit):
        service = Service(unit, _texts(loaded.files))
        for key, value in loaded.settings.items():
            service.assign(key, value)
        service.assign("WatchdogSec", "")  # The NotifyAccess that is shown already allows for it.
        return _supervisor(unit, service, is_stale=loaded.is_stale)
    if files := unit_files.files_of(unit):
        return _supervisor(unit, Service(unit, _texts(files)))
    raise Misconfigured(f"no unit {unit} is installed; give a unit file by its path")


def installed_for(settings_path: str) -> list[Supervisor]:
    """The installed qdaemon unit that runs with this settings file, if there is one."""
    file, directories = Path(settings_path).absolute(), unit_files.directories()
    named = {unit.name for each in directories for unit in each.glob("qdaemon*.service")}
    instances = [f"qdaemon@{instance}.service" for instance in (file.stem, file.parent.name)]
    for unit in sorted(named) + instances:
        service = Service(unit, _texts(unit_files.files_of(unit)))
        line = " ".join(service.words("ExecStart") + service.words("Environment"))
        if os.path.realpath(file) in map(os.path.realpath, re.findall(r"""/[^\s"']+""", line)):
            return [installed(unit)]
    return []


def _texts(files: list[Path]) -> list[str]:
    return [read_text(str(file)) for file in files]


def _supervisor(name: str, service: Service, *, is_stale: bool = False) -> Supervisor:
    argv = next(service.commands("ExecStart"), [])
    start = command_line.examine(argv)
    access, waits_for_ready = service.get("NotifyAccess"), "notify" in service.get("Type")
    # Either of the first two turns NotifyAccess=none into main.
    hears_main = waits_for_ready or seconds_in(service.get("WatchdogSec")) or access in _LISTENING
    is_heard = access == "all" or bool(hears_main and not start.parent)

    findings = [*_ignored(name, service), *_killing(name, service), *_stop_commands(name, service)]
    if start.script:
        fix = "make qdaemon itself the ExecStart=, with WorkingDirectory= in place of any cd"
        findings.append(command_line.shell_finding(start.script, name, fix))
    elif start.obstacle:
        findings.append(command_line.obstacle_finding(start.obstacle, name))
    elif argv and not start.unknown and (kind := service.get("Type")) in ("forking", "oneshot"):
        problem = f"Type={kind} waits for the command to exit, and the daemon stays in front"
        findings.append(Finding("error", "never_started", name, problem, "set Type=notify"))
    elif start.parent and waits_for_ready and not is_heard:
        problem = f"{start.parent} stays the main process, so systemd never hears from the daemon"
        fix = "make qdaemon itself the ExecStart=, by its full path"
        findings.append(Finding("error", "not_main", name, problem, fix))
    if is_stale:
        problem = "its files have changed since systemd read them"
        findings.append(Finding("warning", "stale", name, problem, "run systemctl daemon-reload"))
    return Supervisor(
        name=name,
        window=seconds_in(service.get("TimeoutStopSec") or _DEFAULT_WINDOW) or math.inf,
        setting="TimeoutStopSec={}",
        extendable=is_heard,
        sandbox=_sandbox(service),
        findings=tuple(findings),
    )


def _ignored(name: str, service: Service) -> Iterator[Finding]:
    for line in service.ignored:
        problem = f"systemd cannot read {line!r}, and ignores that line"
        if "#" in line:
            fix = "put the comment on a line of its own"
        elif "Sec=" in line:
            fix = "write a time span such as 30s, 5min or 2h"
        else:
            fix = "correct the value; systemd-analyze verify names such lines too"
        yield Finding("error", "ignored", name, problem, fix)


def _killing(name: str, service: Service) -> Iterator[Finding]:
    mode, fix = service.get("KillMode"), "set KillMode=mixed under [Service]"
    if mode == "none":
        problem = "KillMode=none sends the daemon no signal, so a stop leaves it running"
        yield Finding("error", "kill_mode", name, problem, fix)
    elif mode == "process":
        problem = "KillMode=process lets a job's stray children outlive the service"
        yield Finding("warning", "kill_mode", name, problem, fix)
    elif mode != "mixed":
        said = f"KillMode={mode}" if mode else "the default KillMode"
        problem = f"{said} sends SIGTERM to the jobs' processes too, as the drain begins"
        yield Finding("error", "kill_mode", name, problem, fix)
    for key in ("KillSignal", "RestartKillSignal"):
        yield from stop_signal_findings(service.get(key) or "SIGTERM", name, f"remove {key}=")
    if service.get("OOMPolicy") != "continue":
        problem = "one job that runs out of memory will stop the whole service"
        yield Finding("warning", "oom_policy", name, problem, "set OOMPolicy=continue")


def _stop_commands(name: str, service: Service) -> Iterator[Finding]:
    """Once they have returned, systemd sends its own signal to a daemon that is still there."""
    script, fix = "\n".join(map(" ".join, service.commands("ExecStop"))), "remove ExecStop="
    signals = [signal or "SIGTERM" for signal in _KILL.findall(script) if signal != "0"]
    unfit = [finding for signal in signals for finding in stop_signal_findings(signal, name, fix)]
    yield from unfit
    if len(signals) - len(unfit) > bool(_WAITS.search(script)):
        problem = "after ExecStop= has sent a signal, a second one cuts the running jobs off"
        yield Finding("error", "second_signal", name, problem, fix)


def _sandbox(service: Service) -> Sandbox:
    hidden: dict[str, str] = {}
    read_only: dict[str, str] = {}
    if is_dynamic := service.is_on("DynamicUser"):  # It implies a sandbox, whatever else is set.
        hidden |= dict.fromkeys(_TEMPORARY, "DynamicUser")
        read_only["/"] = "DynamicUser"
    if service.is_on("ProtectHome") or service.get("ProtectHome") == "tmpfs":
        hidden |= dict.fromkeys(_HOMES, "ProtectHome")
    elif service.get("ProtectHome") == "read-only":
        read_only |= dict.fromkeys(_HOMES, "ProtectHome")
    if service.is_on("PrivateTmp"):
        hidden |= dict.fromkeys(_TEMPORARY, "PrivateTmp")
    protected = _READ_ONLY_UNDER.get(service.get("ProtectSystem"), ())
    read_only |= dict.fromkeys(protected, "ProtectSystem")
    read_only |= dict.fromkeys(_paths(service, "ReadOnlyPaths"), "ReadOnlyPaths")

    bound = _paths(service, "BindPaths")
    shown = bound + _paths(service, "BindReadOnlyPaths")
    if service.is_on("ProtectHome"):  # Only under its tmpfs can anything be mounted.
        shown = [path for path in shown if not path.startswith(_HOMES)]
    made = [f"{top}/{each}" for key, top in _MADE_UNDER.items() for each in _paths(service, key)]
    writable = [*_paths(service, "ReadWritePaths"), *bound, *made, "/dev"]
    writable += _TEMPORARY if is_dynamic or service.is_on("PrivateTmp") else ()
    return Sandbox(hidden, tuple(shown), read_only, tuple(writable))


def _paths(service: Service, key: str) -> list[str]:
    """As patterns, in which a specifier such as %h stands for anything."""
    parts = (word.lstrip("-+").split(":") for word in service.words(key))
    paths = (each[1] if key.startswith("Bind") and each[1:] else each[0] for each in parts)
    return [os.path.normpath(re.sub("%.", "*", path)) for path in paths]
