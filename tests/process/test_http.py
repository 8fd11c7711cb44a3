"""The HTTP API's answers to good and bad requests."""

import gzip
import http.client
import json
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest

from qdaemon.api.routes import ROUTES
from tests.harness import UnixHTTP, free_port, wait_for

MIB = 1024 * 1024
LARGE = "],{}]é" * 10_000
ADD = {"task": "jobs.add", "args": [1, 2]}


def echo(value):
    return b'{"task": "jobs.echo", "args": [%s]}' % value


BAD_JOBS = {
    "empty": (b"", 400, "not valid JSON"),
    "cut short": (b'{"task": ', 400, "not valid JSON"),
    "not UTF-8": (b'{"task": "\xff"}', 400, "not valid JSON"),
    "a list": ([ADD], 400, "expected a table"),
    "no task": ({}, 400, 'either "task"'),
    "both kinds": ({**ADD, "command": ["true"]}, 400, 'either "task"'),
    "task type": ({"task": ["x"]}, 400, "task: expected a name"),
    "task text": ({"task": "a\nb"}, 400, "task: expected a name"),
    "args type": ({**ADD, "args": "12"}, 400, "args: expected a list"),
    "kwargs type": ({**ADD, "kwargs": []}, 400, "kwargs: expected a table"),
    "arity": ({**ADD, "args": [1]}, 400, "missing a required argument"),
    "unknown key": ({**ADD, "priorty": 1}, 400, "did you mean 'priority'"),
    "unknown queue": ({**ADD, "queue": "defualt"}, 400, "did you mean 'default'"),
    "unknown parent": ({**ADD, "after": [10**15]}, 400, "there is no job"),
    "huge priority": ({**ADD, "priority": 2**64}, 400, "priority: expected"),
    "true priority": ({**ADD, "priority": True}, 400, "priority: expected"),
    "negative delay": ({**ADD, "delay": -1}, 400, "delay: expected"),
    "huge delay": ({**ADD, "delay": 10**400}, 400, "delay: expected"),
    "surrogate": ({**ADD, "unique": "\ud800"}, 400, "unique: expected"),
    "shell line": ({"command": "ls -l"}, 400, "command: expected a list"),
    "no program": ({"command": []}, 400, "command: expected a program"),
    "NUL": ({"command": ["a\0"]}, 400, "without NUL"),
    "NaN": (echo(b"NaN"), 400, "NaN is not a JSON number"),
    "overflow": (echo(b"1e999"), 400, "Out of range"),
    "long number": (echo(b"9" * 5000), 400, "not valid JSON"),
    "deep": (echo(b"[" * 200 + b"]" * 200), 400, "levels deep"),
    "very deep": (echo(b"[" * 200_000 + b"]" * 200_000), 400, "levels deep"),
    "large": (echo(b'"%s"' % (b"x" * MIB)), 413, "over the limit"),
    "very large": (echo(b'"%s"' % (b"x" * 5 * MIB)), 413, "limit"),
}


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def shared(new_shared_daemon, port):
    return new_shared_daemon().configure(f'[metrics]\nlisten = "127.0.0.1:{port}"').start()


def stored(daemon):
    return sum(daemon.status()["jobs"].values())


def peak_memory(daemon):
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024


def raw(daemon, request):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(30)
        connection.connect(str(daemon.socket))
        connection.sendall(request)
        return connection.recv(65536)


def test_job_is_created_and_then_shown(shared):
    status, created = shared.http("POST", "/v1/jobs", ADD)
    assert (status, created["state"], created["queue"]) == (201, "queued", "default")
    status, job = shared.http("GET", f"/v1/jobs/{created['id']}?wait=30")
    assert (status, job["state"], job["result"], job["error"]) == (200, "succeeded", 3, None)
    times = [datetime.fromisoformat(job[f"{at}_at"]) for at in ("created", "started", "finished")]
    assert times == sorted(times)
    assert job["created_at"] == created["created_at"]


def test_a_connection_is_kept_after_a_submission_unless_the_client_says_otherwise(shared):
    with closing(UnixHTTP(shared.socket)) as connection:
        for headers in {}, {}, {"Connection": "close"}:
            connection.request("POST", "/v1/jobs", json.dumps(ADD), headers)
            opened, response = connection.sock, connection.getresponse()
            assert (response.status, json.load(response)["task"]) == (201, ADD["task"])
            assert response.headers["Date"].endswith(" GMT")
            assert (connection.sock is opened) == (not headers)


def test_duplicate_returns_the_existing_job(shared):
    job = {**ADD, "unique": "only", "delay": "1h"}
    first, second = (shared.http("POST", "/v1/jobs", job) for _ in range(2))
    assert (first[0], second[0], second[1]["id"]) == (201, 200, first[1]["id"])


