"""An upgrade that succeeds: the handover, and the old process's last jobs."""

import os
import signal
import socket
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.harness import ROOT, UnixHTTP, free_port, is_alive, wait_for, waiting_for
from tests.process.locks import journal_locked
from tests.process.releases import deploy, use_releases


def test_no_submission_is_refused_and_the_long_job_ends_once_on_the_old_code(daemon):
    old = use_releases(daemon).start().pid
    long = daemon.submit("app.slow", "long")
    daemon.wait_for_ledger("start long on one")
    enough = threading.Event()

    def produce():  # On a new connection each time, and with no second try.
        n = 0
        while not enough.wait(0.02):
            assert daemon.http("POST", "/v1/jobs", {"task": "jobs.mark", "args": [n]})[0] == 201
            n += 1
        return n

    with ThreadPoolExecutor() as threads:
        producer = threads.submit(produce)
        try:
            deploy(daemon, "two")
            daemon.upgrade()
            assert daemon.submit("app.release").result(30) == "two"
        finally:
            enough.set()
    marks = [f"ran {n}" for n in range(producer.result())]
    daemon.wait_for_ledger(*marks)
    assert long.info()["state"] == "running"

    daemon.open_gate()
    assert daemon.process.wait(30) == 0
    assert Counter(daemon.ledger) == Counter([*marks, "start long on one", "end long on one"])
    assert [run["outcome"] for run in long.wait(30)["history"]] == ["succeeded"]
    assert [(each["pid"], each["outcome"]) for each in daemon.shutdowns()] == [(old, "upgrade")]


def test_old_process_leaves_without_stopping_the_service(daemon):
    daemon.configure('[metrics]\ntextfile = "q.prom"').start().send(signal.SIGUSR2)
    assert daemon.process.wait(30) == 0
    assert daemon.status()["pid"] == daemon.pid != daemon.process.pid
    assert not daemon.heard("STOPPING=1")
    textfile = daemon.home / "q.prom"
    wait_for(textfile.exists)
    assert 'qdaemon_state{state="running"} 1' in textfile.read_text()
    assert daemon.cli("run").returncode == 75
    daemon.stop()
    assert not daemon.socket.exists()


def test_late_import_in_a_child_interpreter_comes_from_the_jobs_own_release(daemon):
    use_releases(daemon, '[queues.default]\nisolation = "process"').start()
    deploy(daemon, "two")  # Before the old process has started its interpreter.
    daemon.submit("app.slow", "a")
    daemon.wait_for_ledger("start a on one")
    daemon.upgrade()
    daemon.submit("app.slow", "b")
    daemon.open_gate()
    daemon.wait_for_ledger("end a on one", "end b on two")


def test_one_worker_stays_serial(daemon):
    use_releases(daemon, "[queues.default]\nworkers = 1\n[queues.other]").start()
    for name in "abc":
        daemon.submit("app.slow", name)
    daemon.wait_for_ledger("start a on one")
    deploy(daemon, "two")
    daemon.upgrade()
    assert daemon.submit("app.release", queue="other").result(30) == "two"
    assert daemon.status()["queues"]["default"]["jobs"]["running"] == 1

    daemon.open_gate()
    daemon.wait_until_idle()
    runs = ("a on one", "b on two", "c on two")
    assert daemon.ledger == [f"{at} {run}" for run in runs for at in ("start", "end")]


def test_one_worker_stays_serial_while_short_jobs_are_claimed_ahead(daemon):
    daemon.configure("[queues.default]\nworkers = 1").add_module("""
        import os, time

        @qdaemon.task
        def brief(n):
            note(f"start {n} {os.getpid()}")
            time.sleep(0.001)
            note(f"end {n} {os.getpid()}")
    """).start()
    submitted = 0
    with ThreadPoolExecutor() as threads:
        upgrades = threads.submit(lambda: [daemon.upgrade() for _ in range(2)])
        while not upgrades.done():
            wait_for(lambda sent=submitted: len(daemon.ledger) > 2 * (sent - 200), "room")
            batch = range(submitted, submitted := submitted + 200)
            daemon.client.submit_many({"task": "extra.brief", "args": [n]} for n in batch)
        upgrades.result()
    daemon.wait_until_idle()
    runs, pids = zip(*(line.rsplit(" ", 1) for line in daemon.ledger), strict=True)
    assert len(set(pids)) > 1
    assert runs[1::2] == tuple(run.replace("start", "end") for run in runs[::2])
    assert sorted(runs[::2]) == sorted(f"start {n}" for n in range(submitted))


