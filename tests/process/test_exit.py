"""What a script's exit does, the daemon's and an interpreter's do too, in bounded time."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.harness import is_alive, wait_for

TASKS = """
    import atexit, ctypes, logging, logging.handlers, os, re, sys, threading, time
    from concurrent.futures import ThreadPoolExecutor
    from os import _exit
    home = os.environ["TEST_HOME"]
    kept = []

    @qdaemon.task
    def at_exit(code):
        atexit.register(exec, code, globals())
        return os.getpid()

    @qdaemon.task
    def leave_work():
        kept.append(open(f"{home}/unflushed", "w"))
        kept[0].write("buffered")
        file = logging.FileHandler(f"{home}/app.log")
        logging.root.addHandler(logging.handlers.MemoryHandler(100, target=file))
        logging.getLogger("app").info("held back")
        leaving = threading.Event()
        threading._register_atexit(leaving.set)
        threading.Thread(target=lambda: (leaving.wait(), note("thread")), daemon=False).start()
        atexit.register(note, "atexit")
        atexit.register(print, "last words")

    @qdaemon.task
    def leave_a_thread_for_ever():
        threading.Thread(target=threading.Event().wait, daemon=False).start()
        pipe = open(os.pipe()[1], "wb")
        threading.Thread(target=pipe.write, args=[bytes(1_000_000)], daemon=True).start()
        kept.append(ThreadPoolExecutor().submit(threading.Event().wait))
        atexit.register(note, "atexit")
"""
SHORT = "shutdown = { deadline = 0.3, flush_timeout = 2 }"


@pytest.fixture(params=["thread", "process"])
def isolation(request):
    return f'queues.default = {{ workers = 1, isolation = "{request.param}" }}\n'


@pytest.mark.every_python
def test_a_stop_does_what_a_scripts_exit_does(daemon, isolation):
    daemon.configure(isolation).add_module(TASKS).start().submit("extra.leave_work").result(30)
    assert daemon.stop() == 0
    assert daemon.ledger == ["thread", "atexit"]
    assert (daemon.home / "unflushed").read_text() == "buffered"
    assert (daemon.home / "app.log").read_text() == "held back\n"
    assert "last words" in daemon.log


def test_a_thread_that_never_ends_does_not_cost_the_handlers_their_turn(daemon, isolation):
    daemon.configure(isolation).add_module(TASKS).start()
    daemon.submit("extra.leave_a_thread_for_ever").result(30)
    assert daemon.stop() == 0
    assert daemon.ledger == ["atexit"]


@pytest.mark.parametrize(
    "code",
    [
        "time.sleep(60)",
        pytest.param("re.match('(a+)+$', 'a' * 80 + '!')", marks=pytest.mark.every_python),
        "1 / 0",
        "sys.exit(3)",
        "_exit(3)",
        pytest.param("ctypes.string_at(0)", marks=pytest.mark.every_python),
        "os.abort()",
        "ctypes.CDLL(None).exit(3)",
    ],
)
def test_no_handler_changes_the_exit_status(daemon, code):
    daemon.configure(SHORT).add_module(TASKS).start()
    daemon.submit("extra.at_exit", f"note('began'); {code}").result(30)
    assert daemon.stop() == 0
    assert daemon.ledger == ["began"]
    assert "stopped: clean" in daemon.log


def test_a_hung_handler_in_an_interpreter_does_not_outlast_the_stop(daemon):
    daemon.configure(f'{SHORT}\nqueues.default.isolation = "process"').add_module(TASKS).start()
    pid = daemon.submit("extra.at_exit", "note('began'); time.sleep(60)").result(30)
    assert daemon.stop() == 0
    assert daemon.ledger == ["began"]
    wait_for(lambda: not is_alive(pid))


def test_the_journal_is_flushed_before_the_handlers_run(daemon):
    daemon.add_module(TASKS).start()
    daemon.submit("extra.at_exit", "note('began'); time.sleep(60)").result(30)
    daemon.process.terminate()
    daemon.wait_for_ledger("began")
    daemon.kill()
    assert daemon.start().shutdowns()[0]["outcome"] == "clean"


def test_the_old_process_runs_them_after_an_upgrade(daemon, isolation):
    daemon.configure(isolation).add_module(TASKS).start()
    daemon.submit("extra.at_exit", "note('left')").result(30)
    daemon.upgrade()
    daemon.wait_for_ledger("left")


def test_an_interpreter_runs_them_when_a_reload_removes_its_queue(daemon):
    daemon.configure('queues.default.workers = 1\nqueues.apart.isolation = "process"')
    daemon.add_module(TASKS).start().submit("extra.at_exit", "note(1)", queue="apart").result(30)
    daemon.configure().client.request("POST", "/v1/reload")
    daemon.wait_for_ledger("1")


def test_a_start_that_fails_runs_them_and_keeps_its_status(daemon):
    daemon.add_module("import atexit, os\natexit.register(lambda: os._exit(note(1) or 0))\n1/0")
    assert daemon.launch().wait() == 78
    assert daemon.ledger == ["1"]


@pytest.fixture
def sentry():
    """A mock of Sentry's ingestion, with the events that it has had."""

    class Ingest(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            threading.Event().wait(0.05)  # As a network would, so that events wait in the SDK.
            _, kind, item, *_ = map(json.loads, gzip.decompress(body).splitlines())
            if kind["type"] == "event":
                server.events.append(item)
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Ingest) as server:
        server.events = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("queue", ['isolation = "process", recycle_after = 1', "workers = 1"])
def test_recycled_interpreters_and_a_stop_deliver_every_sentry_event_once(daemon, sentry, queue):
    daemon.configure(f"queues.default = {{ {queue} }}").add_module(f"""
        import logging, sentry_sdk
        from sentry_sdk.integrations.logging import LoggingIntegration
        sentry_sdk.init(
            "http://key@127.0.0.1:{sentry.server_port}/1",
            http_proxy="",
            integrations=[LoggingIntegration(event_level=logging.ERROR)],
            auto_enabling_integrations=False,
            _experiments={{"transport_compression_algo": "gzip"}},
        )

        @qdaemon.task
        def report(number):
            sentry_sdk.capture_message(f"message {{number}}")
            raise ValueError(f"error {{number}}")
    """)
    daemon.start()
    jobs = [daemon.submit("extra.report", number) for number in range(5)]
    daemon.wait_until_idle()
    assert daemon.stop() == 0

    messages = sorted(event["message"] for event in sentry.events if "exception" not in event)
    errors = sorted(
        (event["extra"]["qdaemon_job_id"], event["exception"]["values"][-1]["value"])
        for event in sentry.events
        if "exception" in event
    )
    assert messages == [f"message {number}" for number in range(5)]
    assert errors == [(job.id, f"error {number}") for number, job in enumerate(jobs)]
