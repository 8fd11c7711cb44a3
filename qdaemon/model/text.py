"""Text for people: other people's words made safe to print, durations, suggestions."""

from collections.abc import Iterable


def printable(text: object, limit: int | None = None) -> str:
    """One line, in which escape sequences, line breaks and the like are spelled out."""
    line = str(text)
    if limit is not None and len(line) > limit:
        line = line[: limit - 3] + "..."
    if line.isprintable():
        return line
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)


def span(seconds: float) -> str:
    """A duration in at most two units, as the settings file would accept it."""
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms" if seconds > 0 else "0s"
    if seconds < 60:
        return f"{seconds:.3g}s"
    units = [("d", 86400), ("h", 3600), ("m", 60), ("s", 1)]
    whole = round(seconds)
    (unit, size), (next_unit, next_size) = [each for each in units if each[1] <= whole][:2]
    rest = whole % size // next_size
    return f"{whole // size}{unit}" + (f"{rest}{next_unit}" if rest else "")


def amount(size: int) -> str:
    """Bytes of memory, in the units that `values.size` reads."""
    return f"{size / 2**20:,.1f}".removesuffix(".0") + " MB"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a sentence about a mistyped name: the nearest one, or else the choices."""
    import difflib

    choices = sorted(known)
    word = word[:200].lower()
    nearest = [name for name in choices if name.lower().endswith(f".{word}")]
    nearest = nearest or difflib.get_close_matches(word, choices, n=1)
    if nearest:
        return f"; did you mean {nearest[0]!r}?"
    return f"; expected one of {', '.join(choices)}" if 0 < len(choices) <= 20 else ""
