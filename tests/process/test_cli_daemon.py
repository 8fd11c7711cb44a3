"""The commands that look at a real daemon and tell it what to do."""

import json
import signal
import sqlite3
import subprocess
from contextlib import closing

from tests.harness import is_alive, wait_for
from tests.terminal import in_terminal, started


def rows(text):
    return [line.split() for line in text.splitlines()]


def holding(daemon, task="hold", **options):
    job = daemon.submit(task, "a", **options)
    daemon.wait_for_ledger("start a")
    wait_for(lambda: job.info()["state"] == "running")
    return job


def test_stop_names_the_jobs_it_waits_for_and_returns_once_the_process_is_gone(daemon):
    holding(daemon.start())
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with started(daemon, "stop", "--json", **pipes) as stop:
        assert stop.stderr.readline().startswith("Waiting for 1 job: 1 jobs.hold")
        daemon.open_gate()
        assert stop.wait() == 0
        assert not is_alive(daemon.pid)
        assert json.load(stop.stdout)["report"]["jobs"]["finished"] == 1


def test_a_patient_stop_draws_its_drain_on_a_terminal(daemon):
    holding(daemon.configure("[shutdown]\ndeadline = 0.1").start())
    with in_terminal(daemon, "stop", "--patient") as terminal:
        terminal.expect("0 of 1 job ended")
        terminal.expect("jobs.hold")
        daemon.open_gate()
        terminal.expect("1 finished")
        assert terminal.exit_status() == 0


def test_stop_fails_if_the_daemon_dies_without_a_report(daemon):
    holding(daemon.start())
    with started(daemon, "stop", stderr=subprocess.PIPE, text=True) as stop:
        assert stop.stderr.readline().startswith("Waiting for")
        daemon.kill()
        assert stop.wait() == 1
        assert "went away before it reported" in stop.stderr.read()


def test_a_dry_run_says_what_each_job_would_lose_and_stops_nothing(daemon):
    daemon.add_module("""
        @qdaemon.task
        def steps():
            qdaemon.current_job().checkpoint(1)
            await_gate("go")
    """).start()
    daemon.submit("hold", "a")
    daemon.submit("hold", "b", rerun=False)
    saving = daemon.submit("extra.steps")
    wait_for(lambda: saving.info()["saved_at"] and len(daemon.status()["running"]) == 3)

    *_, plain, once, checkpointed = daemon.cli("stop", "--dry-run").stdout.splitlines()
    assert "starts over" in plain
    assert "unknown_outcome" in once
    assert "resumes" in checkpointed
    running = json.loads(daemon.cli("stop", "--dry-run", "--json").stdout)["running"]
    assert [job["if_cut_off"] for job in running] == ["restarts", "fails", "resumes"]
    assert daemon.status()["state"] == "running"


def test_a_patient_dry_run_says_how_long_linger_is(daemon):
    holding(daemon.configure('[shutdown]\nlinger = "90m"').start())
    told = daemon.cli("stop", "--dry-run", "--patient").stdout
    assert told.startswith("A patient stop now would wait up to 1h30m for ")


def test_the_log_and_the_report_name_a_commands_program_as_text(daemon, ending):
    program = daemon.home / "nap\x1b[2J"
    program.write_text('#!/bin/sh\necho started >> "$TEST_HOME/ledger"; exec sleep 60')
    program.chmod(0o700)
    daemon.configure("[shutdown]\ndeadline = 0.3").start()
    daemon.client.submit_command([str(program), "a-secret"])
    daemon.wait_for_ledger("started")
    daemon.restart(ending)

    named = f"{daemon.home}/nap\\x1b[2J"
    assert ["interrupted", "1", named] in rows(daemon.cli("shutdowns").stdout)
    daemon.client.submit_command([str(program), "a-secret"], timeout=0.01).wait()
    daemon.wait_for_log(f"job 2 (command) {named}: failed")
    assert "a-secret" not in daemon.log