@pytest.mark.parametrize("case", BAD_JOBS)
def test_bad_job_is_refused_with_the_cause_and_spoils_its_batch(shared, case):
    body, expected, cause = BAD_JOBS[case]
    before = stored(shared)
    status, answer = shared.http("POST", "/v1/jobs", body)
    assert status == expected
    assert cause in answer["error"]["message"]
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    batch = b'{"jobs": [%s, %s]}' % (json.dumps(ADD).encode(), body)
    assert shared.http("POST", "/v1/jobs/batch", batch)[0] == expected
    assert stored(shared) == before


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("POST", "/v1/jobs/batch", {}, 400),
        ("POST", "/v1/jobs/batch", {"jobs": {}}, 400),
        ("POST", "/v1/jobs/batch", {"jobs": [ADD] * 10_001}, 413),
        ("POST", "/v1/jobs/cancel", {}, 400),
        ("POST", "/v1/stop", {"patient": "yes"}, 400),
        ("POST", "/v1/queues/%ff%0a/pause", None, 404),
        ("POST", "/v1/queues/other/pause", None, 400),
        ("GET", "/v1/jobs/0", None, 404),
        ("GET", "/v1/jobs/" + "9" * 30, None, 404),
        ("GET", "/v1/jobs/1?wait=nan", None, 400),
        ("GET", "/v1/jobs/1/output?offset=-1", None, 400),
        ("GET", "/v1/jobs?limit=0", None, 400),
        ("GET", "/v1/jobs?state=done", None, 400),
        ("GET", "/v1/jobs?key=%00", None, 400),
        ("GET", "/v2", None, 404),
        ("GET", "/v1/stop", None, 405),
    ],
)
def test_other_bad_requests_get_an_error_object(shared, method, path, body, status):
    got, answer = shared.http(method, path, body)
    assert (got, answer["error"].keys()) == (status, {"code", "message"})


@pytest.mark.parametrize(
    "request_",
    [
        b"\x16\x03\x01 not HTTP\r\n\r\n",
        b"POST /v1/jobs HTTP/1.1\r\nHost: q\r\nContent-Length: -1\r\n\r\n",
        b"POST /v1/jobs HTTP/1.1\r\nHost: q\r\nContent-Length: 99999999999\r\n\r\n",
        b"GET /healthz HTTP/1.1\r\nHost: q\r\nX: " + b"x" * 20_000 + b"\r\n\r\n",
    ],
    ids=["noise", "negative length", "huge length", "long header"],
)
def test_broken_http_is_answered_at_once(shared, request_):
    assert re.match(rb"HTTP/1\.[01] 4\d\d ", raw(shared, request_))


def test_client_that_leaves_in_mid_body_stores_nothing(shared):
    before = stored(shared)
    head = b"POST /v1/jobs HTTP/1.1\r\nHost: q\r\nContent-Length: 999\r\nExpect: 100-continue\r\n"
    assert b" 100 " in raw(shared, head + b"\r\n" + json.dumps(ADD).encode())
    assert stored(shared) == before
    assert "ERROR" not in shared.log


def test_memory_stays_flat_past_the_limits(daemon):
    daemon.start().submit("add", 1, 2).result(30)
    before = peak_memory(daemon)
    for _ in range(3):
        with closing(UnixHTTP(daemon.socket)) as connection:
            connection.request("POST", "/v1/jobs", (b" " * MIB for _ in range(64)))  # Chunked.
            assert connection.getresponse().status == 413
        assert daemon.http("POST", "/v1/jobs", b" " * 64 * MIB)[0] == 413
    packed = gzip.compress(b" " * 64 * MIB)
    assert daemon.http("POST", "/v1/jobs", packed, {"Content-Encoding": "gzip"})[0] == 400
    assert peak_memory(daemon) - before < 24 * MIB


def test_a_batch_with_too_many_dependencies_is_refused(shared):
    jobs = [{**ADD, "after": list(range(1, 1001))}] * 101
    status, answer = shared.http("POST", "/v1/jobs/batch", {"jobs": jobs})
    assert (status, "100,000 ids" in answer["error"]["message"]) == (413, True)


def test_the_names_of_a_jobs_keywords_are_not_kept_in_memory(daemon):
    daemon.add_module("@qdaemon.task\ndef anything(**keywords): ...").start()
    peaks = []
    for round in range(8):
        keywords = {f"{round}_{n}": 0 for n in range(50_000)}
        daemon.client.submit("extra.anything", kwargs=keywords, delay="1h")
        peaks.append(peak_memory(daemon))
    assert peaks[-1] - peaks[1] < 12 * MIB


def test_resend_gets_the_first_answer_even_after_a_crash(daemon):
    def send(body, path="/v1/jobs"):
        return daemon.http("POST", path, body, {"Idempotency-Key": path})

    daemon.start()
    with ThreadPoolExecutor(8) as pool:
        first, *others = pool.map(send, [ADD] * 8)
    assert first[0] == 201
    assert others == [first] * 7
    batch = send({"jobs": [ADD, ADD]}, "/v1/jobs/batch")
    daemon.kill()

    daemon.start()
    assert send(ADD) == first
    assert send({"jobs": [ADD, ADD]}, "/v1/jobs/batch") == batch
    status, answer = send({**ADD, "args": [2, 2]})
    assert (status, answer["error"]["code"]) == (409, "idempotency_conflict")
    assert stored(daemon) == 3


