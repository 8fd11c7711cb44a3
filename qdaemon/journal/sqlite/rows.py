"""Puts many rows into few statements. That is three times as fast, and queues for the GIL less."""

import functools
from collections.abc import Sequence
from itertools import chain
from typing import Any

from qdaemon.journal.database import Row

_SIZES = (128, 64, 32, 16, 8, 4, 2, 1)  # Only a few, so that each statement is prepared once.
_WORTH_SHARING = 32  # Fewer rows agree by chance, and each way to agree is another statement.

_NULL, _SHARED, _OWN = "NULL", "?", "column"


def as_queries(rows: Sequence[Row]) -> list[tuple[str, Sequence[Any]]]:
    """Queries that between them give `rows`, in order, each with its parameters."""
    width = len(rows[0])
    if len(rows) == 1:
        return [(_values(1, width), rows[0])]

    # A value that all rows share is bound once. None is slow to bind even so.
    own, shared = [*chain.from_iterable(rows)], list[Any]()
    kinds = [_OWN] * width
    for at in reversed(range(width)):
        first = own[at]
        may_share = width > 1 and (first is None or len(rows) >= _WORTH_SHARING)
        if may_share and first == rows[-1][at] and own[at::width].count(first) == len(rows):
            del own[at::width]
            width -= 1
            kinds[at] = _NULL if first is None else _SHARED
            if first is not None:
                shared.insert(0, first)

    queries: list[tuple[str, Sequence[Any]]] = []
    done = 0
    for size in _SIZES:
        while len(rows) - done >= size:
            some = own[done * width : (done + size) * width]
            queries.append((_query(size, tuple(kinds)), shared + some))
            done += size
    return queries


@functools.lru_cache(maxsize=256)
def _query(count: int, kinds: tuple[str, ...]) -> str:
    numbers = iter(range(1, len(kinds) + 1))
    shown = (f"column{next(numbers)}" if kind == _OWN else kind for kind in kinds)
    return f"SELECT {', '.join(shown)} FROM ({_values(count, kinds.count(_OWN))})"


@functools.lru_cache(maxsize=256)
def _values(count: int, width: int) -> str:
    row = f"({', '.join('?' * width)})"
    return f"VALUES {', '.join([row] * count)}"
