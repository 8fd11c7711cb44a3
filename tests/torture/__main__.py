import argparse
import os
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from tests.torture import results
from tests.torture.part import Part
from tests.torture.rigs import FULL, RIGS
from tests.torture.sabotage import SABOTAGES

_LARGEST_PART = 100
_kind = attrgetter("kind")


def main():
    given = _read_options()
    out = given.out or Path(tempfile.mkdtemp(prefix="qd-torture-results-"))
    if given.add_up:
        found = [results.read(file.parent) for file in sorted(out.glob(f"*/{results.FILE}"))]
        return _report(found) if found else f"There are no results in {out}"
    print(f"seed {given.seed}; the results go to {out}", flush=True)

    def run(part):
        result = part.run(out.resolve())
        print(f"{part.name}: {_verdict(part, result)}", flush=True)
        return result

    parts = _sabotaged(given) if given.sabotage else _sound(given)
    if os.geteuid() and any(part.kind != "signals" for part in parts):
        return "Only --kind signals can run without root"
    began, found = time.monotonic(), []
    parts.sort(key=_kind)
    with ThreadPoolExecutor(given.jobs) as threads:
        # One kind at a time. Beside ten PostgreSQL parts, a daemon under strace barely moves.
        for _, alike in groupby(parts, _kind):
            found += threads.map(run, alike)
    print(f"the run took {(time.monotonic() - began) / 60:.1f} minutes")
    if given.sabotage:
        return 0 if all(map(_sign_of_sabotage, parts, found)) else 1
    return _report(found)


def _read_options():
    parser = argparse.ArgumentParser("python -m tests.torture")
    add = parser.add_argument
    add("--kind", choices=RIGS, help="by default, each in turn")
    add("--faults", type=int, help="how many of each kind; by default, one round of its deck")
    add("--only", type=str.split, default=(), metavar="'FAULT ...'", help="these, in this order")
    add("--full", action="store_true", help=f"{sum(FULL.values()):,} faults, of all the kinds")
    add("--seed", type=int, default=random.randrange(10**6))
    add("--slack", type=float, default=1.0, help="allow a busy machine so many times as long")
    add("--jobs", type=int, default=1, help="how many parts to run at once")
    add("--out", type=Path, help="where results go; a part that is there is not run again")
    add("--add-up", action="store_true", help="run nothing, and add up the parts in --out")
    add(
        "--sabotage",
        nargs="+",
        choices=[*SABOTAGES, "all"],
        metavar="NAME",
        help="break a copy of the daemon, and succeed only if that is noticed; or 'all'",
    )
    given = parser.parse_args()
    if given.add_up and not given.out:
        parser.error("--add-up needs --out")
    if not set(given.only) <= set(RIGS[given.kind].faults.DECK if given.kind else ()):
        parser.error("--only needs a --kind that has those faults")
    if given.slack < 1 or given.jobs < 1:
        parser.error("--slack and --jobs must be at least 1")
    return given


def _sound(given):
    parts = []
    for kind in [given.kind] if given.kind else FULL:
        usual = FULL[kind] if given.full else len(given.only or RIGS[kind].faults.DECK)
        count = usual if given.faults is None else given.faults
        for number, done in enumerate(range(0, count or 1, _LARGEST_PART)):
            size = min(count - done, _LARGEST_PART)
            parts.append(Part(kind, size, given.seed + number, given.slack, given.only))
    return parts


def _sabotaged(given):
    parts = []
    for name in SABOTAGES if "all" in given.sabotage else given.sabotage:
        kind, *faults = SABOTAGES[name].provoked_by.split()
        count = len(faults) if given.faults is None else given.faults
        parts.append(Part(kind, count, given.seed, given.slack, faults, name))
    return parts


def _sign_of_sabotage(part, result):
    return next(filter(SABOTAGES[part.sabotage].is_shown_by, result.violations), None)


def _verdict(part, result):
    if not part.sabotage:
        return f"{len(result.violations)} violations"
    if sign := _sign_of_sabotage(part, result):
        return f"noticed by {sign.partition(': ')[2]}"
    if result.violations:
        return f"NOT NOTICED, though {result.violations[0].partition(': ')[2]}"
    return "NOT NOTICED"


def _report(found):
    print(total := sum(found, results.Result()))
    return 1 if total.violations else 0


sys.exit(main())
