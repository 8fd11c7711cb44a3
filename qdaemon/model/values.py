"""Parsers for the values people type in settings, options and requests.

Each takes anything, and returns the clean value or raises `Invalid` with what it expected.
"""

import re
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any, TypeVar

from qdaemon.model.text import printable, suggestion

T = TypeVar("T")
Parser = Callable[[Any], T]
Duration = float | str | timedelta

_LONGEST = 100 * 365 * 86400
_MOST_HEADER_BYTES = 8192
_SECONDS_IN = {
    spelling: seconds
    for seconds, spellings in {
        0.001: "ms msec millisecond milliseconds",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for spelling in spellings.split()
}
_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)"
_TERM = rf"({_NUMBER})\s*([a-z]+)\s*"


class Invalid(ValueError):
    """A value that someone typed is wrong. `key` says where, as a dotted path."""

    def __init__(self, problem: str, key: str = "") -> None:
        super().__init__(f"{key}: {problem}" if key else problem)
        self.problem = problem
        self.key = key

    def under(self, parent: str) -> "Invalid":
        return Invalid(self.problem, f"{parent}.{self.key}" if self.key else parent)


def expected(what: str, value: object) -> Invalid:
    return Invalid(f"expected {what}, got {printable(repr(value), 80)}")


def duration(value: object) -> float:
    """Seconds, from a number, a timedelta, or text such as "90", "1.5h" and "1h 30 min"."""
    seconds: float | None = None
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    elif isinstance(value, str) and len(value) < 100:
        seconds = _spelled_seconds(value.strip().lower())
    if seconds is None or not 0 <= seconds <= _LONGEST:
        raise expected('a duration such as 90, "90s" or "1h30m", up to 100 years', value)
    return float(seconds)


def _spelled_seconds(spelled: str) -> float | None:
    if re.fullmatch(_NUMBER, spelled):
        return float(spelled)
    terms = re.findall(_TERM, spelled)
    if re.fullmatch(f"(?:{_TERM})+", spelled) and all(unit in _SECONDS_IN for _, unit in terms):
        return sum(float(number) * _SECONDS_IN[unit] for number, unit in terms)
    return None


def positive_duration(value: object) -> float:
    if seconds := duration(value):
        return seconds
    raise expected("a duration above zero", value)


def size(value: object) -> int:
    """Bytes, from a number or text such as "300MB" and "1.5 GiB". Units are powers of 1,024."""
    count = value if type(value) is int else 0
    spelled = value.strip().lower() if isinstance(value, str) and len(value) < 100 else ""
    if found := re.fullmatch(rf"({_NUMBER})\s*(?:([kmgt])(?:i?b|i)?|b?)", spelled):
        count = int(float(found[1]) * 1024 ** " kmgt".index(found[2] or " "))
    if not 2**20 <= count <= 2**50:  # A small number has surely lost its unit.
        raise expected('a size such as "300MB" or "1.5GB", from 1 MB to 1,024 TB', value)
    return count


def moment(value: object) -> str:
    """RFC 3339. The offset is required: the caller's time zone need not be the daemon's."""
    try:
        when = datetime.fromisoformat(value.upper()) if isinstance(value, str) else value
    except ValueError:
        when = None
    if not isinstance(when, datetime) or when.utcoffset() is None or not 1970 < when.year < 3000:
        raise expected('a time with its offset, such as "2030-01-31T09:00:00+01:00"', value)
    return when.isoformat()


def seconds_between_starts(rate: object) -> float:
    """The spacing that a rate such as "10/s" or "100/15m" allows."""
    count, _, period = (rate if isinstance(rate, str) and len(rate) < 100 else "").partition("/")
    period = period.strip()
    try:
        spacing = positive_duration(f"1{period}" if period[:1].isalpha() else period) / int(count)
    except (ValueError, ArithmeticError):
        spacing = 0
    if spacing <= 0:
        raise expected('a rate such as "10/s" or "100/15m"', rate)
    return spacing


def rate(value: object) -> str:
    seconds_between_starts(value)
    return str(value)


def boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise expected("true or false", value)
    return value


def integer(lowest: int, highest: int) -> Parser[int]:
    def read(value: object) -> int:
        if type(value) is not int or not lowest <= value <= highest:
            unquoted = ", without quotes" if isinstance(value, str) and value.isdigit() else ""
            raise expected(f"a whole number from {lowest:,} to {highest:,}{unquoted}", value)
        return value

    return read


def string(value: object) -> str:
    """Text that can go into an argument list or an environment."""
    if not isinstance(value, str) or re.search("[\0\ud800-\udfff]", value):
        raise expected("a string of valid Unicode without NUL", value)
    return value


def label(value: object) -> str:
    if not 0 < len(text := string(value)) <= 255:
        raise expected("a string of 1 to 255 characters", value)
    return text


def name(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"\w[\w.:/-]{0,199}", value):
        raise expected("a name of up to 200 letters, digits and any of _ . : / -", value)
    return value


def argv(value: object) -> tuple[str, ...]:
    words = list_of(string)(value)
    if not words or not words[0]:
        raise expected('a program and its arguments, such as ["echo", "hello"]', value)
    return words


def one_of(*choices: str) -> Parser[str]:
    def read(value: object) -> str:
        if not isinstance(value, str) or value.lower() not in choices:
            raise expected(" or ".join(f'"{choice}"' for choice in choices), value)
        return value.lower()

    return read


def list_of(read_item: Parser[T], most: int = 100_000) -> Parser[tuple[T, ...]]:
    def read(value: object) -> tuple[T, ...]:
        if not isinstance(value, list | tuple):
            raise expected("a list", value)
        if len(value) > most:
            raise Invalid(f"expected at most {most:,} items, got {len(value):,}")
        return tuple(read_item(item) for item in value)

    return read


def array(value: object) -> list[Any]:
    if not isinstance(value, list):
        raise expected("a list", value)
    return value


def table(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise expected("a table of names and values", value)
    return value


def table_of(read_item: Parser[T], read_key: Parser[str] = name) -> Parser[dict[str, T]]:
    """For a table whose keys the user chooses."""

    def read(value: object) -> dict[str, T]:
        return fields(value, {read_key(key): read_item for key in table(value)})

    return read


def headers(value: object) -> dict[str, str]:
    clean = table_of(string, label)(dict(value) if isinstance(value, Mapping) else value)
    if (size := len("".join([*clean, *clean.values()]).encode())) > _MOST_HEADER_BYTES:
        raise Invalid(
            f"the names and values come to {size:,} bytes, and the limit is {_MOST_HEADER_BYTES:,}"
        )
    return clean


def fields(value: object, parsers: Mapping[str, Parser[Any]]) -> dict[str, Any]:
    """Read a table with fixed keys, each of them optional."""
    clean = {}
    for key, item in table(value).items():
        if key not in parsers:
            raise Invalid(f"unknown key{suggestion(key, parsers)}", printable(key, 80))
        try:
            clean[key] = parsers[key](item)
        except Invalid as error:
            raise error.under(key) from None
    return clean
