"""Writes the settings for a crontab. Each of its lines is also there as a comment."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from qdaemon.cli.crontab import commands
from qdaemon.cli.crontab.lines import Job, Line, Unreadable, Variable
from qdaemon.model import values
from qdaemon.model.text import printable
from qdaemon.model.values import Invalid
from qdaemon.settings import notify, template
from qdaemon.settings.cron import Cron

_HEADING = """\
# Imported from a crontab{}.
# Unlike cron, qdaemon skips a run while the last one is unfinished, and makes up once for the runs
# that it missed while it was down. It mails a job's output only if the job fails: to the schedule's
# mail_to, or else to the one under [notify].
"""
_SECRET = re.compile(r"(?i)(PASS(WORD|WD|PHRASE)?|_PWD|SECRET|TOKEN|_KEY)$")
_WITH_INPUT = ["/bin/sh", "-c", 'printf %s "$2" | "$0" -c "$1"']  # Then shell, command and input.


class Translation:
    def __init__(self, lines: Iterable[Line], prefix: str, user: str | None) -> None:
        """Lines for anyone but `user` are left out."""
        self._prefix = prefix
        self._user = user
        self._variables: dict[str, str] = {}
        self._mail_to: tuple[str, ...] | None = None
        self._uses = Counter[str]()
        self.names: set[str] = set()
        self.notes: list[tuple[int, str]] = []  # Each with its line's number.
        self.failures = 0

        parts = [_HEADING.format(f" of the user {printable(user)}" if user else "")]
        for line in lines:
            notes, tables = self._take(line)
            self.notes += [(line.number, note) for note in notes]
            parts.append(_comment(line.text))
            parts += [_comment(f"NOTE: {note}") for note in notes] + tables
        self.text = re.sub(r"\n{3,}", "\n\n", "\n".join(parts)).rstrip("\n") + "\n"

    def _take(self, line: Line) -> tuple[list[str], list[str]]:
        """The notes on a line, and its settings."""
        try:
            if isinstance(line, Unreadable):
                raise Invalid(line.problem)
            if isinstance(line, Variable):
                return list(self._set(line)), []
            if not isinstance(line, Job):
                return [], []
            if line.user != self._user:
                return [f"left out, since it is for the user {line.user}"], []
            job = replace(line, command=commands.with_harmless_test(line.command))
            return list(commands.cautions(job)), self._tables(job)
        except Invalid as error:
            self.failures += 1
            return [f"not carried over: {error}"], []

    def _set(self, line: Variable) -> Iterator[str]:
        name, value = values.name(line.name), line.value
        if name == "LOGNAME":
            yield "left out, since cron lets no crontab set LOGNAME"
            return
        if name == "RANDOM_DELAY" and not re.fullmatch(r"[0-9]{1,4}", value):
            raise values.expected("a number of minutes", value).under(name)
        self._variables[name] = value
        if name == "MAILTO":
            self._mail_to = None  # If it is wrong, the jobs below are not the last one's business.
            self._mail_to = values.fields({name: value}, {name: notify.addresses})[name]
        if name == "MAILFROM" and value:
            yield "all mail has one sender: set mail_from under [notify] in the settings"
        if name == "CRON_TZ":
            yield "the jobs below go by this time zone, which Debian's cron ignores"
        if _SECRET.search(name) and value:
            yield "every user can read the packaged settings; move a secret to an EnvironmentFile="
        if re.search(r"\$[\w{(]|^~|:~", value):
            yield "as in cron, this value is taken as it stands: no $ or ~ is expanded"
        if re.search(r"\s#", line.text) and not line.text.endswith(('"', "'")):
            yield "as in cron, the # and what follows it are part of the value"

    def _tables(self, job: Job) -> list[str]:
        if job.cron.lower() == "@reboot":
            raise Invalid("qdaemon has no @reboot; use a systemd unit with Type=oneshot")
        variables = self._variables
        cron = Cron(job.cron, variables.get("CRON_TZ") or None)
        shell, name = variables.get("SHELL") or "/bin/sh", self._name(job.command)
        argv = (
            [*_WITH_INPUT, shell, job.command, job.input]
            if job.input
            else [shell, "-c", job.command]
        )
        env = ", ".join(f"{_key(key)} = {_string(value)}" for key, value in variables.items())
        delay = int(variables.get("RANDOM_DELAY", 0))
        mail_to = ", ".join(map(_string, self._mail_to or ()))
        settings = [
            f"[commands.{_key(name)}]",
            f"argv = [{', '.join(_string(template.literal(word)) for word in argv)}]",
            f"cwd = {_string(variables.get('HOME') or '~')}",
            env and f"env = {{ {env} }}",
            "rerun = false",
            f"\n[schedules.{_key(name)}]",
            f"cron = {_string(cron.expression)}",
            cron.timezone and f"timezone = {_string(cron.timezone)}",
            f'jitter = "{delay}m"' if delay else None,
            None if self._mail_to is None else f"mail_to = [{mail_to}]",
            f"task = {_string(name)}\n",
        ]
        return list(filter(None, settings))

    def _name(self, command: str) -> str:
        program = commands.program(command)
        is_enough = program.startswith(self._prefix)
        stem = (program if is_enough else f"{self._prefix}-{program}".rstrip("-"))[:150]
        name = stem
        while name in self.names:
            self._uses[stem] += 1
            name = f"{stem}-{self._uses[stem] + 1}"
        self.names.add(name)
        return name


def _comment(text: str) -> str:
    line = text if text[:1] in ("", "#") else f"# {text}"
    return "\t".join(map(printable, line.split("\t")))


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _string(name)


def _string(text: str) -> str:
    """As TOML, in the kind of quotes that needs no escapes if there is one."""
    if re.search(r'["\\]', text) and "'" not in text and text.isprintable():
        return f"'{text}'"
    escapes = {'"': r"\"", "\\": r"\\", "\n": r"\n", "\t": r"\t"}
    chars = (escapes.get(c) or (c if c.isprintable() else f"\\U{ord(c):08x}") for c in text)
    return f'"{"".join(chars)}"'
