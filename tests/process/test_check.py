import json
import os
import shutil
from datetime import datetime

import pytest

from tests.harness import ROOT, wait_for

CONTAINER = ROOT / "packaging/container"
NOBODY = 65534


def check(daemon, *args):
    done = daemon.cli("check", "--json", *args)
    return done.returncode, json.loads(done.stdout)


def codes(report):
    return [(each["level"], each["code"], each["where"]) for each in report["findings"]]


def test_it_creates_no_file(daemon):
    daemon.configure("""
        log.file = "logs/qdaemon.log"
        metrics.textfile = "qdaemon.prom"
        queues.apart = { isolation = "process", modules = ["apart"] }
    """)
    (daemon.home / "apart.py").write_text("import qdaemon\n@qdaemon.task\ndef far(): ...")
    daemon.env.pop("PYTHONDONTWRITEBYTECODE", None)
    before = set(daemon.home.rglob("*"))
    status, report = check(daemon)
    assert (status, report["ok"]) == (0, True)
    assert {"jobs.add", "apart.far"} <= set(report["tasks"])
    assert set(daemon.home.rglob("*")) == before


def test_it_leaves_a_running_daemon_alone(daemon):
    job = daemon.start().submit("hold", "a")
    daemon.wait_for_ledger("start a")
    assert check(daemon)[0] == 0
    daemon.open_gate()
    assert job.result(timeout=30) == daemon.pid


def test_another_users_state_directory_is_refused_before_any_import(daemon):
    if os.geteuid() != 0:
        pytest.skip("needs root, to give a directory away")
    daemon.add_module("note('imported')").state_dir.mkdir()
    os.chown(daemon.state_dir, NOBODY, NOBODY)
    done = daemon.cli("check")
    assert done.returncode == 78
    assert "sudo -u nobody" in done.stderr
    assert daemon.cli("check", "--static").returncode == 0
    assert daemon.ledger == []


def test_a_failed_import_shows_its_traceback(daemon):
    done = daemon.add_module("1 / 0").cli("check")
    assert done.returncode == 78
    assert 'extra.py", line 3' in done.stderr
    assert "ZeroDivisionError" in done.stderr


def test_a_module_that_prints_and_starts_a_thread_does_no_harm(daemon):
    daemon.add_module("""
        import threading
        print("hello")
        threading.Thread(target=await_gate, args=["never"]).start()
    """)
    assert check(daemon)[1]["ok"]


def test_settings_may_come_through_a_pipe(daemon):
    daemon.config = "/dev/stdin"
    done = daemon.cli("check", "--static", CONTAINER / "Dockerfile", input="shutdown.deadline = 9")
    assert "is 11s, but SIGKILL comes at 10s" in done.stdout


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ('cron = "61 * * * *", task = "jobs.echo"', "schedules.s.cron: in the minute field"),
        ('cron = "@daily", task = "jobs.echo", timezone = "Berlin"', "schedules.s.timezone: "),
        ('cron = "@daily", task = "jobs.echo", timeout = "soon"', "timeout: expected a duration"),
        ('cron = "@daily", task = "jobs.echo", retrys = 1', "did you mean 'retries'"),
        ('cron = "@daily", task = "jobs.ecko"', "did you mean 'jobs.echo'"),
        ('cron = "@daily", task = "jobs.add", args = [1]', "missing a required argument: 'b'"),
    ],
)
def test_check_start_and_reload_refuse_a_schedule_alike(daemon, schedule, message):
    daemon.start().configure(f"schedules.s = {{ {schedule} }}")
    status, report = check(daemon)
    assert status == 78
    assert message in report["error"]["message"]
    assert message in daemon.cli("reload").stderr
    daemon.stop()
    started = daemon.cli("run")
    assert started.returncode == 78
    assert message in started.stderr


def test_it_previews_a_schedule_in_its_own_zone(daemon):
    daemon.configure("""
        schedules.nightly = { cron = "30 4 * * *", timezone = "Asia/Tokyo", task = "jobs.echo" }
    """)
    runs = [datetime.fromisoformat(run) for run in check(daemon)[1]["schedules"]["nightly"]]
    assert [f"{run:%H:%M%z}" for run in runs] == ["04:30+0900"] * 3
    assert (runs[2] - runs[0]).days == 2
    assert f"{runs[1]:%Y-%m-%d} 04:30:00 JST" in daemon.cli("check").stdout


