"""Asks the running systemd about a unit: only it knows its own defaults, and what it has loaded."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

_TIMEOUT = 10
_SETTING_OF = {
    "TimeoutStopUSec": "TimeoutStopSec",
    **{key: key for key in ("Type", "NotifyAccess", "KillMode", "OOMPolicy")},
}


class Loaded(NamedTuple):
    files: list[Path]  # Commands are read from these, since `show` drops their quotes.
    settings: dict[str, str]
    is_stale: bool  # Whether the files have changed since.


def show(unit: str) -> Loaded | None:
    """None if there is no systemd to ask, or it has no such unit."""
    if "SYSTEMD_UNIT_PATH" in os.environ:  # Those are not the running systemd's units.
        return None
    wanted = ",".join([*_SETTING_OF, "FragmentPath", "DropInPaths", "NeedDaemonReload"])
    try:
        said = subprocess.check_output(
            ["systemctl", "show", f"--property={wanted}", "--", unit],
            stderr=subprocess.DEVNULL,
            timeout=_TIMEOUT,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    shown = dict(line.partition("=")[::2] for line in os.fsdecode(said).splitlines())
    if not shown.get("FragmentPath"):
        return None
    files = [shown["FragmentPath"], *shlex.split(shown.get("DropInPaths", ""))]
    return Loaded(
        [Path(file) for file in files if os.path.exists(file)],
        {setting: shown[name] for name, setting in _SETTING_OF.items() if name in shown},
        is_stale=shown.get("NeedDaemonReload") == "yes",
    )
