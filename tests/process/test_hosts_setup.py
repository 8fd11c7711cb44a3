"""Getting onto PostgreSQL: mistakes in the URL, `check`, and `migrate`."""

import json
import re

import pytest

from tests.harness import ROOT
from tests.postgres import PASSWORD


@pytest.mark.parametrize(
    ("password", "said"),
    [
        ("wrong-hunter2", "password authentication failed"),
        ("with@hunter2", "write @ as %40"),
        ("hunter2/hunter2", "write @ as %40"),
        ("with%hunter2", "write @ as %40"),
    ],
)
def test_bad_password_exits_78_and_is_not_shown(fleet, password, said):
    host = fleet.add(url=fleet.url.replace(PASSWORD, password))
    assert host.launch().wait() == 78
    assert said in host.log
    assert "hunter2" not in host.log


def test_without_psycopg_only_postgres_is_refused(fleet, new_daemon, tmp_path):
    (tmp_path / "psycopg.py").write_text("raise ModuleNotFoundError('No module named psycopg')")
    host, alone = fleet.add(), new_daemon()
    env = {"PYTHONPATH": f"{tmp_path}:{host.env['PYTHONPATH']}"}
    assert host.launch(env=env).wait() == 78
    assert "install qdaemon[postgres]" in host.log
    assert alone.start(env=env).submit("add", 1, 2).result(30) == 3


def test_check_changes_nothing_and_refuses_a_newer_schema(fleet):
    host = fleet.add()
    assert host.cli("check").returncode == 0
    assert fleet.sql("SELECT 1 FROM pg_namespace WHERE nspname = 'qdaemon'") == []

    host.start().stop()
    fleet.sql("INSERT INTO qdaemon.migrations VALUES (9999)")
    checked = host.cli("check")
    assert (checked.returncode, "newer qdaemon" in checked.stderr) == (78, True)
    assert host.launch().wait() == 78


def test_the_manuals_recipe_takes_the_database_from_variables(daemon, postgres, fleet):
    recipe = (ROOT / "docs/operate.md").read_text().partition("### The database")[2]
    settings, variables = re.findall(r"```\w+\n(.*?)```", recipe, re.DOTALL)[:2]
    name = fleet.url.rpartition("/")[2]
    ours = {"PGHOST": "127.0.0.1", "PGDATABASE": name, "PGUSER": "qdaemon", "PGPASSWORD": PASSWORD}
    assert set(re.findall(r"^(\w+)=", variables, re.MULTILINE)) == set(ours)
    daemon.env |= {**ours, "PGPORT": str(postgres.port)}
    earlier = daemon.start().submit("add", 1, 2, delay=3600)
    daemon.stop()

    daemon.configure(settings)
    assert daemon.cli("migrate").returncode == 0
    (finding,) = json.loads(daemon.cli("check", "--json").stdout)["findings"]
    assert finding["code"] == "database_unsynced"  # Which only the server can have told it.
    psql = [str(postgres.programs / "psql"), "-XAtc", "SELECT current_database()"]
    job = daemon.start().client.request("POST", "/v1/jobs", {"command": psql})["id"]
    assert daemon.client.handle(job).wait(30)["state"] == "succeeded"
    assert daemon.cli("logs", job).stdout == f"{name}\n"
    assert fleet.sql("SELECT id FROM qdaemon.jobs ORDER BY id") == [(earlier.id,), (job,)]
    assert PASSWORD not in daemon.log


def test_migrate_moves_everything_once(fleet):
    host = fleet.add()
    on_postgres = host._toml
    host.configure("[queues.other]").start()
    done, failed = host.submit("echo", "é\t\\"), host.submit("fail")
    before = [done.wait(30), failed.wait(30)]
    held = host.submit("hold", "a")
    child = host.submit("mark", "child", after=[held.id], unique="u")
    host.client.request("POST", "/v1/queues/other/pause")
    fleet.wait_for_ledger("start a")

    host.configure(on_postgres + "[queues.other]")
    assert host.cli("migrate").returncode == 75
    host.kill()
    moved = host.cli("migrate", "--json")
    kept = host.state_dir / "journal.db.migrated"
    assert json.loads(moved.stdout) == {"jobs": 4, "kept": str(kept)}, moved.stderr

    host.start()
    assert [done.info(), failed.info()] == before
    assert host.submit("mark", "child", unique="u").id == child.id
    assert host.submit("echo").id == child.id + 1
    fleet.open_gate()
    child.result(30)
    host.wait_until_idle()
    assert held.info()["crashes"] == 1
    status = host.status()
    assert (status["jobs"]["succeeded"], status["jobs"]["failed"]) == (4, 1)
    assert status["queues"]["other"]["paused"]
    assert [report["outcome"] for report in host.shutdowns()] == ["crash"]

    host.stop()
    kept.rename(host.state_dir / "journal.db")
    again = host.cli("migrate")
    assert (again.returncode, "already holds jobs" in again.stderr) == (78, True)
