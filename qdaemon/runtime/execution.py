"""Calls task functions: the same way on a worker thread, in a child interpreter and in tests."""

from __future__ import annotations

import os
from contextlib import AbstractAsyncContextManager, AbstractContextManager, ExitStack
from contextvars import Context, copy_context
from threading import get_ident
from types import CoroutineType
from typing import TYPE_CHECKING, Any, NoReturn

from qdaemon.client.tasks import registry
from qdaemon.model.errors import Fail
from qdaemon.model.job import Claim, Ending
from qdaemon.runtime import endings, payloads, streams
from qdaemon.runtime.contexts import Template, Within
from qdaemon.runtime.hooks import Manager, job_hooks, worker_hooks
from qdaemon.runtime.job import Job, current
from qdaemon.runtime.state import Raised, RunState
from qdaemon.system.log import own_logger

if TYPE_CHECKING:
    from qdaemon.runtime.event_loop import EventLoop

log = own_logger(__name__)


class Executor:
    """One worker's hooks and event loop. Owned by that worker's thread.

    A job's context is entered anew for each call into the application, since the event loop must
    be able to enter it too.
    """

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._worker_hooks = ExitStack()
        self._template: Template | None = None  # Set while the worker's hooks are entered.
        self._loop: EventLoop | None = None

    def run(self, run: RunState) -> Ending:
        """Run a job. Whatever the task raises becomes the ending."""
        run.thread = get_ident()
        ending = self._run(run)
        return run.workflow.judge(ending) if run.workflow else ending

    def _run(self, run: RunState) -> Ending:
        job, context = Job(run), None
        try:
            context = self._start_worker(job).copy()
            streams.unbuffer_replacements(context)  # What they hold now is no job's.
            context.run(current.set, job)
            result = self._call_inside_hooks(run, job, context, 0)
        except BaseException as error:  # SystemExit too: no task may cost a worker.
            if os.getpid() != self._pid:
                end_fork(error)
            run.raised = Raised(error, context)
            return ending_of_error(run, error)
        finally:
            if context is not None:
                streams.unbuffer_replacements(context)
        if os.getpid() != self._pid:
            end_fork(None)
        return ending_of_result(run, result)

    def close(self) -> None:
        try:
            self._worker_hooks.close()
        finally:
            if self._loop:
                self._loop.close()

    def _start_worker(self, job: Job) -> Template:
        if self._loop and self._loop.has_lost_a_hook:
            self._template = None
            try:
                self._worker_hooks.close()
            except BaseException:
                log.exception("a worker hook has ended early, so the hooks start again")
        if self._template is None:
            context = copy_context()
            token = context.run(current.set, job)
            with ExitStack() as stack:  # If a hook fails, so does this job; the next tries again.
                for hook in worker_hooks:
                    stack.enter_context(self._inside(hook(), context))
                self._worker_hooks = stack.pop_all()
            context.run(current.reset, token)
            self._template = Template(context)
        return self._template

    def _call_inside_hooks(self, run: RunState, job: Job, context: Context, entered: int) -> Any:
        if entered == len(job_hooks):
            return self._call_task(run, context)
        with self._inside(job_hooks[entered](job), context):
            try:
                return self._call_inside_hooks(run, job, context, entered + 1)
            except BaseException as error:
                failure = error
                raise
        raise failure  # A hook that reports an error and swallows it has not made it a success.

    def _call_task(self, run: RunState, context: Context) -> Any:
        result = context.run(call_task, run)
        if type(result) is CoroutineType:
            return self._event_loop().finish(result, run, context)
        return result

    def _inside(self, hook: Manager, context: Context) -> AbstractContextManager[None]:
        if isinstance(hook, AbstractAsyncContextManager):
            return self._event_loop().inside(hook, context)
        return Within(hook, context)

    def _event_loop(self) -> EventLoop:
        if self._loop is None:
            from qdaemon.runtime.event_loop import EventLoop  # It imports asyncio.

            self._loop = EventLoop()
        return self._loop


def ending_of_error(run: RunState, error: BaseException) -> Ending:
    """What a timeout makes a task raise is not for its `retry_on` to judge."""
    task = registry.get(run.claim.task)
    return endings.of_error(error, task.retry_on if task and not run.overdue else None)


def _typed_arguments(claim: Claim, args: Any, kwargs: Any) -> tuple[Any, Any]:
    from qdaemon.client import typed

    options = claim.options
    try:
        return typed.arguments_for(claim.task, args, kwargs, options.typed, options.redact)
    except TypeError as error:  # Another try would get the same arguments.
        raise Fail(str(error)) from None


def call_task(run: RunState) -> Any:
    """Call in the job's context. For an `async def` task, this returns its coroutine."""
    claim = run.claim
    if (task := registry.get(claim.task)) is None:
        raise Fail(f"the queue {claim.queue} does not import the task {claim.task}")
    args, kwargs = payloads.parse(claim.payload, claim.queue)
    if claim.options.typed:
        args, kwargs = _typed_arguments(claim, args, kwargs)
    return task.function(*args, **kwargs)


def ending_of_result(run: RunState, result: object) -> Ending:
    if run.noticed and run.overdue:
        return Ending("yielded")  # It returned because it was told to, not because it was done.
    return endings.of_result(result, run.claim)


def end_fork(error: BaseException | None) -> NoReturn:
    """A task's fork has left the task. It exits as a script would, and never becomes a worker."""
    status: object = error
    try:
        if isinstance(error, SystemExit):
            status = error.code
        if isinstance(status, BaseException):
            os.write(2, f"{endings.format_traceback(status)}\n".encode())
    finally:
        os._exit(status & 0xFF if isinstance(status, int) else int(status is not None))
