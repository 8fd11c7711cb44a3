"""Many clients, large requests, and clients that stall: none of them keeps the others out."""

import http.client
import json
import os
import re
import resource
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.harness import PATIENCE, UnixHTTP, free_port, wait_for

MIB = 1024 * 1024
ADD = {"task": "jobs.add", "args": [1, 2]}

COUNTS_READS = """
    from qdaemon.journal.reader import View

    reads = []
    for name in ("job", "over"):
        def counted(view, which, name=name, read=getattr(View, name)):
            reads.append((name, which))
            return read(view, which)
        setattr(View, name, counted)

    @qdaemon.task
    def reads_of(job):
        \"""How often it was read alone, and whether each shared look was for it too.\"""
        looks = [job in which for name, which in reads if name == "over"]
        return reads.count(("job", job)), looks
"""


@pytest.fixture
def connect():
    """Opens a connection and sends what it is given. All are closed after the test."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))

    def connect(to, data=b""):
        is_port = isinstance(to, int)
        connection = opened.enter_context(
            socket.socket(socket.AF_INET if is_port else socket.AF_UNIX)
        )
        connection.settimeout(PATIENCE)
        connection.connect(("127.0.0.1", to) if is_port else str(to.socket))
        connection.sendall(data)
        return connection

    with ExitStack() as opened:
        yield connect
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def with_descriptors(most):
    return {"prefix": ["prlimit", f"--nofile={most}:{most}"]}


def get(path):
    return f"GET {path} HTTP/1.1\r\nHost: q\r\n\r\n".encode()


def announce(size, path="/v1/jobs/batch"):
    """The head of a request, which the daemon answers with 100 once it would read the body."""
    head = f"POST {path} HTTP/1.1\r\nHost: q\r\nExpect: 100-continue\r\nContent-Length: {size}"
    return head.encode() + b"\r\n\r\n"


def answer_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.headers, json.loads(response.read())


def answered(connections):
    poll = select.poll()
    for connection in connections:
        poll.register(connection, select.POLLIN)
    ready = dict(poll.poll(0))
    return [connection for connection in connections if connection.fileno() in ready]


def assert_busy(connection):
    status, headers, body = answer_on(connection)
    assert (status, body["error"]["code"], headers["Retry-After"]) == (503, "busy", "1")


def peak_memory(daemon):
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024


def open_descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.pid}/fd"))


def test_large_batches_of_small_lists_take_little_memory(daemon):
    job = b'{"task":"jobs.echo","delay":"1h","args":[[%s[]]]}' % (b"[]," * 5000)
    batch = b'{"jobs":[%s]}' % b",".join([job] * 950)
    one_huge_job = b'{"jobs":[{"task":"jobs.echo","args":[[%s[]]]}]}' % (b"[]," * (14 * MIB // 3))
    before = peak_memory(daemon.start())
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(
            lambda body: daemon.http("POST", "/v1/jobs/batch", body)[0],
            [batch, *[one_huge_job] * 3],
        )
    assert list(answers) == [201, 413, 413, 413]
    assert peak_memory(daemon) - before < 200 * MIB


def test_refused_batches_leave_nothing_behind(daemon):
    batch = json.dumps({"jobs": [{"task": "jobs.echo", "args": ["x" * 1_000_000]}] * 14})
    daemon.configure("[limits]\nbacklog = 1").start()
    peaks = []
    for body, status in [(batch, 429), (batch[:-1], 400)] * 5:
        key = {"Idempotency-Key": "k"}
        assert daemon.http("POST", "/v1/jobs/batch", body.encode(), key)[0] == status
        peaks.append(peak_memory(daemon))
    assert peaks[-1] - peaks[1] < 40 * MIB


def test_large_requests_wait_unread_and_smaller_ones_pass_them(daemon, connect):
    daemon.start()
    body = json.dumps({"jobs": [ADD]}).encode().ljust(14 * MIB)
    senders = [connect(daemon, announce(len(body))) for _ in range(4)]
    assert daemon.submit("add", 1, 2).result(30) == 3
    assert len(daemon.submit("echo", "x" * 500_000).result(30)) == 500_000
    assert answered(senders) == senders[:2]
    for sender in senders:
        assert b" 100 " in sender.recv(100)
        sender.sendall(body)
        assert answer_on(sender)[0] == 201


def test_stalled_senders_give_up_their_turn(daemon, connect):
    daemon.start()
    stalled = [connect(daemon, announce(16 * MIB) + b'{"jobs": [') for _ in range(2)]
    assert all(b" 100 " in sender.recv(100) for sender in stalled)
    chunks = [b" " * 4 * MIB, json.dumps({"jobs": [ADD]}).encode()]
    with closing(UnixHTTP(daemon.socket)) as connection:
        connection.request("POST", "/v1/jobs/batch", iter(chunks))
        assert connection.getresponse().status == 201
    assert_busy(wait_for(lambda: answered(stalled))[0])


def test_past_the_line_of_large_requests_a_client_is_told_to_come_back(daemon, connect):
    daemon.start()
    line = [connect(daemon, announce(16 * MIB)) for _ in range(2 + 64)]
    assert_busy(connect(daemon, announce(16 * MIB)))
    with ThreadPoolExecutor(1) as pool:
        handles = pool.submit(
            daemon.client.submit_many, [{"task": "jobs.echo", "args": ["x" * 900_000]}] * 4
        )
        for connection in line:
            connection.close()
        assert len(handles.result()) == 4


def test_answers_that_nobody_reads_take_bounded_memory(daemon, connect):
    job = daemon.start().submit("echo", "x" * 1_000_000)
    job.wait(30)
    before = peak_memory(daemon)
    deaf = [connect(daemon, get(f"/v1/jobs/{job.id}")) for _ in range(200)]
    wait_for(lambda: answered(deaf) == deaf)
    assert peak_memory(daemon) - before < 200 * MIB
    assert len(job.result(30)) == 1_000_000


@pytest.mark.parametrize(
    "sent", [b"", b"GET /heal", get("/healthz")], ids=["nothing", "half a head", "one request"]
)
def test_idle_clients_harm_no_job_and_lock_nobody_out(daemon, connect, sent):
    daemon.start(**with_descriptors(1024))
    for _ in range(1100):
        connect(daemon, sent)
    assert daemon.http("GET", "/healthz")[0] == 200
    assert open_descriptors(daemon) < 600
    assert daemon.client.submit_command(["true"]).wait(30)["state"] == "succeeded"
    assert daemon.cli("stop").returncode == 0


def test_clients_that_stall_in_a_small_body_lock_nobody_out(daemon, connect):
    daemon.start(**with_descriptors(256))
    for _ in range(300):
        connect(daemon, announce(100, "/v1/jobs") + b"{")
    assert daemon.http("GET", "/healthz")[0] == 200
    assert daemon.submit("add", 1, 2).result(30) == 3


def test_the_metrics_port_cannot_crowd_out_the_socket(daemon, connect):
    port = free_port()
    daemon.configure(f'[metrics]\nlisten = "127.0.0.1:{port}"').start(**with_descriptors(1024))
    idle_on_the_socket = connect(daemon)
    for _ in range(1100):
        connect(port)
    assert b" 200 " in connect(port, get("/healthz")).recv(100)
    assert open_descriptors(daemon) < 200
    idle_on_the_socket.sendall(get("/v1/status"))
    assert answer_on(idle_on_the_socket)[0] == 200


def test_waiters_past_the_cap_are_told_so_and_leave_room_for_others(daemon, connect):
    held = daemon.start(**with_descriptors(256)).submit("hold", 1)
    waiters = [connect(daemon, get(f"/v1/jobs/{held.id}?wait=60")) for _ in range(300)]
    wait_for(lambda: len(answered(waiters)) == 300 - 96)
    refused = answered(waiters)
    assert_busy(refused[0])
    assert daemon.http("POST", "/v1/jobs", ADD)[0] == 201

    impatient = type(daemon.client)(daemon.socket, retry_for=0)
    with pytest.raises(TimeoutError):  # Being turned away does not end a wait early.
        impatient.handle(held.id).wait(0.2)
    daemon.open_gate()
    kept = [waiter for waiter in waiters if waiter not in refused]
    assert {answer_on(waiter)[2]["state"] for waiter in kept} == {"succeeded"}


def test_waiters_share_one_look_and_are_dropped_when_they_hang_up(daemon, connect):
    def looks():
        return daemon.submit("extra.reads_of", job.id).result(30)[1]

    daemon.add_module(COUNTS_READS).start()
    job, other = (daemon.submit("add", 1, 2, delay="1h") for _ in range(2))
    waiters = [connect(daemon, get(f"/v1/jobs/{job.id}?wait=60")) for _ in range(100)]
    stays = connect(daemon, get(f"/v1/jobs/{other.id}?wait=60"))
    wait_for(lambda: looks().count(True) >= 3, pause=0.1)
    assert daemon.submit("extra.reads_of", job.id).result(30)[0] == 100

    for waiter in waiters:
        waiter.close()
    wait_for(lambda: not looks()[-1], pause=0.1)
    other.cancel()
    assert answer_on(stays)[2]["state"] == "cancelled"


def test_waiters_hear_of_jobs_that_end_without_a_run(daemon, connect):
    daemon.start().http("POST", "/v1/queues/default/pause")
    parent = daemon.submit("add", 1, 2, expires=0.5)
    jobs = [parent, daemon.submit("add", 1, 2, after=[parent.id])]
    waiters = [connect(daemon, get(f"/v1/jobs/{job.id}?wait=60")) for job in jobs]
    codes = [answer_on(waiter)[2]["error"]["code"] for waiter in waiters]
    assert codes == ["expired", "dependency_failed"]
