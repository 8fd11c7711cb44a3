"""Reads the services of Compose files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from qdaemon.cli.supervisors.container import Candidate, Launch, daemons_among, optional, words
from qdaemon.cli.supervisors.dockerfile import DOCKER_WINDOW
from qdaemon.cli.supervisors.model import Storage, Supervisor, Volume
from qdaemon.model import values
from qdaemon.model.values import Invalid

_RESOLVE = "check the output of `docker compose config` instead"
_LEVELS_MERGED = 4  # Down to services.NAME.deploy.replicas.
_SECONDS_IN = {
    "ns": 1e-9,
    "us": 1e-6,
    "\u00b5s": 1e-6,
    "ms": 1e-3,
    "s": 1,
    "m": 60,
    "h": 3600,
    "d": 86400,
    "w": 604800,
}
_TERM = rf"(\d+(?:\.\d*)?|\.\d+)({'|'.join(_SECONDS_IN)})"


@dataclass(frozen=True)
class _Override:
    """A value that replaces that of an earlier file, where it would be merged. None removes it."""

    value: Any


class Loader(yaml.SafeLoader):
    """Also reads Compose's two tags."""

    def reset(self, node: yaml.Node) -> _Override:
        return _Override(None)

    def override(self, node: yaml.Node) -> _Override:
        if isinstance(node, yaml.MappingNode):
            return _Override(self.construct_mapping(node, deep=True))
        if isinstance(node, yaml.SequenceNode):
            return _Override(self.construct_sequence(node, deep=True))
        return _Override(node.value)


Loader.add_constructor("!reset", Loader.reset)
Loader.add_constructor("!override", Loader.override)


def recognises(document: object) -> bool:
    return isinstance(document, dict) and "services" in document


def read(
    source: str, documents: Sequence[dict[str, Any]], image: Launch, name: str | None
) -> list[Supervisor]:
    """Later documents override earlier ones, as with `docker compose -f a -f b`."""
    merged: dict[str, Any] = {}
    for document in documents:
        merged = _merged(merged, document, _LEVELS_MERGED)
    declared = optional(merged, "services", values.table) or {}
    services = {str(key): optional(declared, key, values.table) or {} for key in declared}
    if not services:
        raise Invalid("expected at least one service", "services")
    supervisors = []
    for service in daemons_among([Candidate(*each, {}) for each in services.items()], name):
        try:
            supervisors.append(_supervisor(f"{source} ({service.name})", service.spec, image))
        except Invalid as error:
            raise error.under(f"services.{service.name}") from None
    return supervisors


def _merged(earlier: dict[str, Any], later: dict[str, Any], levels: int) -> dict[str, Any]:
    merged = dict(earlier)
    for key, value in later.items():
        if isinstance(value, _Override):
            merged.pop(key, None)
            if (value := value.value) is None:
                continue
        before = merged.get(key)
        if isinstance(value, dict) and levels > 1:
            value = _merged(before if isinstance(before, dict) else {}, value, levels - 1)
        elif key == "volumes" and isinstance(before, list) and isinstance(value, list):
            value = before + value
        merged[key] = before if value is None else value
    return merged


def _supervisor(name: str, service: dict[str, Any], image: Launch) -> Supervisor:
    if "extends" in service:
        raise Invalid(f"not followed; {_RESOLVE}", "extends")
    launch = image.overridden(
        optional(service, "entrypoint", words),
        optional(service, "command", words),
        optional(service, "stop_signal", _literal),
    )
    window = optional(service, "stop_grace_period", _duration)
    has_init = str(optional(service, "init", _literal)).lower() in ("true", "yes", "y", "on")
    return Supervisor(
        name=name,
        window=DOCKER_WINDOW if window is None else window,
        setting="stop_grace_period: {}s",
        daemon_is_pid_1=not (has_init or launch.start.parent or service.get("pid")),
        wrapper=launch.start.unknown,
        storage=_storage(service),
        findings=tuple(launch.findings(name)),
    )


def _literal(value: object) -> object:
    if "$" in str(value):
        raise Invalid(f"holds a variable; {_RESOLVE}")
    return value


def _duration(value: object) -> float:
    """Compose has more units than our own durations, and takes no spaces or capitals."""
    spelled = str(_literal(value))
    if value != "0" and not (len(spelled) < 100 and re.fullmatch(f"(?:{_TERM})+", spelled)):
        raise values.expected('a duration with its unit, such as "30s" or "1m30s"', value)
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in re.findall(_TERM, spelled))


def _storage(service: dict[str, Any]) -> Storage:
    mounts = dict(optional(service, "volumes", values.list_of(_mount)) or ())
    if service.get("volumes_from"):
        mounts.setdefault("/", "shared")
    deploy = optional(service, "deploy", values.table) or {}
    replicas = str(deploy.get("replicas", service.get("scale")))
    is_number = replicas.isdecimal() and len(replicas) < 10
    return Storage(int(replicas) if is_number else 1, mounts, image_may_keep=True)


def _mount(volume: object) -> tuple[str, Volume]:
    if isinstance(volume, dict):
        if volume.get("type") == "tmpfs":
            return str(volume.get("target")), "temporary"
        return str(volume.get("target")), "shared" if volume.get("source") else "own"
    parts = re.sub(r"\$\{[^}]*\}", "variable", values.string(volume)).split(":")
    return (parts[1], "shared") if parts[1:] else (parts[0], "own")