def test_shutdowns_draws_a_stop_and_lists_a_crash(daemon):
    holding(daemon.configure("[shutdown]\ndeadline = 0.3").start())
    daemon.restart().kill()
    crash, cut_off = daemon.start().cli("shutdowns").stdout.split("\n\n")
    assert rows(crash)[0][2] == "crash,"
    assert rows(cut_off)[0][2] == "deadline"
    assert "SIGTERM" in cut_off
    assert next(row for row in rows(cut_off) if row[0] == "drain")[1].startswith("████")
    assert ["interrupted", "1", "jobs.hold"] in rows(cut_off)


def test_quiet_and_pause_each_have_their_own_resume(daemon):
    daemon.configure('[queues."mail/out"]').start()
    assert daemon.cli("quiet").returncode == daemon.cli("pause", "mail/out").returncode == 0
    job = daemon.submit("echo", queue="mail/out")
    status = daemon.cli("status").stdout
    assert " quiet, " in status
    assert next(row for row in rows(status) if "mail/out" in row)[-1] == "paused"

    assert "mail/out stays paused" in daemon.cli("resume").stderr
    assert (daemon.status()["state"], job.info()["state"]) == ("running", "queued")
    assert daemon.cli("resume", "mail/out").returncode == 0
    assert job.wait()["state"] == "succeeded"


def test_reload_names_what_changed_or_what_is_wrong(daemon):
    daemon.start().configure("[queues.default]\nworkers = 2")
    assert "queues" in daemon.cli("reload").stdout
    failed = daemon.configure("[queues.default]\nwrokers = 3").cli("reload")
    assert failed.returncode == 1
    assert "did you mean 'workers'" in failed.stderr


def test_after_an_upgrade_status_lists_the_lingering_process_with_its_job(daemon):
    job = holding(daemon.start())
    old = daemon.pid
    assert f"Pid {old} exits once" in daemon.cli("upgrade").stdout
    daemon.wait_for_node("lingering")
    (node,) = [row for row in rows(daemon.cli("status").stdout) if "lingering" in row]
    assert (node[1], node[-2], node[-1]) == (str(old), str(daemon.home), str(job.id))


def test_a_failed_upgrade_gives_its_cause(daemon):
    failed = daemon.start().add_module("raise RuntimeError('bad release')").cli("upgrade")
    assert failed.returncode == 1
    assert "bad release" in failed.stderr


def test_backup_takes_a_relative_path_and_replaces_nothing(daemon):
    daemon.start().submit("echo").wait()
    assert daemon.cli("backup", "copy.db", cwd=daemon.home).returncode == 0
    assert daemon.cli("backup", "copy.db", cwd=daemon.home).returncode == 1
    with closing(sqlite3.connect(daemon.home / "copy.db")) as copy:
        assert copy.execute("SELECT task FROM jobs").fetchall() == [("jobs.echo",)]


def test_top_follows_the_daemon_until_q(daemon):
    with in_terminal(daemon.start(), "top", "--interval=0.1") as terminal:
        terminal.expect("No job is running.")
        holding(daemon)
        terminal.expect("jobs.hold")
        terminal.type("q")
        assert terminal.exit_status() == 0


def test_top_shows_a_drain_and_ends_with_the_daemon(daemon):
    holding(daemon.start())
    with in_terminal(daemon, "top", "--interval=0.1") as terminal:
        terminal.expect("jobs.hold")
        daemon.send(signal.SIGTERM)
        terminal.expect("0 of 1 job ended")
        daemon.open_gate()
        terminal.expect("The daemon has stopped.")
        assert terminal.exit_status() == 0


def test_output_that_cannot_be_written_is_a_message_and_a_failure(daemon):
    daemon.start()
    for flags in [], ["--json"]:
        with open("/dev/full", "w") as full:
            told = daemon.cli(
                "status", *flags, capture_output=False, stdout=full, stderr=subprocess.PIPE
            )
        assert told.returncode != 0
        assert told.stderr.startswith("Error: [Errno 28] No space left on device")
