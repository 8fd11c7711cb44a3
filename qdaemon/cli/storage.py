"""Whether the state directory outlives its container, and belongs to one daemon."""

import os
from collections.abc import Iterator
from pathlib import PurePath

from qdaemon.cli.supervisors.model import Finding, Level, Storage, Volume
from qdaemon.settings import locations
from qdaemon.settings.schema import Settings

_SHARE = "set database, so that they share their jobs in PostgreSQL"


def findings(settings: Settings, where: str, storage: Storage) -> Iterator[Finding]:
    is_placed = _is_placed(settings)
    volume = _volume_of(settings.state_dir, storage) if is_placed else _likeliest(storage)
    replicas = storage.replicas
    if replicas > 1 and volume == "shared" and is_placed:
        problem = f"{replicas} replicas would share one state directory, which only one can hold"
        fix = "run one, or give each a volume of its own"
        yield Finding("error", "replicas", where, problem, fix)
    elif replicas > 1 and not settings.database:
        problem = (
            f"each of {replicas} replicas has a SQLite journal of its own, so each knows only its "
            "own jobs, and each fires every schedule"
        )
        level: Level = "warning" if volume == "own" else "error"
        yield Finding(level, "replicas", where, problem, f"run one, or {_SHARE}")
    if volume == "temporary" and not settings.database:
        place = settings.state_dir if is_placed else "the state directory"
        problem = f"{place} is on no lasting volume, so queued jobs go with the container"
        level = "warning" if storage.image_may_keep else "error"
        yield Finding(level, "no_volume", where, problem, "mount one there, or set database")


def _is_placed(settings: Settings) -> bool:
    """A default or a relative path is somewhere else in the container than it is here."""
    beside = os.path.dirname(os.path.abspath(settings.path or ""))
    is_relative = beside != "/" and PurePath(settings.state_dir).is_relative_to(beside)
    return settings.state_dir != locations.user_state_dir() and not is_relative


def _volume_of(path: str, storage: Storage) -> Volume:
    holding = [mount for mount in storage.mounts if PurePath(path).is_relative_to(mount)]
    return storage.mounts[max(holding, key=len)] if holding else "temporary"


def _likeliest(storage: Storage) -> Volume:
    lasting: tuple[Volume, ...] = ("own", "shared")
    return next((kind for kind in lasting if kind in storage.mounts.values()), "temporary")