def test_job_of_a_task_that_only_the_old_process_has_waits_in_peace(daemon):
    use_releases(daemon)
    deploy(daemon, "more", "@qdaemon.task\ndef dropped(): pass")
    daemon.start().submit("hold", "a")
    daemon.wait_for_ledger("start a")
    deploy(daemon, "less")
    daemon.upgrade()
    daemon.wait_for_node("lingering")
    daemon.http("POST", "/v1/quiet")  # Or the new process would undo what the old one does.
    job = daemon.submit("app.dropped")
    looked_often_by = time.monotonic() + 0.5
    wait_for(lambda: waiting_for(job) != "task" or time.monotonic() > looked_often_by)
    assert waiting_for(job) == "task"


def test_working_directory_may_have_been_deleted(daemon):
    (first_release := daemon.home / "first").mkdir()
    daemon.start(cwd=first_release)
    first_release.rmdir()
    assert daemon.upgrade() == daemon.submit("mark", "a").result(30)


def test_status_lists_each_process_with_its_release_and_jobs_up_to_the_cap(daemon):
    use_releases(daemon, "[queues.default]\nworkers = 9").start()
    expected, release = [], "one"
    for n in range(8):
        job = daemon.submit("app.slow", n, f"gate-{n}")
        daemon.wait_for_ledger(f"start {n} on {release}")
        expected.append((daemon.pid, "lingering", str(daemon.home / release), [job.id]))
        deploy(daemon, release := f"r{n}")
        daemon.upgrade()
    expected.append((daemon.pid, "running", str(daemon.home / release), []))

    def nodes():
        return [(n["pid"], n["state"], n["release"], n["jobs"]) for n in daemon.status()["nodes"]]

    wait_for(lambda: nodes() == expected)
    status, refusal = daemon.http("POST", "/v1/upgrade")
    assert status == 409
    assert "8 older processes" in refusal["error"]["message"]
    daemon.open_gate("gate-3")
    wait_for(lambda: daemon.http("POST", "/v1/upgrade")[0] == 200)


def test_without_a_python_path_the_release_is_the_virtualenv(daemon):
    daemon.config.write_text('state_dir = "state"\nsocket = "qdaemon.sock"')
    virtualenv = os.path.realpath(sys.prefix) if sys.prefix != sys.base_prefix else None
    assert daemon.start().status()["nodes"][0]["release"] == virtualenv


def test_old_processs_jobs_can_be_cancelled_and_still_time_out(daemon):
    daemon.start()
    cancelled = daemon.client.submit_command(["sleep", "600"])
    wait_for(lambda: cancelled.info()["state"] == "running")
    late = daemon.client.submit_command(["sleep", "600"], timeout=2)
    daemon.upgrade()
    cancelled.cancel()
    assert cancelled.wait(30)["state"] == "cancelled"
    assert late.wait(30)["error"]["code"] == "timeout"
    assert daemon.process.wait(30) == 0


def test_linger_bounds_the_old_process_and_its_job_moves_only_once_it_has_gone(daemon):
    daemon.configure("[shutdown]\nlinger = 0.5").start()
    job = daemon.submit("hold", "a")
    daemon.wait_for_ledger("start a")
    new = daemon.upgrade()
    wait_for(lambda: daemon.ledger == ["start a", "start a"])
    assert daemon.process.poll() == 0
    daemon.open_gate()
    assert job.result(30) == new
    assert (job.info()["failures"], job.info()["interruptions"]) == (0, 1)


def test_accepted_connection_is_answered_and_an_idle_one_closed(daemon):
    daemon.start()
    with closing(UnixHTTP(daemon.socket)) as fresh, closing(UnixHTTP(daemon.socket)) as idle:
        fresh.connect()
        idle.request("GET", "/healthz")
        idle.getresponse().read()
        new = daemon.upgrade()
        assert idle.sock.recv(1) == b""
        fresh.request("POST", "/v1/jobs", '{"task": "jobs.mark", "args": ["late"]}')
        answer = fresh.getresponse()
        assert (answer.status, answer.headers["Connection"]) == (201, "close")
    assert daemon.client.handle(1).result(30) == new


