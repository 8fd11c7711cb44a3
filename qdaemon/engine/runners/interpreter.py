"""The daemon's end of a child interpreter; `qdaemon.child` is the other. Owned by one worker."""

import math
import os
import select
import socket
import time
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

import qdaemon
from qdaemon.child import CHANNEL_FD, CLAIM_FIELDS, PROTOCOL, RUN_OPTIONS, STOPS_FD, Channel
from qdaemon.engine.runners import answers
from qdaemon.engine.runners.tap import Tap
from qdaemon.engine.transcript import Transcript
from qdaemon.model.encoding import checked_json
from qdaemon.model.job import Ending, Problem
from qdaemon.model.text import span
from qdaemon.runtime.app_logging import Notice
from qdaemon.runtime.state import RunState, StopReason
from qdaemon.system import descriptors, directory
from qdaemon.system.children import Child, describe_exit

_PACKAGE_HOME = os.path.dirname(os.path.dirname(os.path.realpath(qdaemon.__file__)))
_SECONDS_TO_IMPORT = 600.0
_SECONDS_TO_LEAVE = 5.0
_SECONDS_TO_TELL = 5.0

GARBLED = f"sent something unreadable on descriptor {CHANNEL_FD}, which belongs to qdaemon"

# A virtualenv without qdaemon borrows the daemon's, and nothing else of the daemon's.
_BOOT = """\
import sys
from importlib.machinery import PathFinder
_, home, *sys.path[:0] = sys.argv
class Lender:
    def find_spec(name, *_):
        return PathFinder.find_spec(name, [home]) if name == "qdaemon" else None
sys.meta_path.append(Lender)
del sys.argv[1:]
from qdaemon.child import main
main()
"""


class Recipe(NamedTuple):
    python: str
    path: tuple[str, ...]
    modules: tuple[str, ...]


