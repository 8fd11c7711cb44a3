"""The application's logging holds, and the daemon's log does not depend on it."""

import json
import signal

import pytest

from tests.harness import wait_for

TASKS = """
    import logging, logging.config, os, sys, threading, time
    log = logging.getLogger("app")

    class Noting(logging.Handler):
        def emit(self, record):
            error = record.exc_info and record.exc_info[1]
            job = [getattr(record, f"qdaemon_{key}", None) for key in ("job_id", "task", "queue")]
            if error:
                note(__import__("json").dumps({
                    "level": record.levelname, "job": job, "pid": os.getpid(),
                    "error": [type(error).__name__, getattr(error, "code", None)],
                    "has_traceback": record.exc_info[2] is not None,
                }))

    class Hanging(logging.Handler):
        def emit(self, record):
            note("hanging")
            threading.Event().wait()

    @qdaemon.task
    def say(first=""):
        exec(first)
        for level in "debug", "info", "warning":
            getattr(log, level)("said at %s", level)
        return os.getpid()

    @qdaemon.task
    def do(code):
        exec(code)

    @qdaemon.task
    async def fail_later():
        raise KeyError("late")
"""
TO_FILE = 'logging.basicConfig(filename=os.environ["TEST_HOME"] + "/app.log", level="DEBUG")'
TO_CONSOLE = """logging.config.dictConfig({
    "version": 1, "disable_existing_loggers": False,
    "formatters": {"own": {"format": "APP %(message)s"}},
    "handlers": {"own": {"class": "logging.StreamHandler", "formatter": "own"}},
    "root": {"level": "WARNING", "handlers": ["own"]},
})""".replace("\n", " ")
NOTING = "logging.root.addHandler(Noting())"


@pytest.fixture(params=["thread", "process"])
def start(request, daemon):
    def start(at_import="", toml=""):
        queue = f'queues.default = {{ workers = 1, isolation = "{request.param}" }}\n'
        return daemon.configure(queue + toml).add_module(f"{TASKS}\n    {at_import}").start()

    start.isolation = request.param
    return start


def said(text):
    return [line for line in text.splitlines() if "said at" in line]


def failures(daemon):
    return [json.loads(line) for line in daemon.ledger if line.startswith("{")]


@pytest.mark.every_python
def test_with_no_configuration_info_reaches_the_log_file_with_its_job(start):
    daemon = start(toml='log.file = "q.log"')
    daemon.submit("extra.say").result(30)
    daemon.submit("extra.do", "logging.info('said at the root')").result(30)
    assert daemon.stop() == 0
    assert [line[30:] for line in said((daemon.home / "q.log").read_text())] == [
        "INFO    job 1 extra.say: said at info",
        "WARNING job 1 extra.say: said at warning",
        "INFO    job 2 extra.do: said at the root",
    ]
    assert daemon.log == ""


@pytest.mark.parametrize("when", ["import", "job"])
def test_basic_config_to_a_file_holds(start, when):
    daemon = start(TO_FILE if when == "import" else "")
    daemon.submit("extra.say", TO_FILE if when == "job" else "").result(30)
    assert daemon.stop() == 0
    assert said((daemon.home / "app.log").read_text()) == [
        f"{level.upper()}:app:said at {level}" for level in ("debug", "info", "warning")
    ]
    assert said(daemon.log) == []


def test_own_level_and_format_hold_through_a_reload_and_no_line_comes_twice(start):
    daemon = start(TO_CONSOLE)
    daemon.client.request("POST", "/v1/reload")
    daemon.submit("extra.say").result(30)
    assert daemon.http("GET", "/v1/jobs/1/output") == (200, "APP said at warning\n")
    daemon.submit("fail", "broken").wait(30)
    assert daemon.stop() == 0
    assert said(daemon.log) == ["APP said at warning"]
    assert daemon.log.count("Traceback") == daemon.log.count("stopped: clean") == 1


def test_what_a_handler_filters_or_redacts_is_in_neither_log(start):
    daemon = start("""log.addHandler(own := logging.FileHandler(os.devnull))
    own.addFilter(lambda record: record.levelname != "INFO")
    own.format = lambda record: record.getMessage().replace("warning", "***")""")
    daemon.submit("extra.say").result(30)
    assert daemon.http("GET", "/v1/jobs/1/output") == (200, "said at ***\n")
    assert daemon.stop() == 0
    assert said(daemon.log) == []


def test_log_level_is_the_default_for_tasks_and_follows_a_reload(start):
    daemon = start(toml='log.level = "warning"')
    daemon.submit("extra.say").result(30)
    daemon.configure(daemon._toml.replace("warning", "info")).client.request("POST", "/v1/reload")
    daemon.submit("extra.say").result(30)
    assert daemon.stop() == 0
    assert [line.split()[-1] for line in said(daemon.log)] == ["warning", "info", "warning"]


@pytest.mark.parametrize(
    "accident",
    [
        "logging.config.dictConfig({'version': 1})",
        "logging.disable(); logging.root.handlers.clear(); logging.shutdown()",
        "sys.stderr.close(); sys.stdout = sys.stderr = None",
        "logging.setLogRecordFactory(lambda *_, **__: 1 / 0)",
    ],
)
def test_nothing_silences_the_daemon(daemon, accident):
    daemon.add_module(TASKS).start().submit("extra.do", accident).result(30)
    daemon.submit("fail", "broken").wait(30)
    assert daemon.stop() == 0
    assert "ValueError: broken" in daemon.log
    assert "stopped: clean" in daemon.log


