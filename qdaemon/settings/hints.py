"""The likely cause of a mistake in the settings file, where the plain error would not show it."""

import re
import tomllib
from dataclasses import fields

from qdaemon.model.text import printable
from qdaemon.model.values import Invalid
from qdaemon.settings import schema

_TOP = "at the top of the file, above the first [table]"
_HOMES = {
    field.name: home
    for home, section in {
        "under [queues.default], or another queue": schema.Queue,
        "under [shutdown]": schema.Shutdown,
        "under [http]": schema.Http,
        "under [tokens.NAME]": schema.Token,
        "under [metrics]": schema.Metrics,
        "under [log]": schema.Log,
        "under [retention]": schema.Retention,
        "under [limits]": schema.Limits,
    }.items()
    for field in fields(section)
} | dict.fromkeys(
    ["include", "state_dir", "socket", "database", "modules", "python_path", "on_failure"], _TOP
)
_HOMES["listen"] = "under [metrics], or under [http]"


def for_misplaced_key(error: Invalid) -> str | None:
    """In TOML, a line added at the end of the file lands in the last table."""
    home = _HOMES.get(error.key.rpartition(".")[2])
    if home and error.problem.startswith("unknown key"):
        return f"unknown key here; it belongs {home}"
    return None


def for_syntax(text: str, error: tomllib.TOMLDecodeError) -> str:
    """The parser gives only a position. The line is not echoed, as it may hold a password."""
    found = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(found[1]) - 1] if found else text.rstrip().rpartition("\n")[2]
    if str(error).startswith("Cannot"):
        return "; this key or table is already set further up"
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return '; use straight quotes ("), not curly ones'
    if odd := [char for char in line if not char.isprintable() and char != "\t"]:
        return f"; the line holds the invisible character {printable(odd[0])}"
    if line.startswith("```"):
        return "; remove the ``` lines around the settings"
    if line.lstrip().startswith((";", "//")):
        return "; a comment starts with #"
    if "\\" in line:
        return "; put a value that has backslashes in single quotes"
    if re.search(r"(?i)=\s*(true|false|yes|no|on|off)\s*(#|$)", line):
        return "; write true or false, in lower case"
    if bare := re.match(r"\s*(\w+)\s*=\s*[\w/~.]", line):
        return f'; the value of {bare[1]} may need quotes, as in {bare[1]} = "..."'
    if re.match(r"\s*\w+\s*(:|\s[^=\s])", line):
        return "; write key = value"
    return ""
