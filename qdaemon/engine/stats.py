"""Counts and times of runs. The dispatcher adds to them; anyone may read them."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable

from qdaemon.model.job import Outcome
from qdaemon.model.schedule import is_stored

BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 2.5, 5.0, 10.0, 25.0, 60.0, 300.0, 900.0, 3600.0)
OUTCOMES = ("succeeded", "failed", "cancelled", "retried", "interrupted", "crashed", "parked")

Source = tuple[str, str]  # A task, and the declared schedule that submitted it or "".
Measures = tuple[list[str], list[float], list[float]]  # Some runs' outcomes, durations and waits.


class Histogram:
    """Filled a batch at a time: for a short job, two `observe` calls would be much of its cost."""

    def __init__(self) -> None:
        self.counts = [0] * (len(BUCKETS) + 1)
        self.sum = 0.0

    def add(self, seconds: list[float]) -> None:
        counts, seconds, start = self.counts, sorted(seconds), 0
        while start < len(seconds):  # Once for each bucket that gains any.
            bucket = bisect_left(BUCKETS, seconds[start])
            end = bisect_right(seconds, BUCKETS[bucket]) if bucket < len(BUCKETS) else len(seconds)
            counts[bucket] += end - start
            start = end
        self.sum += sum(seconds)

    def absorb(self, other: "Histogram") -> None:
        self.counts = [ours + its for ours, its in zip(self.counts, other.counts, strict=True)]
        self.sum += other.sum


class Tally:
    def __init__(self, parts: Iterable["Tally"] = ()) -> None:
        """It starts as the sum of `parts`."""
        self.outcomes: Counter[str] = Counter(dict.fromkeys(OUTCOMES, 0))
        self.durations = Histogram()
        self.waits = Histogram()
        for part in parts:
            self.outcomes.update(part.outcomes)
            self.durations.absorb(part.durations)
            self.waits.absorb(part.waits)

    def add(self, outcomes: list[str], durations: list[float], waits: list[float]) -> None:
        self.outcomes.update(outcomes)
        self.durations.add(durations)
        self.waits.add(waits)


class QueueStats:
    """Each run is counted once, under its source. Other totals are added up when they are read."""

    def __init__(self) -> None:
        self.by_source: dict[Source, Tally] = defaultdict(Tally)

    def add(self, runs: list[Outcome]) -> None:
        for source, measures in measure(runs):
            self.by_source[source].add(*measures)

    def count(self, outcome: str) -> int:
        return sum(tally.outcomes[outcome] for tally in self.by_source.values())


def measure(runs: list[Outcome]) -> list[tuple[Source, Measures]]:
    groups: dict[tuple[str, str | None], list[Outcome]]
    task, schedule = runs[0].claim.task, runs[0].claim.schedule
    if [run for run in runs if run.claim.task != task or run.claim.schedule != schedule]:
        groups = defaultdict(list)
        for run in runs:
            groups[run.claim.task, run.claim.schedule].append(run)
    else:  # As in most batches of short jobs.
        groups = {(task, schedule): runs}
    return [
        ((task, "" if not schedule or is_stored(schedule) else schedule), _measures(its))
        for (task, schedule), its in groups.items()
    ]


def _measures(runs: list[Outcome]) -> Measures:
    return (
        [run.state if run.state != "queued" else _why(run) for run in runs],
        [run.duration for run in runs],
        [wait if (wait := run.started_at - run.claim.due_at) > 0 else 0.0 for run in runs],
    )


def _why(requeued: Outcome) -> str:
    if requeued.retry_in is not None:
        return "retried"
    return requeued.ending.kind if requeued.ending.kind in OUTCOMES else "interrupted"
