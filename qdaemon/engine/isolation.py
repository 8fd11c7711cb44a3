"""Where a Python job runs, which is not always where its queue's `isolation` says."""

import functools
import inspect
from typing import Any

from qdaemon.client.tasks import Task, registry
from qdaemon.model.retry_policy import SUSPECT_AFTER

# How many of an async queue's jobs may run off its loop at once.
MOST_ON_THREADS = 32
MOST_SUSPECTS = 4  # After two crashes all 10,000 may be suspects, and an interpreter is large.


def isolation_of(task: str, its_queues: str, crashes: int = 0) -> str:
    defined = registry.get(task)
    # A thread has no memory of its own to measure, and cannot be killed.
    if crashes >= SUSPECT_AFTER or (defined and "memory_limit" in defined.defaults):
        return "process"
    if its_queues == "async" and not _is_async(defined):
        return "thread"
    return its_queues


@functools.cache
def _is_async(task: Task[..., Any] | None) -> bool:
    """A plain wrapper around an `async def` counts, since it returns the coroutine."""
    if task is None:
        return False
    function = inspect.unwrap(task.function, stop=inspect.iscoroutinefunction)
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
