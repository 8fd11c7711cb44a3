"""What can be told from a crontab's shell commands without running them."""

import re
import shutil
from collections.abc import Iterator

from qdaemon.cli.crontab.lines import Job

_BEFORE_A_PROGRAM = {"{", "(", "then", "do", "exec", "env", "nice", "ionice", "nohup", "time"}
_TESTS = {"test", "[", "if", "command"}
_NOT_THE_PROGRAM = {*_TESTS, "cd", ".", "source", "export", "sleep", "umask", "exit"}
_SHELLS_OWN = {*_BEFORE_A_PROGRAM, *_NOT_THE_PROGRAM, "for", "while", "case", "set", "ulimit"}

# Opening tests, and all that depends on them. Whatever is not this plain is left as it is.
_SUBSTITUTION = r"""\$\([^"'`()]*\)"""
_QUOTED = rf'"(?:{_SUBSTITUTION}|[^"`(\\])*"'
_TEST = rf"""(?:test|\[|command -v)\s(?:{_SUBSTITUTION}|{_QUOTED}|>&|[^;&|'"`(#])*"""
_CHAIN = r"(?:&&|>&|\|(?!\|)|[^;&|])+"
_BLOCK = r"if\s(?:(?!\bfi\b).)*\bfi|\{\s[^}]*\}"
_GUARDED = re.compile(rf"({_TEST}(?:&&\s*{_TEST})*)&&\s*({_CHAIN}|{_BLOCK})")

# What a command does that will go differently here.
_CAUTIONS = {
    r"^(test|\[\[?|command -v) (?:(?!\|\|).)*&&(?!.*\|\|)": (
        "whenever its opening test is false, the command exits 1, and that counts as a failure"
    ),
    r"/run/systemd/system": "it may do nothing under systemd, where its package has a timer",
    r"(^|[;&|]\s*)(\S*/)?(mail|mailx|sendmail|sudo)\s": (
        "sendmail and sudo cannot gain their rights in the sandbox of qdaemon's units"
    ),
    r"(?<![\w./])(/var)?/tmp(?![\w.-])": (
        "under qdaemon's units, jobs have a /tmp of their own, unless you set PrivateTmp=no"
    ),
    r"(?<![\w./])/(home|root)(?![\w.-])": (
        "the sandbox of qdaemon's units hides /home and /root, unless you change ProtectHome="
    ),
    r"(?<![^\s=>])~(?![^\s/])|\$\{?HOME\b": (
        "~ and $HOME are now the home of the daemon's user; under qdaemon.service, "
        "that is where the journal is"
    ),
    r""">\s*["']?/(?!dev/|(var/)?tmp/)""": (
        "the sandbox of qdaemon's units may not let it write its file; see ReadWritePaths="
    ),
    r"(?<![&\\])&$": "what it leaves running in the background is ended; take out the last &",
    r"\\\\": r"its \\ is kept as two backslashes, where Debian's cron would make them one",
}


def with_harmless_test(command: str) -> str:
    """Cron minds no exit status, so `test -x A && A` is how a line says "if A is installed"."""
    found = _GUARDED.fullmatch(command)
    return f"{found[1].rstrip()} || exit 0; {found[2]}" if found else command


def cautions(job: Job) -> Iterator[str]:
    if job.input is not None:
        yield r"as in cron, all after its first bare % is the command's input; a plain one is \%"
    word = re.match(r"([a-z_][\w-]*)\s", job.command)
    if not job.user and word and word[1] not in _SHELLS_OWN and not shutil.which(word[1]):
        yield f"there is no program {word[1]} on the PATH here; if that is a user, give --system"
    yield from (note for pattern, note in _CAUTIONS.items() if re.search(pattern, job.command))


def program(command: str) -> str:
    """A word for what a command is there to run. It only goes into a name, so it may be a guess."""
    for part in re.split(r"[;|]|&&", command):
        words = (word for word in part.split() if word not in _BEFORE_A_PROGRAM)
        first = next((word for word in words if not re.match(r"-|\d+$|\w+=", word)), None)
        if first and first not in _NOT_THE_PROGRAM:
            file = re.sub(r"\.\w+$", "", first.rpartition("/")[2])
            return "-".join(re.findall(r"\w+", file, re.ASCII))
    return ""
