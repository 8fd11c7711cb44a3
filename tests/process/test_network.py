"""The TCP listener through reloads, upgrades, stops and crowds."""

import json
import re
import select
import signal
import socket
from contextlib import ExitStack, closing

import pytest
from click.testing import CliRunner

from qdaemon.cli import cli
from tests.harness import PATIENCE, free_port, wait_for
from tests.network import TOKENS, Port, answer_on, send, token_table

ADD = {"task": "jobs.add", "args": [1, 2]}
BEARER = f"Authorization: Bearer {TOKENS['operator']}\r\n"


@pytest.fixture(scope="module")
def shared(new_shared_daemon):
    port = Port(new_shared_daemon(), tls=True)
    port.daemon.start(prefix=["prlimit", "--nofile=256"])  # Room for 32 connections over TCP.
    return port


@pytest.fixture
def port(shared):
    yield shared
    shared.authority.issue()
    shared.configure()
    assert reload(shared)[0] == 200


@pytest.fixture
def opened():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


def reload(port):
    return port.daemon.http("POST", "/v1/reload")


def plain(port, data=b""):
    connection = socket.create_connection(("127.0.0.1", port.number), PATIENCE)
    connection.sendall(data)
    return connection


def encrypted(port, text=""):
    connection = port.authority.trusted().wrap_socket(plain(port), server_hostname="127.0.0.1")
    connection.sendall(text.encode())
    return connection


def name_on_certificate(port):
    with encrypted(port) as connection:
        return connection.getpeercert()["subject"][0][0][1]


def is_refused(number):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", number)) != 0


def test_a_reload_adds_and_revokes_tokens_also_on_open_connections(port, opened):
    made = CliRunner().invoke(cli, ["token", "new.one", "--role", "viewer"]).output
    token, table = made.split("\n", 1)
    assert port.ask(token, "GET", "/v1/caller")[0] == 401

    job = port.daemon.submit("add", 1, 2, delay="1h")
    idle, waiting = opened(port.connect()), opened(port.connect())
    send(waiting, "viewer", "GET", f"/v1/jobs/{job.id}?wait=60")
    send(idle, "viewer", "GET", "/v1/caller")
    assert answer_on(idle)[0] == 200
    head = f"POST /v1/jobs HTTP/1.1\r\nHost: q\r\n{BEARER}Expect: 100-continue\r\n"
    body = json.dumps(ADD).encode()
    uploading = opened(encrypted(port, f"{head}Content-Length: {len(body)}\r\n\r\n"))
    assert uploading.recv(100).startswith(b"HTTP/1.1 100")

    port.configure(table)
    assert reload(port) == (200, {"changed": ["tokens"]})

    assert port.ask(token, "GET", "/v1/caller")[1] == {"role": "viewer", "token": "new.one"}
    send(idle, "viewer", "GET", "/v1/caller")
    job.cancel()
    uploading.sendall(body)
    assert (answer_on(idle)[0], answer_on(waiting)[0]) == (401, 401)
    assert uploading.recv(100).startswith(b"HTTP/1.1 401")


def test_a_token_that_is_replaced_keeps_its_jobs(port):
    id = port.ask("submitter", "POST", "/v1/jobs", ADD)[1]["id"]
    port.configure(token_table("submitter", "submitter", "renewed"))
    reload(port)
    assert [port.ask(who, "GET", f"/v1/jobs/{id}")[0] for who in ("submitter", "renewed")] == [
        *(401, 200)
    ]


def test_each_request_on_a_connection_has_its_own_caller(port, opened):
    connection, statuses = opened(port.connect()), []
    for who in ("operator", "submitter", "viewer", None):
        send(connection, who, "GET", "/v1/status")
        statuses.append(answer_on(connection)[0])
    assert statuses == [200, 403, 200, 401]


def test_a_reload_takes_a_renewed_certificate_and_keeps_the_old_one_over_a_bad_one(port, opened):
    kept = opened(port.connect())
    send(kept, "viewer", "GET", "/v1/caller")
    answer_on(kept)
    old_key = (port.daemon.home / "key.pem").read_text()

    port.authority.issue("renewed")
    assert (name_on_certificate(port), reload(port)[0]) == ("daemon", 200)
    assert name_on_certificate(port) == "renewed"
    send(kept, "viewer", "GET", "/v1/caller")
    assert answer_on(kept)[0] == 200

    for key, cause in [(old_key, "are not a key and its certificate"), ("", "no private key")]:
        (port.daemon.home / "key.pem").write_text(key)
        assert cause in reload(port)[1]["error"]["message"]
    assert name_on_certificate(port) == "renewed"


