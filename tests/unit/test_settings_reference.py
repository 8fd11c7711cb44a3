"""docs/settings.md names every key, and its defaults and examples are true."""

import dataclasses
import re
from pathlib import Path

import pytest

from qdaemon.model.options import TASK_PARSERS
from qdaemon.settings import schema
from qdaemon.settings.file import load, parsers

PAGE = (Path(__file__).parents[2] / "docs/settings.md").read_text()
SECTIONS = dict(re.findall(r"^## ([^\n]+)\n(.*?)(?=^## |\Z)", PAGE, re.MULTILINE | re.DOTALL))
# Each table's class, and the keys that it cannot do without.
TABLES = {
    "shutdown": (schema.Shutdown, ""),
    "metrics": (schema.Metrics, ""),
    "http": (schema.Http, ""),
    "tokens.NAME": (schema.Token, f'role = "viewer"\nsha256 = "{64 * "0"}"'),
    "notify": (schema.Notify, ""),
    "log": (schema.Log, ""),
    "retention": (schema.Retention, ""),
    "limits": (schema.Limits, ""),
    "queues.NAME": (schema.Queue, ""),
    "commands.NAME": (schema.Command, 'argv = ["true"]'),
    "schedules.NAME": (schema.Schedule, 'cron = "@daily"\ntask = "t"'),
}


def documented(heading):
    return dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", SECTIONS[heading], re.MULTILINE))


@pytest.fixture
def loaded(tmp_path):
    def loaded(text):
        (path := tmp_path / "qdaemon.toml").write_text(text)
        return load(str(path))

    return loaded


def test_every_top_level_key_and_table_is_there():
    tables = {table.removesuffix(".NAME") for table in TABLES}
    assert set(documented("Top level")) | tables == set(parsers(None))


@pytest.mark.parametrize("table", TABLES)
def test_a_table_has_every_key_with_its_default(table, loaded):
    section, required = TABLES[table]
    fields = {field.name: field for field in dataclasses.fields(section) if field.name != "options"}
    rows = documented(f"`[{table}]`")
    assert set(rows) == set(fields) | ({"timezone"} if section is schema.Schedule else set())

    stated = {key: default.strip("`") for key, default in rows.items() if default.startswith("`")}
    assert set(stated) == {k for k, f in fields.items() if isinstance(f.default, str | int | float)}
    bare = f"[{table}]\n{required}\n"
    assert loaded(bare + "\n".join(f"{k} = {v}" for k, v in stated.items())) == loaded(bare)


def test_every_job_option_is_there():
    assert set(re.findall(r"`(\w+)`", SECTIONS["Job options"])) == set(TASK_PARSERS)


def test_the_examples_load(loaded):
    settings = loaded("\n".join(re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)))
    assert settings.schedules["nightly"].task in settings.commands
