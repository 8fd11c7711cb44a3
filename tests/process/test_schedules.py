"""Schedules in a real daemon."""

import json
import os
import signal
import sqlite3
import time
from contextlib import closing
from itertools import pairwise

from tests.harness import epoch, wait_for

LEAP_DAY = "0 0 29 2 *"
EVERY_SECOND = '[schedules.tick]\ncron = "* * * * * *"\n'
OVERLAPPING = EVERY_SECOND + 'task = "jobs.echo"\noverlap = true\n'


def fired(daemon, task="jobs.echo"):
    """The second in which each job was submitted, oldest first."""
    jobs = daemon.client.request("GET", f"/v1/jobs?limit=1000&task={task}")["jobs"]
    return [int(epoch(job["created_at"])) for job in reversed(jobs)]


def wait_for_a_tick(daemon):
    so_far = len(fired(daemon))
    wait_for(lambda: len(fired(daemon)) > so_far, "a tick")


def test_no_tick_fires_twice_across_a_reload_an_upgrade_a_restart_and_a_kill(daemon):
    daemon.configure(OVERLAPPING).start()
    stored = {"task": "jobs.add", "args": [1, 2]}
    daemon.client.schedule("tick@" + str(os.geteuid()), stored, cron="* * * * * *", overlap=True)
    for disturb in (
        lambda: daemon.client.request("POST", "/v1/reload"),
        daemon.upgrade,
        daemon.restart,
        lambda: daemon.restart(signal.SIGKILL),
    ):
        wait_for_a_tick(daemon)
        disturb()
    wait_for_a_tick(daemon)
    for task in ("jobs.echo", "jobs.add"):
        assert len(ticks := fired(daemon, task)) >= 4
        assert all(earlier < later for earlier, later in pairwise(ticks))


def test_downtime_is_made_up_by_one_run(daemon, ending):
    daemon.configure(OVERLAPPING.replace("* * * * * *", LEAP_DAY)).start()
    assert fired(daemon) == []
    daemon.stop(ending)
    with closing(sqlite3.connect(daemon.state_dir / "journal.db")) as journal, journal:
        journal.execute("UPDATE schedules SET last_tick = last_tick - 5 * 1461 * 86400")

    assert len(fired(daemon.start())) == 1
    daemon.wait_for_log("schedule tick missed 4 ticks")
    assert len(fired(daemon.restart(ending))) == 1
    assert (
        daemon.metrics()['qdaemon_schedule_missed_ticks_total{reason="late",schedule="tick"}'] == 4
    )


def test_runs_do_not_overlap_by_default(daemon, ending):
    daemon.configure(EVERY_SECOND + 'task = "jobs.nap"\nargs = ["long"]').start()
    daemon.wait_for_ledger("start long")
    daemon.restart(ending)
    daemon.wait_for_log("schedule tick skipped a run: job 1 has not ended")
    assert len(fired(daemon, "jobs.nap")) == 1
    assert daemon.status()["schedules"]["tick"]["last_success_at"] is None
    wait_for(lambda: daemon.metrics()['qdaemon_schedule_missed_ticks_in_a_row{schedule="tick"}'])
    assert daemon.metrics()['qdaemon_schedule_unfinished_age_seconds{schedule="tick"}'] > 0
    assert daemon.status()["schedules"]["tick"]["status"] == "skipped"

    daemon.open_gate()
    wait_for(lambda: len(fired(daemon, "jobs.nap")) > 1, "the next run")


def test_reload_adds_a_schedule_and_its_last_success_survives(daemon, ending):
    metric = 'qdaemon_schedule_last_success_timestamp_seconds{schedule="tick"}'
    schedule = EVERY_SECOND + 'task = "jobs.mark"\nkwargs = { name = "tick" }\npriority = 7'
    began = time.time()
    daemon.start().configure(schedule).client.request("POST", "/v1/reload")
    assert wait_for(lambda: daemon.metrics()[metric]) >= began
    assert daemon.client.handle(1).info()["priority"] == 7

    daemon.configure(schedule.replace("* * * * * *", LEAP_DAY)).restart(ending)
    assert daemon.metrics()[metric] >= began
    assert "-02-2" in daemon.status()["schedules"]["tick"]["next_at"]


def test_schedule_that_cannot_run_is_refused_by_name(daemon):
    daemon.start()
    for wrong, complaint in [
        ('task = "jobs.ecko"', "did you mean 'jobs.echo'"),
        ('task = "jobs.add"\nargs = [1]', "missing a required argument"),
    ]:
        status, answer = daemon.configure(EVERY_SECOND + wrong).http("POST", "/v1/reload")
        assert status == 409
        assert "schedules.tick" in answer["error"]["message"]
        assert complaint in answer["error"]["message"]
    daemon.stop()
    assert daemon.launch().wait() == 78