def test_a_reload_closes_the_listener_with_its_connections_or_gives_its_port_away(port, opened):
    kept = opened(encrypted(port, f"GET /v1/caller HTTP/1.1\r\nHost: q\r\n{BEARER}\r\n"))
    assert kept.recv(4096).startswith(b"HTTP/1.1 200")

    port.daemon.configure(f'[metrics]\nlisten = "127.0.0.1:{port.number}"')
    assert reload(port)[0] == 200
    while kept.recv(4096):
        pass
    asked = opened(plain(port, f"GET /v1/jobs HTTP/1.1\r\nHost: q\r\n{BEARER}\r\n".encode()))
    assert asked.recv(100).startswith(b"HTTP/1.1 404")

    port.daemon.configure()
    reload(port)
    wait_for(lambda: is_refused(port.number), "the port to close")


def test_a_reload_that_cannot_bind_keeps_no_port(port):
    metrics = free_port()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port.daemon.configure(
            f'[metrics]\nlisten = "127.0.0.1:{metrics}"\n'
            f'[http]\nlisten = "127.0.0.1:{taken.getsockname()[1]}"'
        )
        assert "http.listen: cannot listen" in reload(port)[1]["error"]["message"]
    assert is_refused(metrics)
    assert port.ask("viewer", "GET", "/v1/caller")[0] == 200


def test_stalled_strangers_keep_out_neither_the_socket_nor_a_token(port, opened):
    hello = b"\x16\x03\x01\x02\x00\x01"  # The start of a handshake.
    stalled = [opened(encrypted(port, "GET /v1/jobs HTTP/1.1\r\n")) for _ in range(8)]
    stalled += [opened(plain(port, hello * (n % 2))) for n in range(56)]
    assert port.daemon.submit("add", 1, 2).result(PATIENCE) == 3
    assert port.ask("submitter", "POST", "/v1/jobs", ADD)[0] == 201
    closed, _, _ = select.select(stalled[8:], [], [], 0)
    assert len(closed) >= 56 - 32


def test_stalled_uploads_over_tcp_take_no_room_from_the_socket(port, opened):
    head = f"POST /v1/jobs/batch HTTP/1.1\r\nHost: q\r\n{BEARER}Expect: 100-continue\r\n"
    uploads = [opened(encrypted(port, f"{head}Content-Length: {2**24}\r\n\r\n")) for _ in range(2)]
    for upload in uploads:
        assert upload.recv(100).startswith(b"HTTP/1.1 100")
    padded = json.dumps({"jobs": [ADD]}).encode() + b" " * 5_000_000
    assert port.daemon.http("POST", "/v1/jobs/batch", padded)[0] == 201
    assert select.select(uploads, [], [], 0)[0] == []  # Neither was turned out to make room.


def test_plain_http_on_the_tls_port_is_dropped_and_not_logged(port):
    logged = port.daemon.log
    with plain(port, f"GET /v1/jobs HTTP/1.1\r\n{BEARER}\r\n".encode()) as connection:
        assert b"HTTP" not in connection.recv(4096)
    assert port.ask("viewer", "GET", "/v1/caller")[0] == 200
    assert not re.search("SSL|secret", port.daemon.log[len(logged) :])


def test_it_passes_through_an_upgrade_and_takes_jobs_during_a_drain(daemon, opened):
    port = Port(daemon, "[shutdown]\nflush_timeout = 60", tls=True)
    daemon.start()
    assert port.url in wait_for(lambda: "also at" in daemon.log and daemon.log)
    # An idle client does not answer the daemon's goodbye, and must not be waited for.
    opened(encrypted(port, f"GET /v1/caller HTTP/1.1\r\nHost: q\r\n{BEARER}\r\n")).recv(4096)
    pid = daemon.upgrade()
    assert daemon.process.wait(PATIENCE / 3) == 0
    assert port.ask("viewer", "GET", "/v1/status")[1]["pid"] == pid

    daemon.submit("hold", "held")
    daemon.wait_for_ledger("start held")
    daemon.send(signal.SIGTERM)
    wait_for(lambda: port.ask(None, "GET", "/readyz")[0] == 503)
    id = port.ask("submitter", "POST", "/v1/jobs", ADD)[1]["id"]
    waiting = opened(port.connect())
    send(waiting, "submitter", "GET", f"/v1/jobs/{id}?wait=60")
    idle = opened(encrypted(port, f"GET /v1/caller HTTP/1.1\r\nHost: q\r\n{BEARER}\r\n"))
    idle.recv(4096)
    opened(plain(port))
    daemon.open_gate()
    assert answer_on(waiting)[1]["state"] == "queued"
    daemon.wait()
    assert daemon.start().shutdowns()[0]["phases"]["flush"] < 10
    assert port.ask("submitter", "GET", f"/v1/jobs/{id}?wait=30")[1]["result"] == 3


@pytest.mark.parametrize(
    ("days", "mode", "found"),
    [
        (90, 0o600, []),
        (5, 0o644, [("warning", "password"), ("warning", "certificate")]),
        (-1, 0o600, [("error", "certificate")]),
    ],
)
def test_check_looks_at_the_certificate(daemon, days, mode, found):
    Port(daemon, tls=True).authority.issue(days=days)
    (daemon.home / "key.pem").chmod(mode)
    findings = json.loads(daemon.cli("check", "--json").stdout)["findings"]
    assert [(finding["level"], finding["code"]) for finding in findings] == found
