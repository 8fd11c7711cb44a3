"""qdaemon as the first process of a PID namespace, as in a container."""

import os
import signal
import time
from pathlib import Path

import pytest

import qdaemon
from tests.harness import is_alive, wait_for

UNSHARE = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]


@pytest.fixture(autouse=True)
def needs_root():
    if os.geteuid() != 0:
        pytest.skip("needs root, to make a PID namespace")


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def start(daemon):
    """Return the init's pid, as an engine outside the container sees it."""
    (init,) = children_of(daemon.start(prefix=UNSHARE).process.pid)
    return init


def test_term_drains_and_exits_0(daemon):
    init = start(daemon)
    daemon.submit("hold", "a")
    daemon.wait_for_ledger("start a")
    os.kill(init, signal.SIGTERM)
    wait_for(lambda: daemon.status()["state"] == "draining")
    daemon.open_gate()
    assert daemon.wait() == 0
    assert daemon.ledger == ["start a", "end a"]


def test_term_during_slow_imports_is_not_dropped(daemon):
    daemon.add_module("note('importing')\nawait_gate('go')").launch(prefix=UNSHARE)
    daemon.wait_for_ledger("importing")
    os.kill(*children_of(daemon.process.pid), signal.SIGTERM)
    daemon.open_gate()
    assert daemon.wait() == 0


def test_the_deadline_defaults_to_7_seconds_and_hup_can_change_it(daemon):
    init = start(daemon)
    assert daemon.status()["shutdown"]["deadline"] == 7
    daemon.configure("shutdown.deadline = 50")
    os.kill(init, signal.SIGHUP)
    wait_for(lambda: daemon.status()["shutdown"]["deadline"] == 50)
    daemon.configure().client.request("POST", "/v1/reload")
    assert daemon.status()["shutdown"]["deadline"] == 7


def test_the_daemons_exit_status_is_the_containers(daemon):
    assert daemon.configure("no_such_key = 1").launch(prefix=UNSHARE).wait() == 78


def test_orphans_are_reaped_and_tasks_keep_their_childrens_statuses(daemon):
    daemon.add_module("""
        import subprocess

        @qdaemon.task
        def orphan_many():
            return [subprocess.run(["sh", "-c", "true & exit 3"]).returncode for _ in range(50)]
    """)
    init = start(daemon)
    before = children_of(init)
    assert daemon.submit("extra.orphan_many").result(timeout=30) == [3] * 50
    wait_for(lambda: children_of(init) == before, "the orphans to be reaped")


@pytest.mark.parametrize("budget_from", ["start", "reload"])
def test_a_frozen_daemon_is_killed_at_its_deadline(daemon, budget_from):
    brief = "shutdown = { deadline = 0.5, flush_timeout = 0.25 }"
    init = start(daemon.configure(brief if budget_from == "start" else ""))
    if budget_from == "reload":
        daemon.configure(brief).client.request("POST", "/v1/reload")
    job = daemon.submit("hold", "a")
    daemon.wait_for_ledger("start a")
    frozen = children_of(init)[0]
    os.kill(frozen, signal.SIGSTOP)

    began = time.monotonic()
    os.kill(init, signal.SIGTERM)
    assert daemon.wait() == 137
    assert 0.75 < time.monotonic() - began < 5
    assert not is_alive(frozen)

    daemon.open_gate()
    start(daemon)
    assert job.result(timeout=30)


def test_a_job_that_holds_the_gil_through_a_stop_ends_in_137_and_a_killed_report(daemon):
    daemon.configure("shutdown = { deadline = 2, flush_timeout = 0.25 }").add_module("""
        import re

        @qdaemon.task(rerun=False)
        def runaway():
            note("started")
            await_gate("go")
            re.fullmatch("(a+)+b", "a" * 100)
    """)
    init = start(daemon)
    daemon.submit("extra.runaway")
    daemon.wait_for_ledger("started")
    os.kill(init, signal.SIGTERM)
    wait_for(lambda: daemon.heard("STOPPING=1"))
    daemon.wait_for_node("stopping")
    daemon.open_gate()
    assert daemon.wait() == 137
    start(daemon)
    assert daemon.shutdowns()[0]["outcome"] == "killed"


def test_a_new_container_with_the_same_pids_recovers_a_killed_ones_jobs(daemon):
    init = start(daemon)
    job = daemon.submit("hold", "a")
    daemon.wait_for_ledger("start a")
    os.kill(init, signal.SIGKILL)
    daemon.wait()
    daemon.open_gate()
    start(daemon)
    job.result(timeout=30)
    assert daemon.ledger == ["start a", "start a", "end a"]
    assert daemon.shutdowns()[0]["outcome"] == "crash"


def test_an_upgrade_is_refused(daemon):
    start(daemon)
    with pytest.raises(qdaemon.Refused, match="replace the container"):
        daemon.client.request("POST", "/v1/upgrade")
    assert daemon.submit("add", 1, 2).result(timeout=30) == 3


def test_stop_works_from_outside_the_namespace(daemon):
    start(daemon)
    assert daemon.cli("stop").returncode == 0
    assert daemon.wait() == 0
