"""Random input for the small parsers. Each reads it rightly, or refuses it and says why."""

import math
import random
import re
import shutil
import subprocess

import pytest
from click.testing import CliRunner

from qdaemon.cli import cli, supervisors
from qdaemon.cli.supervisors.timespan import seconds_in
from qdaemon.model import values
from qdaemon.model.errors import Misconfigured
from qdaemon.model.text import span
from qdaemon.model.values import Invalid
from qdaemon.settings import file
from qdaemon.settings.cron import Cron
from tests.harness import ROOT
from tests.random_input import mutated

NUMBERS = ["0", "1", "30", "007", "1.5", ".5", "5.", "9" * 30]
ODD = [*"+-.,e_/ \t\n\0", "nan", "inf", "\u00a0", "\u0663", "\u00b2", "\ud800", "\x1b"]
TIME_UNITS = [*"smhdwMyS", "sec", "secs", "min", "mins", "ms", "us", "hr"]
NOT_TEXT = [None, True, [], {}, b"1", -1, math.nan, math.inf, 10**400, 1j]


def texts(pieces, count, most=5):
    rng = random.Random(0)
    return ["".join(rng.choices(pieces, k=rng.randint(0, most))) for _ in range(count)]


@pytest.mark.parametrize(
    ("parse", "units", "lowest", "highest"),
    [
        (values.duration, TIME_UNITS, 0, 100 * 366 * 86400),
        (values.size, ["k", "MB", "GiB", "g", "t", "b", "i", "PB"], 2**20, 2**50),
        (values.seconds_between_starts, ["/s", "/m", "/", "h", "/15m"], 1e-200, 100 * 366 * 86400),
    ],
)
def test_any_value_is_read_within_its_bounds_or_refused(parse, units, lowest, highest):
    read, long = 0, ["1" * 10**6, "1s" * 10**6, "1s " * 33 + "!", "1" * 98 + "!"]
    for value in [*texts([*NUMBERS, *units] * 3 + ODD, 4000), *NOT_TEXT, *long]:
        try:
            assert lowest <= parse(value) <= highest, value
            read += 1
        except Invalid as error:
            assert re.fullmatch("expected .{10,200}, got .{1,90}", str(error)), value
            assert str(error).isprintable(), value
    assert 50 < read < 3000


def test_a_duration_is_the_sum_of_its_terms_and_reads_back():
    rng, units = random.Random(0), {"ms": 0.001, "Sec": 1, "m": 60, "hours": 3600, "d": 86400}
    for _ in range(500):
        terms = [(rng.randrange(400) / 4, unit) for unit in rng.sample(list(units), k=3)]
        space = rng.choice(["", " ", "\t"])
        seconds = values.duration(space.join(f"{n:g}{space}{unit}" for n, unit in terms))
        assert seconds == pytest.approx(sum(n * units[unit] for n, unit in terms))
        assert values.duration(span(seconds)) == pytest.approx(seconds, rel=0.05)


def test_a_size_is_its_number_of_units():
    rng = random.Random(0)
    for _ in range(500):
        number, (power, unit) = rng.randrange(4, 4000) / 4, rng.choice(list(enumerate("MGT", 2)))
        spelled = f"{number:g}{rng.choice(['', ' '])}{unit}{rng.choice(['', 'B', 'iB'])}"
        assert values.size(rng.choice([spelled, spelled.lower()])) == number * 1024**power


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_a_time_span_is_read_as_systemd_reads_it():
    def ask(*spans):
        program = ["systemd-analyze", "timespan", "--", *spans]
        said = subprocess.run(program, capture_output=True, text=True).stdout
        return [int(number) / 1e6 for number in re.findall(r"s: (\d+)$", said, re.MULTILINE)]

    pieces = [*NUMBERS[:-1] * 3, *TIME_UNITS, *"    +-.", "\u0663", "\u00b5s"]
    spans = dict.fromkeys(texts(pieces, 3000))
    taken = {each: seconds for each in spans if (seconds := seconds_in(each)) is not None}
    assert len(taken) > 200
    assert ask(*taken) == pytest.approx(list(taken.values()), abs=1e-5)
    # It stops at the first that it refuses, so each of these needs a process.
    near_misses = [each for each in spans if each not in taken and seconds_in(each[:-1])]
    assert [each for each in near_misses[:60] if ask(each)] == []


def test_any_whole_cron_line_fires_or_is_refused():
    rng, read = random.Random(0), 0
    lines = ["*/5 1-3 * * mon-fri", "0 0 L feb *", "30 2 * * fri#2 15", "@daily", "0 0 29 2 *"]
    for _ in range(600):
        line = mutated(rng, rng.choice(lines), [*"*,-/#L@0123 ", "", *ODD])
        try:
            assert Cron(line, "Europe/Berlin").next_after(1.8e9) > 1.8e9
            read += 1
        except Invalid as error:
            assert error.key == "cron" and str(error).isprintable(), line
    assert 10 < read < 500


def test_any_crontab_gives_valid_settings_and_loses_no_line_silently(tmp_path):
    rng, path, jobs = random.Random(0), tmp_path / "jobs", 0
    lines = [
        *("*/5 * * * * echo {a} '{{b}}' %in%put", "@daily cd /srv && date +\\%F", "@reboot true"),
        *("A = 'b c'", "CRON_TZ=Europe/Berlin", "SHELL=/bin/bash", "HOME=/srv", "# A note."),
    ]
    pieces = [*"\"'\\%#={}[]*@~$\r\x7f\x85\u2028", "", "'''", *ODD]
    pieces.remove("\ud800")
    for _ in range(250):
        chosen = (rng.choice([line, mutated(rng, line, pieces)]) for line in rng.sample(lines, 3))
        path.write_text(text := "\n".join([*chosen, "1 2 3 4 5 last-one", ""]))
        result = CliRunner().invoke(cli, ["import-crontab", "--no-system", str(path)])
        assert not isinstance(result.exception, Exception), text
        settings = file.parse(result.stdout, None)
        commands = [" ".join(each.fill((), {})) for each in settings.commands.values()]
        if not any("last-one" in command for command in commands):
            assert result.exit_code == 1 and "Line " in result.stderr, text
        jobs += len(commands)
    assert jobs > 300


@pytest.mark.parametrize(
    ("sample", "count"),
    [
        ("units/qdaemon@.service", 200),
        ("packaging/container/Dockerfile", 200),
        ("packaging/container/compose.yaml", 100),
        ("packaging/container/kubernetes.yaml", 20),
    ],
)
def test_a_damaged_file_is_judged_or_is_refused_by_its_name(tmp_path, sample, count):
    rng, path = random.Random(0), tmp_path / "damaged"
    whole = re.sub(r"(?m)^ *#.*\n", "", (ROOT / sample).read_text())
    pieces = [*"\"'\\\n\t\0 :=-[]{}&*%$", "", " !reset ", " !override ", ": [1]", " sh -c "]
    for _ in range(count):
        path.write_text(mutated(rng, whole, pieces))
        try:
            assert all(each.window >= 0 for each in supervisors.read([str(path)]))
        except Misconfigured as error:
            assert str(error).startswith(f"{path}: ")
