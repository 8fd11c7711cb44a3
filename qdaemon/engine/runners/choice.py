"""Which runner a job gets."""

import functools

from qdaemon.engine.catalog import Catalog
from qdaemon.engine.isolation import isolation_of
from qdaemon.engine.runners.command import CommandRunner
from qdaemon.engine.runners.process import ProcessRunner
from qdaemon.engine.runners.runner import Runner
from qdaemon.engine.runners.thread import ThreadRunner
from qdaemon.model.job import Claim
from qdaemon.model.notice import NOTICE


@functools.cache
def runner_of(isolation: str) -> type[Runner]:
    if isolation == "async":
        from qdaemon.engine.runners.coroutine import CoroutineRunner  # Few daemons need it.

        return CoroutineRunner
    return {"thread": ThreadRunner, "process": ProcessRunner}[isolation]


def runner_for(claim: Claim, catalog: Catalog) -> type[Runner] | None:
    """None if a reload has just removed the job's queue or task."""
    if catalog.is_command(claim.task):
        return CommandRunner
    if claim.task == NOTICE:
        from qdaemon.engine.runners.notice import NoticeRunner  # It imports smtplib and urllib.

        return NoticeRunner
    queue = catalog.settings.queues.get(claim.queue)
    if queue is None or claim.task not in catalog.tasks:
        return None
    return runner_of(isolation_of(claim.task, queue.isolation, claim.crashes))
