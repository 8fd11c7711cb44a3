"""Whether the paths that the settings name can be used from inside a unit's sandbox."""

import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from qdaemon.cli.supervisors.model import Finding, Level, Sandbox
from qdaemon.settings import locations
from qdaemon.settings.schema import Settings


class _Use(NamedTuple):
    key: str
    path: str | None
    how: Literal["read", "write", "mention"] = "read"


def findings(settings: Settings, unit: str, sandbox: Sandbox, *, static: bool) -> Iterator[Finding]:
    if not settings.path:
        return
    # These depend on who checks, and where. The daemon's may differ.
    unsure = [locations.user_state_dir(), os.path.dirname(locations.user_socket())]
    unsure += [os.path.dirname(os.path.abspath(settings.path))] if static else []
    for key, path, how in dict.fromkeys(_uses(settings)):
        if not path or _nearest(path, unsure):
            continue
        if (top := _nearest(path, sandbox.hidden)) and not _nearest(path, sandbox.shown):
            setting = sandbox.hidden[top]
            if how == "mention" and setting != "ProtectHome":  # A scratch file, most likely.
                continue
            level: Level = "warning" if how == "mention" else "error"
            lifted = "read-only" if setting == "ProtectHome" and how != "write" else "no"
            fix = f"move it out of {top}, or set {setting}={lifted} in a drop-in"
            yield Finding(level, "sandbox", key, f"{unit}'s {setting}= hides {path}", fix)
        elif how == "write" and (top := _nearest(path, sandbox.read_only)):
            opened = _nearest(path, sandbox.writable)
            if not opened or (len(opened) < len(top) and "*" not in opened):
                problem = f"{unit}'s {sandbox.read_only[top]}= makes {path} read-only"
                fix = f"add ReadWritePaths={path} in a drop-in, or change {key}"
                yield Finding("error", "sandbox", key, problem, fix)


def _uses(settings: Settings) -> Iterator[_Use]:
    yield _Use("state_dir", settings.state_dir, "write")
    yield _Use("socket", os.path.dirname(settings.socket), "write")
    yield _Use("log.file", settings.log.file, "write")
    yield _Use("metrics.textfile", os.path.dirname(settings.metrics.textfile or ""), "write")
    yield _Use("http.tls_certificate", settings.http.tls_certificate)
    yield _Use("http.tls_key", settings.http.tls_key)
    for key in ("smtp_password_file", "webhook_file", "ca_file"):
        yield _Use(f"notify.{key}", getattr(settings.notify, key))
    yield from (_Use("python_path", path) for path in settings.python_path)
    yield from (_Use(f"queues.{name}.python", q.python) for name, q in settings.queues.items())
    for name, command in settings.commands.items():
        key, (program, *arguments) = f"commands.{name}", command.argv
        yield from (_Use(key, program), _Use(key, command.cwd))
        for path in re.findall(r"""(?<![^\s=<>'"])/[^\s;|&'"]+""", " ".join(arguments)):
            yield _Use(key, path, "mention")


def _nearest(path: str, directories: Iterable[str]) -> str | None:
    """The innermost of these that holds the path."""
    holding = [each for each in directories if fnmatchcase(f"{path}/", f"{each.rstrip('/')}/*")]
    return max(holding, key=len, default=None)
