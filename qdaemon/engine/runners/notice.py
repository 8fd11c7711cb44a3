"""Runs a job that is a notice."""

import json
import os
import threading
from concurrent import futures

from qdaemon.engine.notices import Undelivered, deliver
from qdaemon.engine.run import Run
from qdaemon.engine.runners.runner import Runner
from qdaemon.model.job import Ending, Problem
from qdaemon.runtime import endings
from qdaemon.system import threads

_TO_FINISH = 1.0  # Seconds, once it is asked to stop. One that is left half sent may come twice.


class NoticeRunner(Runner):
    def start(self, run: Run) -> None:
        """Another thread talks to the server, so that a silent one cannot hold up a stop."""
        _, notice = json.loads(run.claim.payload)
        settings, over = run.catalog.settings, threading.Event()
        if settings.path:
            notice["settings"] = os.path.abspath(settings.path)
        sending = threads.in_background("notice", lambda: deliver(notice, settings.notify))
        sending.add_done_callback(lambda _: over.set())
        with run.on_stop(lambda _: over.set()):
            over.wait()
        futures.wait([sending], _TO_FINISH)
        run.end(_ending(sending.exception()) if sending.done() else Ending("yielded"))


def _ending(error: BaseException | None) -> Ending:
    if isinstance(error, Undelivered):
        return Ending("failed", problem=Problem("undelivered", str(error)))
    return endings.of_error(error) if error else Ending("succeeded")