@pytest.mark.parametrize("key", [b"", b"k" * 256, b"\xff"], ids=["empty", "long", "not UTF-8"])
def test_bad_idempotency_key_is_refused(shared, key):
    status, answer = shared.http("POST", "/v1/jobs", ADD, {"Idempotency-Key": key})
    assert status == 400
    assert "Idempotency-Key" in answer["error"]["message"]


def test_backlog_refuses_what_would_pass_it_until_there_is_room(daemon):
    daemon.configure("[limits]\nbacklog = 3").start()
    held = [daemon.submit("hold", n) for n in range(2)]
    status, answer = daemon.http("POST", "/v1/jobs/batch", {"jobs": [ADD, ADD]})
    assert (status, answer["error"]["code"]) == (429, "backlog_full")
    assert stored(daemon) == len(held)
    daemon.open_gate()
    daemon.wait_until_idle()
    assert daemon.http("POST", "/v1/jobs/batch", {"jobs": [ADD] * 3})[0] == 201


def test_metrics_port_serves_only_three_routes(shared, port):
    statuses = {}
    for route in ROUTES:
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            connection.request(route.method, route.path.format(id=1, name="default"))
            statuses[route.method, route.path] = connection.getresponse().status
    served = {path: status for (_, path), status in statuses.items() if status != 404}
    assert served == {"/metrics": 200, "/healthz": 200, "/readyz": 200}


def test_resend_gets_the_first_answer_from_a_release_that_would_refuse_the_job(daemon):
    job = {"task": "extra.greet", "args": ["Ada"], "queue": "mail", "delay": "1h"}
    requests = [("/v1/jobs", job), ("/v1/jobs/batch", {"jobs": [job, job]})]

    def send_all():
        return [
            daemon.http("POST", path, body, {"Idempotency-Key": path}) for path, body in requests
        ]

    daemon.add_module("@qdaemon.task\ndef greet(name): ...").configure("[queues.mail]").start()
    first = send_all()
    assert [status for status, _ in first] == [201, 201]
    for settings in "[queues.mail]", "":
        daemon.add_module("@qdaemon.task\ndef greet(name, language): ...").configure(settings)
        daemon.restart()
        assert send_all() == first
    assert daemon.http("POST", "/v1/jobs", job, {"Idempotency-Key": "new"})[0] == 400
    assert daemon.http("POST", "/v1/jobs/batch", job, {"Idempotency-Key": "/v1/jobs"})[0] == 400
    assert stored(daemon) == 3


def test_resend_gets_the_first_answer_while_submissions_are_refused(daemon):
    daemon.configure("[shutdown]\nrefuse_submissions = true").start()
    first = daemon.http("POST", "/v1/jobs", ADD, {"Idempotency-Key": "k"})
    daemon.submit("hold", 1)
    daemon.wait_for_ledger("start 1")
    daemon.send(signal.SIGTERM)
    wait_for(lambda: daemon.http("POST", "/v1/jobs", ADD)[0] == 503)
    assert daemon.http("POST", "/v1/jobs", ADD, {"Idempotency-Key": "k"}) == first


@pytest.mark.parametrize(
    "call",
    [
        {"args": [[LARGE, {}]]},
        {"kwargs": {"value": [[LARGE], {}]}},
        {"args": [LARGE], "kwargs": {"b": ""}},
    ],
    ids=["args", "kwargs", "both"],
)
def test_large_job_is_shown_as_it_was_submitted(shared, call):
    call = {"task": "not.here", "args": [], "kwargs": {}, **call}
    job = shared.client.submit(**call).info()
    assert {key: job[key] for key in call} == call


def first_answer(daemon, head, body=b""):
    with closing(UnixHTTP(daemon.socket)) as connection:
        connection.connect()
        connection.sock.sendall(f"{head}\r\nHost: qdaemon\r\n\r\n".encode() + body)
        return connection.sock.recv(4096).decode()


def test_a_wrong_method_is_told_the_right_ones(shared):
    assert "\r\nAllow: POST, GET, HEAD\r\n" in first_answer(shared, "DELETE /v1/jobs HTTP/1.1")


@pytest.mark.parametrize(("version", "status"), [("1.1", "100"), ("1.0", "201")])
def test_only_http_1_1_is_told_to_continue(shared, version, status):
    body = json.dumps(ADD).encode().ljust(100_000)
    head = f"POST /v1/jobs HTTP/{version}\r\nExpect: 100-continue\r\nContent-Length: {len(body)}"
    assert first_answer(shared, head, body).split()[1] == status


def test_a_refusal_in_place_of_continue_ends_the_connection(shared):
    head = f"POST /v1/jobs HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {99 * MIB}"
    answer = first_answer(shared, head)
    assert (answer.split()[1], "\r\nConnection: close\r\n" in answer) == ("413", True)
