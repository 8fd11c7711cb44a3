"""Reads and checks the settings file."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from qdaemon.model import redaction, values
from qdaemon.model.encoding import encode
from qdaemon.model.errors import Misconfigured
from qdaemon.model.options import DEFAULT_QUEUE, TABLE, parsers_for
from qdaemon.model.parameters import check_names
from qdaemon.model.text import suggestion
from qdaemon.model.values import Invalid, Parser
from qdaemon.settings import (
    access,
    hints,
    locations,
    notify,
    schema,
    template,
    zones,  # noqa: F401  It must note TZ now, in case a reload brings the first schedule.
)
from qdaemon.settings.document import gather
from qdaemon.settings.schema import Command, Files, Queue, Schedule, Settings
from qdaemon.settings.socket import implied_socket, read_text

T = TypeVar("T")

_LONGEST_SOCKET_PATH = 107  # sun_path, less its NUL


def load(path: str | None, *, as_pid_1: bool = False) -> Settings:
    """The settings in `path`, or the defaults. Raises Misconfigured, naming the file and key."""
    return parse(read_text(path) if path else "", path, as_pid_1=as_pid_1)


def parse(text: str, path: str | None, *, as_pid_1: bool = False) -> Settings:
    document, files = gather(text, path)
    try:
        settings = _read(document, files)
    except Invalid as error:
        problem = hints.for_misplaced_key(error) or error.problem
        raise Misconfigured(f"{files.at(error.key)}: {problem}") from None
    except (ValueError, RecursionError) as error:  # For a value too long or too deep.
        raise Misconfigured(f"{path}: not valid TOML: {error}") from None
    if as_pid_1 and "deadline" not in document.get("shutdown", {}):
        shutdown = replace(settings.shutdown, deadline=schema.DEADLINE_AS_PID_1)
        return replace(settings, shutdown=shutdown)
    return settings


def parsers(path: str | None) -> dict[str, Parser[Any]]:
    """A reader for each top-level key of the file at `path`."""

    def location(value: object) -> str:
        if not (given := values.string(value)):
            raise values.expected("a path", value)
        return locations.absolute(given, path or ".")

    modules = values.list_of(_module)
    return {
        "include": values.list_of(location),
        "state_dir": location,
        "socket": location,
        "database": _database,
        "lease": _lease,
        "modules": modules,
        "python_path": values.list_of(location),
        "on_failure": values.name,
        "shutdown": _section(
            schema.Shutdown,
            deadline=values.duration,
            kill_grace=values.duration,
            flush_timeout=values.positive_duration,
            unready_delay=values.duration,
            linger=values.duration,
            upgrade_timeout=values.positive_duration,
            refuse_submissions=values.boolean,
        ),
        "metrics": _section(schema.Metrics, listen=_address, textfile=location),
        "http": _section(
            access.http,
            listen=_address,
            tls_certificate=location,
            tls_key=location,
            plaintext=values.boolean,
        ),
        "tokens": access.tokens,
        "notify": _section(notify.table, **notify.parsers(location)),
        "log": _section(
            schema.Log, level=values.one_of("debug", "info", "warning", "error"), file=location
        ),
        "retention": _section(schema.Retention, succeeded=values.duration, failed=values.duration),
        "limits": _section(
            schema.Limits,
            backlog=values.integer(1, 2**40),
            output_bytes=values.integer(0, 2**40),
            schedules=values.integer(0, 1_000_000),
        ),
        "queues": values.table_of(
            _section(
                _queue,
                workers=values.integer(0, schema.MOST_COROUTINES),
                isolation=values.one_of("thread", "process", "async"),
                rate=values.rate,
                python=location,
                modules=modules,
                recycle_after=values.integer(1, 2**40),
                recycle_above=values.size,
            )
        ),
        "commands": values.table_of(
            _section(
                _command,
                argv=values.argv,
                params=values.table_of(_pattern),
                cwd=location,
                env=values.table_of(values.string),
                nice=values.integer(-20, 19),
                **parsers_for("command"),
            )
        ),
        "schedules": values.table_of(
            _section(
                _schedule,
                cron=values.string,
                timezone=values.string,
                task=values.name,
                args=_json(values.list_of(lambda item: item)),
                kwargs=_json(values.table),
                overlap=values.boolean,
                enabled=values.boolean,
                jitter=values.duration,
                mail_to=notify.addresses,
                **parsers_for("schedule"),
            )
        ),
    }


def _read(document: dict[str, Any], files: Files) -> Settings:
    given = values.fields(document, parsers(files.main))
    given.setdefault("socket", implied_socket(given.get("state_dir")))
    given.setdefault("state_dir", locations.user_state_dir())
    given["queues"] = {DEFAULT_QUEUE: Queue(), **given.get("queues", {})}
    settings = Settings(path=files.main, files=files, **given)

    if (length := len(settings.socket.encode())) > _LONGEST_SOCKET_PATH:
        raise Invalid(
            f"the path {settings.socket} is too long: it has {length} bytes, and Linux allows "
            f"a socket {_LONGEST_SOCKET_PATH}; set socket to a shorter one",
            "socket",
        )
    if (address := settings.http.listen) and address[1] and address == settings.metrics.listen:
        raise Invalid("metrics.listen has this address too; give each a port", "http.listen")
    for section in ("commands", "schedules"):
        for name, entry in getattr(settings, section).items():
            if (queue := entry.options.get("queue", DEFAULT_QUEUE)) not in settings.queues:
                problem = f"no queue {queue!r} is declared{suggestion(queue, settings.queues)}"
                raise Invalid(problem, f"{section}.{name}.queue")
    return settings


def _section(build: Callable[..., T], /, **keys: Parser[Any]) -> Parser[T]:
    return lambda value: build(**values.fields(value, keys))


def _queue(**given: Any) -> Queue:
    queue = Queue(**given)
    if queue.workers > schema.MOST_WORKERS and queue.isolation != "async":
        raise Invalid(f'more than {schema.MOST_WORKERS:,} need isolation = "async"', "workers")
    if queue.isolation != "process":
        for key in given.keys() & {"python", "modules", "recycle_after", "recycle_above"}:
            raise Invalid('needs isolation = "process" on this queue', key)
    return queue


def _command(**given: Any) -> Command:
    _require(given, "argv")
    options = _take_options(given)
    command = Command(options=options, **given)
    check_names(redaction.names_in(options.get("redact", ())), command.params, "redact")
    for position, word in enumerate(command.argv):
        for name in template.names_in(word):
            if position == 0:
                raise Invalid("the program itself cannot be a parameter", "argv")
            if name not in command.params:
                raise Invalid(
                    f"{{{name}}} is not declared in params; for plain braces write {{{{{name}}}}}",
                    "argv",
                )
    return command


def _schedule(**given: Any) -> Schedule:
    from qdaemon.settings.cron import (
        Cron,  # croniter is slow to import, and only schedules need it.
    )

    _require(given, "cron", "task")
    options = _take_options(given)
    cron = Cron(given.pop("cron"), given.pop("timezone", None))
    return Schedule(cron=cron, options=options, **given)


def _require(given: Mapping[str, Any], *keys: str) -> None:
    for key in keys:
        if key not in given:
            raise Invalid("this key is required", key)


def _take_options(given: dict[str, Any]) -> dict[str, Any]:
    return {key: given.pop(key) for key in TABLE if key in given}


def _module(value: object) -> str:
    if not isinstance(value, str) or value.endswith(".py") or not re.fullmatch(r"\w[\w.-]*", value):
        raise values.expected('a module name as Python imports it, such as "myapp.tasks"', value)
    return value


def _database(value: object) -> str:
    if not isinstance(value, str) or not value.startswith(("postgresql://", "postgres://")):
        raise Invalid('expected a URL that starts with "postgresql://"')  # Never echo a password.
    return value


def _lease(value: object) -> float:
    if not 1 <= (seconds := values.duration(value)) <= 86400:
        raise values.expected("a duration from a second to a day", value)
    return seconds


def _address(value: object) -> tuple[str, int]:
    found = isinstance(value, str) and re.fullmatch(r"(?:\[(.+)\]|([^:/\s]*)):(\d{1,5})", value)
    if not found or int(found[3]) > 65535:
        raise values.expected('an address and port such as "127.0.0.1:9747"', value)
    return found[1] or found[2] or "0.0.0.0", int(found[3])


def _pattern(value: object) -> re.Pattern[str]:
    try:
        return re.compile(values.string(value))
    except (re.error, OverflowError) as error:
        raise values.expected(f"a regular expression ({error})", value) from None


def _json(read: Parser[T]) -> Parser[T]:
    def read_json(value: object) -> T:
        try:
            encode(value)
        except (TypeError, ValueError) as error:
            raise Invalid(f"expected what JSON can hold ({error}); put dates in quotes") from None
        return read(value)

    return read_json