def test_a_hung_handler_holds_up_no_outcome_signal_or_stop(daemon):
    daemon.configure("queues.default.workers = 1\nshutdown = { deadline = 1, flush_timeout = 2 }")
    # At this level asyncio logs too, from the thread that serves HTTP.
    daemon.add_module(f"{TASKS}\n    logging.basicConfig(handlers=[Hanging()], level=10)").start()
    for _ in range(3):
        assert daemon.submit("fail", "broken").wait(30)["state"] == "failed"
    daemon.wait_for_ledger("hanging")
    daemon.send(signal.SIGHUP)
    daemon.wait_for_log("reloaded")
    assert daemon.stop() == 0
    assert "stopped: clean" in daemon.log


@pytest.mark.every_python
def test_each_failure_reaches_the_handlers_once_with_its_job(start):
    daemon = start(f"logging.config.dictConfig({{'version': 1}}); {NOTING}")
    pid = daemon.submit("extra.say").result(30)
    retry_once = "if qdaemon.current_job().attempt == 1: raise qdaemon.Retry(after=0)"
    daemon.submit("extra.do", retry_once).result(30)
    daemon.submit("extra.do", retry_once.replace("Retry(after=0)", "Interrupted")).result(30)
    daemon.submit("fail", "broken", retries=1, backoff=0.01).wait(30)
    daemon.submit("extra.fail_later").wait(30)
    daemon.submit("nap", "a", timeout=0.05).wait(30)
    assert daemon.stop() == 0

    seen = failures(daemon)
    assert [(each["level"], each["job"], each["error"]) for each in seen] == [
        ("WARNING", [4, "jobs.fail", "default"], ["ValueError", None]),
        ("ERROR", [4, "jobs.fail", "default"], ["ValueError", None]),
        ("ERROR", [5, "extra.fail_later", "default"], ["KeyError", None]),
        ("ERROR", [6, "jobs.nap", "default"], ["JobFailed", "timeout"]),
    ]
    assert [(each["pid"], each["has_traceback"]) for each in seen[:3]] == [(pid, True)] * 3


def test_a_commands_failure_reaches_the_handlers(daemon):
    daemon.add_module(f"{TASKS}\n    {NOTING}").start().client.submit_command(["false"]).wait(30)
    (seen,) = wait_for(lambda: failures(daemon))
    assert seen["job"] == [1, "(command)", "default"]
    assert seen["error"] == ["JobFailed", "exit_status"]


@pytest.mark.parametrize("modules", ["", ', modules = ["apart"]'])
def test_a_failure_that_costs_the_interpreter_reaches_the_handlers(daemon, modules):
    daemon.add_module(f"{TASKS}\n    {NOTING}", "apart")
    if modules:  # Then only an interpreter has the handler.
        daemon._modules.remove("apart")
    daemon.configure(f'queues.own = {{ workers = 1, isolation = "process"{modules} }}').start()
    daemon.submit("apart.do", "os._exit(3)", queue="own", max_crashes=1).wait(30)
    daemon.submit("apart.do", "time.sleep(60)", queue="own", timeout=0.05).wait(30)
    assert daemon.stop() == 0
    assert [(each["level"], each["job"][0], each["error"][1]) for each in failures(daemon)] == [
        ("ERROR", 1, "crashed"),
        ("ERROR", 2, "timeout"),
    ]


def test_a_json_handler_on_the_console_gets_failures_too(start):
    daemon = start("""logging.basicConfig(handlers=[own := logging.StreamHandler(sys.stdout)]); \
own.format = lambda record: '{"job": %d}' % record.qdaemon_job_id""")
    daemon.submit("fail", "broken").wait(30)
    assert daemon.stop() == 0
    assert daemon.log.splitlines().count('{"job": 1}') == 1


def test_a_job_that_the_daemons_death_has_failed_reaches_the_next_ones_handlers(daemon):
    daemon.add_module(f"{TASKS}\n    {NOTING}").start().submit("hold", "a", rerun=False)
    daemon.wait_for_ledger("start a")
    daemon.restart(signal.SIGKILL)
    assert daemon.stop() == 0
    assert [(each["level"], each["job"][0], each["error"][1]) for each in failures(daemon)] == [
        ("ERROR", 1, "unknown_outcome")
    ]


@pytest.mark.every_python
def test_a_filter_that_counts_sees_each_record_once(start):
    daemon = start(
        f"{TO_FILE}; turns = __import__('itertools').cycle([True, False]); "
        "logging.root.handlers[0].addFilter(lambda record: record.name == 'app' and next(turns))"
    )
    job = daemon.submit("extra.do", "for number in range(4): log.info(number)")
    job.result(30)
    every_other = "INFO:app:0\nINFO:app:2\n"
    assert (daemon.home / "app.log").read_text() == every_other
    assert daemon.http("GET", f"/v1/jobs/{job.id}/output")[1] == every_other
