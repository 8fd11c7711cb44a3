"""The commands that are one request and one sentence."""

import os
from urllib.parse import quote

import click

from qdaemon.cli.identity import Identity
from qdaemon.cli.params import json_option
from qdaemon.cli.remote import Json, Remote, pass_remote, print_json
from qdaemon.model.errors import Error, Refused
from qdaemon.model.text import printable

_ABOUT_THIS_DAEMON = (
    *("reload_failed", "upgrade_failed", "backup_failed"),
    *("wrong_state", "unknown_queue", "not_found"),
)


@click.command()
@json_option
@pass_remote
def reload(remote: Remote, as_json: bool) -> None:
    """Apply changes to the settings file.

    Running jobs are not disturbed. If anything in the file is wrong, the old settings stay, and
    this fails with the cause. New code needs `qdaemon upgrade` instead.
    """
    answer, daemon = _order(remote, "/v1/reload")
    changed = ", ".join(answer["changed"])
    _tell(answer, as_json, f"Reloaded {daemon}. Changed: {changed or 'nothing'}.")


@click.command()
@json_option
@pass_remote
def upgrade(remote: Remote, as_json: bool) -> None:
    """Hand over to new code, without a pause in service.

    A new process starts and takes over, while the old one finishes its jobs. If the new one cannot
    start, the old one keeps serving, and this fails with the cause.
    """
    answer, daemon = _order(remote, "/v1/upgrade")
    _tell(
        answer | {"unit": daemon.unit, "version": daemon.version, "release": daemon.release},
        as_json,
        f"Upgraded {daemon} to {daemon.code}: pid {answer['pid']} has taken over. "
        f"Pid {answer['previous_pid']} exits once its jobs have ended.",
    )


@click.command()
@json_option
@pass_remote
def quiet(remote: Remote, as_json: bool) -> None:
    """Start no more jobs, but stay up.

    Running jobs carry on, and submissions are still accepted. /readyz answers 503. It lasts until
    `qdaemon resume` or a restart.
    """
    answer, daemon = _order(remote, "/v1/quiet")
    _tell(answer, as_json, f"Quiet: {daemon} starts no job until `qdaemon resume`.")


@click.command()
@click.argument("queue")
@json_option
@pass_remote
def pause(remote: Remote, queue: str, as_json: bool) -> None:
    """Start no more jobs of one queue.

    Its running jobs carry on, and it still accepts submissions. The pause is kept over restarts,
    until `qdaemon resume QUEUE`.
    """
    answer, daemon = _order(remote, _queue_route(queue, "pause"))
    _tell(answer, as_json, f"Paused the queue {queue} of {daemon}, until `qdaemon resume {queue}`.")


@click.command()
@click.argument("queue", required=False)
@json_option
@pass_remote
def resume(remote: Remote, queue: str | None, as_json: bool) -> None:
    """End a quiet, or the pause of QUEUE."""
    if queue is not None:
        answer, daemon = _order(remote, _queue_route(queue, "resume"))
        _tell(answer, as_json, f"Resumed the queue {queue} of {daemon}.")
        return
    answer, daemon = _order(remote, "/v1/resume")
    _tell(answer, as_json, f"Resumed {daemon}.")
    for name, held in remote.get("/v1/status")["queues"].items():
        if held["paused"]:
            click.echo(f"The queue {name} stays paused, until `qdaemon resume {name}`.", err=True)


@click.command()
@click.argument("path", type=click.Path(readable=False))
@json_option
@pass_remote
def backup(remote: Remote, path: str, as_json: bool) -> None:
    """Copy the journal to a new file, while the daemon runs.

    The daemon writes PATH, so it must be allowed to. An existing file is never replaced.
    """
    answer, daemon = _order(remote, "/v1/backup", {"path": os.path.abspath(path)})
    _check_that_we_see(answer["path"])
    copy = f"{answer['path']} ({answer['bytes']:,} bytes)"
    _tell(answer, as_json, f"Copied the journal of {daemon} to {copy}.")


def _order(remote: Remote, target: str, body: Json | None = None) -> tuple[Json, Identity]:
    """The answer, and whose it is."""
    try:
        return remote.post(target, body), Identity.ask(remote)
    except Refused as error:
        if error.code not in _ABOUT_THIS_DAEMON:
            raise
        raise Refused(error.code, f"{Identity.ask(remote)}: {error}") from None


def _check_that_we_see(copy: str) -> None:
    try:
        os.stat(copy)
    except PermissionError:
        pass
    except OSError:
        raise Error(
            "backup_failed",
            f"the daemon wrote {copy}, but in a directory of its own that is not this one, such as "
            "a service's private /tmp; give a path in its state directory",
        ) from None


def _queue_route(queue: str, action: str) -> str:
    return f"/v1/queues/{quote(os.fsencode(queue), safe='')}/{action}"


def _tell(answer: Json, as_json: bool, sentence: str) -> None:
    if as_json:
        print_json(answer)
    else:
        click.echo(printable(sentence))
