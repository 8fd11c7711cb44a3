"""The `@task` decorator, and the registry it fills."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, Unpack, cast, overload

from qdaemon.client import transport
from qdaemon.client.client import Client, Handle, default_client
from qdaemon.client.definitions import Definition, default_name, qualified_name
from qdaemon.client.registry import defined
from qdaemon.client.schedules import zone_name
from qdaemon.client.transport import CheckedName
from qdaemon.model import parameters, redaction, values
from qdaemon.model.options import (
    AT_SUBMISSION,
    TASK_PARSERS,
    ErrorClasses,
    GivenOptions,
    check_debounce,
    names_in,
    read_options,
    read_retry_on,
)

if TYPE_CHECKING:
    from zoneinfo import ZoneInfo

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
_Errors = type[BaseException] | Iterable[type[BaseException]]

registry = cast("dict[str, Task[..., Any]]", defined)  # Filled while modules are imported.
# For each name that was registered more than once, the task that a daemon's imports leave under it.
_imported: dict[str, Task[..., Any]] = {}
_runs_jobs = False

_ADVICE = "give each task its own name="


class Task(Generic[P, R]):
    """A function that can be submitted. Calling it runs it here and now, as before."""

    retry_on: ErrorClasses | None = None

    def __init__(self, function: Callable[P, R], name: str, defaults: Mapping[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self.name = name
        self.function = function
        self.defaults = defaults
        self._timing: tuple[str, str | None] | None = None  # Its schedule's cron line and zone.
        self._definition = Definition(function)
        # What a factory or an object made may lose its name between `prepare` and the submission.
        self._may_be_replaced = not inspect.isfunction(function) or "<" in function.__qualname__
        # A decorator below ours may supply arguments, so what it wraps is no guide.
        self.signature = inspect.signature(function, follow_wrapped=False)
        self._require_parameters(names_in(defaults.get("typed", False)), "typed")
        if "redact" in defaults:
            self.defaults = defaults = {**defaults, "redact": self._hidden(defaults["redact"])}
        # The daemon may not have this task yet, so it is told what it cannot look up later.
        self._overrides = {key: defaults[key] for key in defaults.keys() & AT_SUBMISSION}
        self._client = default_client
        self._last_shape: tuple[object, ...] = ()  # Of a call that fitted. To check one is slow.

    def __repr__(self) -> str:
        return f"<qdaemon task {self.name}>"

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def options(
        self, *, client: Client | None = None, **options: Unpack[GivenOptions]
    ) -> Task[P, R]:
        """This task with other options, or another daemon, for the submissions made through it."""
        for key in options.keys() & {"retry_on", "cron", "timezone"}:
            raise values.Invalid("this can be set only in the task's decorator", key)
        variant: Task[P, R] = object.__new__(Task)
        vars(variant).update(vars(self))
        given = read_options(options)
        self._require_parameters(names_in(given.get("typed", False)), "typed")
        if "redact" in given:  # It can only add to it.
            given["redact"] = (*self._overrides.get("redact", ()), *self._hidden(given["redact"]))
        variant._overrides = self._overrides | given
        variant._client = client or self._client
        return variant

    @overload
    def submit(
        self: Task[P, Coroutine[Any, Any, T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Handle[T]: ...
    @overload
    def submit(self, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]: ...
    def submit(self, /, *args: P.args, **kwargs: P.kwargs) -> Handle[Any]:
        """Queue a call. Returns once the job is on disk."""
        return self._client._submit(self.prepare(*args, **kwargs))

    @overload
    async def asubmit(
        self: Task[P, Coroutine[Any, Any, T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Handle[T]: ...
    @overload
    async def asubmit(self, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]: ...
    async def asubmit(self, /, *args: P.args, **kwargs: P.kwargs) -> Handle[Any]:
        """As `submit`, for a coroutine."""
        return await self._client._asubmit(self.prepare(*args, **kwargs))

    def prepare(self, /, *args: P.args, **kwargs: P.kwargs) -> dict[str, Any]:
        """A call as a job for `Client.submit_many`."""
        if (shape := (len(args), *kwargs)) != self._last_shape:
            check_arguments(self.name, self.signature, args, kwargs)
            self._last_shape = shape
        self._check_name()
        if which := self._overrides.get("typed", self.defaults.get("typed")):
            from qdaemon.client import typed

            typed.check_arguments(self.name, args, kwargs, which)
        name = CheckedName(self.name, self._check_name) if self._may_be_replaced else self.name
        job: dict[str, Any] = {"task": name, "args": args, "kwargs": kwargs, **self._overrides}
        if "debounce" in job:
            check_debounce(job["debounce"], job.get("unique"))
        if "redact" in job:  # The daemon's release may lack a parameter that this call omits.
            job["redact"] = [it for it in job["redact"] if it in kwargs or not it.isidentifier()]
        return job

    def _hidden(self, names: Sequence[str]) -> tuple[str, ...]:
        self._require_parameters(redaction.names_in(names), "redact")
        return redaction.hidden_in(self.signature, names)

    def _require_parameters(self, names: Sequence[str], option: str) -> None:
        # A decorator's wrapper may take any name, so what it wraps must have one that it lacks.
        if others := [name for name in names if name not in self.signature.parameters]:
            parameters.check_against(inspect.signature(self.function), others, option)

    def _check_name(self) -> None:
        """Raise ValueError if a job under our name would run some other function."""
        holder = _imported.get(self.name) or registry.get(self.name, self)
        if transport.stand_in and self._is_same_as(registry.get(self.name, self)):
            return  # A test's jobs run in this process, which has this very task.
        if not self._is_same_as(holder):
            raise ValueError(f"cannot submit {self._definition}: {_taken(holder)}")
        if transport.stand_in:
            registry[self.name] = holder  # An earlier test had replaced it.

    def _is_same_as(self, other: Task[..., Any]) -> bool:
        mine, its = self._definition, other._definition
        return mine is its or mine.is_same_task(its)


@overload
def task(function: Callable[P, R], /) -> Task[P, R]: ...
@overload
def task(
    *,
    name: str | None = None,
    cron: str | None = None,
    timezone: str | ZoneInfo | None = None,
    retry_on: _Errors | None = None,
    **options: Unpack[GivenOptions],
) -> Callable[[Callable[P, R]], Task[P, R]]: ...
def task(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    cron: str | None = None,
    timezone: str | ZoneInfo | None = None,
    retry_on: _Errors | None = None,
    **options: Unpack[GivenOptions],
) -> Any:
    """Register a function as a task, named "module.function" unless `name` says otherwise.

    With `cron`, it also has a schedule of that name.
    """
    timing = _read_timing(cron, timezone)
    defaults, retried = read_options(options, TASK_PARSERS), read_retry_on(retry_on)

    def register(function: Callable[P, R]) -> Task[P, R]:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                f"{qualified_name(function)} is a generator: calling it would run nothing"
            )
        new = Task(function, values.name(name or default_name(function)), defaults)
        new.retry_on = retried
        if timing:
            new._timing = timing
            _require_no_arguments(new)
        taken = registry.get(new.name)
        if not taken or _may_replace(taken, new):
            registry[new.name] = new
        return new

    return register if function is None else register(function)


def _read_timing(cron: object, timezone: object) -> tuple[str, str | None] | None:
    """What they say is for the daemon to judge, which has croniter and the time zones."""
    if cron is None and timezone is None:
        return None
    if cron is None:
        raise values.Invalid("this needs cron", "timezone")
    given = {"cron": cron} if timezone is None else {"cron": cron, "timezone": zone_name(timezone)}
    timing = values.fields(given, dict.fromkeys(given, values.string))
    return timing["cron"], timing.get("timezone")


def _require_no_arguments(task: Task[..., Any]) -> None:
    try:
        check_arguments(task.name, task.signature, (), {})
    except TypeError as error:
        raise TypeError(f"with cron, a task is called without arguments: {error}") from None


def check_arguments(
    name: str, signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> None:
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{name}({', '.join(signature.parameters)}): {error}") from None


def settle_names() -> None:
    """This process is about to run jobs. Only an import may now change what a name runs."""
    global _runs_jobs
    _runs_jobs = True


@contextmanager
def registered(task: Task[..., Any]) -> Iterator[None]:
    """Within the block its name runs this task, even if a later definition has taken it."""
    latest = registry.get(task.name, task)
    if task._is_same_as(latest):
        yield
        return
    registry[task.name] = task
    try:
        yield
    finally:
        registry[task.name] = latest


def _may_replace(taken: Task[..., Any], new: Task[..., Any]) -> bool:
    """Raises ValueError if the two cannot both be meant to have the name."""
    if qualified_name(taken.function) != qualified_name(new.function):
        raise ValueError(_taken(taken))
    imported = _imported.get(new.name) or (taken if taken._definition.is_imported else None)
    if new._definition.is_imported and (not imported or _supersedes(imported, new)):
        imported = new
    if imported:
        _imported[new.name] = imported
    return imported in (None, new) or not _runs_jobs or bool(transport.stand_in)


def _supersedes(imported: Task[..., Any], new: Task[..., Any]) -> bool:
    """Of two tasks that imports have made, whether a daemon would have the later."""
    earlier, later = imported._definition, new._definition
    if earlier.is_same_task(later):
        return True
    if not earlier.shares_module(later):
        if not (earlier.in_script or later.in_script):
            # A process that imports only the first could never tell that its name means another.
            raise ValueError(_taken(imported))
        return earlier.in_script
    if earlier.shares_run(later):
        if earlier.decorates_another_than(later):
            raise ValueError(f"{_taken(imported)}, or use functools.wraps in the decorator")
        earlier.replaced = True
        if new.name not in _imported and not later.in_script:
            import logging

            message = "%s takes the task name %r from %s, which can no longer be submitted; %s"
            logging.getLogger(__name__).warning(message, later, new.name, earlier, _ADVICE)
    return True


def _taken(holder: Task[..., Any]) -> str:
    return f"the task name {holder.name!r} is taken by {holder._definition}; {_ADVICE}"
