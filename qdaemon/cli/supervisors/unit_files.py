"""Finds a unit's file and drop-ins, and reads what they set. It needs no running systemd."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from qdaemon.cli.supervisors.timespan import seconds_in

_UNIT_PATH = (
    "/etc/systemd/system.control:/run/systemd/system.control:/etc/systemd/system:"
    "/run/systemd/system:/usr/local/lib/systemd/system:/lib/systemd/system:/usr/lib/systemd/system"
)
_TRUE = "1|yes|y|true|t|on"
_BOOLEAN = f"(?i:{_TRUE}|0|no|n|false|f|off)"
_IS_VALID: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(
        ("TimeoutStopSec", "TimeoutSec", "WatchdogSec"), lambda span: seconds_in(span) is not None
    ),
    "Type": re.compile("simple|exec|forking|oneshot|dbus|notify|notify-reload|idle").fullmatch,
    "NotifyAccess": re.compile("none|main|exec|all").fullmatch,
    "KillMode": re.compile("control-group|mixed|process|none").fullmatch,
    "OOMPolicy": re.compile("continue|stop|kill").fullmatch,
    "ProtectHome": re.compile(f"{_BOOLEAN}|read-only|tmpfs").fullmatch,
    "ProtectSystem": re.compile(f"{_BOOLEAN}|full|strict").fullmatch,
}


class Service:
    """The [Service] settings in force. configparser would take indented keys for values."""

    def __init__(self, unit: str, texts: Iterable[str]) -> None:
        self.ignored: list[str] = []  # The lines whose values systemd does not take.
        self._values: dict[str, list[str]] = defaultdict(list)
        instance = unit.partition("@")[2].removesuffix(".service")
        for text in texts:
            for key, value in _assignments(text):
                if instance:
                    value = value.replace("%i", instance).replace("%I", instance)
                self.assign(key, value)

    def assign(self, key: str, value: str) -> None:
        values = self._values["TimeoutStopSec" if key == "TimeoutSec" else key]
        if not value:
            values.clear()
        elif key not in _IS_VALID or _IS_VALID[key](value):
            values.append(value)
        else:
            self.ignored.append(f"{key}={value}")

    def get(self, key: str) -> str:
        return "".join(self._values[key][-1:])

    def is_on(self, key: str) -> bool:
        return bool(re.fullmatch(_TRUE, self.get(key).lower()))

    def words(self, key: str) -> list[str]:
        """Of a setting whose lines add up."""
        return [word for line in self._values[key] for word in _split(line)]

    def commands(self, key: str) -> Iterator[list[str]]:
        for line in self._values[key]:
            argv = _split(bare := line.lstrip("@-:+!|"))
            names_itself = "@" in line.removesuffix(bare)
            yield argv[:1] + argv[2:] if names_itself else argv


def directories() -> list[Path]:
    """Highest priority first. As in systemd, a trailing colon keeps the usual ones."""
    path = os.environ.get("SYSTEMD_UNIT_PATH", _UNIT_PATH)
    path += _UNIT_PATH if path.endswith(":") else ""
    return [Path(directory) for directory in path.split(":") if directory]


def files_of(unit: str) -> list[Path]:
    """The installed unit's file and then its drop-ins, or nothing."""
    for name in (unit, _template_of(unit)):
        for directory in directories():
            if os.path.exists(file := directory / name):
                return [file, *drop_ins(unit, directories())]
    return []


def drop_ins(unit: str, among: Sequence[Path]) -> list[Path]:
    """They apply in the order of their names, and hide those of the same name further down."""
    folders = [each / f"{name}.d" for each in among for name in _names_of(unit)]
    files: dict[str, Path] = {}
    for folder in folders + [each / "service.d" for each in among]:
        for file in folder.glob("[!.]*.conf"):
            files.setdefault(file.name, file)
    return [files[name] for name in sorted(files)]


def _template_of(unit: str) -> str:
    return re.sub(r"@.*\.service$", "@.service", unit)


def _names_of(unit: str) -> list[str]:
    """The drop-ins of `shop-.service` also apply to `shop-jobs.service`."""
    stem, at, instance = unit.removesuffix(".service").partition("@")
    prefixes = [stem[: dash.end()] for dash in re.finditer("(?<=.)-(?=.)", stem)][::-1]
    families = [f"{prefix}.service" for prefix in prefixes]
    instances = [f"{prefix}@{each}.service" for prefix in prefixes for each in (instance, "") if at]
    return [unit, _template_of(unit), *families, *instances]


def _assignments(text: str) -> Iterator[tuple[str, str]]:
    section = ""
    uncommented = re.sub(r"(?m)^[ \t]*[#;].*\n?", "", text)
    for line in uncommented.replace("\\\n", " ").split("\n"):
        key, equals, value = (part.strip(" \t") for part in line.partition("="))
        if key.startswith("["):
            section = key
        elif section == "[Service]" and equals:
            yield key, value


def _split(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError:
        return line.split()
