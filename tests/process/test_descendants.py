"""A run that does not succeed leaves no process, and harms none that is another job's."""

import shutil
import sys
from pathlib import Path

import pytest

from tests import leftovers
from tests.descendants import ESCAPES
from tests.harness import ROOT, is_alive, wait_for

KINDS = pytest.mark.parametrize("kind", ["command", "process"])

TASKS = """
import os
import descendants

@qdaemon.task
def run(*args):
    descendants.run(*args)
    return os.getpid()

@qdaemon.task
def leaves_when_asked(*args):
    descendants.run("return", *args)
    qdaemon.current_job().sleep(600)
"""


def start(daemon, grace=20, deadline=60, workers=2):
    shutil.copy(ROOT / "tests" / "descendants.py", daemon.home)
    daemon.configure(f"""
        [shutdown]
        kill_grace = {grace}
        deadline = {deadline}
        [queues.default]
        isolation = "process"
        workers = {workers}
    """)
    return daemon.add_module(TASKS).start()


def submit(daemon, kind, *args, **options):
    if kind == "process":
        return daemon.submit("extra.run", *args, **options)
    script = [sys.executable, "-S", str(daemon.home / "descendants.py")]
    return daemon.client.submit_command([*script, *args], **options)


def noted(daemon, word):
    return [int(line.split()[1]) for line in daemon.ledger if line.startswith(f"{word} ")]


def survivors(daemon):
    return list(filter(is_alive, noted(daemon, "pid")))


@pytest.mark.every_python
@KINDS
def test_cancel_gives_each_term_and_time_to_clean_up(daemon, kind):
    job = submit(start(daemon), kind, "hang", "POLITE", *ESCAPES)
    daemon.wait_for_ledger("started")
    job.cancel()
    assert job.wait(15)["state"] == "cancelled"  # Sooner than the grace.
    assert survivors(daemon) == []
    assert set(noted(daemon, "cleaned")) == set(noted(daemon, "pid"))


@KINDS
def test_retry_after_a_timeout_finds_none_running(daemon, kind):
    options = {"timeout": 1, "retries": 1, "backoff": 0}
    job = submit(start(daemon, grace=0.2), kind, "hang", "DEAF", *ESCAPES, **options)
    assert job.wait(30)["error"]["code"] == "timeout"
    assert (noted(daemon, "found"), survivors(daemon)) == ([0, 0], [])


@pytest.mark.parametrize(
    ("kind", "then"), [("command", "fail"), ("process", "fail"), ("process", "crash")]
)
def test_so_does_one_after_a_failure_or_a_crash(daemon, kind, then):
    options = {"retries": 1, "backoff": 0, "max_crashes": 2}
    job = submit(start(daemon), kind, then, "POLITE", *ESCAPES, **options)
    assert job.wait(30)["state"] == "failed"
    assert set(noted(daemon, "found")) == {0}
    assert survivors(daemon) == []
    assert len(set(noted(daemon, "cleaned"))) >= 2 * len(ESCAPES)


def test_process_job_that_leaves_when_asked_takes_them_along(daemon):
    job = start(daemon).submit("extra.leaves_when_asked", "POLITE", *ESCAPES)
    daemon.wait_for_ledger("started")
    job.cancel()
    assert job.wait(15)["state"] == "cancelled"
    assert survivors(daemon) == []


def test_one_that_has_lost_its_mark_is_known_by_its_parent(daemon):
    script = (
        'trap "" TERM; setsid prlimit --locks=unlimited sh -c "echo pid \\$\\$ >> $0; sleep 600"'
    )
    start(daemon, grace=0.5)
    job = daemon.client.submit_command(
        ["sh", "-c", f"{script} & wait", str(daemon.home / "ledger")]
    )
    wait_for(lambda: daemon.ledger)
    job.cancel()
    job.wait(30)
    assert survivors(daemon) == []


@KINDS
def test_what_a_job_that_succeeded_has_detached_stays_until_the_daemon_ends(daemon, kind, ending):
    submit(start(daemon, workers=1), kind, "return", "DEAF", "session", "bare orphan").result(30)
    detached = noted(daemon, "pid")
    assert submit(daemon, kind, "fail", "POLITE", "orphan").wait(30)["state"] == "failed"
    assert survivors(daemon) == detached
    daemon.stop(ending)
    wait_for(lambda: not survivors(daemon))


def test_failure_that_leaves_nothing_keeps_the_interpreter(daemon):
    interpreter = submit(start(daemon, workers=1), "process", "return", "DEAF", "group").result(30)
    assert submit(daemon, "process", "fail", "DEAF").wait(30)["state"] == "failed"
    assert submit(daemon, "process", "return", "DEAF").result(30) == interpreter


def test_two_hundred_and_a_loop_that_keeps_forking_end_and_a_neighbours_do_not(daemon):
    submit(start(daemon, grace=0.1, workers=3), "command", "hang", "DEAF", "bare orphan")
    neighbour = wait_for(lambda: noted(daemon, "pid"))
    for script, escapes in [("DEAF", [*ESCAPES] * 50), ("FORKS_ON", ["orphan"])]:
        job = submit(daemon, "command", "hang", script, *escapes)
        wait_for(lambda job=job: daemon.ledger.count("started") == job.id)
        job.cancel()
        job.wait(30)
        assert survivors(daemon) == neighbour
        running = leftovers.with_variable("TEST_HOME", daemon.home).values()
        assert ["sleep", "600", ""] not in running


@KINDS
def test_cut_off_and_kill_leave_none_for_the_next_start(daemon, kind, ending):
    submit(start(daemon, grace=0.5, deadline=1), kind, "hang", "DEAF", *ESCAPES)
    daemon.wait_for_ledger("started")
    daemon.restart(ending)
    wait_for(lambda: len(noted(daemon, "found")) == 2)
    assert noted(daemon, "found") == [0, 0]


def test_cut_off_gives_them_term_first(daemon):
    submit(start(daemon, grace=2, deadline=4), "command", "hang", "POLITE", *ESCAPES)
    daemon.wait_for_ledger("started")
    assert daemon.stop() == 0
    assert set(noted(daemon, "cleaned")) == set(noted(daemon, "pid"))


def test_one_whose_first_thread_has_ended_does_not_outlive_the_daemon(daemon):
    script = (
        "import ctypes, threading, time;"
        "threading.Thread(target=time.sleep, args=[60]).start();"
        "ctypes.CDLL(None).pthread_exit(0)"
    )
    daemon.add_module("""
        import subprocess

        @qdaemon.task
        def detach(*argv):
            return subprocess.Popen(argv, start_new_session=True).pid
    """).start()
    pid = daemon.submit("extra.detach", sys.executable, "-S", "-c", script).result(30)

    wait_for(lambda: "zombie" in Path(f"/proc/{pid}/status").read_text(), "its first thread to end")
    assert is_alive(pid)
    daemon.kill()
    wait_for(lambda: not is_alive(pid), "its other thread to end", timeout=10)
