"""The settings file and those that it includes, as one TOML document that is yet to be checked."""

import tomllib
from typing import Any

from qdaemon.model.errors import Misconfigured
from qdaemon.model.text import printable
from qdaemon.settings import hints, include
from qdaemon.settings.schema import Files
from qdaemon.settings.socket import read_text

_ADDED_UP = ("modules", "python_path")
# Two of these with one name are two authors' different things, and not parts of one.
_DEFINED_WHOLE = ("commands", "schedules", "tokens")

Table = dict[str, Any]


def gather(text: str, path: str | None) -> tuple[Table, Files]:
    """`text` is that of the file at `path`. Raises Misconfigured."""
    document = _parse(text, path)
    if path is None or "include" not in document:
        return document, Files(path)
    included = include.files(document["include"], path)
    origins: dict[str, str] = {}
    files = Files(path, included, origins)
    for file in included:
        part = _parse(read_text(file), file)
        if "include" in part:
            raise Misconfigured(f"{file}: include: only {path} may include other files")
        try:
            origins.update(dict.fromkeys(_merge(document, part), file))
        except _Clash as clash:
            key = str(clash)
            problem = f"this is also set in {files.of(key)}; remove or rename one of the two"
            raise Misconfigured(f"{file}: {printable(key, 300)}: {problem}") from None
    return document, files


class _Clash(Exception):
    """Holds the dotted key."""


def _merge(whole: Table, part: Table, table: str = "") -> list[str]:
    """Return the dotted keys that it has added."""
    added = []
    for name, value in part.items():
        key = f"{table}.{name}" if table else name
        if name not in whole:
            whole[name] = value
            added.append(key)
        elif type(whole[name]) is type(value) is dict and table not in _DEFINED_WHOLE:
            added += _merge(whole[name], value, key)
        elif type(whole[name]) is type(value) is list and key in _ADDED_UP:
            new = [item for item in value if item not in whole[name]]
            whole[name] += new
            added += [f"{key}.{item}" for item in new]
        else:
            raise _Clash(key)
    return added


def _parse(text: str, path: str | None) -> Table:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = hints.for_syntax(text, error)
        raise Misconfigured(f"{path}: not valid TOML: {error}{hint}") from None
    except (ValueError, RecursionError) as error:  # For a value too long or too deep.
        raise Misconfigured(f"{path}: not valid TOML: {error}") from None
