"""Thread jobs that compute in Python compete with the daemon for the GIL, and must not win."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import wait_for

SPINNERS = """
    import logging, sys, threading, time

    everyone = threading.Barrier(64, lambda: note("spinning"))

    @qdaemon.task
    def spin(talks):
        job = qdaemon.current_job()
        everyone.wait()
        try:
            # With no GIL to win, they would only take the cores from the tests beside this one.
            while job.id > 2 and not getattr(sys, "_is_gil_enabled", lambda: True)():
                time.sleep(1)
            while talks:
                job.progress(1)
                logging.debug("goes nowhere")
            while True: pass
        finally:
            note("disturbed")
"""


@pytest.mark.every_python
def test_a_stop_beside_64_busy_threads_flushes_on_time(daemon):
    daemon.configure("queues.default.workers = 64\nshutdown = { deadline = 2, flush_timeout = 3 }")
    daemon.add_module(SPINNERS).start()
    daemon.client.submit_many([{"task": "extra.spin", "args": [n % 8 == 0]} for n in range(64)])
    daemon.wait_for_ledger("spinning")
    assert daemon.stop(signal.SIGTERM) == 0
    assert "64 interrupted" in daemon.log
    assert daemon.ledger == ["spinning"]


# Prints how many threads have had the GIL while this one waited for it: as usual, and as urgent.
OVERTAKEN = """
import os, statistics, threading, time
from qdaemon.system import gil

def spin():
    go.wait()
    me = threading.get_ident()
    while True:
        have_run.add(me)

gil.switch_often()
go, have_run = threading.Event(), set()
for _ in range(64):
    threading.Thread(target=spin).start()
go.set()
for urgent in False, True:
    gil.set_urgent(urgent)
    counts = []
    while len(counts) < 40:
        have_run.clear()
        time.sleep(0)
        counts += [len(have_run)] if have_run else []
    print(statistics.mean(counts), flush=True)
os._exit(0)
"""


def test_an_urgent_thread_is_overtaken_by_far_fewer():
    def is_ahead():  # Not every time: where the cores are all taken, it too runs out of patience.
        said = subprocess.check_output([sys.executable, "-c", OVERTAKEN])
        usual, urgent = map(float, said.split())
        return urgent < usual / 2

    wait_for(is_ahead, timeout=120)


def test_the_application_keeps_the_timers_that_the_daemon_was_started_with(daemon):
    daemon.add_module(
        """
        import ctypes, logging

        @qdaemon.task
        def timer_slack():
            return ctypes.CDLL(None).prctl(30, 0, 0, 0, 0)

        class Handler(logging.Handler):
            def emit(self, record):
                note(f"handler {timer_slack()}")

        logging.getLogger("qdaemon.job").addHandler(Handler())
        """
    )
    daemon.start()
    usual = int(Path("/proc/self/timerslack_ns").read_text())
    daemon.client.submit_command(["false"])
    daemon.wait_for_ledger(f"handler {usual}")
    # These workers are started by threads that are urgent by now.
    daemon.configure(
        """
        queues.threads.workers = 1
        queues.loop.isolation = "async"
        """
    )
    for change in (lambda: daemon.client.request("POST", "/v1/reload")), daemon.upgrade:
        change()
        for queue in "threads", "loop":
            assert daemon.submit("extra.timer_slack", queue=queue).result(30) == usual
        command = ["grep", "-x", str(usual), "/proc/self/timerslack_ns"]
        assert daemon.client.submit_command(command, queue="threads").wait(30)["error"] is None
