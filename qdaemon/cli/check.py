"""`qdaemon check`: will the daemon start, and will its stop fit in the time it is given?"""

import glob
import math
import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import NoReturn

import click
from rich.console import Group, RenderableType
from rich.text import Text

from qdaemon.cli import (
    database,
    display,
    exits,
    libraries,
    network,
    notices,
    permissions,
    sandbox,
    storage,
    supervisors,
)
from qdaemon.cli.budget import Budget
from qdaemon.cli.params import json_option, settings_option
from qdaemon.cli.remote import Json, print_json
from qdaemon.cli.supervisors import systemd
from qdaemon.cli.supervisors.model import Finding
from qdaemon.daemon.state_dir import check_owner
from qdaemon.engine.catalog import Catalog
from qdaemon.engine.isolation import MOST_ON_THREADS, isolation_of
from qdaemon.engine.release import Release
from qdaemon.model.errors import Misconfigured
from qdaemon.model.text import counted, printable, span
from qdaemon.settings.file import parse
from qdaemon.settings.schema import Schedule, Settings
from qdaemon.settings.socket import read_text

_RUNS_PREVIEWED = 3
_USUAL_SETTINGS = ("/etc/qdaemon/*.toml", "qdaemon.toml")


@dataclass(frozen=True)
class _Report:
    settings: Settings
    tasks: list[str] | None  # None if nothing was imported.
    schedules: Mapping[str, Schedule]
    budgets: list[Budget]
    findings: list[Finding]

    def count(self, level: str) -> int:
        return sum(finding.level == level for finding in self.findings)


@click.command()
@click.argument("files", nargs=-1, type=click.Path(readable=False), metavar="[FILE]...")
@settings_option()
@click.option("--unit", metavar="NAME", help="An installed systemd unit to check against.")
@click.option("--name", metavar="NAME", help="The service or container that runs qdaemon.")
@click.option(
    "--static",
    is_flag=True,
    help="Test no imports, permissions or database, for settings meant for another machine.",
)
@click.option("--notify", is_flag=True, help="Also send a trial notice to each recipient.")
@json_option
def check(
    files: Sequence[str],
    config: str | None,
    unit: str | None,
    name: str | None,
    static: bool,
    notify: bool,
    as_json: bool,
) -> None:
    """Check settings, tasks, and the time a stop may take.

    Each FILE is a systemd unit, Dockerfile, Compose file or Kubernetes manifest that runs the
    daemon. With none, the installed unit that names this settings file is read.

    Run it as the daemon's user. It changes nothing, and the daemon may be running. It exits 78 if
    the daemon would not start or a file cannot be read, and 1 if it finds another error.
    """
    try:
        text = read_text(config) if config else ""  # Once only: it may be a pipe.
        settings, as_pid_1 = parse(text, config), parse(text, config, as_pid_1=True)
        found = supervisors.read(files, name) + ([systemd.installed(unit)] if unit else [])
        if config and not found:
            found = systemd.installed_for(config)
        budgets = [
            Budget(as_pid_1.shutdown, each, settings.shutdown)
            if each.daemon_is_pid_1
            else Budget(settings.shutdown, each)
            for each in found
        ]
        report = _examine(settings, budgets or [Budget(settings.shutdown, None)], static)
        undelivered = list(notices.trial(settings)) if notify else []
        report.findings.extend(undelivered)
    except Misconfigured as error:
        _explain(error, as_json)
        _leave(error.status)
    if as_json:
        print_json(_as_json(report))
    else:
        display.show(*_as_text(report, sent_trial=notify and not undelivered))
    _leave(exits.FAILED if report.count("error") else 0)


def _leave(status: int) -> NoReturn:
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # A normal exit would wait for any thread that a task module has started.


def _explain(error: Misconfigured, as_json: bool) -> None:
    if as_json:
        cause = {"code": "misconfigured", "message": str(error), "traceback": error.detail}
        print_json({"ok": False, "error": cause})
    else:
        for line in [f"Error: {error}", *(error.detail or "").splitlines()]:
            click.echo(printable(line), err=True)


def _examine(settings: Settings, budgets: list[Budget], static: bool) -> _Report:
    tasks, schedules = None, settings.schedules
    findings = [*_unchecked_settings(settings), *network.findings(settings)]
    if not static:
        check_owner(settings.state_dir)
        findings += permissions.findings(settings, supervised=budgets[0].supervisor is not None)
        findings += network.tls_findings(settings)
        findings += database.findings(settings)
        findings += notices.findings(settings)
        catalog = _import_tasks(settings)
        tasks, schedules = sorted(catalog.tasks), catalog.schedules
        findings += _undeclared_queues(catalog)
        findings += _plain_functions(catalog)
        findings += libraries.findings(catalog)
    for budget in budgets:
        findings += budget.findings()
        if (under := budget.supervisor) and under.sandbox:
            findings += sandbox.findings(settings, under.name, under.sandbox, static=static)
        if under and under.storage:
            findings += storage.findings(settings, under.name, under.storage)
    return _Report(settings, tasks, schedules, budgets, findings)


