"""A stop, with real signals."""

import os
import pty
import signal
import subprocess
import time
from collections import Counter
from contextlib import closing

import pytest

import qdaemon
from tests.harness import UnixHTTP, is_alive, parse_metrics, wait_for

IGNORES_TERM = "trap '' TERM; echo start command $$ >> $TEST_HOME/ledger; "
UNTIL_GATE = "while [ ! -e $TEST_HOME/gate-go ]; do sleep 0.02; done"


def command_pid(daemon):
    started = wait_for(lambda: [line for line in daemon.ledger if line.startswith("start command")])
    return int(started[-1].split()[-1])


def begin_stop(daemon, number=signal.SIGTERM):
    daemon.send(number)
    news = "STATUS=draining" if number == signal.SIGQUIT else "STOPPING=1"
    wait_for(lambda: daemon.heard(news), news)


def timed_stop(daemon):
    began = time.monotonic()
    return daemon.stop(), time.monotonic() - began


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGQUIT])
def test_running_jobs_finish_and_queued_ones_wait_for_the_next_start(daemon, number):
    daemon.start()
    for n in range(44):
        daemon.submit("hold", n)
    daemon.wait_for_ledger(*(f"start {n}" for n in range(4)))

    begin_stop(daemon, number)
    assert daemon.http("GET", "/readyz") == (503, "draining\n")
    assert daemon.metrics()["qdaemon_drain_remaining_jobs"] == 4
    daemon.open_gate()
    assert daemon.wait() == 0
    assert sorted(daemon.ledger) == sorted(f"{at} {n}" for at in ("start", "end") for n in range(4))
    assert f"received {number.name} from pid {os.getpid()}" in daemon.log
    assert not daemon.socket.exists()

    daemon.start().wait_until_idle()
    assert Counter(daemon.ledger) == {f"{at} {n}": 1 for at in ("start", "end") for n in range(44)}
    (report,) = daemon.shutdowns()
    assert report["outcome"] == "clean"
    assert report["jobs"] == {"finished": 4, "yielded": 0, "interrupted": 0}
    assert sum(report["phases"].values()) == pytest.approx(report["duration"], abs=0.1)


def test_idle_stop(daemon):
    assert daemon.start().stop() == 0
    assert "stopped: clean" in daemon.log


def test_stop_during_slow_imports_starts_no_job(daemon):
    daemon.start().http("POST", "/v1/quiet")
    job = daemon.submit("mark", "queued")
    daemon.stop()

    daemon.add_module("note('importing'); await_gate('import')").launch()
    daemon.wait_for_ledger("importing")
    daemon.send(signal.SIGTERM)
    daemon.open_gate("import")
    assert daemon.wait() == 0
    assert daemon.ledger == ["importing"]

    daemon.start()
    job.result(30)
    assert [report["outcome"] for report in daemon.shutdowns()] == ["clean", "clean"]


def test_stop_during_a_hung_import_ends_at_the_deadline(daemon):
    daemon.configure("[shutdown]\ndeadline = 0.5")
    daemon.add_module("note('importing'); await_gate('never')").launch()
    daemon.wait_for_ledger("importing")
    assert daemon.stop() == 0
    assert "stopped while still starting" in daemon.log


def test_storm_of_signals_loses_and_repeats_nothing(daemon):
    daemon.start()
    daemon.client.submit_many({"task": "jobs.mark", "args": [n]} for n in range(3000))
    wait_for(lambda: daemon.ledger)
    storm = [signal.SIGHUP, signal.SIGUSR1, signal.SIGTERM, signal.SIGINT, signal.SIGWINCH]
    for sent in range(200_000):
        if daemon.process.poll() is not None:
            break
        daemon.send(storm[sent % len(storm)])
    assert daemon.wait() == 0

    daemon.start().wait_until_idle()
    assert Counter(daemon.ledger) == {f"ran {n}": 1 for n in range(3000)}


