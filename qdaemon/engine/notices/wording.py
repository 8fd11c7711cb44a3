"""A notice as a person reads it. Nothing that a job wrote can act on a header or a terminal."""

import shlex
import socket
from collections.abc import Iterator
from datetime import datetime

from qdaemon.model.notice import Contents, Group
from qdaemon.model.text import counted, printable

_LONGEST_SUBJECT = 200
_NAMED_IN_SUBJECT = 3


def subject(notice: Contents) -> str:
    groups, jobs = notice["groups"], notice["jobs"]
    if not groups:
        news = "a trial notice"
    elif len(groups) == 1:
        times = f" {jobs:,} times" if jobs > 1 else ""
        news = f"{_name(groups[0])} failed{times}: {groups[0].get('error', groups[0]['cause'])}"
    else:
        names = list(dict.fromkeys(map(_name, groups)))
        others = " and others" if len(names) > _NAMED_IN_SUBJECT else ""
        news = f"{jobs:,} jobs failed: {', '.join(names[:_NAMED_IN_SUBJECT])}{others}"
    return printable(f"qdaemon on {socket.gethostname()}: {news}", _LONGEST_SUBJECT)


def body(notice: Contents) -> str:
    if not notice["groups"]:
        return "This is a trial from `qdaemon check`. Nothing has failed.\n"
    parts = ["\n".join(_lines_about(group)) for group in notice["groups"]]
    if others := notice["jobs"] - sum(group["jobs"] for group in notice["groups"]):
        parts.append(f"And {counted(others, 'more job')}.")
    parts.append(
        "`qdaemon show ID` and `qdaemon logs ID` say more of a job, "
        "and `qdaemon retry ID` runs it again."
    )
    if "settings" in notice:
        option = printable(f"--config {shlex.quote(notice['settings'])}")
        parts[-1] += f"\nTo reach this daemon and no other, add {option}"
    return "\n\n".join(parts) + "\n"


def _name(group: Group) -> str:
    return group["schedule"] or group["task"]


def _lines_about(group: Group) -> Iterator[str]:
    what = printable(group["task"])
    if group["schedule"]:
        what += f", run by the schedule {group['schedule']},"
    first, last = _time(group["first_at"]), _time(group["last_at"])
    if group["jobs"] == 1:
        yield f"{what} failed at {last}, as job {group['job']}."
    else:
        yield f"{what} failed {group['jobs']:,} times since {first}."
        yield f"The last was job {group['job']}, at {last}."
    yield from _quoted("Error", group.get("error", group["cause"]))
    yield from _quoted("Traceback", group.get("traceback", ""))
    yield from _quoted("The end of its output", group.get("output", ""))


def _quoted(heading: str, text: str) -> Iterator[str]:
    """Indented, so that no line of it can pass for one of ours."""
    if lines := text.rstrip().splitlines():
        yield f"{heading}:"
        yield from (f"    {printable(line.expandtabs())}" for line in lines)


def _time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds).astimezone():%Y-%m-%d %H:%M:%S %Z}"