def _unchecked_settings(settings: Settings) -> Iterator[Finding]:
    if not settings.path:
        for file in sorted(file for pattern in _USUAL_SETTINGS for file in glob.glob(pattern)):
            problem = "this file was not checked, only the built-in settings"
            yield Finding("warning", "not_checked", file, problem, f"add --config {file}")


def _import_tasks(settings: Settings) -> Catalog:
    # Leave no __pycache__, from here or from a queue's own interpreter.
    sys.dont_write_bytecode = True
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    with redirect_stdout(sys.stderr):
        return Catalog.build(settings, Release.load(settings))


def _undeclared_queues(catalog: Catalog) -> Iterator[Finding]:
    for name, task in catalog.tasks.items():
        if (queue := task.options.queue) not in catalog.settings.queues:
            problem = f"its queue {queue!r} is not declared, so its jobs will be refused"
            yield Finding("warning", "unknown_queue", name, problem, f"add [queues.{queue}]")


def _plain_functions(catalog: Catalog) -> Iterator[Finding]:
    for name, task in catalog.tasks.items():
        queue = catalog.settings.queues.get(task.options.queue)
        is_async = queue and queue.isolation == "async" and not task.command
        if is_async and isolation_of(name, "async") == "thread":
            problem = (
                f"it is a plain function on the async queue {task.options.queue!r}, so it runs on "
                f"a thread, and at most {MOST_ON_THREADS} such jobs run at once"
            )
            fix = "write it as async def, or give it another queue"
            yield Finding("warning", "plain_function", name, problem, fix)


def _next_runs(schedule: Schedule) -> Iterator[datetime]:
    zone, tick = schedule.cron.zone, time.time()
    for _ in range(_RUNS_PREVIEWED if schedule.enabled else 0):
        tick = schedule.cron.next_after(tick)
        yield datetime.fromtimestamp(tick, zone).astimezone(zone)


def _as_json(report: _Report) -> Json:
    return {
        "ok": not report.count("error"),
        "settings": report.settings.path,
        "tasks": report.tasks,
        "schedules": {
            name: [run.isoformat() for run in _next_runs(schedule)]
            for name, schedule in report.schedules.items()
        },
        "budgets": [
            {
                "supervisor": budget.supervisor.name if budget.supervisor else None,
                "needed": budget.needed,
                "window": budget.window if math.isfinite(budget.window) else None,
                "steps": {step.step: step.at for step in budget.steps()},
            }
            for budget in report.budgets
        ],
        "findings": [asdict(finding) for finding in report.findings],
    }


def _as_text(report: _Report, *, sent_trial: bool) -> Iterator[RenderableType | None]:
    settings = report.settings
    queues = (f"{name} ({counted(q.workers, 'worker')})" for name, q in settings.queues.items())
    yield display.facts(
        [
            ("settings", settings.path or "built in; give a file with --config"),
            ("included", _some_of(list(settings.files.included)) if settings.include else None),
            ("state", settings.state_dir),
            ("socket", settings.socket),
            ("network", network.summary(settings)),
            ("notices", _some_of(notices.recipients(settings))),
            ("queues", ", ".join(queues)),
            ("tasks", "not imported" if report.tasks is None else _some_of(report.tasks)),
        ]
    )
    yield display.table(["SCHEDULE", "TASK~", "CRON", "NEXT RUNS"], _schedule_rows(report))
    yield from map(_budget_table, report.budgets)
    if sent_trial:
        yield f"A trial notice was sent to {_some_of(notices.recipients(settings))}."
    yield from map(_finding, report.findings)
    errors, warnings = report.count("error"), report.count("warning")
    yield (
        f"{counted(errors, 'error')}, {counted(warnings, 'warning')}." if report.findings else "OK."
    )


def _some_of(tasks: Sequence[str], most: int = 10) -> str:
    others = f", and {len(tasks) - most:,} more" if len(tasks) > most else ""
    return ", ".join(tasks[:most]) + others or "none"


def _schedule_rows(report: _Report) -> Iterator[list[str]]:
    for name, schedule in report.schedules.items():
        about = [name, schedule.task, schedule.cron.expression]
        if not schedule.enabled:
            yield [*about, "none: it is disabled"]
        for run in _next_runs(schedule):
            yield [*about, f"{run:%a %Y-%m-%d %H:%M:%S %Z}"]
            about = ["", "", ""]


def _budget_table(budget: Budget) -> RenderableType:
    supervisor = budget.supervisor
    if supervisor is None:
        heading = "A stop. Found no unit for these settings, so no window is checked."
    elif supervisor.extendable:
        heading = f"A stop under {supervisor.name}, which waits while the daemon asks for more time"
    else:
        heading = f"A stop under {supervisor.name}"
    rows = [(span(step.at), step.event, step.set_by) for step in budget.steps()]
    table = display.table([">AT", "WHAT HAPPENS~", "SET BY"], rows)
    return Group(Text(printable(heading), "bold"), table or "")


def _finding(finding: Finding) -> RenderableType:
    return Text.assemble(
        (f"{finding.level}: ", "bold red" if finding.level == "error" else "bold yellow"),
        printable(f"{finding.where}: {finding.problem}"),
        ("\n  fix: ", "bold"),
        printable(finding.fix),
    )