def test_a_submission_cannot_take_a_schedules_unique_key(daemon):
    daemon.start()
    job = {"task": "jobs.echo", "unique": "schedule:tick", "delay": "1h"}
    for route, body in ("/v1/jobs", job), ("/v1/jobs/batch", {"jobs": [job]}):
        status, answer = daemon.http("POST", route, body)
        assert status == 400
        assert 'does not start with "schedule:"' in answer["error"]["message"]


def test_the_sql_function_cannot_take_a_schedules_unique_key(fleet):
    host = fleet.add().start()
    options = '{"unique": "schedule:tick", "delay": 3600}'
    fleet.sql(f"SELECT qdaemon.submit(0, '{{jobs.echo}}', ARRAY['[[], {{}}]'], ARRAY['{options}'])")
    job = host.client.handle(1).wait(30)
    assert (job["state"], job["error"]["code"], job["unique"]) == ("failed", "invalid", None)


def test_a_schedule_in_code_fires_also_from_another_interpreter(daemon):
    source = '@qdaemon.task(cron="{}", timezone="UTC")\ndef often():\n    note("often")'
    daemon.add_module(source.format("* * * * * *"), "apart")
    daemon._modules.remove("apart")
    daemon.configure('queues.own = { isolation = "process", modules = ["apart"] }').start()
    daemon.wait_for_ledger("often")
    assert daemon.client.schedule_info("apart.often")["source"] == "code"
    assert list(json.loads(daemon.cli("check", "--json").stdout)["schedules"]) == ["apart.often"]

    daemon.add_module(source.format("* * * 13 *"), "apart")
    status, answer = daemon.http("POST", "/v1/upgrade")
    assert status == 409
    assert "the task apart.often: cron: in the month field" in answer["error"]["message"]


def test_an_administrator_finds_a_failure_and_clears_it(daemon):
    script = 'echo "at $QDAEMON_JOB_ID"; test -e "$TEST_HOME/gate-go"'
    daemon.configure(f"""
        retention = {{ succeeded = 0, failed = 0 }}
        commands.dump.argv = ["sh", "-c", '{script}']
        schedules.nightly = {{ cron = "{LEAP_DAY}", task = "dump" }}
    """).start()
    failed = 'qdaemon_schedule_last_outcome{outcome="failed",schedule="nightly"}'
    first = daemon.cli("trigger", "nightly", "--wait")
    assert (first.returncode, first.stdout, daemon.metrics()[failed]) == (1, "at 1\n", 1)

    made = daemon.cli(
        "schedule", "mine", f"--cron={LEAP_DAY}", "--retries=2", "jobs.add", 1, "-k", "b=2"
    )
    assert " is next due at " in made.stdout
    _, nightly, mine = daemon.cli("schedules").stdout.splitlines()
    assert nightly.split()[:2] == ["nightly", "failing"]
    assert nightly.endswith("exited with status 1: at 1")
    assert mine.split()[1:4] == ["not", "yet", "due"]
    assert not any("mine" in name for name in daemon.metrics())

    daemon.open_gate()
    daemon.client.trigger("nightly").result(30)
    assert daemon.metrics()[failed] == 0
    other = daemon.submit("echo")
    wait_for(lambda: daemon.http("GET", f"/v1/jobs/{other.id}")[0] == 404, "a pruning pass")
    assert daemon.http("GET", "/v1/jobs/1/output") == (200, "at 1\n")
    shown = daemon.cli("schedules", "nightly").stdout.splitlines()
    assert [line.split()[:2] for line in shown[-2:]] == [["2", "succeeded"], ["1", "failed"]]

    assert daemon.cli("schedule", "nightly", "--disable").stdout == "nightly is disabled.\n"
    assert daemon.metrics()['qdaemon_schedule_enabled{schedule="nightly"}'] == 0
    assert [daemon.cli("unschedule", "mine").returncode for _ in "12"] == [0, 1]


def test_a_stored_schedule_fires_on_a_host_that_was_only_told_of_it(fleet):
    maker, other = fleet.start(2)
    maker.client.schedule("s", {"task": "jobs.echo"}, cron=LEAP_DAY)
    maker.client.change_schedule("s", cron="* * * * * *")
    maker.stop()
    wait_for_a_tick(other)
