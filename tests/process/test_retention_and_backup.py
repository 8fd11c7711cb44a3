"""What the journal forgets, and how it is copied and restored."""

import os
import shutil
import sqlite3
from contextlib import closing

from tests.harness import wait_for, waiting_for


def counts(daemon):
    return {state: count for state, count in daemon.status()["jobs"].items() if count}


def test_old_jobs_and_their_output_go_but_ids_are_not_reused(daemon, ending):
    daemon.start().client.submit_many([{"task": "jobs.echo"}] * 2500)  # More than one step.
    kept = daemon.client.submit_command(["sh", "-c", "echo kept; false"])
    daemon.submit("echo", delay="1h").cancel()
    newest = daemon.client.submit_command(["echo", "gone"])
    daemon.wait_until_idle()

    daemon.configure("[retention]\nsucceeded = 0.1").restart(ending)
    wait_for(lambda: counts(daemon) == {"failed": 1, "cancelled": 1})
    queued = daemon.submit("echo", delay="1h")
    assert daemon.http("GET", f"/v1/jobs/{newest.id}")[0] == 404
    wait_for(lambda: os.listdir(daemon.state_dir / "output") == [f"{kept.id}.log"])

    daemon.configure("[retention]\nfailed = 0.1").client.request("POST", "/v1/reload")
    wait_for(lambda: counts(daemon) == {"queued": 1})
    wait_for(lambda: not os.listdir(daemon.state_dir / "output"), "the last output to go")
    assert queued.id > newest.id


def test_journal_levels_off(daemon):
    daemon.configure("[retention]\nsucceeded = 0").start()
    pages = []
    for _ in range(4):
        daemon.client.submit_many([{"task": "jobs.mark", "args": ["x" * 500]}] * 1000)
        wait_for(lambda: not counts(daemon))
        with closing(sqlite3.connect(daemon.state_dir / "journal.db")) as journal:
            pages += journal.execute("PRAGMA page_count").fetchone()
    assert pages[-1] < pages[0] * 1.5


def test_backup_taken_in_mid_work_restores(daemon):
    daemon.configure("[queues.held]\n[queues.default]\nworkers = 6").start()
    daemon.client.request("POST", "/v1/queues/held/pause")
    (done := daemon.submit("add", 1, 2)).result(30)
    paused = daemon.submit("mark", "paused", queue="held")
    running, once = daemon.submit("nap", "running"), daemon.submit("nap", "once", rerun=False)
    daemon.wait_for_ledger("start running", "start once")
    daemon.client.submit_many({"task": "jobs.mark", "args": [n]} for n in range(3000))

    backup = daemon.home / "backup.db"
    answer = daemon.client.request("POST", "/v1/backup", {"path": str(backup)})
    assert (answer["bytes"], backup.stat().st_mode & 0o777) == (backup.stat().st_size, 0o600)
    assert list(daemon.home.glob("backup*")) == [backup]
    too_late = daemon.submit("echo")
    daemon.kill()

    # As docs/backup.md has it.
    daemon.state_dir.rename(daemon.home / "state.old")
    daemon.state_dir.mkdir(0o700)
    shutil.copy(backup, daemon.state_dir / "journal.db")
    daemon.open_gate()
    daemon.start()

    assert daemon.http("GET", f"/v1/jobs/{too_late.id}")[0] == 404
    assert (done.result(30), waiting_for(paused)) == (3, "paused")
    assert running.wait(30)["state"] == "succeeded"
    assert once.wait(30)["error"]["code"] == "unknown_outcome"
    wait_for(lambda: counts(daemon) == {"queued": 1, "failed": 1, "succeeded": 3002})
    assert {f"ran {n}" for n in range(3000)} <= set(daemon.ledger)


def test_backup_replaces_nothing_and_says_why_it_failed(daemon):
    daemon.start()
    before = daemon.config.read_text()
    for path, cause in [(daemon.config, "File exists"), (daemon.home / "no/dir", "No such file")]:
        status, answer = daemon.http("POST", "/v1/backup", {"path": str(path)})
        assert (status, answer["error"]["message"].startswith(f"{path}: {cause}")) == (409, True)
    assert daemon.config.read_text() == before
