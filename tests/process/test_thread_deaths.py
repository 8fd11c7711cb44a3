"""Healthy means working: a thread that dies is replaced, or the daemon exits 70."""

from contextlib import suppress
from http.client import HTTPException

import pytest

from tests.harness import wait_for

MISCHIEF = """
    import ctypes, logging, os, socket, threading, time
    from qdaemon.engine import outcome_log, pool, run

    def throw_into(name):
        (thread,) = (each for each in threading.enumerate() if each.name == name)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit)
        )

    @qdaemon.task
    def kill(name):
        throw_into(name)
        logging.warning("wakes the log's thread")
        note("thrown")

    @qdaemon.task
    def stop_the_http_loop():
        import asyncio, gc
        for loop in gc.get_objects():
            if isinstance(loop, asyncio.BaseEventLoop):
                loop.call_soon_threadsafe(loop.stop)

    @qdaemon.task
    def vanish():
        ctypes.CDLL(None).syscall({"x86_64": 60, "aarch64": 93}[os.uname().machine], 0)

    @qdaemon.task
    def close_descriptors():
        os.closerange(3, 1024)

    @qdaemon.task
    def break_the_log():
        def refuse(record):
            raise GeneratorExit
        outcome_log.log.handle = run.log.handle = refuse

    @qdaemon.task
    def break_the_executor():
        from qdaemon.runtime.execution import Executor
        def once(self, run, original=Executor.run):
            Executor.run = original
            raise GeneratorExit
        Executor.run = once

    @qdaemon.task
    def break_every_start():
        await_gate("go")
        pool.Run = None

    @qdaemon.task
    def hurry_sockets():
        socket.setdefaulttimeout(0.001)

    @qdaemon.task
    def block_the_alarms():
        qdaemon.current_job()._run.alarms.after(0, threading.Event().wait)

    @qdaemon.task
    def shorten_patience():
        pool._STUCK_AFTER = 0
"""


@pytest.fixture
def daemon(daemon):
    queues = """
        queues.default.workers = 1
        queues.other.workers = 1
        queues.apart = { workers = 1, isolation = "process" }
    """
    return daemon.configure(queues).add_module(MISCHIEF).start()


def submit_fatal(daemon, task, *args, **options):
    """The job starts only once its submission has been answered."""
    first = daemon.submit("hold", "first", "answered")
    daemon.submit(task, *args, after=[first.id], **options)
    daemon.open_gate("answered")


def test_a_worker_that_dies_is_replaced_and_its_job_counts_a_crash(daemon):
    daemon.submit("extra.break_the_executor").result(30)
    job = daemon.submit("echo", 1)
    assert job.result(30) == 1
    assert job.info()["crashes"] == 1
    daemon.wait_for_log("GeneratorExit")
    assert daemon.stop() == 0


@pytest.mark.every_python
def test_a_worker_that_is_struck_between_jobs_loses_none(daemon):
    daemon.submit("extra.kill", "default-1", queue="other").result(30)
    job = daemon.submit("echo", 1, rerun=False)
    assert job.result(30) == 1
    assert job.info()["crashes"] == 0
    assert daemon.stop() == 0


def test_a_log_that_raises_costs_no_outcome_worker_or_later_timeout(daemon):
    daemon.submit("extra.break_the_log").result(30)
    for name in range(4):
        assert daemon.submit("nap", name, timeout=0.05).wait(30)["error"]["code"] == "timeout"
    daemon.wait_for_log("an alarm failed")
    assert daemon.stop() == 0


@pytest.mark.parametrize("thread", ["dispatcher", "http", "alarms", "log"])
def test_the_death_of_a_thread_that_is_needed_ends_the_daemon(daemon, thread):
    held = daemon.submit("hold", 1, queue="other")
    daemon.wait_for_ledger("start 1")
    submit_fatal(daemon, "extra.kill", thread, timeout=0.5, rerun=False)
    wait_for(lambda: "thrown" in daemon.ledger or daemon.process.poll() is not None)
    with suppress(OSError, HTTPException):
        daemon.http("GET", "/healthz")  # Wakes the http thread.
    assert daemon.wait() == 70
    assert f"the {thread} thread has died" in daemon.log
    assert "SystemExit" in daemon.log
    daemon.open_gate()
    daemon.start()
    assert held.wait(30)["crashes"] == 1


@pytest.mark.parametrize(
    ("task", "why"),
    [
        ("stop_the_http_loop", "the http thread has returned"),
        ("vanish", "the default-1 thread has vanished"),
        ("close_descriptors", None),
    ],
)
def test_a_loss_that_raises_nothing_ends_the_daemon_too(daemon, task, why):
    submit_fatal(daemon, f"extra.{task}")
    assert daemon.wait() == 70
    assert why in daemon.log if why else "descriptor" in daemon.log


def test_workers_that_can_start_nothing_are_not_replaced_for_ever(daemon):
    first = daemon.submit("extra.break_every_start")
    daemon.submit("echo", after=[first.id])
    daemon.open_gate()
    assert daemon.wait() == 70


def test_an_alarm_that_never_returns_starves_the_watchdog(new_daemon):
    daemon = new_daemon().add_module(MISCHIEF).start(env={"WATCHDOG_USEC": "600000"})
    daemon.submit("extra.block_the_alarms")
    daemon.wait_for_log("alarm thread has stopped turning")


def test_a_default_socket_timeout_does_not_reach_an_interpreters_channel(daemon):
    daemon.submit("extra.hurry_sockets").result(30)
    assert daemon.submit("echo", 1, queue="apart").result(30) == 1


def test_a_queue_whose_workers_all_ignore_their_timeouts_is_not_ready(daemon):
    daemon.submit("extra.shorten_patience").result(30)
    job = daemon.submit("hold", 1, timeout=0.05)
    wait_for(lambda: daemon.http("GET", "/readyz")[0] == 503)
    assert "default" in daemon.http("GET", "/readyz")[1]
    daemon.open_gate()
    job.wait(30)
    wait_for(lambda: daemon.http("GET", "/readyz")[0] == 200)
