"""What stands between a supervisor and the daemon: shells, inits and other wrappers."""

import os
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from qdaemon.cli.supervisors.model import Finding, Level

_SHELL = re.compile("(a|ba|da|z)?sh")
# These start the next program as their child, and pass signals on.
_STAYS = re.compile("tini(-static)?|(dumb-|docker-)?init|catatonit|uvx?|timeout|sudo")
# These turn into the next program.
_EXECS = re.compile(
    r"env|nice|ionice|nohup|taskset|stdbuf|setpriv|gosu|su-exec|poetry|pipenv|python[\d.]*t?"
)
# These stay too, but the daemon cannot drain under them.
_OBSTACLES: dict[str, tuple[Level, str]] = {
    "flock": ("error", "flock will not pass SIGTERM on"),
    "runuser": ("error", "runuser kills the daemon two seconds after SIGTERM"),
    "su": ("warning", "su, unless it is BusyBox's, kills the daemon two seconds after SIGTERM"),
}
_NO_FORK = re.compile(r"--no-fork|-[a-z]*F[a-z]*")
_OPERATORS = set("();<>|&\n")


class Start(NamedTuple):
    """With nothing set, the supervisor's first process becomes the daemon."""

    script: str | None = None  # That of a shell which stays, and swallows signals.
    parent: str | None = None  # A program that stays, with the daemon as its child.
    unknown: str | None = None  # A program that may do either.
    obstacle: str | None = None  # A program that stays, and allows no drain.


def examine(argv: Sequence[str]) -> Start:
    start = Start()
    for position, word in enumerate(argv):
        program = os.path.basename(word)
        rest = argv[position + 1 :]
        if position == 0 and program in ("qdaemon", "run"):
            break
        if program == "qdaemon" and "run" in rest[:1]:  # Otherwise it may be the user's name.
            break
        if _SHELL.fullmatch(program) and (script := _script_in(rest)) is not None:
            if (last := _what_it_turns_into(program, script)) is None:
                return start._replace(script=script)
            return Start(
                *(outer or inner for outer, inner in zip(start, examine(last), strict=True))
            )
        if program == "flock" and any(map(_NO_FORK.fullmatch, rest)):
            continue
        if program in _OBSTACLES:
            start = start._replace(obstacle=start.obstacle or program)
        elif _STAYS.fullmatch(program):
            start = start._replace(parent=start.parent or program)
        elif program.endswith(".sh") or (position == 0 and not _EXECS.fullmatch(program)):
            start = start._replace(unknown=word)
    return start


def shell_finding(script: str, where: str, fix: str) -> Finding:
    problem = f"a shell runs {script!r}, and will not pass SIGTERM on: no job is drained"
    fix += ', or end the script with "exec qdaemon run"'
    return Finding("error", "shell_form", where, problem, fix)


def obstacle_finding(program: str, where: str) -> Finding:
    level, problem = _OBSTACLES[program]
    fix = "take it out: the daemon locks its own state, and User=, USER or setpriv can set its user"
    return Finding(level, "no_drain", where, f"{problem}, so its jobs are not drained", fix)


def _script_in(arguments: Sequence[str]) -> str | None:
    for position, word in enumerate(arguments):
        if re.fullmatch(r"-[a-z]*c[a-z]*", word):
            return next((each for each in arguments[position:] if not each.startswith("-")), None)
    return None


def _what_it_turns_into(shell: str, script: str) -> list[str] | None:
    """The script's last command, if that takes the shell's place."""
    tokens = _tokens(script)
    joints = [at for at, token in enumerate(tokens) if token in ("&&", "||", ";", "\n")]
    last = tokens[joints[-1] + 1 :] if joints else tokens
    while last and re.match(r"\w+=", last[0]):
        last = last[1:]
    if not last or {"|", "&", "|&"} & set(last):
        return None
    if "qdaemon" not in " ".join(last) and re.search(r"\bqdaemon run\b", script):
        return None  # Something comes after the daemon.
    if last[0] == "exec":
        return last[1:]
    # Unlike dash, bash does so unasked, when it can tell that it has nothing left to do.
    is_simple = last[0] not in ("fi", "done", "esac", "}") and not any(map(_is_operator, last))
    on_last_line = re.split("\n", " ".join(tokens[at] for at in joints))[-1].split()
    is_nested = ";" in on_last_line and on_last_line[-1] != ";"  # As in `a; b && c`.
    if shell == "bash" and is_simple and not is_nested and "trap" not in tokens:
        return last
    return None


def _tokens(script: str) -> list[str]:
    uncommented = re.sub(r"""(?m)(^|\s)#[^'"\n]*$""", "", script).replace("\\\n", " ")
    lexer = shlex.shlex(uncommented.strip(" \t\n;"), posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    try:
        tokens = list(lexer)
    except ValueError:
        return uncommented.split()
    # A line goes on after `&&`, and ends after anything else.
    return [
        (token.strip("\n") if token.strip("\n") in ("&&", "||", "|") else "\n")
        if _is_operator(token) and "\n" in token
        else token
        for token in tokens
    ]


def _is_operator(token: str) -> bool:
    return bool(token) and set(token) <= _OPERATORS