class Interpreter:
    def __init__(self, recipe: Recipe, *, tapped: bool = False) -> None:
        """Unless it is `tapped`, it writes straight to our own stdout and stderr."""
        self.recipe = recipe
        self.runs = 0
        self.usable = True
        self.greeted = False
        self.takes_notices = False  # An older release's does not.
        self._converts = False  # Whether its release knows typed values.
        self._first_size = 0
        self._wait_until = math.inf
        with ExitStack() as on_failure, ExitStack() as afterwards:
            ours, theirs = socket.socketpair()
            self._channel = Channel(ours, self._await_answer)
            on_failure.callback(self._channel.close)
            for end in (ours, theirs):
                end.setblocking(True)  # Whatever a task has made the default.
                descriptors.keep_private(end.fileno())
            afterwards.callback(descriptors.close, their_channel := theirs.detach())
            stops_out, self._stops = map(descriptors.keep_private, os.pipe())
            afterwards.callback(descriptors.close, stops_out)
            on_failure.callback(descriptors.close, self._stops)
            os.set_blocking(self._stops, False)  # The main thread writes to it.
            fds = {0: None, CHANNEL_FD: their_channel, STOPS_FD: stops_out}
            self._tap = Tap() if tapped else None
            if self._tap:
                on_failure.callback(self._tap.close)
                fds |= {1: self._tap.write_end, 2: self._tap.write_end}
            self.child = Child(
                [recipe.python, "-P", "-u", "-c", _BOOT, _PACKAGE_HOME, *recipe.path],
                os.environ,
                fds,
                cwd=directory.first(),
            )
            on_failure.pop_all()
        self._ours = ours.fileno()

    @property
    def alive(self) -> bool:
        return self.usable and not self.child.has_exited()

    def greet(self) -> dict[str, Any]:
        """Have it import its modules. Returns what `child.import_tasks` does."""
        self.greeted = True
        self._wait_until = time.monotonic() + _SECONDS_TO_IMPORT
        try:
            mark = self._tap and self._tap.mark
            self._channel.send({"protocol": PROTOCOL, "modules": self.recipe.modules, "mark": mark})
            answer: dict[str, Any] = self._channel.receive()
            if not (isinstance(answer, dict) and answer.keys() & {"tasks", "error"}):
                raise ValueError("not an answer")
        except ConnectionError:
            answer = {"error": f"it {describe_exit(self.await_exit())} while importing"}
        except TimeoutError:
            answer = {"error": f"it was still importing after {span(_SECONDS_TO_IMPORT)}"}
        except (ValueError, RecursionError):
            answer = {"error": f"it {GARBLED}"}
        self._wait_until = math.inf
        self.usable = "error" not in answer
        self.takes_notices = answer.get("notices") is True
        self._converts = answer.get("typed") is True
        self._first_size = self.child.memory()
        return answer

    def growth(self) -> int:
        """The bytes that jobs have left in it and its descendants."""
        return max(0, self.child.memory() - self._first_size) if self.runs else 0

    def run(self, run: RunState, transcript: Transcript, log_level: str) -> Ending:
        """Have it run a job. Raises ConnectionError if it dies, and else what `answers` does."""
        self.runs += 1
        self.usable = False  # Unless it sees this run through.
        assert self._tap
        self._tap.lead_to(transcript)
        try:
            with run.on_stop(self._relay_stop):
                ending = self._converse(run, log_level, self._tap)
        finally:
            self._tap.lead_to(None)
        self.usable = True
        return ending

    def tell(self, notice: Notice) -> None:
        """Have it pass a failure to the application's handlers. Then `await_told`, or `close`."""
        with suppress(OSError):
            self._channel.send({"notice": notice._asdict()})

    def await_told(self) -> None:
        """A slow handler must not use up the next job's timeout. One that hangs costs its life."""
        self._wait_until = time.monotonic() + _SECONDS_TO_TELL
        try:
            self.usable = self._channel.receive() == {"told": True}
        except (OSError, ValueError, RecursionError):
            self.usable = False
            self.child.wait(0)
        self._wait_until = math.inf

    def await_exit(self) -> int:
        """Give it a moment to leave, and return its exit status."""
        return self.child.wait(_SECONDS_TO_LEAVE)

    def close(self, grace: float | None = None) -> None:
        """Let it run its worker hooks, then end it. With a `grace`, end its descendants too."""
        self._channel.close()
        self.await_exit()
        if grace is not None:
            self.child.end_descendants(grace)
        self.child.end()
        descriptors.close(self._stops)
        if self._tap:
            self._tap.close()

    def _converse(self, run: RunState, log_level: str, tap: Tap) -> Ending:
        options = run.claim.options
        if options.typed and not self._converts:  # It would call the task with the JSON forms.
            too_old = f"{self.recipe.python} has a qdaemon from before typed values; upgrade it"
            return Ending("gave_up", problem=Problem("cannot_start", too_old))
        claim = {field: getattr(run.claim, field) for field in CLAIM_FIELDS}
        request = {"run": self.runs, "claim": claim, "rerun": options.rerun}
        request |= {key: value for key in RUN_OPTIONS if (value := getattr(options, key))}
        request["failures"] = run.claim.failures
        self._channel.send({**request, "may_ask": True, "level": log_level})
        is_first = True
        while True:
            match self._channel.receive():
                case {"progress": sent}:
                    run.recorder.progress(run, *answers.progress(sent))
                case {"checkpoint": sent}:
                    self._channel.send(run.recorder.checkpoint(run, checked_json(sent)))
                case {"ask": question}:
                    self._channel.send(run.recorder.ask(run, question))
                case {"ending": sent}:
                    if not is_first:  # It may have come with the one before, after the last poll.
                        tap.read()
                    return answers.ending(sent)
            is_first = False

    def _await_answer(self) -> None:
        """Its exit need not close the channel: a process that it started may hold that too."""
        poller = select.poll()
        poller.register(self._ours, select.POLLIN)
        poller.register(self.child.exited, select.POLLIN)
        if self._tap:  # Last, so that a poll which sees an answer sees the output before it.
            poller.register(self._tap.read_end, select.POLLIN)
        while (left := self._wait_until - time.monotonic()) > 0:
            ready = dict(poller.poll(None if left == math.inf else left * 1000))
            if self._tap and self._tap.read_end in ready:
                self._tap.read()
            if self._ours in ready:
                return
            if self.child.exited in ready:
                raise ConnectionResetError
        raise TimeoutError

    def _relay_stop(self, reason: StopReason) -> None:
        with suppress(OSError):
            os.write(self._stops, f"{self.runs} {reason}\n".encode())
