"""The everyday options of a job and of a queue, in a real daemon."""

import json
import signal

import pytest

import qdaemon
from tests.harness import epoch, wait_for
from tests.network import Port

SECRET = "hunter2-s3cret"

SETTINGS = """
on_failure = "extra.alert"

[queues.isolated]
isolation = "process"
workers = 1

[queues.loop]
isolation = "async"

[queues.paced]
rate = "20/s"

[commands.login]
argv = ["sh", "-c", "printf %.7s $0; sleep 0.05; printf '%s!' ${{0#???????}}; exit 1", "{password}"]
params = { password = ".+" }
redact = ["password"]
"""

TASKS = """
import asyncio, json, logging, os, time

class AsJson(logging.Formatter):
    def format(self, record):
        return json.dumps({"told": self.formatException(record.exc_info)})

logging.getLogger("qdaemon.job").addHandler(handler := logging.StreamHandler())
handler.setFormatter(AsJson())

@qdaemon.task
def alert(job):
    note(f"alert {job}")

@qdaemon.task(redact=["password"])
def leak(user, password):
    job = qdaemon.current_job()
    print("printed", password[:7], end="")
    print(password[7:])
    logging.warning("logged %r", password)
    print("shown", job.shown_arguments(), job.headers)
    raise ValueError(f"{user} cannot use {password}")

@qdaemon.task(retries=1, backoff=0, retry_on=KeyError)
def fussy(how):
    if how == "timeout":
        while not qdaemon.current_job().stopping:
            time.sleep(0.01)
    if how == "crash":
        os._exit(1)
    raise KeyError if how == "listed" else ValueError

@qdaemon.task(retries=1, backoff=0, retry_on=KeyError, queue="loop")
async def fussy_coroutine(how):
    if how == "timeout":
        await asyncio.Event().wait()
    raise KeyError if how == "listed" else ValueError
"""


@pytest.fixture
def port(daemon):
    port = Port(daemon.add_module(TASKS), SETTINGS)
    daemon.start()
    return port


def test_redacted_values_are_neither_seen_nor_found(daemon, port):
    calls = [
        {"task": "extra.leak", "args": ["ada", SECRET], "headers": {"trace": "1"}},
        {"task": "extra.leak", "args": ["ada"], "kwargs": {"password": SECRET}},
        {"task": "login", "kwargs": {"password": SECRET}},
    ]
    calls[1] |= {"queue": "isolated", "headers": {"trace": "2"}}
    ids = port.ask("submitter", "POST", "/v1/jobs/batch", {"jobs": calls})[1]["ids"]
    jobs = [daemon.client.handle(id).wait(30) for id in ids]
    daemon.wait_until_idle()
    assert all(SECRET in json.dumps([job["args"], job["kwargs"]]) for job in jobs), "for an admin"
    assert [job["error"]["message"] for job in jobs] == [
        *["ValueError: ada cannot use [redacted]"] * 2,
        "exited with status 1: [redacted]!",
    ]

    def get(path, who="operator"):
        status, answer = port.ask(who, "GET", path)
        assert status == 200, answer
        return answer

    thread, process, command = outputs = [get(f"/v1/jobs/{id}/output") for id in ids]
    assert "shown (['ada', '[redacted]'], {}) {'trace': '1'}" in thread
    assert "shown (['ada'], {'password': '[redacted]'}) {'trace': '2'}" in process
    assert all(f"{way} " in out for way in ("printed", "logged") for out in (thread, process))
    assert command == "[redacted]!"
    own = [get(f"/v1/jobs/{id}", "submitter") for id in ids]
    assert (own[0]["args"], own[2]["kwargs"]) == (["ada", "[redacted]"], {"password": "[redacted]"})
    retried = port.ask("operator", "POST", f"/v1/jobs/{ids[0]}/retry")
    daemon.wait_until_idle()
    lists = [get(path) for path in ("/v1/jobs", "/v1/failures", "/v1/status")]

    assert {job["id"] for job in get("/v1/jobs?q=ada")["jobs"]} == set(ids[:2])
    # Tracebacks are searched too, and their random paths now and then hold a shorter word.
    for words in (SECRET, "hunt", "ada+s3cr"):
        assert get(f"/v1/jobs?q={words}")["jobs"] == []
        assert daemon.http("GET", f"/v1/jobs?q={words}")[1]["jobs"] == []

    daemon.stop()
    assert daemon.log.count('{"told": ') == 4
    everything = json.dumps([outputs, own, retried, lists, daemon.log])
    assert "hunter2" not in everything and "s3cret" not in everything


