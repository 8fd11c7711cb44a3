"""`qdaemon top`: the status, redrawn."""

import os
import select
import sys
import termios
import time
import tty
from collections.abc import Iterator
from contextlib import contextmanager

import click
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from qdaemon.cli import display, status
from qdaemon.cli.params import duration, json_option
from qdaemon.cli.remote import Json, Remote, pass_remote
from qdaemon.model.errors import Unreachable

_FASTEST = 0.1
_SLOWEST = 3600.0


@click.command()
@click.option(
    "-n",
    "--interval",
    default="1s",
    show_default=True,
    metavar="DURATION",
    type=duration,
    help="The time between two looks.",
)
@json_option
@pass_remote
def top(remote: Remote, interval: float, as_json: bool) -> None:
    """Watch queues, workers, progress and a drain, live.

    Press q to leave. It ends by itself when the daemon does. Without a terminal, or with --json,
    it prints the status once.
    """
    seen = remote.get(status.ROUTE)
    if as_json or not (sys.stdin.isatty() and sys.stdout.isatty()):
        status.report(seen, as_json)
        return
    try:
        _watch(remote, seen, min(max(interval, _FASTEST), _SLOWEST))
    except Unreachable:
        click.echo("The daemon has stopped. `qdaemon shutdowns` has its report, once it is back.")


def _watch(remote: Remote, seen: Json, interval: float) -> None:
    screen = display.console()
    seen_at, rate = time.monotonic(), 0.0
    with _single_keys(), Live(console=screen, screen=True, auto_refresh=False) as live:
        while True:
            live.update(_frame(screen, seen, rate), refresh=True)
            if _asked_to_leave(within=interval):
                return
            before, before_at = seen, seen_at
            seen, seen_at = remote.get(status.ROUTE), time.monotonic()
            # Retention lowers the counts now and then.
            if not (status.is_partial(seen) or status.is_partial(before)):
                rate = max(0, _ended(seen) - _ended(before)) / (seen_at - before_at)


def _ended(seen: Json) -> int:
    return sum(seen["jobs"][state] for state in ("succeeded", "failed"))


def _frame(screen: Console, seen: Json, rate: float) -> RenderableType:
    if status.is_partial(seen):
        return Group(status.headline(seen), Text("Press q to leave.", "dim"))
    parts = [status.headline(seen), Text(f"{rate:,.1f} jobs/s. Press q to leave.", "dim")]
    for table in status.queues(seen), status.nodes(seen) if len(seen["nodes"]) > 1 else None:
        if table is not None:
            parts += ["", table]
    # A blank line, the heading and "and 7 more" come out of the room that is left.
    room = screen.height - len(screen.render_lines(Group(*parts))) - 3
    return Group(*parts, "", status.running(seen, max(1, room)) or "No job is running.")


@contextmanager
def _single_keys() -> Iterator[None]:
    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


def _asked_to_leave(within: float) -> bool:
    pressed, _, _ = select.select([sys.stdin], [], [], within)
    return bool(pressed) and os.read(sys.stdin.fileno(), 1) in (b"q", b"Q", b"")