def test_a_task_module_that_sets_tz_moves_no_schedule(daemon):
    daemon.env["TZ"] = "Asia/Tokyo"
    daemon.add_module("import os, time\nos.environ['TZ'] = 'America/Chicago'\ntime.tzset()").start()
    daemon.configure('schedules.leap = { cron = "0 9 29 2 *", task = "jobs.echo" }')
    assert check(daemon)[1]["schedules"]["leap"][0].endswith("T09:00:00+09:00")
    for apply in lambda: daemon.client.request("POST", "/v1/reload"), daemon.upgrade:
        apply()
        next_at = wait_for(lambda: daemon.status()["schedules"]["leap"]["next_at"])
        assert next_at.endswith("-02-29T00:00:00.000Z")


def test_what_will_go_wrong_later_is_found(daemon):
    daemon.add_module("@qdaemon.task(queue='mail')\ndef send(): ...")
    daemon.configure("""
        log.file = "jobs.py/log"
        commands.list.argv = ["ls -l"]
    """)
    status, report = check(daemon)
    assert status == 1
    assert codes(report) == [
        ("error", "permission", "log.file"),
        ("warning", "missing", "commands.list"),
        ("warning", "unknown_queue", "extra.send"),
    ]


@pytest.mark.parametrize(
    ("login", "mode", "warns"),
    [
        ("me:hunter2@", 0o644, True),
        ("hunter2@", 0o644, True),
        ("me:hunter2@", 0o640, False),
        ("", 0o644, False),
    ],
)
def test_a_webhooks_password_that_all_can_read_is_found(daemon, login, mode, warns):
    daemon.configure('include = ["notify.toml"]').config.chmod(0o644)
    file = daemon.home / "notify.toml"
    file.write_text(f'notify.webhook = "https://{login}127.0.0.1:8443/to/@ops"')
    file.chmod(mode)
    status, report = check(daemon)
    assert (status, codes(report)) == (0, [("warning", "password", "notify.webhook")] * warns)
    assert all(str(file) in each["problem"] for each in report["findings"])
    assert "hunter2" not in json.dumps(report)


def test_the_installed_unit_is_read_with_its_drop_ins(daemon, tmp_path):
    shutil.copy(ROOT / "units/qdaemon.service", tmp_path)
    (drop_ins := tmp_path / "qdaemon.service.d").mkdir()
    start = f"ExecStart=\nExecStart=/usr/bin/qdaemon run --config={daemon.config}"
    sandbox = f"PrivateTmp=no\nReadWritePaths={daemon.home}"
    (drop_ins / "10.conf").write_text(f"[Service]\n{start}\n{sandbox}")
    daemon.configure('shutdown.deadline = "10m"').env["SYSTEMD_UNIT_PATH"] = str(tmp_path)
    status, report = check(daemon)
    assert (status, report["budgets"][0]["supervisor"]) == (0, "qdaemon.service")

    (drop_ins / "20.conf").write_text("[Service]\nType=exec\nWatchdogSec=\nKillMode=control-group")
    done = daemon.cli("check")
    assert done.returncode == 1
    assert "fix: set KillMode=mixed" in done.stdout
    assert "fix: set TimeoutStopSec=603" in done.stdout


@pytest.mark.parametrize(("init", "status", "needed"), [("false", 0, 9), ("true", 1, 27)])
def test_the_default_deadline_fits_docker_only_as_pid_1(daemon, tmp_path, init, status, needed):
    (compose := tmp_path / "compose.yaml").write_text(f"services: {{jobs: {{init: {init}}}}}")
    got, report = check(daemon, compose)
    assert (got, report["budgets"][0]["needed"]) == (status, needed)


@pytest.mark.parametrize(
    ("settings", "files", "windows"),
    [
        ("image.toml", ["Dockerfile"], [10]),
        ("qdaemon.toml", ["Dockerfile", "compose.yaml", "kubernetes.yaml"], [55, 60]),
    ],
)
def test_the_container_examples_pass(daemon, settings, files, windows):
    daemon.config = CONTAINER / settings
    status, report = check(daemon, "--static", *(CONTAINER / file for file in files))
    assert (status, report["findings"]) == (0, [])
    assert [budget["window"] for budget in report["budgets"]] == windows
