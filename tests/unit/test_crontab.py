"""`qdaemon import-crontab`. What it prints is read as settings, and its commands are run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from qdaemon.cli import cli
from qdaemon.settings import file

SYSTEM = """\
# Tidies up.
MAILTO=root
*/5 *\t* * *\twww-data\ttest -x /usr/bin/poll && /usr/bin/poll
@daily  root  cd / && nice -n 10 /usr/sbin/rotate.sh
"""


@pytest.fixture
def imported(tmp_path):
    def imported(text, *flags, name="jobs"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        result = CliRunner().invoke(cli, ["import-crontab", str(path), *flags])
        assert not isinstance(result.exception, Exception)
        result.settings = file.parse(result.stdout, None)
        return result

    return imported


def output_of(command):
    argv, env = command.fill((), {}), {**os.environ, **command.env}
    done = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return done.stdout.decode()


def test_the_manuals_example():
    manual = (Path(__file__).parents[2] / "docs/crontab.md").read_text()
    crontab, settings = re.findall(r"```(?:crontab|toml)\n(.*?)```", manual, re.DOTALL)
    done = subprocess.run(
        [sys.executable, "-m", "qdaemon", "import-crontab", "-"],
        input=crontab,
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.endswith(settings)


@pytest.mark.parametrize(
    ("command", "output"),
    [
        (r"printf '\%s|' a b # why", "a|b|"),
        ("cat%Joe,%%50\\% off%", "Joe,\n\n50% off\n"),
        (r"tr a-z A-Z; echo end%it's \n {a} $A", "IT'S \\N {A} $A\nend\n"),
        ("echo cut%", "cut\n"),
        ("""echo "${A}" '{"a":{"b":1}}' {} '{{'""", ' a "b" é {"a":{"b":1}} {} {{\n'),
        ("""echo '{"a":1}' "it's" '\x7f\x1b\t\u2028'""", '{"a":1} it\'s \x7f\x1b\t\u2028\n'),
        ("B=1 printenv B", "1\n"),
    ],
)
def test_a_command_runs_as_cron_would_run_it(imported, command, output):
    result = imported(f"""A = ' a "b" é'\n* * * * * {command}""")
    (made,) = result.settings.commands.values()
    assert (result.exit_code, output_of(made)) == (0, output)
    assert result.stdout.replace("\n", "").replace("\t", "").isprintable()


@pytest.mark.parametrize(
    ("command", "output", "status"),
    [
        ("test -x /none && /none", "", 0),
        ('[ -x "/no such" ] && if true; then echo a; fi', "", 0),
        ("command -v none >/dev/null 2>&1 && { none; echo a; }", "", 0),
        ("test -x /bin/sh -a \\! -d /none && echo a 2>&1 | cat && exit 3", "a\n", 3),
        ('[ -x /bin/sh ] && [ "$(echo 1)" = 2 ] && [ $(echo 1) = 1 ] && echo a', "", 0),
        ("test -x /bin/sh && test -x /none", "", 1),
        ("test -x /none && echo a; echo b", "b\n", 0),
        ("test -x /none && echo a || echo b", "b\n", 0),
        ("test -x /none && { echo a; }; { echo b; }", "b\n", 0),
        ("test -x /none && if true; then echo a; fi; if true; then echo b; fi", "b\n", 0),
        ("test 'a && b' = 'a && b' && echo a", "a\n", 0),
    ],
)
def test_a_false_opening_test_is_no_failure_and_nothing_else_changes(
    imported, command, output, status
):
    (made,) = imported(f"@daily {command}").settings.commands.values()
    done = subprocess.run(made.fill((), {}), capture_output=True, text=True)
    assert (done.stdout, done.returncode) == (output, status)


def test_each_line_is_mailed_to_the_mailto_above_it(imported):
    values = ["root", '"a@example.org, b@example.org"', '""', "c@example.org", "A <b>", ""]
    result = imported("@daily true\n" + "".join(f"MAILTO={to}\n@daily true\n" for to in values))
    assert [each.mail_to for each in result.settings.schedules.values()] == [
        *(None, ("root@localhost",), ("a@example.org", "b@example.org")),
        *((), ("c@example.org",), None, ()),
    ]
    assert result.settings.sends_notices


def test_variables_hold_for_the_lines_below_them(imported):
    settings = imported("""
        0 1 * * * /bin/echo one
        SHELL=/bin/bash
        HOME = /srv
        CRON_TZ=Asia/Tokyo
        RANDOM_DELAY=5
        EMPTY=""
        LOGNAME=other
        @weekly echo $0
        CRON_TZ=
        -09,39 * * * mon-fri echo three
    """).settings
    assert [
        (name, each.task, each.cron.expression, each.cron.timezone, each.jitter)
        for name, each in settings.schedules.items()
    ] == [
        ("jobs-echo", "jobs-echo", "0 1 * * *", None, 0),
        ("jobs-echo-2", "jobs-echo-2", "@weekly", "Asia/Tokyo", 300),
        ("jobs-echo-3", "jobs-echo-3", "09,39 * * * mon-fri", None, 300),
    ]
    first, second, _ = settings.commands.values()
    assert (first.env, first.cwd, first.options) == ({}, str(Path.home()), {"rerun": False})
    assert (second.cwd, second.env["EMPTY"], output_of(second)) == ("/srv", "", "/bin/bash\n")
    assert "LOGNAME" not in second.env


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("@reboot start", "no @reboot"),
        ("@dayly start", "did you mean '@daily'"),
        ("0~30 * * * * start", "in the minute field"),
        ("* * * * start now", "in the day of week field"),
        ("* * * * * * start", "a sixth time field"),
        ("* * * * * -n start", "the option -n"),
        ("* * * * *", "five time fields and a command"),
        ("export A=1", "expected NAME=VALUE"),
        ('A="open', "must end with it"),
        ("MAILTO=$USER@$(hostname)", "MAILTO: expected a plain mail address"),
        ("RANDOM_DELAY=5m", "a number of minutes"),
        ("* * * * * a\0b", "NUL"),
    ],
)
def test_a_line_that_is_not_carried_over_is_named_and_the_rest_is(imported, line, complaint):
    result = imported(f"# A comment\n{line}\n@hourly true\n")
    assert (result.exit_code, list(result.settings.schedules)) == (1, ["jobs-true"])
    assert re.match(f"Line 2: not carried over: .*{complaint}", result.stderr)
    assert re.search(f"^# NOTE: not carried over: .*{complaint}", result.stdout, re.MULTILINE)


def test_no_job_runs_in_another_zone_than_the_one_that_is_misspelt(imported):
    result = imported("CRON_TZ=Berlin\n@daily true")
    assert (result.exit_code, result.settings.schedules) == (1, {})
    assert "did you mean 'Europe/Berlin'" in result.stderr


@pytest.mark.parametrize(
    ("line", "note"),
    [
        ("MAILFROM=cron@example.org", "set mail_from under [notify]"),
        ("@daily df | mail -s disks root", "in the sandbox"),
        ("@daily find /tmp -mtime +7 -delete", "a /tmp of their own"),
        ("@daily /bin/flock -n /var/tmp/lock a", "a /tmp of their own"),
        ("@daily /home/ann/bin/backup", "hides /home"),
        ("@daily /bin/tar -cf - '/root'", "hides /home"),
        ("@daily /bin/date >>/var/log/date.log 2>&1", "ReadWritePaths="),
        ("@daily /bin/ls /srv/tmp /tmpfs /homer ./home >/dev/null 2> /dev/stderr", None),
        ("@daily test -e /run/systemd/system || a", "nothing under systemd"),
        ("PATH=$PATH:/opt", "no $ or ~ is expanded"),
        ("A=1 # one", "part of the value"),
        ("@daily date +%F", "first bare %"),
        ("@daily [ -x a ] && a; [ -x b ] && b", "counts as a failure"),
        ("@daily [[ -x a && -x b ]] && a", "counts as a failure"),
        ("@daily find ~ -mtime +30 -delete", "home of the daemon's user"),
        ("@daily ~/bin/backup", "home of the daemon's user"),
        ('@daily cd "${HOME}/shop" && make', "home of the daemon's user"),
        ("@daily /bin/rm a~ /srv/~b $HOMEPAGE", None),
        ("PGPASSWORD=hunter2", "every user can read"),
        ("aws_secret_access_key=a", "every user can read"),
        ("API_TOKEN=a", "every user can read"),
        ("RESTIC_PASSWORD_FILE=/etc/restic", None),
        ("@daily ./serve &", "in the background"),
        (r"@daily echo \\", "two backslashes"),
        ("@daily no-such-user /bin/true", "give --system"),
        ('MAILTO=""', None),
        ("@daily test -x a || { b && c; } 2>&1", None),
        ("@daily cd /srv", None),
    ],
)
def test_what_may_surprise_gets_a_note(imported, line, note):
    result = imported(line)
    *notes, _ = result.stderr.splitlines()
    assert (result.exit_code, [note in each for each in notes]) == (0, [True] if note else [])


def test_a_file_that_names_users_is_imported_for_one_of_them(imported):
    for flags, name, complaint in [
        ((), "copy", "is 'www-data' the user, or the program?"),
        ((), "cron.d/site", "several users (root, www-data)"),
        ((), "etc/crontab", "several users"),
        (("--user", "news"), "copy", "no line is for the user news"),
    ]:
        refused = imported(SYSTEM, *flags, name=name)
        assert (refused.exit_code, refused.stdout) == (2, "")
        assert complaint in refused.stderr

    result = imported(SYSTEM, "--user", "root", name="cron.d/site")
    assert (result.exit_code, list(result.settings.commands)) == (0, ["site-rotate"])
    assert result.settings.commands["site-rotate"].argv[2].startswith("cd / && ")
    assert "Line 3: left out, since it is for the user www-data" in result.stderr
    assert all(line in result.stdout for line in SYSTEM.splitlines())

    (made,) = imported("@daily root -x", "--no-system").settings.commands.values()
    assert made.argv[2] == "root -x"
    assert "is --no-system missing?" in imported("@daily /bin/a b", "--system").stderr


def test_a_file_from_another_editor_gives_the_same_or_names_the_cause(imported):
    clean = imported(SYSTEM, "--user", "root").stdout
    edited = "\ufeff" + SYSTEM.replace("\n", " \r\n").rstrip()
    assert imported(edited, "--user", "root").stdout == clean
    refused = imported("@daily true\n# café".encode("latin-1"))
    assert (refused.exit_code, refused.stdout) == (78, "")
    assert "line 2 is not UTF-8" in refused.stderr
