"""Whether this user can use the paths that the settings name. Looks, and touches nothing."""

import os
import shutil
import stat
from collections.abc import Iterator
from urllib.parse import urlsplit

from qdaemon.cli.supervisors.model import Finding, Level
from qdaemon.settings.schema import Settings

_ENTER_AND_WRITE = os.W_OK | os.X_OK


def findings(settings: Settings, *, supervised: bool) -> Iterator[Finding]:
    # A supervisor may make these two when it starts the daemon, as RuntimeDirectory= does.
    if_missing: Level = "warning" if supervised else "error"
    yield from _directory("state_dir", settings.state_dir, if_missing)
    yield from _directory("socket", os.path.dirname(settings.socket), if_missing)
    if textfile := settings.metrics.textfile:
        yield from _directory("metrics.textfile", os.path.dirname(textfile), "error")
    if log := settings.log.file:
        yield from _log_file(log, if_missing)
    yield from _programs(settings)
    if _holds_password(settings):
        yield from _password(settings, "database", "move it to the daemon user's ~/.pgpass")
    if "@" in urlsplit(settings.notify.webhook or "").netloc:  # A name alone is a token.
        fix = "move the URL to a file that others cannot read, and name that as webhook_file"
        yield from _password(settings, "notify.webhook", fix)


def _password(settings: Settings, key: str, fix: str) -> Iterator[Finding]:
    file = settings.files.of(key)
    if file and os.stat(file).st_mode & stat.S_IROTH:
        problem = f"every user can read the password in {file}"
        yield Finding("warning", "password", key, problem, fix)


def _directory(key: str, path: str, if_missing: Level) -> Iterator[Finding]:
    existing = path
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    fix = f"give {path} to the daemon's user, or change {key}"
    if not os.path.isdir(existing):
        yield Finding("error", "permission", key, f"{existing} is not a directory", f"change {key}")
    elif os.access(existing, _ENTER_AND_WRITE):
        return
    elif existing == path:
        yield Finding("error", "permission", key, f"this user cannot write in {path}", fix)
    else:
        problem = f"{path} does not exist, and this user cannot create it"
        fix = f"create it for the daemon's user, or change {key}"
        yield Finding(if_missing, "permission", key, problem, fix)


def _log_file(path: str, if_missing: Level) -> Iterator[Finding]:
    if not os.path.exists(path):
        yield from _directory("log.file", os.path.dirname(path), if_missing)
    elif os.path.isdir(path) or not os.access(path, os.W_OK):
        fix = "give it to the daemon's user, or change log.file"
        yield Finding("error", "permission", "log.file", f"this user cannot write to {path}", fix)


def _programs(settings: Settings) -> Iterator[Finding]:
    """Only warnings: the daemon starts without these, and its PATH may not be ours."""
    for path in settings.python_path:
        if not os.access(path, os.R_OK):
            problem = f"{path} is missing, or this user cannot read it"
            yield Finding("warning", "missing", "python_path", problem, "correct the path")
    for name, command in settings.commands.items():
        where, program = f"commands.{name}", command.argv[0]
        if command.cwd and not os.path.isdir(command.cwd):
            problem = f"{command.cwd} is not a directory"
            yield Finding("warning", "missing", where, problem, "create it, or change cwd")
        located = os.path.join(command.cwd or "", program) if "/" in program else program
        if not shutil.which(located, path=command.env.get("PATH")):
            problem = f"found no program {program!r} that this user can run"
            fix = "install it, or give its full path; each argument is an item of argv"
            yield Finding("warning", "missing", where, problem, fix)


def _holds_password(settings: Settings) -> bool:
    credentials = (settings.database or "").partition("//")[2].rpartition("@")[0]
    return ":" in credentials or "password=" in (settings.database or "")
