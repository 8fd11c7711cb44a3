"""What every system's jobs do. Each `on_*.py` hands them to one system, and has a `submit`."""

import os
import sys
import time

STORE = os.environ["BENCH_STORE"]
TUNED = bool(os.environ.get("BENCH_TUNED"))
CAREFUL = TUNED and "BENCH_CRASHES" in os.environ  # Tuned to keep its jobs, and not for speed.


def noop():
    pass


def mark(label):
    with open("ledger", "a") as ledger:
        ledger.write(f"{label} {time.monotonic()}\n")


def hold(label, seconds):
    mark(f"start-{label}")
    time.sleep(seconds)
    mark(f"end-{label}")


def time_workflows(**workflows):
    """Run those that the command line names, as NAME=COUNT. Each returns the numbers up to that."""
    for name, count in (argument.split("=") for argument in sys.argv[1:]):
        workflows[name](3)  # To warm up.
        mark(f"start-{name}")
        result = workflows[name](int(count))
        mark(f"end-{name}")
        assert result == list(range(int(count))), f"{name} gave {result!s:.200}"


JOBS = {"noop": noop, "mark": mark, "hold": hold}
