"""Finds the socket in a settings file, whatever else is wrong with that file."""

import os
import re
import tomllib
from typing import Any

from qdaemon.model.errors import Misconfigured
from qdaemon.settings import locations


def read_text(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except OSError as error:
        raise Misconfigured(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Misconfigured(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None


def implied_socket(state_dir: str | None) -> str:
    """A daemon with a state directory of its own gets a socket of its own."""
    return os.path.join(state_dir, locations.SOCKET_NAME) if state_dir else locations.user_socket()


def socket_in(path: str) -> str:
    """Falling back to a default could stop somebody else's daemon, so any doubt is an error."""
    found = top_level(path)
    if "socket" not in found and "include" in found:
        from qdaemon.settings import include

        for file in include.files(found["include"], path):
            found = top_level(file) | found
    if "socket" in found:
        return locations.absolute(found["socket"], path)
    return implied_socket(found.get("state_dir") and locations.absolute(found["state_dir"], path))


def top_level(path: str) -> dict[str, Any]:
    """The keys above the first table. Nothing below is parsed, so its size costs nothing."""
    text = read_text(path)
    lines = text.split("\n")
    found: dict[str, Any] = {}
    at, is_broken = 0, False
    while at < len(lines) and not lines[at].lstrip().startswith("["):
        statement, at = _statement(lines, at)
        is_broken |= statement is None
        found |= statement or {}
    for key in ("socket", "state_dir", "include"):
        if key not in found:
            if is_broken and re.search(rf"""(?m)^\W*{key}\b""", re.sub("#.*", "", text)):
                raise Misconfigured(f"{path}: {key}: not valid TOML; fix it, or use --socket")
        elif key != "include" and not (found[key] and isinstance(found[key], str)):
            raise Misconfigured(f"{path}: {key}: expected a path; fix it, or use --socket")
        elif key == "socket":
            break
    return found


def _statement(lines: list[str], first: int) -> tuple[dict[str, Any] | None, int]:
    """The one that begins on this line, or None if it is broken; and the line to go on from."""
    if lines[first].lstrip()[:1] in ("", "#"):
        return {}, first + 1
    for last in range(first, len(lines)):
        if last == first or re.search("]|}|\"{3}|'{3}", lines[last]):
            try:
                return tomllib.loads("\n".join(lines[first : last + 1])), last + 1
            except (ValueError, RecursionError) as error:
                if "at end of document" not in str(error):
                    break
    return None, first + 1
