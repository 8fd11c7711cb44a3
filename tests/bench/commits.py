"""Whether qdaemon has become slower than it was at an earlier commit."""

import compileall
import statistics
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from tests.bench import measures
from tests.bench.markdown import number, table
from tests.bench.systems import DATABASES, QDAEMON_ON
from tests.harness import ROOT

RELEASE = "d4acbe6"
_RATES = {
    "drain": "No-op jobs a second",
    "submit": "Single submissions a second",
    "crowd": "The same, over 64 connections",
    "batches": "The same, in batches of 1,000",
}
_COSTS = {
    "latency_ms": "Submit to start, ms",
    "launch_ms": "Launch to first job, ms",
    "memory_mb": "Idle memory, MB",
    "wake_ups": "Idle wake-ups a second",
    "stop_ms": "Idle stop, ms",
    "cli_ms": "`qdaemon submit`, ms",
}
_life = partial(measures.life, settles_in=measures.FULLY_SETTLES_IN)
_MEASURES = {
    "sqlite": (measures.drain, measures.submit, _life, measures.command_line),
    "postgres": (measures.drain, measures.submit),
}


@contextmanager
def checked_out(commit):
    """A directory that holds the package as it was then. For no commit, None."""
    if commit is None:
        yield None
        return
    with tempfile.TemporaryDirectory() as directory:
        archive = subprocess.check_output(["git", "archive", commit, "qdaemon"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", directory], input=archive, check=True)
        compileall.compile_dir(directory, quiet=1)  # As pip would have.
        yield directory


def compare(store, earlier_code, later_code, repeats):
    """Pairs of figures. The two take turns at going first, so both meet the same noise."""
    sides = [("earlier", earlier_code), ("later", later_code)]
    pairs = []
    for _ in range(repeats):
        pair = {"earlier": {}, "later": {}}
        for measure in _MEASURES[store]:
            for side, code in sides:
                pair[side] |= measure(replace(QDAEMON_ON[store], code=code))
        for side, figures in pair.items():
            print(store, side, {name: number(its) for name, its in figures.items()}, flush=True)
        pairs.append(pair)
        sides.reverse()
    return pairs


def draw(earlier, later, pairs_by_store):
    """`earlier` and `later` name the two sides."""
    rows = [
        [what, DATABASES[store], *_cells(pairs, figure)]
        for store, pairs in pairs_by_store.items()
        for figure, what in (_RATES | _COSTS).items()
        if figure in pairs[0]["later"]
    ]
    return table(["", "Database", earlier, later, "Ratio", "Pairs in which it is worse"], rows)


def _cells(pairs, figure):
    earlier, later = ([pair[side][figure] for pair in pairs] for side in ("earlier", "later"))
    ratios = [now / then for then, now in zip(earlier, later, strict=True)]
    worse = sum(ratio < 1 if figure in _RATES else ratio > 1 for ratio in ratios)
    return [
        number(statistics.median(earlier)),
        number(statistics.median(later)),
        f"{number(statistics.median(ratios))} ({number(min(ratios))} to {number(max(ratios))})",
        f"{worse} of {len(ratios)}",
    ]