def test_client_that_stalls_in_mid_request_does_not_keep_the_old_process(daemon):
    daemon.configure("[shutdown]\ndeadline = 1").start()
    with closing(UnixHTTP(daemon.socket)) as stalled:
        stalled.request("POST", "/v1/jobs", "{", {"Content-Length": "100"})
        daemon.upgrade()
        assert daemon.process.wait(30) == 0
    assert [report["outcome"] for report in daemon.shutdowns()] == ["upgrade"]


@pytest.mark.parametrize("verb", ["stop", "quiet"])
def test_order_that_reaches_the_old_process_is_told_to_ask_again(daemon, verb):
    daemon.start()
    with closing(UnixHTTP(daemon.socket)) as fresh:
        fresh.connect()
        daemon.upgrade()
        fresh.request("POST", f"/v1/{verb}")
        assert fresh.getresponse().status == 503


def test_quiet_and_pauses_are_handed_over_and_new_settings_apply(daemon):
    daemon.configure("[queues.other]").start().http("POST", "/v1/quiet")
    daemon.http("POST", "/v1/queues/other/pause")
    daemon.configure("[queues.other]\nworkers = 1").add_module("@qdaemon.task\ndef new(): return 1")
    job = daemon.submit("extra.new")
    daemon.upgrade()
    status = daemon.status()
    assert (status["state"], status["workers"]) == ("quiet", 5)
    assert status["queues"]["other"]["paused"]
    daemon.http("POST", "/v1/resume")
    assert job.result(30) == 1


def test_stop_drains_both_processes(daemon):
    daemon.start()
    jobs = [daemon.submit("hold", "old", "old")]
    daemon.wait_for_ledger("start old")
    new = daemon.upgrade()
    jobs.append(daemon.submit("hold", "new", "new"))
    daemon.wait_for_ledger("start new")

    daemon.send(signal.SIGTERM)
    wait_for(lambda: daemon.heard("STOPPING=1"))
    daemon.open_gate("new")
    wait_for(lambda: daemon.status()["drain"]["remaining_jobs"] == 1)
    daemon.open_gate("old")
    assert daemon.wait() == 0

    old = daemon.process.pid
    daemon.start()
    assert [job.result(30) for job in jobs] == [old, new]
    assert [report["outcome"] for report in daemon.shutdowns()] == ["clean", "upgrade"]


def test_stop_cuts_off_the_old_processs_jobs_at_its_deadline_and_reports_them(daemon):
    daemon.configure("[shutdown]\ndeadline = 1").start()
    jobs = [daemon.submit("hold", "a"), daemon.client.submit_command(["sleep", "600"])]
    wait_for(lambda: daemon.ledger and jobs[1].info()["state"] == "running")
    daemon.upgrade()
    answer = daemon.client.request("POST", "/v1/stop")
    assert not is_alive(daemon.process.pid)
    assert (answer["exit_status"], answer["report"]["outcome"]) == (0, "deadline")
    assert {job["id"] for job in answer["report"]["interrupted"]} == {job.id for job in jobs}

    daemon.wait()
    daemon.start()
    for job in jobs:
        assert [job.info()[count] for count in ("failures", "interruptions", "crashes")] == [
            0,
            1,
            0,
        ]


def test_stop_kills_an_old_process_that_is_frozen(daemon):
    daemon.configure("[shutdown]\ndeadline = 0.5\nflush_timeout = 4").start()
    job = daemon.submit("hold", "a")
    daemon.wait_for_ledger("start a")
    daemon.upgrade()
    daemon.wait_for_node("lingering")
    os.kill(daemon.process.pid, signal.SIGSTOP)
    daemon.stop()
    assert daemon.process.returncode == -signal.SIGKILL
    assert "could not be flushed" not in daemon.log
    daemon.start().open_gate()
    assert job.wait(30)["crashes"] == 0


