"""A job's options: the same names on a task, a submission, a named command and a schedule.

`TABLE` says how each is read and where it may be set, and the parsers and the keys of the settings
follow from it. Tests hold the rest to it: the two classes below, which are for type checkers, the
flags of `qdaemon submit`, which starts faster without this module, the manual and the OpenAPI file.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypedDict

from qdaemon.model import values
from qdaemon.model.values import Duration

DEFAULT_QUEUE = "default"
SCHEDULE_PREFIX = "schedule:"  # Of the unique key that keeps a schedule's runs apart.

MOST_TYPED = 100
DURATIONS = ("delay", "debounce", "expires", "backoff", "timeout")  # Stored as seconds.

Typed = bool | Sequence[int | str]  # Every argument, or those with these positions and names.
ErrorClasses = tuple[type[BaseException], ...]
Place = Literal["submission", "task", "command", "schedule"]


class Option(NamedTuple):
    read: values.Parser[Any]
    at_submission: bool = False  # It acts when a job is stored, and not each time it is claimed.
    where: Sequence[Place] = ("submission", "task", "command", "schedule")


def _unique(value: object) -> str:
    """A job that held a schedule's key would make it skip its ticks."""
    if (key := values.label(value)).startswith(SCHEDULE_PREFIX):
        raise values.expected(f'a key that does not start with "{SCHEDULE_PREFIX}"', value)
    return key


def _typed(value: object) -> Typed:
    if isinstance(value, bool):
        return value
    if not isinstance(value, list | tuple):
        raise values.expected("true, false, or a list of parameters' names and positions", value)
    return values.list_of(_name_or_position, most=MOST_TYPED)(value)


def _name_or_position(value: object) -> int | str:
    return values.label(value) if isinstance(value, str) else values.integer(0, 2**31 - 1)(value)


def _tags(value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(values.list_of(values.label, most=10)(value)))


def _handler(value: object) -> str | Literal[False]:
    """A `Task` stands for its name. False is for no handler, whatever a wider scope says."""
    return False if value is False else values.name(getattr(value, "name", value))


_job_id = values.integer(1, 2**63 - 1)
_BUT_SCHEDULES: Sequence[Place] = ("submission", "task", "command")

TABLE = {
    "queue": Option(values.name, at_submission=True),
    "priority": Option(values.integer(-(2**31), 2**31 - 1), at_submission=True),
    "delay": Option(values.duration, at_submission=True),
    "start_at": Option(values.moment, at_submission=True, where=["submission"]),
    "expires": Option(values.positive_duration, at_submission=True),
    "unique": Option(_unique, at_submission=True, where=_BUT_SCHEDULES),
    "debounce": Option(values.positive_duration, at_submission=True, where=_BUT_SCHEDULES),
    "key": Option(values.label, at_submission=True),
    "headers": Option(values.headers, at_submission=True, where=["submission"]),
    "tags": Option(_tags, at_submission=True),
    "redact": Option(values.list_of(values.label, most=100), at_submission=True),
    "after": Option(values.list_of(_job_id, most=1000), at_submission=True, where=["submission"]),
    "retries": Option(values.integer(0, 1_000_000)),
    "backoff": Option(values.duration),
    "timeout": Option(values.positive_duration),
    "memory_limit": Option(values.size, where=["task", "command"]),
    "rerun": Option(values.boolean),
    "concurrency": Option(values.integer(1, 1_000_000)),
    "rate": Option(values.rate),
    "max_crashes": Option(values.integer(1, 100)),
    "typed": Option(_typed, where=["submission", "task", "schedule"]),
    "on_failure": Option(_handler),
}


class Options(NamedTuple):
    """The options in force for one job: the task's, overridden by the submission's."""

    queue: str = DEFAULT_QUEUE
    priority: int = 0
    delay: float = 0.0
    start_at: str | None = None
    expires: float | None = None
    unique: str | None = None
    debounce: float | None = None
    key: str | None = None
    headers: Mapping[str, str] | None = None
    tags: Sequence[str] = ()
    redact: Sequence[str] = ()
    after: Sequence[int] = ()
    retries: int = 0
    backoff: float = 5.0
    timeout: float | None = None
    memory_limit: int | None = None
    rerun: bool = True
    concurrency: int | None = None
    rate: str | None = None
    max_crashes: int = 3
    typed: Typed = False
    on_failure: str | Literal[False] | None = None

    @property
    def limited(self) -> bool:
        return self.concurrency is not None or self.rate is not None


class GivenOptions(TypedDict, total=False):
    """The options as Python callers write them. None leaves an option as it was."""

    queue: str | None
    priority: int | None
    delay: Duration | None
    start_at: datetime | str | None
    expires: Duration | None
    unique: str | None
    debounce: Duration | None
    key: str | None
    headers: Mapping[str, str] | None
    tags: Sequence[str] | None
    redact: Sequence[str] | None
    after: Sequence[int] | None
    retries: int | None
    backoff: Duration | None
    timeout: Duration | None
    memory_limit: int | str | None
    rerun: bool | None
    concurrency: int | None
    rate: str | None
    max_crashes: int | None
    typed: Typed | None
    on_failure: str | Callable[..., object] | Literal[False] | None


def parsers_for(place: Place) -> dict[str, values.Parser[Any]]:
    return {name: option.read for name, option in TABLE.items() if place in option.where}


PARSERS, TASK_PARSERS = parsers_for("submission"), parsers_for("task")
AT_SUBMISSION = frozenset(name for name, option in TABLE.items() if option.at_submission)


def read_options(
    given: Mapping[str, Any], parsers: Mapping[str, values.Parser[Any]] = PARSERS
) -> dict[str, Any]:
    """Check options, and return those that are set, in a form that JSON can carry."""
    return values.fields({key: value for key, value in given.items() if value is not None}, parsers)


def read_retry_on(given: object) -> ErrorClasses | None:
    """Classes cannot be stored, so this option is only the task's own, and is not in `TABLE`."""
    if given is None:
        return None
    classes = (
        tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    )
    for each in classes:
        if not (isinstance(each, type) and issubclass(each, BaseException)):
            raise values.expected("exception classes", each).under("retry_on")
    return classes


def names_in(typed: Typed) -> list[str]:
    """The parameters that it lists by name."""
    return [] if isinstance(typed, bool) else [each for each in typed if isinstance(each, str)]


def check_debounce(debounce: object, unique: object) -> None:
    """For a submission, since a task may leave the key to each of its own."""
    if debounce and not unique:
        raise values.Invalid("needs the option unique, to say which job is replaced", "debounce")
