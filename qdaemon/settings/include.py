"""Finds the files that `include` names."""

import fnmatch
import os
import re

from qdaemon.model import values
from qdaemon.model.errors import Misconfigured
from qdaemon.model.values import Invalid
from qdaemon.settings.locations import absolute

_WILDCARD = re.compile(r"[*?[]")


def files(patterns: object, settings_path: str) -> list[str]:
    """Each once, in the order of the patterns and then of their names. Raises Misconfigured."""
    try:
        found = [
            file
            for pattern in values.list_of(_pattern)(patterns)
            for file in _matches(absolute(pattern, settings_path))
        ]
    except Invalid as error:
        raise Misconfigured(f"{settings_path}: include: {error}") from None
    except OSError as error:
        problem = f"cannot read {error.filename}: {error.strerror}"
        raise Misconfigured(f"{settings_path}: include: {problem}") from None
    by_identity: dict[str, str] = {}
    for file in [settings_path, *found]:
        by_identity.setdefault(os.path.realpath(file), file)
    return list(by_identity.values())[1:]


def _pattern(value: object) -> str:
    pattern = values.string(value)
    if not pattern or "\\" in pattern or _WILDCARD.search(os.path.dirname(pattern)):
        wanted = 'a path such as "conf.d/*.toml", with wildcards only after the last /'
        raise values.expected(wanted, value)
    return pattern


def _matches(pattern: str) -> list[str]:
    """`glob` would take a directory that it may not read for an empty one, and lose its jobs."""
    directory, wanted = os.path.split(pattern)
    if not _WILDCARD.search(wanted):
        return [_regular(pattern)]
    try:
        names = fnmatch.filter(os.listdir(directory), wanted)
    except FileNotFoundError:
        return []
    visible = (name for name in names if not name.startswith("."))  # Editors leave such files.
    return [_regular(os.path.join(directory, name)) for name in sorted(visible)]


def _regular(path: str) -> str:
    os.stat(path)
    if os.path.isdir(path):
        raise Invalid(f"{path} is a directory; name its files, as in {path}/*.toml")
    if not os.path.isfile(path):  # Reading a pipe would hang.
        raise Invalid(f"{path} is not a regular file")
    return path
