"""`qdaemon stop`: asks for a stop, shows the drain, and returns once the process is gone."""

import os
import select
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from operator import itemgetter

import click
from rich.console import Group
from rich.text import Text

from qdaemon.cli import display, forecast, jobview, shutdowns, status
from qdaemon.cli.identity import Identity
from qdaemon.cli.params import json_option
from qdaemon.cli.remote import Json, Remote, pass_remote, print_json
from qdaemon.model.errors import Error, Refused, Unreachable
from qdaemon.model.text import counted, printable
from qdaemon.system.pidfd import pidfd_open

_LOOK_EVERY = 0.2
_LOOK_TIMEOUT = 1.0  # Once the daemon stops accepting, a request may go unanswered.
_EXIT_TIMEOUT = 10.0
_JOBS_NAMED = 10


@click.command()
@click.option(
    "--patient",
    is_flag=True,
    help="Give running jobs until shutdown.linger, not shutdown.deadline.",
)
@click.option("--dry-run", is_flag=True, help="Say what each running job would lose; do not stop.")
@json_option
@pass_remote
def stop(remote: Remote, patient: bool, dry_run: bool, as_json: bool) -> None:
    """Stop the daemon, and wait until it is gone.

    No more jobs start, and those running get until shutdown.deadline. What is cut off then is
    queued again for the next start. Exits with the daemon's own status: 0 if it saved everything.

    Ctrl-C ends the waiting, but not the stop.
    """
    if dry_run:
        forecast.report(remote.get("/v1/status"), patient, as_json)
        return

    with suppress(Refused):  # Any answer shows that a daemon is there, and this needs no journal.
        remote.get("/v1/caller")
    stopped = printable(f"Stopped {Identity.ask(remote, _LOOK_TIMEOUT)}.")
    with _showing_the_drain(remote):
        answer = _ask_to_stop(remote, patient)
    # From outside the daemon's container, its pid names some other process.
    if answer["pid_namespace"] == os.stat("/proc/self/ns/pid").st_ino:
        _await_exit(answer["pid"])

    if as_json:
        print_json(answer)
    elif answer["report"]:
        display.show(Group(Text(stopped), shutdowns.describe(answer["report"])))
    else:
        click.echo(stopped)
    if answer["exit_status"]:
        click.echo(
            "Error: the daemon could not flush its journal, so jobs that it finished last may "
            "run again. Its log has the cause.",
            err=True,
        )
    sys.exit(answer["exit_status"])


def _ask_to_stop(remote: Remote, patient: bool) -> Json:
    try:
        # A request that fails on a used connection is sent again, and would stop the next daemon.
        return remote.anew().post("/v1/stop", {"patient": patient})
    except Unreachable:
        raise Error(
            "no_report",
            "the daemon went away before it reported on its stop; "
            "its next start takes up any jobs that it held",
        ) from None


def _await_exit(pid: int) -> None:
    """Unlike kill(pid, 0), a pidfd does not wait for the daemon's parent to reap it."""
    with suppress(ProcessLookupError), open(pidfd_open(pid)) as process:
        exited, _, _ = select.select([process], [], [], _EXIT_TIMEOUT)
        if not exited:
            raise Error("not_gone", f"the daemon reported its stop, but pid {pid} is still there")


@contextmanager
def _showing_the_drain(remote: Remote) -> Iterator[None]:
    done = threading.Event()

    def watch() -> None:
        with _redrawn() if sys.stderr.isatty() else _logged() as draw:
            while not done.wait(_LOOK_EVERY):
                with suppress(Error):
                    seen = remote.request("GET", status.ROUTE, timeout=_LOOK_TIMEOUT)
                    if seen["drain"]:
                        draw(seen)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


@contextmanager
def _redrawn() -> Iterator[Callable[[Json], None]]:
    with display.live("Stopping") as live:
        yield lambda seen: live.update(
            Group(status.drain_bar(seen["drain"]), status.running(seen, _JOBS_NAMED) or "")
        )


@contextmanager
def _logged() -> Iterator[Callable[[Json], None]]:
    """For a deploy's log: a line whenever the jobs waited for change."""
    told = ""

    def tell(seen: Json) -> None:
        nonlocal told
        jobs = seen["running"]
        title = itemgetter("task") if status.is_partial(seen) else jobview.title
        names = ", ".join(f"{job['id']} {title(job)}" for job in jobs[:_JOBS_NAMED])
        more = ", ..." if len(jobs) > _JOBS_NAMED else ""
        news = f"Waiting for {counted(status.count_running(seen), 'job')}: {names}{more}"
        if jobs and news != told:
            told = news
            left = display.rough_span(seen["drain"]["remaining_seconds"])
            click.echo(f"{news} (at most {left} left)", err=True)

    yield tell
