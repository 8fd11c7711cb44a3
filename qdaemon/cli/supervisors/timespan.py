"""Time spans as systemd reads them, which is not quite as our own durations are read."""

import math
import re

_YEAR = 365.25 * 86400
_SECONDS_IN = {
    spelling: seconds
    for seconds, spellings in {
        1e-6: "usec us \u00b5s \u03bcs",
        1e-3: "msec ms",
        1: "seconds second sec s",
        60: "minutes minute min m",
        3600: "hours hour hr h",
        86400: "days day d",
        604800: "weeks week w",
        _YEAR / 12: "months month M",
        _YEAR: "years year y",
    }.items()
    for spelling in spellings.split()
}
_UNITS = "|".join(sorted(_SECONDS_IN, key=len, reverse=True))
_TERM = re.compile(rf"(\+?\d+(?:\.\d+)?|\.\d+)(?:\s*({_UNITS})|(?=\s)|\Z)\s*", re.ASCII)
_MOST_SECONDS = 2**64 / 1e6


def seconds_in(span: str) -> float | None:
    """None if systemd would not take it."""
    span = span.strip(" \t")
    if span == "infinity":
        return math.inf
    seconds, position = 0.0, 0
    while term := _TERM.match(span, position):
        seconds += float(term[1]) * _SECONDS_IN[term[2] or "s"]
        position = term.end()
    return seconds if 0 < position == len(span) and seconds < _MOST_SECONDS else None
