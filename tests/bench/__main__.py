import argparse
import os
import platform
import re
import sqlite3
import subprocess
from dataclasses import replace
from importlib.metadata import distributions, version
from pathlib import Path

from tests.bench import (
    backlog,
    chart,
    commits,
    coroutines,
    measures,
    pools,
    report,
    scenarios,
    soak,
    workflows,
)
from tests.bench.results import Results
from tests.bench.shapes import measure as shapes
from tests.bench.shapes import table as shapes_table
from tests.bench.shapes.catalog import SHAPES
from tests.bench.systems import (
    DATABASES,
    FREE_THREADED,
    ON_POSTGRES,
    ONE_HOST,
    QDAEMON,
    QDAEMON_ON,
)
from tests.bench.targets import WORKFLOW_TARGETS
from tests.bench.trial import virtualenv
from tests.bench.web import measure as web
from tests.harness import ROOT
from tests.postgres import find_programs

_SAVED = ROOT / "build" / "bench.json"
_PEERS = ("Huey", "Celery", "Dramatiq", "RQ", "Procrastinate", "PgQueuer")
_TRIALS = {
    "drain": (measures.drain, ONE_HOST),
    "kinds": (measures.kinds, [QDAEMON]),
    "submit": (measures.submit, ONE_HOST),
    "life": (measures.life, ONE_HOST),
    "commands": (measures.commands, [QDAEMON]),
    "cli": (measures.command_line, [QDAEMON]),
    "cores": (measures.cores, [FREE_THREADED]),
    "postgres": (measures.drain, ON_POSTGRES),
}
_SELF_DESCRIBED = ["workflows", "coroutines", "web", "shapes", "commits"]
_PARTS = [*_TRIALS, "backlog", "soak", "scenarios", *_SELF_DESCRIBED]


def main():
    parser = argparse.ArgumentParser("python -m tests.bench")
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--repeats", type=int, help="3 by default, or 5 for commits")
    parser.add_argument(
        "--scale", type=float, default=1.0, help="multiply the sizes of the parts that have one"
    )
    parser.add_argument(
        "--publish", action="store_true", help="measure nothing; put the last run in the docs"
    )
    parser.add_argument("--resume", action="store_true", help="keep the last run's other parts")
    add = parser.add_argument_group("for the parts `web`, `shapes` and `commits`").add_argument
    add("--databases", nargs="+", choices=DATABASES, default=list(DATABASES))
    add("--commit", help="measure this commit, and not the installed qdaemon")
    add("--against", default=commits.RELEASE, metavar="COMMIT", help="the earlier commit")
    add("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    add("--time-limit", type=float, default=shapes.TIME_LIMIT, help="seconds for a shape's run")
    given = parser.parse_args()
    if given.publish:
        publish(Results.load(_SAVED))
    else:
        run(given)


def run(given):
    results = Results.load(_SAVED) if given.resume else Results()
    repeats = given.repeats or 3
    if set(given.only) - set(_SELF_DESCRIBED):
        peers = {"Redis": _version_of("redis-server")} | {peer: version(peer) for peer in _PEERS}
        results.about = describe_run(f"{repeats} repeats", DATABASES, peers)
    for part in given.only:
        if part == "shapes":
            results.sections[part] = measure_shapes(given)
        elif part == "workflows":
            results.sections[part] = measure_workflows(repeats, given.scale)
        elif part == "coroutines":
            results.sections[part] = measure_coroutines(repeats, given.scale)
        elif part == "web":
            figures = web.draw(web.run(given.databases, given.scale))
            results.sections[part] = f"{describe_run('One run', given.databases)}\n\n{figures}"
        elif part == "commits":
            results.sections[part] = compare_commits(given, given.repeats or 5)
        else:
            newer = Results(scenarios=results.scenarios, pools=results.pools)
            measure(part, repeats, newer)
            results.take_figures(newer)
        results.save(_SAVED)
    print("", *report.tables(results).values(), sep="\n\n")


def measure_shapes(given):
    with commits.checked_out(given.commit) as code:
        systems = [replace(QDAEMON_ON[store], code=code) for store in given.databases]
        rows = [
            shapes.at_two_sizes(name, system, given.scale, given.time_limit)
            for name in given.shapes
            for system in systems
        ]
    what = f"One run of {given.commit}" if given.commit else "One run"
    return f"{describe_run(what, given.databases)}\n\n{shapes_table.draw(rows)}"


def measure_workflows(repeats, scale):
    peers = {peer: version(peer) for peer in workflows.PEERS}
    results, parked = Results(), max(1, round(workflows.PARKED_WORKFLOWS * scale))
    for contender in workflows.CONTENDERS * repeats:
        results.add(contender.name, workflows.rates(contender, scale))
    for subject, figures in workflows.parked_against_none(parked, repeats):
        results.add(subject, figures)
    about = describe_run(f"{repeats} repeats, and {parked:,} parked workflows,", [], peers)
    return f"{about}\n\n{workflows.draw(results)}\n\n{report.targets(results, WORKFLOW_TARGETS)}"


def measure_coroutines(repeats, scale):
    results = Results()
    for contender in coroutines.CONTENDERS * repeats:
        figures = coroutines.no_ops(contender, scale) | coroutines.sleeps(contender, scale)
        results.add(contender.system.name, figures)
    path = [*map(str, virtualenv(coroutines.VIRTUALENV).glob("lib/*/site-packages"))]
    peers = {peer: next(distributions(name=peer, path=path)).version for peer in coroutines.PEERS}
    about = describe_run(f"{repeats} repeats", [], {"Redis": _version_of("redis-server")} | peers)
    return f"{about}\n\n{coroutines.draw(results)}"


def compare_commits(given, repeats):
    with commits.checked_out(given.against) as earlier, commits.checked_out(given.commit) as later:
        pairs = {
            store: commits.compare(store, earlier, later, repeats) for store in given.databases
        }
    table = commits.draw(given.against, given.commit or "Now", pairs)
    return f"{describe_run(f'{repeats} pairs', given.databases)}\n\n{table}"


def measure(part, repeats, results):
    if part == "scenarios":
        results.scenarios.update(scenarios.run_all(ONE_HOST))
    elif part == "soak":
        for jobs, figures in soak.run().items():
            results.add(f"After {jobs:,} jobs", figures)
    elif part == "backlog":
        for shape in backlog.SHAPES:
            for size, figures in backlog.compare(shape, repeats):
                results.add(f"Backlog of {size:,}, {shape}", figures)
    else:
        trial, systems = _TRIALS[part]
        # In turns, so that all meet the same noise.
        for system in pools.at_their_best(systems, results) * repeats:
            results.add(system.name, trial(system))


def publish(results):
    report.put_in(ROOT / "docs" / "performance.md", report.tables(results))
    if results.samples(QDAEMON.name, "drain"):
        (ROOT / "docs" / "performance.svg").write_text(chart.draw(results))


def describe_run(what, databases, peers=None):
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = models[0] if models else platform.machine()
    versions = {"Python": platform.python_version(), "SQLite": sqlite3.sqlite_version}
    if "postgres" in databases:
        versions["PostgreSQL"] = _version_of(find_programs() / "postgres")
    versions |= peers or {}
    return (
        f"{what} on {os.cpu_count()} cores ({processor}), "
        f"with {', '.join(map(' '.join, versions.items()))}."
    )


def _version_of(program):
    return re.search(r"\d+(\.\d+)+", subprocess.check_output([program, "--version"], text=True))[0]


main()
