"""`qdaemon status`, in parts that `top` and `stop` draw too."""

import click
from rich.console import Group, RenderableType
from rich.text import Text

from qdaemon.cli import display, jobview
from qdaemon.cli.params import json_option
from qdaemon.cli.remote import Json, Remote, pass_remote, print_json
from qdaemon.cli.schedules import status_of
from qdaemon.model.text import counted, printable

_STATES = ("queued", "succeeded", "failed", "cancelled")  # The running are the busy workers.
_JOBS_SHOWN = 20
ROUTE = "/v1/status?partial=true"


@click.command()
@json_option
@pass_remote
def status(remote: Remote, as_json: bool) -> None:
    """Show the daemon, its queues and what is running.

    Also lists its schedules, other hosts, and the old processes that linger after an upgrade,
    each with its release and its jobs. While the journal cannot be read, it shows what the daemon
    itself knows.
    """
    report(remote.get(ROUTE), as_json)


def is_partial(status: Json) -> bool:
    return "journal_error" in status


def report(status: Json, as_json: bool) -> None:
    if as_json:
        print_json(status)
    elif is_partial(status):
        display.show(headline(status), running(status, _JOBS_SHOWN))
    else:
        display.show(
            headline(status),
            queues(status),
            nodes(status),
            running(status, _JOBS_SHOWN),
            _schedules(status),
        )


def headline(status: Json) -> RenderableType:
    title = Text.assemble(
        (f"qdaemon {status['version']} ", "bold"),
        display.coloured(status["state"]),
        f", pid {status['pid']}, up {display.lasted(status['started_at'])}",
    )
    lines: list[RenderableType] = [title]
    if status["drain"]:
        lines.append(drain_bar(status["drain"]))
    if is_partial(status):
        cause = printable(status["journal_error"], 300)
        return Group(*lines, Text(f"The journal cannot be read: {cause}", "red"))
    title.append(f", {counted(status['workers'], 'worker')}, {status['journal']['kind']} journal")
    if not status["journal"]["writable"]:
        lines.append(Text("The journal cannot be written: no job is accepted or started.", "red"))
    if unknown := status["unknown_tasks"]:
        names = printable(", ".join(unknown), 300)
        lines.append(Text(f"Jobs wait for tasks that the daemon lacks: {names}", "yellow"))
    return Group(*lines)


def drain_bar(drain: Json) -> RenderableType:
    total = max(drain["jobs_at_start"], drain["remaining_jobs"])
    ended = total - drain["remaining_jobs"]
    return display.beside(
        "Stopping patiently" if drain["patient"] else "Stopping",
        display.bar(ended, total),
        f"{ended:,} of {counted(total, 'job')} ended, "
        f"at most {display.rough_span(drain['remaining_seconds'])} left",
    )


def queues(status: Json) -> RenderableType | None:
    return display.table(
        ["QUEUE~", ">BUSY", *(f">{state.upper()}" for state in _STATES), ">OLDEST", ""],
        (
            [
                name,
                f"{queue['busy']}/{queue['workers']}",
                *(queue["jobs"][state] for state in _STATES),
                _oldest(queue),
                _queue_note(queue),
            ]
            for name, queue in status["queues"].items()
        ),
    )


def _oldest(queue: Json) -> str | None:
    seconds = queue["oldest_queued_seconds"]
    return display.rough_span(seconds) if seconds else None


def _queue_note(queue: Json) -> display.Cell:
    if queue["isolation"] is None:
        return Text("undeclared", "red")
    if queue["paused"]:
        return display.coloured("paused")
    return {"process": "processes", "async": "async"}.get(queue["isolation"])


def nodes(status: Json) -> RenderableType | None:
    """Nothing, for the usual lone process that has no release to name."""
    if len(status["nodes"]) == 1 and not status["nodes"][0]["release"]:
        return None
    return display.table(
        ["HOST", ">PID", "STATE", ">UP", "VERSION", "RELEASE~", "JOBS~"],
        (
            [
                node["host"],
                str(node["pid"]),
                display.coloured(node["state"]),
                display.lasted(node["started_at"]),
                node["version"],
                # Folded, not cut: it is the end of a release's path that tells them apart.
                Text(printable(node["release"] or ""), overflow="fold"),
                printable(" ".join(map(str, node["jobs"][:80])), 80),
            ]
            for node in status["nodes"]
        ),
    )


def running(status: Json, most: int) -> RenderableType | None:
    """The jobs that have run longest."""
    if is_partial(status):
        rows = ([str(job["id"]), job["task"], job["queue"]] for job in status["running"][:most])
        table = display.table([">JOB", "TASK~", "QUEUE"], rows)
    else:
        jobs = sorted(status["running"], key=lambda job: (job["started_at"], job["id"]))
        table = jobview.running_table(jobs[:most])
    others = count_running(status) - most
    return table if table is None or others <= 0 else Group(table, f"and {others:,} more")


def count_running(status: Json) -> int:
    """On this host. The status describes only the first thousand."""
    if is_partial(status):
        return int(status["busy"])
    return sum(len(node["jobs"]) for node in status["nodes"] if node["local"])


def _schedules(status: Json) -> RenderableType | None:
    return display.table(
        ["SCHEDULE~", "STATUS", "NEXT", "LAST SUCCESS"],
        (
            [
                name,
                status_of(schedule),
                display.when(schedule["next_at"]),
                display.relative(last) if (last := schedule["last_success_at"]) else "never",
            ]
            for name, schedule in status["schedules"].items()
        ),
    )
