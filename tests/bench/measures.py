"""Each measure makes one trial of one system, and returns figures by name."""

import statistics
import subprocess
import time

from tests.bench import crowd, processes
from tests.bench.trial import Trial, virtualenv

_WARM_FOR = 1.0
_SUBMIT_FOR = 2.0
_SETTLES_IN = 2.0
FULLY_SETTLES_IN = 11.0  # By then qdaemon has noted its last job for the web page's chart.
_WATCH_FOR = 5.0
_STOP_WITHIN = 10.0
_COMMANDS = 2000
_COMPUTATIONS = 200
_SLOWER_KINDS = {"keyed": 4, "once": 8}  # What their backlogs are divided by.


def drain(system):
    with Trial(system) as trial:
        return {"drain": backlog_rate(trial, system.backlog)}


def kinds(system):
    """Jobs that each have a concurrency key of their own, and jobs that may start only once."""
    figures = {}
    for kind, divisor in _SLOWER_KINDS.items():
        with Trial(system) as trial:
            figures[kind] = backlog_rate(trial, system.backlog // divisor, kind)
    return figures


def cores(system):
    """Thread jobs that compute in Python, with the daemon held to one core and to two."""
    figures = {}
    for name, count in ("one_core", 1), ("two_cores", 2):
        with Trial(system) as trial:
            figures[name] = backlog_rate(trial, _COMPUTATIONS, "compute", cores=count)
    return figures


def backlog_rate(trial, count, job="noop", cores=None):
    """Jobs a second, from the start of the first in a backlog to the start of the last."""
    with trial.only_accepting():
        trial.produce("submit", "mark", "first")
        trial.produce("fill", count, job)
        trial.produce("submit", "mark", "last")
    trial.launch(cores=cores)
    return count / (trial.wait_for_mark("last") - trial.wait_for_mark("first"))


def submit(system):
    with Trial(system, synced_redis=True) as trial, trial.only_accepting():
        trial.produce("submit", "noop")
        trial.produce("rate", _WARM_FOR, 1)  # A log that is still growing is slower to sync.
        figures = {"submit": trial.produce("rate", _SUBMIT_FOR, 1)}
        if system.app == "on_qdaemon":
            figures["crowd"] = crowd.submissions_per_second(trial.socket, 64, _SUBMIT_FOR)
            figures["batches"] = trial.produce("rate", _SUBMIT_FOR, 1000)
        return figures


def life(system, settles_in=_SETTLES_IN):
    """Launch, idle, take a few jobs with a rest before each, and stop."""
    with Trial(system) as trial:
        with trial.only_accepting():
            trial.produce("submit", "mark", "first")
        launched_at = trial.launch()
        figures = {"launch_ms": 1000 * (trial.wait_for_mark("first") - launched_at)}
        trial.produce("submit", "mark", "warm")  # So that the producer is connected.
        trial.wait_for_mark("warm")

        time.sleep(settles_in)
        before = processes.wake_ups(trial.worker.pid)
        time.sleep(_WATCH_FOR)
        figures["wake_ups"] = (processes.wake_ups(trial.worker.pid) - before) / _WATCH_FOR
        figures["memory_mb"] = processes.memory_mb(trial.worker.pid)

        delays = []
        for label in "abc":
            submitted_at = trial.produce("submit", "mark", label)
            delays.append(trial.wait_for_mark(label) - submitted_at)
            time.sleep(1)
        figures["latency_ms"] = 1000 * statistics.median(delays)
        figures["stop_ms"] = 1000 * (trial.stop(_STOP_WITHIN) or _STOP_WITHIN)
        return figures


def commands(system):
    with Trial(system) as trial:
        ours = backlog_rate(trial, _COMMANDS, "true")
    theirs = _COMMANDS / _time(["xargs", "-P4", "-n1", "true"], input=b"x\n" * _COMMANDS)
    return {"commands": ours, "xargs": theirs}


def command_line(system):
    programs = {"cli_ms": ["qdaemon", "submit", "noop"], "python_ms": ["python", "-c", "pass"]}
    times = {name: [] for name in programs}
    with Trial(system) as trial, trial.only_accepting():
        trial.produce("submit", "noop")
        env = {name: its for name, its in trial.env.items() if name != "QDAEMON_CONFIG"}
        for _ in range(20):
            for name, (program, *args) in programs.items():
                times[name].append(_time([virtualenv() / "bin" / program, *args], env=env))
    return {name: 1000 * statistics.median(each) for name, each in times.items()}


def _time(argv, **how):
    began = time.monotonic()
    subprocess.run(argv, stdout=subprocess.DEVNULL, check=True, **how)
    return time.monotonic() - began
