"""Every setting, with its default. Durations are seconds, and paths are absolute."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from qdaemon.model import values
from qdaemon.model.options import DEFAULT_QUEUE
from qdaemon.model.values import Invalid
from qdaemon.settings import template

if TYPE_CHECKING:
    from qdaemon.settings.cron import Cron

DEADLINE_AS_PID_1 = 7.0  # Docker kills at 10.
TOKEN_ROLES = ("submitter", "viewer", "operator")


@dataclass(frozen=True)
class Shutdown:
    deadline: float = 25.0
    kill_grace: float = 3.0
    flush_timeout: float = 2.0
    unready_delay: float = 0.0
    linger: float = 12 * 3600.0
    upgrade_timeout: float = 60.0
    refuse_submissions: bool = False


@dataclass(frozen=True)
class Metrics:
    listen: tuple[str, int] | None = None
    textfile: str | None = None


@dataclass(frozen=True)
class Http:
    listen: tuple[str, int] | None = None
    tls_certificate: str | None = None
    tls_key: str | None = None
    plaintext: bool = False


@dataclass(frozen=True)
class Token:
    role: Literal["submitter", "viewer", "operator"]
    sha256: str = field(repr=False)


@dataclass(frozen=True)
class Notify:
    mail_to: tuple[str, ...] = ()
    mail_from: str | None = None
    smtp: tuple[str, int] = ("localhost", 25)
    smtp_tls: str | None = None
    smtp_user: str | None = None
    smtp_password_file: str | None = None
    webhook: str | None = field(default=None, repr=False)
    webhook_file: str | None = None
    ca_file: str | None = None
    delay: float = 10.0
    interval: float = 900.0

    @property
    def has_webhook(self) -> bool:
        return bool(self.webhook or self.webhook_file)


@dataclass(frozen=True)
class Log:
    level: str = "info"
    file: str | None = None


@dataclass(frozen=True)
class Retention:
    succeeded: float = 86400.0
    failed: float = 30 * 86400.0  # Cancelled jobs too.


@dataclass(frozen=True)
class Limits:
    backlog: int = 10_000_000
    output_bytes: int = 1024 * 1024
    schedules: int = 10_000  # That one user or token may store.


MOST_WORKERS = 1000
MOST_COROUTINES = 10_000  # The `workers` of an async queue.


@dataclass(frozen=True)
class Queue:
    workers: int = 4
    rate: str | None = None
    isolation: str = "thread"
    python: str | None = None
    modules: tuple[str, ...] | None = None
    recycle_after: int | None = None
    recycle_above: int | None = None


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]
    params: Mapping[str, re.Pattern[str]] = field(default_factory=dict)
    cwd: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    nice: int = 0
    options: Mapping[str, Any] = field(default_factory=dict)

    def fill(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[str]:
        """The argument list for one job. Each parameter stays inside its own argument."""
        if args:
            names = ", ".join(self.params) or "none"
            raise Invalid(f"a named command takes only kwargs; its parameters: {names}", "args")
        if missing := [name for name in self.params if name not in kwargs]:
            raise Invalid(f"missing the parameter {missing[0]!r}", "kwargs")
        parsers = {name: _matching(pattern) for name, pattern in self.params.items()}
        words = values.fields(kwargs, parsers)
        return [template.fill(argument, words) for argument in self.argv]


def _matching(pattern: re.Pattern[str]) -> values.Parser[str]:
    def read(value: object) -> str:
        word = values.string(str(value) if type(value) is int else value)
        if word.startswith("-"):
            raise values.expected('a value that does not start with "-"', value)
        if len(word) > 4096 or not pattern.fullmatch(word):
            raise values.expected(f"up to 4,096 characters that match {pattern.pattern}", value)
        return word

    return read


@dataclass(frozen=True)
class Schedule:
    cron: Cron
    task: str
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    overlap: bool = False
    enabled: bool = True
    jitter: float = 0.0
    mail_to: tuple[str, ...] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Files:
    """Which file each setting came from."""

    main: str | None = None
    included: Sequence[str] = ()
    origins: Mapping[str, str] = field(default_factory=dict)  # By dotted key, from included files.

    def of(self, key: str) -> str | None:
        while key and key not in self.origins:
            key = key.rpartition(".")[0]
        return self.origins.get(key, self.main)

    def at(self, key: str) -> str:
        """How a message about this key begins. It names every file that has a part of it."""
        parts = (file for part, file in self.origins.items() if part.startswith(f"{key}."))
        named = dict.fromkeys([self.of(key) or "default settings", *parts])
        return f"{' or '.join(named)}: {key}"


@dataclass(frozen=True)
class Settings:
    state_dir: str
    socket: str
    path: str | None = None  # The file that these came from.
    include: tuple[str, ...] = ()
    files: Files = field(default=Files(), compare=False, repr=False)
    database: str | None = field(default=None, repr=False)  # It may hold a password.
    lease: float = 15.0
    modules: tuple[str, ...] = ()
    python_path: tuple[str, ...] = ()
    on_failure: str | None = None
    shutdown: Shutdown = Shutdown()
    metrics: Metrics = Metrics()
    http: Http = Http()
    tokens: Mapping[str, Token] = field(default_factory=dict)
    notify: Notify = Notify()
    log: Log = Log()
    retention: Retention = Retention()
    limits: Limits = Limits()
    queues: Mapping[str, Queue] = field(default_factory=lambda: {DEFAULT_QUEUE: Queue()})
    commands: Mapping[str, Command] = field(default_factory=dict)
    schedules: Mapping[str, Schedule] = field(default_factory=dict)

    @functools.cached_property
    def sends_notices(self) -> bool:
        notify, schedules = self.notify, self.schedules.values()
        return bool(notify.mail_to) or notify.has_webhook or any(its.mail_to for its in schedules)

    def modules_of(self, queue: Queue) -> tuple[str, ...]:
        return self.modules if queue.modules is None else queue.modules