def test_retry_on_and_on_failure_meet_every_kind_of_failure(daemon, port):
    expected = {}
    for how, failures in {"listed": 2, "other": 1}.items():
        for queue in "default", "isolated", "loop":
            expected[daemon.submit("extra.fussy", how, queue=queue)] = ("exception", failures)
        expected[daemon.submit("extra.fussy_coroutine", how)] = ("exception", failures)
    for task in "extra.fussy", "extra.fussy_coroutine":
        expected[daemon.submit(task, "timeout", timeout=0.05)] = ("timeout", 2)
    crash = daemon.submit("extra.fussy", "crash", queue="isolated", max_crashes=1)
    expected[crash] = ("crashed", 0)
    expected[daemon.client.submit_command(["false"])] = ("exit_status", 1)
    ends = {handle: handle.wait(30) for handle in expected}
    assert {it: (job["error"]["code"], job["failures"]) for it, job in ends.items()} == expected
    daemon.wait_until_idle()
    assert sorted(daemon.ledger) == sorted(f"alert {handle.id}" for handle in expected)
    assert len(daemon.http("GET", "/v1/jobs?task=extra.alert")[1]["jobs"]) == len(expected)


def test_a_handler_and_a_successor_come_through_a_kill(daemon, port):
    options = {"unique": "k", "debounce": 0.01, "rerun": False}
    first = daemon.submit("hold", "first", **options)
    wait_for(lambda: daemon.ledger)
    successors = {daemon.submit("hold", name, **options).id for name in ("second", "third")}
    (successor,) = map(daemon.client.handle, successors)
    assert successor.info()["waiting"] == {
        "code": "previous",
        "message": f"it waits for job {first.id} to end, which has the same unique key",
    }
    daemon.restart(signal.SIGKILL).open_gate()
    assert first.wait(30)["error"]["code"] == "unknown_outcome"
    assert successor.wait(30)["args"] == ["third"]
    daemon.wait_for_ledger(f"alert {first.id}")


def test_a_queue_keeps_to_its_rate_and_bad_input_names_its_cause(daemon, port):
    jobs = daemon.client.submit_many([{"task": "jobs.echo", "args": [1], "queue": "paced"}] * 6)
    ended = [job.wait(30) for job in jobs]
    # Load can bring two starts closer, by delaying the first, but it makes none early.
    waits = sorted(epoch(job["started_at"]) - epoch(ended[0]["created_at"]) for job in ended)
    assert all(wait >= place * 0.05 - 0.002 for place, wait in enumerate(waits)), waits

    for given, cause in [
        ({"headers": {"a": "x" * 8192}}, "headers: the names and values come to 8,193 bytes"),
        ({"debounce": "1s"}, "debounce: needs the option unique"),
        ({"on_failure": "extra.alret"}, "no task 'extra.alret'; did you mean 'extra.alert'"),
        ({"redact": ["usr"]}, "redact: the task has no parameter 'usr'; did you mean 'user'"),
        ({"retry_on": ["KeyError"]}, "retry_on"),
    ]:
        with pytest.raises(qdaemon.Refused, match=cause):
            job = {"task": "extra.leak", "args": ["ada", SECRET], **given}
            daemon.client.request("POST", "/v1/jobs", job)
