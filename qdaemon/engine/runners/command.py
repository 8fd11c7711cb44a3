"""Runs a job that is a command."""

import errno
import json
import math
import os
import select
import signal
import time
from contextlib import closing

from qdaemon.engine import output
from qdaemon.engine.run import Run
from qdaemon.engine.runners.memory_limit import MemoryLimit
from qdaemon.engine.runners.runner import Origin, Runner
from qdaemon.engine.shortage import raise_if_shortage
from qdaemon.model.job import Ending, Problem
from qdaemon.model.scrubbing import Scrubber
from qdaemon.model.values import Invalid
from qdaemon.runtime.endings import storable
from qdaemon.settings.schema import Command, Settings
from qdaemon.system import descriptors, directory
from qdaemon.system.children import Child, describe_exit

_PIPELINE_TIMEOUT = 1.0  # Seconds for the rest of a pipeline, once the command itself has exited.
_AS_SHELL_SCRIPT = ["/bin/sh", "-c", 'exec "$0" "$@"']  # For one that has no #! line.


class CommandRunner(Runner):
    def start(self, run: Run) -> None:
        run.can_be_asked = False
        run.end(_perform(run, run.catalog.settings, self.origin))


def _perform(run: Run, settings: Settings, origin: Origin) -> Ending:
    named = settings.commands.get(run.task)
    args, kwargs = json.loads(run.claim.payload)
    try:
        argv = args if named is None else named.fill(args, kwargs)
    except Invalid as error:  # A reload has changed the command since the job was accepted.
        return Ending("gave_up", problem=Problem("invalid", str(error)))
    added = {**(named.env if named else {}), "QDAEMON_JOB_ID": str(run.id)}
    env = origin.environment | {
        os.fsencode(key): os.fsencode(value) for key, value in added.items()
    }
    attempt = run.claim.attempts + 1
    if attempt > 1:
        output.prepare_rerun(settings.state_dir, run.id, attempt)

    limit = MemoryLimit(run)
    try:
        child, pipe = _spawn(argv, env, named)
    except Exception as error:
        raise_if_shortage(error)
        status = 127 if isinstance(error, FileNotFoundError) else 126  # As a shell would.
        culprit = getattr(error, "filename", None)
        where = f" in {culprit}" if culprit not in (None, argv[0]) else ""
        message = storable(f"cannot run {argv[0]}{where}: {getattr(error, 'strerror', error)}")
        return Ending("failed", problem=Problem("cannot_start", message, exit_status=status))

    cap, grace = settings.limits.output_bytes, settings.shutdown.kill_grace
    # Closed last, so that the file can have the pipe's descriptor if there is no other.
    with closing(output.Capture(settings.state_dir, run.id, attempt, cap)) as capture:
        run.capture = capture
        try:
            run.attach(child)
            with limit.on(child):
                _follow(run, child, pipe, capture, grace)
        finally:
            if run.signalled or child.exit_status() != 0:  # It may run again.
                child.end_descendants(grace)
            status = child.end()
            descriptors.close(pipe)
    return limit.explain(_ending(run, status, storable(capture.last_line())))


def _spawn(argv: list[str], env: dict[bytes, bytes], named: Command | None) -> tuple[Child, int]:
    """The command, and a pipe with its output."""
    read_end, write_end = os.pipe()
    descriptors.keep_private(write_end)
    read_end = descriptors.keep_private(descriptors.set_aside(read_end))
    cwd = named.cwd if named and named.cwd else directory.first()
    nice = named.nice if named else 0
    fds = {0: None, 1: write_end, 2: write_end}
    try:
        try:
            return Child(argv, env, fds, cwd, nice), read_end
        except OSError as error:
            if not (named and error.errno == errno.ENOEXEC):
                raise
            return Child([*_AS_SHELL_SCRIPT, *argv], env, fds, cwd, nice), read_end
    except BaseException:
        descriptors.close(read_end)
        raise
    finally:
        descriptors.close(write_end)


def _follow(run: Run, child: Child, pipe: int, capture: output.Capture, grace: float) -> None:
    """Read output until the command has exited, and its group has let go or run out of time."""
    waiting_for = {pipe, child.exited}
    poller = select.poll()
    for fd in waiting_for:
        poller.register(fd, select.POLLIN)
    give_up_at, scrubber = math.inf, Scrubber(run.claim)
    while waiting_for and (left := give_up_at - time.monotonic()) > 0:
        for fd, _ in poller.poll(None if left == math.inf else left * 1000):
            if fd == pipe and (data := os.read(pipe, 65536)):
                capture.add(scrubber.feed(data))
                continue
            if fd == child.exited:
                give_up_at = time.monotonic() + max(_PIPELINE_TIMEOUT, grace * run.signalled)
            waiting_for.remove(fd)
            poller.unregister(fd)
    capture.add(scrubber.rest())


def _ending(run: Run, status: int, last_line: str) -> Ending:
    # A supervisor that signals the whole service reaches the command before we do.
    if run.signalled or (run.reason == "shutdown" and status == -signal.SIGTERM):
        return Ending("interrupted")
    if status == 0:
        return Ending("succeeded")
    message = describe_exit(status) + (f": {last_line}" if last_line else "")
    as_a_shell_says = status if status > 0 else 128 - status
    return Ending("failed", problem=Problem("exit_status", message, exit_status=as_a_shell_says))