def test_deadline_cuts_off_a_hung_thread_and_a_deaf_command(daemon):
    daemon.configure('[shutdown]\ndeadline = "2s"').start()
    thread = daemon.submit("hold", "thread")
    command = daemon.client.submit_command(["sh", "-c", IGNORES_TERM + UNTIL_GATE])
    daemon.wait_for_ledger("start thread")
    pid = command_pid(daemon)

    status, took = timed_stop(daemon)
    assert status == 0
    assert 2 <= took < 4
    assert not is_alive(pid)
    assert f"job {thread.id} jobs.hold: was interrupted" in daemon.log
    assert f"job {command.id} (command) sh: was interrupted" in daemon.log

    daemon.open_gate()
    daemon.start()
    for job in (thread.wait(30), command.wait(30)):
        assert job["state"] == "succeeded"
        assert (job["failures"], job["interruptions"], job["crashes"]) == (0, 1, 0)
    (report,) = daemon.shutdowns()
    assert report["outcome"] == "deadline"
    assert {job["id"] for job in report["interrupted"]} == {thread.id, command.id}
    assert report["phases"]["drain"] == pytest.approx(1, abs=0.4)  # The grace is at most half.


def test_command_that_exits_0_on_the_cut_offs_term_runs_again(daemon):
    daemon.configure("[shutdown]\ndeadline = 0.6").start()
    script = "trap 'exit 0' TERM; echo start command $$ >> $TEST_HOME/ledger; " + UNTIL_GATE
    job = daemon.client.submit_command(["sh", "-c", script])
    command_pid(daemon)
    assert daemon.stop() == 0
    daemon.open_gate()
    daemon.start()
    assert job.wait(30)["interruptions"] == 1


def test_job_that_makes_way_counts_as_yielded(daemon):
    daemon.start()
    job = daemon.submit("nap", "a")
    daemon.wait_for_ledger("start a")
    daemon.restart().open_gate()
    assert [run["outcome"] for run in job.wait(30)["history"]] == ["yielded", "succeeded"]
    assert daemon.metrics()['qdaemon_last_shutdown_jobs{fate="yielded"}'] == 1
    assert daemon.shutdowns()[0]["outcome"] == "clean"


def test_second_term_skips_to_the_cut_off(daemon):
    daemon.configure('[shutdown]\ndeadline = "1h"').start()
    daemon.submit("hold", "a")
    daemon.wait_for_ledger("start a")
    begin_stop(daemon)
    wait_for(lambda: daemon.status()["drain"]["elapsed_seconds"] > 0.3)
    assert daemon.stop() == 0
    assert daemon.start().shutdowns()[0]["outcome"] == "forced"


def test_quit_is_patient_until_a_term_starts_the_deadline(daemon):
    daemon.configure("[shutdown]\ndeadline = 0.4").start()
    daemon.submit("hold", "a")
    daemon.wait_for_ledger("start a")
    begin_stop(daemon, signal.SIGQUIT)
    wait_for(lambda: daemon.status()["drain"]["elapsed_seconds"] > 1)
    assert not daemon.heard("STOPPING=1")  # Or systemd would never send that TERM.
    status, took = timed_stop(daemon)
    wait_for(lambda: daemon.heard("STOPPING=1"))
    assert (status, took >= 0.4) == (0, True)
    assert daemon.start().shutdowns()[0]["outcome"] == "deadline"


def test_linger_bounds_a_patient_stop(daemon):
    daemon.configure("[shutdown]\nlinger = 0.5").start()
    daemon.submit("hold", "a")
    daemon.wait_for_ledger("start a")
    assert daemon.stop(signal.SIGQUIT) == 0


def test_terminal_resize_is_ignored_and_its_quit_key_cuts_off(daemon):
    keyboard, terminal = pty.openpty()
    daemon.configure('[shutdown]\ndeadline = "1h"')
    daemon.start(prefix=["setsid", "--ctty"], stdin=terminal, start_new_session=False)
    daemon.send(signal.SIGWINCH)
    daemon.wait_for_log("received SIGWINCH")
    daemon.submit("hold", "a")
    daemon.wait_for_ledger("start a")
    os.write(keyboard, b"\x1c")
    assert daemon.wait() == 0
    assert "received SIGQUIT from the terminal" in daemon.log
    assert "stopped: forced" in daemon.log
    os.close(keyboard)
    os.close(terminal)


def test_winch_quiets_until_resume(daemon):
    daemon.start().send(signal.SIGWINCH)
    wait_for(lambda: daemon.http("GET", "/readyz") == (503, "quiet\n"))
    job = daemon.submit("add", 1, 2)
    assert job.info()["waiting"]["code"] == "not_running"
    assert daemon.http("POST", "/v1/resume") == (200, {"state": "running"})
    assert job.result(30) == 3