def test_old_process_that_blocks_the_journal_is_killed(daemon):
    daemon.add_module("""
        import sqlite3

        @qdaemon.task
        def lock_the_journal(path):
            if qdaemon.current_job().attempt == 1:
                note("start")
                await_gate("lock")
                journal = sqlite3.connect(path, timeout=30)
                journal.execute("BEGIN IMMEDIATE")
                note("locked")
                await_gate("never")
    """).start()
    job = daemon.submit("extra.lock_the_journal", str(daemon.state_dir / "journal.db"))
    daemon.wait_for_ledger("start")
    daemon.upgrade()
    daemon.open_gate("lock")
    daemon.wait_for_ledger("locked")
    assert daemon.submit("add", 1, 2).result(30) == 3
    assert daemon.process.wait(30) == -signal.SIGKILL
    assert job.wait(30)["state"] == "succeeded"


def test_old_process_with_nothing_to_record_does_not_ask_for_the_write_lock(daemon):
    """It could hold that for seconds, while one of its jobs has the GIL."""
    daemon.start().submit("hold", "a")
    daemon.wait_for_ledger("start a")
    daemon.upgrade()
    daemon.wait_for_node("lingering")
    with journal_locked(daemon):
        for _ in range(2):  # The second takes long enough for the old process to give up too.
            assert daemon.http("POST", "/v1/jobs", {"task": "jobs.echo"})[0] == 503
    assert daemon.log.count("cannot write the journal") == 1


def test_crash_of_the_new_process_needs_only_a_restart_while_the_old_one_lingers(daemon):
    old = daemon.configure(f'[metrics]\nlisten = "127.0.0.1:{free_port()}"').start().process
    job = daemon.submit("hold", "a")
    daemon.wait_for_ledger("start a")
    new = daemon.upgrade()
    assert daemon.status()["pid"] == new
    daemon.wait_for_log("draining")
    daemon.send(signal.SIGKILL)
    wait_for(lambda: not is_alive(new))

    assert daemon.start().submit("add", 1, 2).result(30) == 3
    daemon.open_gate()
    assert job.result(30) == old.pid
    assert daemon.ledger == ["start a", "end a"]


def leave_only_a_lingering_process(daemon):
    daemon.start().submit("hold", "a")
    daemon.wait_for_ledger("start a")
    new = daemon.upgrade()
    daemon.wait_for_log("draining")
    daemon.send(signal.SIGKILL)
    wait_for(lambda: not is_alive(new))


def test_restart_waits_for_a_port_that_a_lingering_process_may_be_about_to_close(daemon):
    leave_only_a_lingering_process(daemon)

    with socket.create_server(("127.0.0.1", 0)) as taken:
        daemon.configure(f'[metrics]\nlisten = "127.0.0.1:{taken.getsockname()[1]}"')
        daemon.launch().wait_for_log("Address already in use")
    wait_for(lambda: daemon.heard("READY=1") or daemon.process.poll() is not None)
    assert daemon.heard("READY=1"), daemon.log


def test_restart_beside_a_lingering_process_does_not_wait_for_a_mistake_to_pass(daemon):
    leave_only_a_lingering_process(daemon)

    daemon.configure('[http]\nlisten = "127.0.0.1:0"\ntls_certificate = "no"\ntls_key = "no"')
    assert daemon.launch().wait() == 78
    assert "http.tls_certificate: cannot read" in daemon.log
    assert "trying again" not in daemon.log


def test_crash_before_the_guard_knows_of_the_new_process_needs_only_a_restart(daemon):
    daemon.add_module("""
        import os
        from qdaemon.system import children

        @qdaemon.task
        def die_at_the_next_spawn():
            children.watch_group = lambda group: os.kill(os.getpid(), 9)
    """)
    # Whatever gets as far as Python in an upgrade would hold the state directory for long.
    (daemon.home / "slow").mkdir()
    (daemon.home / "slow" / "sitecustomize.py").write_text(
        "import os, time\nif 'QDAEMON_UPGRADE' in os.environ: time.sleep(10)\n"
    )
    daemon.start(env={"PYTHONPATH": f"{daemon.home / 'slow'}:{ROOT}"})
    daemon.submit("extra.die_at_the_next_spawn").result(30)
    daemon.send(signal.SIGUSR2)
    assert daemon.process.wait(30) == -signal.SIGKILL
    assert daemon.start().submit("add", 1, 2).result(30) == 3
