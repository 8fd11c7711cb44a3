"""`qdaemon show`: all about one job."""

import json
import shlex
from itertools import starmap

import click
from rich.console import RenderableType
from rich.text import Text

from qdaemon.cli import display, jobview, workflow
from qdaemon.cli.logs import for_terminal
from qdaemon.cli.params import job_id, json_option
from qdaemon.cli.remote import Json, Remote, pass_remote, print_json
from qdaemon.model.options import DURATIONS
from qdaemon.model.text import printable, span
from qdaemon.system import users

_LONGEST_VALUE = 1000


@click.command()
@click.argument("id", type=job_id)
@click.option("--tracebacks", is_flag=True, help="Print each run's traceback, not only the last.")
@json_option
@pass_remote
def show(remote: Remote, id: int, tracebacks: bool, as_json: bool) -> None:
    """Show a job: why it waits, its progress, result and history.

    A workflow is drawn as a tree. Long values are shortened; --json has them whole.
    """
    job = remote.get(f"/v1/jobs/{id}")
    if as_json:
        print_json(job)
        return
    errors = [("Last error", job["error"])]
    if tracebacks:
        errors = [(f"Run {run['attempt']}", run["error"]) for run in job["history"]]
    tree = workflow.tree(job, lambda child: remote.get(f"/v1/jobs/{child}"))
    display.show(_summary(job), tree, _history(job["history"]), *starmap(_traceback, errors))


def _summary(job: Json) -> RenderableType:
    queued, error = job["state"] == "queued", job["error"]
    parked = (job.get("workflow") or {}).get("waits_for")
    problem = error and printable(f"{error['code']}: {error['message']}", _LONGEST_VALUE)
    setbacks = [f"{kind} {job[kind]}" for kind in ("failures", "interruptions", "crashes")]
    options = [
        f"{name}={span(value) if name in DURATIONS else _brief(value)}"
        for name, value in job["options"].items()
        if name != "tags"
    ]
    return display.facts(
        [
            ("Job", job["id"]),
            ("Command", printable(shlex.join(job["command"]), _LONGEST_VALUE))
            if job["command"]
            else ("Task", job["task"]),
            ("Args", _brief(job["args"]) if job["args"] and not job["command"] else None),
            ("Kwargs", _brief(job["kwargs"] or None)),
            ("Headers", _brief(job.get("headers") or None)),
            ("Parent", f"job {job['parent']}" if job.get("parent") else None),
            ("Schedule", job.get("schedule") and printable(job["schedule"])),
            ("Tags", printable(", ".join(job.get("tags", ()))) or None),
            ("State", display.coloured(job["state"])),
            ("Waiting", job["waiting"] and job["waiting"]["message"]),
            ("Progress", jobview.progress(job)),
            ("Result", _brief(job["result"])),
            ("Error" if job["state"] == "failed" else "Last error", problem),
            ("Checkpoint", _brief(job["saved"])),
            ("Saved", display.when(job["saved_at"])),
            ("Queue", job["queue"]),
            ("Options", ", ".join(options) or None),
            ("Owner", _owner(job)),
            ("Created", display.when(job["created_at"])),
            ("Due", display.when(job["due_at"]) if queued and not parked else None),
            ("Expires", display.when(job["expires_at"]) if queued else None),
            ("Started", display.when(job["started_at"])),
            ("Finished", display.when(job["finished_at"])),
            ("Counts", ", ".join(setbacks)),
        ]
    )


def _history(runs: list[Json]) -> RenderableType | None:
    return display.table(
        [">RUN", "OUTCOME", "STARTED", ">RAN", "ERROR~"],
        (
            [
                run["attempt"],
                display.coloured(run["outcome"]),
                display.local_time(run["started_at"]),
                display.lasted(run["started_at"], run["finished_at"]),
                run["error"] and printable(run["error"]["message"], 200),
            ]
            for run in runs
        ),
    )


def _traceback(heading: str, error: Json | None) -> Text | None:
    if not (traceback := (error or {}).get("traceback")):
        return None
    # Indented, so that an exception's message cannot pass for a line of ours.
    lines = [f"\n  {line}" for line in for_terminal(traceback).splitlines()]
    return Text.assemble((heading, "bold"), *lines)


def _brief(value: object) -> str | None:
    if value is None:
        return None
    return printable(json.dumps(value, ensure_ascii=False), _LONGEST_VALUE)


def _owner(job: Json) -> str:
    if (uid := job["owner"]) < 0:
        return f"the token {printable(job['token'])}" if job["token"] else "a revoked token"
    return users.name_of(uid) or str(uid)
