"""An async queue beside taskiq and SAQ: no-op coroutines, and thousands of sleeps at once."""

import time
from dataclasses import replace
from typing import NamedTuple

from tests.bench import processes
from tests.bench.markdown import number, table
from tests.bench.systems import QDAEMON, System
from tests.bench.trial import Trial

PEERS = ("taskiq", "SAQ")
VIRTUALENV = "-bench-async"  # They need a newer client for Redis than the other peers allow.
SLEEPS, AT_ONCE = 20_000, 5000
_SLEEPS_WITHIN = 120
_TARGETS = {"seconds": 6, "memory_mb": 200}


class Contender(NamedTuple):
    system: System
    at_once: int  # For no-op jobs, in all.
    processes: int = 1


def _peer(name, app, worker, backlog, at_once, processes, **env):
    system = System(name, app, "redis", worker, backlog, env=tuple(env.items()))
    return Contender(replace(system, virtualenv=VIRTUALENV), at_once, processes)


def _taskiq(broker, at_once, processes):
    worker = f"taskiq worker on_taskiq:broker --workers {processes} --no-parse --log-level ERROR"
    worker += " --max-async-tasks {at_once} --max-prefetch 100"
    name = f"taskiq, {broker}, {processes} x {at_once // processes}"
    return _peer(name, "on_taskiq", worker, 20_000, at_once, processes, BENCH_BROKER=broker)


def _saq(at_once, processes):
    worker = f"saq on_saq.settings --workers {processes} --quiet"
    name = f"SAQ, {processes} x {at_once // processes}"
    return _peer(name, "on_saq", worker, 8000, at_once, processes)


OURS = Contender(replace(QDAEMON, backlog=60_000), 1000)
CONTENDERS = [OURS, _taskiq("list", 200, 2), _taskiq("stream", 200, 2), _saq(200, 2)]


def no_ops(contender, scale=1.0):
    count = round(contender.system.backlog * scale)
    with _trial(contender, contender.at_once) as trial:
        with trial.only_accepting():
            trial.produce("submit", "amark", "first")
            trial.produce("fill", count, "anoop")
            trial.produce("submit", "amark", "last")
        trial.launch(contender.at_once)
        return {"drain": count / (trial.wait_for_mark("last") - trial.wait_for_mark("first"))}


def sleeps(contender, scale=1.0):
    """From the start of the first to the end of the last."""
    count, at_once = round(SLEEPS * scale), round(AT_ONCE * scale)
    with _trial(contender, at_once) as trial:
        with trial.only_accepting():
            trial.produce("fill", count, "asleep")
        (record := trial.home / "sleeps").touch()
        give_up_at, memory = trial.launch(at_once) + _SLEEPS_WITHIN, 0
        while record.read_bytes().count(b"\n") < count:
            assert time.monotonic() < give_up_at and trial.worker.poll() is None, trial.log
            memory = max(memory, processes.memory_mb(trial.worker.pid))
            time.sleep(0.25)
        times = [*map(float, record.read_bytes().split())]
        return {"seconds": max(times) - min(times), "memory_mb": memory}


def draw(results):
    names = [contender.system.name for contender in CONTENDERS]
    ours, *theirs = (results.median(name, "drain") for name in names)
    rows = [
        [name, *(results.with_spread(name, figure) for figure in ("drain", *_TARGETS))]
        for name in names
    ]
    are_met = [ours > max(theirs), *(results.median(names[0], f) < _TARGETS[f] for f in _TARGETS)]
    aims = [f"Over the best other's, and it is {number(ours / max(theirs))} times that"]
    aims += [f"Under {most}" for most in _TARGETS.values()]
    targets = [aim if met else f"{aim}: **missed**" for aim, met in zip(aims, are_met, strict=True)]
    headings = ["", "No-op coroutines a second", "The sleeps, s", "Memory in them, MB"]
    return table(headings, [*rows, ["qdaemon's target", *targets]])


def _trial(contender, at_once):
    system, each = contender.system, at_once // contender.processes
    worker, env = system.worker.format(at_once=each), (*system.env, ("BENCH_AT_ONCE", str(each)))
    return Trial(replace(system, worker=worker, env=env), settings='isolation = "async"\n')
