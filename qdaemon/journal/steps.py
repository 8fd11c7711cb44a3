"""The bounds on a transaction, which keep one job, graph or batch from stalling the rest.

Work whose size a user chooses goes in *steps*. A step handles at most `ROWS` rows, and a large
value counts as many rows. Each stage of a turn takes one step, and then more while its
*allowance* lasts. What is left is recorded in the journal, so a crash loses nothing.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, TypeVar

T = TypeVar("T")
# After a step. With "locked" it did nothing, since another host had the rows that came next.
Left = Literal["nothing", "more", "locked"]

ROWS = 1000
BYTES_PER_ROW = 2048  # So a step moves about 2 MiB.
SECONDS = 0.02
ERROR_ROWS = 8  # What an error counts as, unseen: it may hold a long traceback.
WHILE_ANOTHER_HOST_IS_AT_IT = 0.02  # Seconds until a step that met locked rows is tried again.

_ROWS_PER_STATEMENT = 10  # What a statement costs by itself.
_STEPS_PER_ALLOWANCE = 3


def weight(size: int) -> int:
    """What a row with `size` bytes in it counts as."""
    return 1 + size // BYTES_PER_ROW


def first(items: Iterable[T], weigh: Callable[[T], int], rows: int) -> list[T]:
    """As many of the first items as weigh no more than `rows` together, and at least one."""
    taken: list[T] = []
    for item in items:
        rows -= weigh(item)
        if rows < 0 and taken:
            break
        taken.append(item)
    return taken


class Meter:
    """How much one connection has done, and how large its next step may be."""

    def __init__(self) -> None:
        self.rows = ROWS  # Fewer while a faulty job is being singled out.
        self.spent = 0
        self.jobs: Sequence[int] = ()  # What the current step is about, should it fail:
        self.batch: int | None = None  # some jobs, or a batch.

    def about(self, jobs: Sequence[int] = (), batch: int | None = None) -> None:
        self.jobs, self.batch = jobs, batch

    def count_statement(self, rows: int) -> None:
        self.spent += _ROWS_PER_STATEMENT + rows

    def count_bytes(self, size: int) -> None:
        self.spent += size // BYTES_PER_ROW

    def slow_down(self) -> None:
        self.rows = max(1, min(self.rows, len(self.jobs) or self.rows) // 2)

    def speed_up(self) -> None:
        self.rows = min(ROWS, self.rows * 2)


class Allowance:
    """True until a stage has had its share of the turn, in rows, bytes or time."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._most = meter.spent + _STEPS_PER_ALLOWANCE * ROWS
        self._until = time.monotonic() + SECONDS

    def __bool__(self) -> bool:
        return self._meter.spent < self._most and time.monotonic() < self._until