def test_submissions_during_a_drain_are_kept_for_the_next_start(daemon):
    daemon.start().submit("hold", "a")
    daemon.wait_for_ledger("start a")
    begin_stop(daemon)
    late = daemon.submit("mark", "late")
    daemon.open_gate()
    assert daemon.wait() == 0
    assert "ran late" not in daemon.ledger
    daemon.start()
    assert late.wait(30)["state"] == "succeeded"


def test_submissions_are_refused_only_after_the_unready_delay(daemon):
    daemon.configure("[shutdown]\nrefuse_submissions = true\nunready_delay = 2").start()
    daemon.submit("hold", "a")
    daemon.wait_for_ledger("start a")
    begin_stop(daemon)
    assert daemon.http("POST", "/v1/jobs", {"task": "jobs.echo"})[0] == 201
    wait_for(lambda: daemon.status()["drain"]["elapsed_seconds"] > 2)
    with pytest.raises(qdaemon.Refused) as refusal:
        qdaemon.Client(daemon.socket, retry_for=0).submit("jobs.echo")
    assert refusal.value.code == "stopping"
    with closing(UnixHTTP(daemon.socket)) as connection:
        connection.request("POST", "/v1/jobs", '{"task": "jobs.echo"}')
        answer = connection.getresponse()
    assert (answer.status, answer.headers["Retry-After"]) == (503, "1")


def test_idle_process_stays_for_the_unready_delay(daemon):
    status, took = timed_stop(daemon.configure("[shutdown]\nunready_delay = 1").start())
    assert (status, took >= 1) == (0, True)


def test_backstop_ends_a_process_whose_job_takes_the_gil_during_the_drain(daemon):
    daemon.configure("[shutdown]\ndeadline = 2\nflush_timeout = 0.3")
    daemon.add_module("""
        import re

        @qdaemon.task
        def hog():
            if qdaemon.current_job().attempt == 1:
                note("start")
                await_gate("hog")
                re.match("(a+)+$", "a" * 80 + "!")
    """).start()
    job = daemon.submit("extra.hog")
    daemon.wait_for_ledger("start")
    begin_stop(daemon)
    daemon.wait_for_node("stopping")
    daemon.open_gate("hog")
    assert daemon.wait() == -signal.SIGKILL

    daemon.start()
    assert (job.wait(30)["interruptions"], job.info()["crashes"]) == (1, 0)
    assert daemon.shutdowns()[0]["outcome"] == "killed"


def test_blocked_log_pipe_cannot_hold_up_a_stop(daemon):
    daemon.add_module("""
        import logging

        @qdaemon.task
        def chatter():
            for _ in range(20_000):
                logging.warning("x" * 100)
            note("printing")
            print("x" * 1_000_000)
    """).configure("[shutdown]\ndeadline = 0.5")
    daemon.start(stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    daemon.submit("extra.chatter")
    daemon.wait_for_ledger("printing")
    assert daemon.stop() == 0
    daemon.process.stdout.close()


def test_report_is_in_the_textfile_and_in_the_next_processs_metrics(daemon):
    daemon.configure('[metrics]\ntextfile = "q.prom"\n[shutdown]\ndeadline = 0.3').start()
    daemon.submit("hold", "a")
    daemon.wait_for_ledger("start a")
    assert daemon.stop() == 0

    text = (daemon.home / "q.prom").read_text()
    written = parse_metrics(text)
    assert "process_" not in text
    assert written['qdaemon_state{state="stopped"}'] == 1
    assert written['qdaemon_jobs{queue="default",state="queued"}'] == 1
    live = [key for key in written if key.startswith(("qdaemon_workers", "qdaemon_drain"))]
    assert [written[key] for key in live] == [0, 0, 0, 0]

    for metrics in (written, daemon.start().metrics()):
        assert metrics['qdaemon_shutdowns_total{outcome="deadline"}'] == 1
        assert metrics['qdaemon_last_shutdown_jobs{fate="interrupted"}'] == 1
        assert 0.3 <= metrics["qdaemon_last_shutdown_duration_seconds"] < 2.5
        assert metrics["qdaemon_last_shutdown_timestamp_seconds"] == pytest.approx(
            time.time(), abs=60
        )
