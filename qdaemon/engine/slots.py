"""One queue's capacity: how many jobs it may hold, and the claims that wait for a worker."""

import time
from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue

from qdaemon.journal import SharedState, Vacancy
from qdaemon.model.job import Claim

_WORK_AHEAD = 0.005  # Seconds of work to claim ahead for each worker, if its jobs are shorter.
_MOST_AHEAD = 1000
_STALE_AFTER = 0.05  # A claim that waits this long was a bad guess, and goes back.


class Crew:
    """Workers of one kind, and the claims that wait for them."""

    def __init__(self) -> None:
        self.workers = 0
        self._waiting: SimpleQueue[Claim | None] = SimpleQueue()  # None sends one worker home.
        self.put = self._waiting.put

    def claims(self) -> Iterator[Claim]:
        """For a worker: each claim as it comes, until the worker is sent home."""
        return iter(self._waiting.get, None)

    def send_one_worker_home(self) -> None:
        self.workers -= 1
        self._waiting.put(None)

    def has_waiting(self) -> bool:
        return not self._waiting.empty()

    def withdraw(self) -> list[Claim]:
        """Take back the claims that no worker has picked up."""
        taken = []
        with suppress(Empty):
            while True:
                taken.append(self._waiting.get_nowait())
        for _ in range(taken.count(None)):
            self._waiting.put(None)
        return [claim for claim in taken if claim]


class Slots:
    """The main thread resizes them, and workers take a crew's claims. The rest is the dispatcher's.

    A reload may move a queue from one crew to the other. The new one then starts at once, however
    long the old one's jobs take.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.size = 0
        self.single, self.multiple = Crew(), Crew()  # By how many jobs each of their workers runs.
        self.crew = self.single
        self.held = 0  # Claims that are waiting, running, or ended and not yet collected.
        self._mean_duration = _WORK_AHEAD * 4
        self._filled_at = 0.0
        self._withdrawn = False  # Then all that waits is the word for a busy worker to go home.

    def room(self, reserved: int) -> tuple[int, int]:
        """How many jobs to claim for free slots, and how many more ahead of them.

        `reserved` slots stand for jobs that processes from before an upgrade are running.
        """
        free = self.size - reserved - self.held
        # A worker with many slots is never kept busy by a job, so it would start those at once.
        if reserved or not self.size or self.crew is self.multiple:
            return max(free, 0), 0
        ahead = min(_MOST_AHEAD, self.size * int(_WORK_AHEAD / max(self._mean_duration, 1e-6)))
        return max(free, 0), max(ahead + min(free, 0), 0)

    def hand_out(self, claims: list[Claim]) -> None:
        if not self.crew.has_waiting():
            self._filled_at = time.monotonic()
        self.held += len(claims)
        self._withdrawn = False
        put = self.crew.put
        for claim in claims:
            put(claim)

    def learn(self, total_duration: float, jobs: int) -> None:
        weight = jobs / (jobs + 4)
        self._mean_duration += (min(total_duration / jobs, 1) - self._mean_duration) * weight

    @property
    def claimed_ahead(self) -> bool:
        return self.held > self.size and not self._withdrawn and self.crew.has_waiting()

    def withdraw_if_stale(self) -> list[Claim]:
        """Those that were a bad guess, or that a reload has left with the crew that it replaced."""
        other = self.multiple if self.crew is self.single else self.single
        if self.claimed_ahead and time.monotonic() - self._filled_at >= _STALE_AFTER:
            self._mean_duration = _WORK_AHEAD * 4
            return self.withdraw()
        return other.withdraw() if other.has_waiting() else []

    def withdraw(self) -> list[Claim]:
        self._withdrawn = True
        return self.single.withdraw() + self.multiple.withdraw()


class Vacancies:
    """The queues that have room, worked out again only where something has changed."""

    def __init__(self) -> None:
        self._queues: dict[str, Slots] = {}
        self._shared = SharedState()
        self._found: dict[str, Vacancy] = {}

    def among(self, queues: dict[str, Slots], shared: SharedState) -> list[Vacancy]:
        """Both arguments are replaced when they change, so their identity says whether they did."""
        if queues is not self._queues or shared is not self._shared:
            self._queues, self._shared = queues, shared
            for slots in queues.values():
                self.update(slots)
        return list(self._found.values())

    def update(self, slots: Slots) -> None:
        free, ahead = slots.room(self._shared.reserved[slots.name])
        if free or ahead:
            self._found[slots.name] = Vacancy(slots.name, free, ahead)
        else:
            self._found.pop(slots.name, None)
