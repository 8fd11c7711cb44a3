"""A run of single submissions is served without aiohttp, and no client can tell."""

import json
import random
import signal
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPResponse

import h11
import pytest

from qdaemon.api.http import shortcut
from qdaemon.client.connection import Connection
from qdaemon.client.transport import Request
from tests.harness import PATIENCE, wait_for
from tests.random_input import mutated

ADD = {"task": "jobs.add", "args": [1, 2], "delay": "1d"}


@pytest.fixture(scope="module")
def shared(new_shared_daemon):
    daemon = new_shared_daemon().add_module("""
        from aiohttp import web

        seen = []

        def make(self, message, *rest, make=web.Server._make_request):
            seen.append(message.headers.get("Idempotency-Key"))
            return make(self, message, *rest)

        web.Server._make_request = make

        @qdaemon.task
        def aiohttp_saw(keys):
            return [key in seen for key in keys]
    """)
    return daemon.start()


def request_for(job, key=None):
    body = job if isinstance(job, bytes) else json.dumps(job).encode()
    with socket.socket() as unused:
        request = Request("POST", "/v1/jobs", body, key or uuid.uuid4().hex)
        return Connection(unused)._encode(request)


class Wire:
    def __init__(self, daemon):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        self.socket.connect(str(daemon.socket))
        self.send, self.close = self.socket.sendall, self.socket.close

    def makefile(self, mode):
        return self.socket.makefile(mode, buffering=0)  # A buffer would take the next answer too.

    def answer(self):
        response = HTTPResponse(self)
        response.begin()
        return response.status, json.loads(response.read())

    def ask(self, request):
        self.send(request)
        return self.answer()


@pytest.fixture
def wire(shared):
    with closing(Wire(shared)) as wire:
        yield wire


def test_both_ways_give_one_answer_and_know_each_others_keys(shared, wire):
    quick = wire.ask(request_for(ADD, "quick"))
    slow = shared.http("POST", "/v1/jobs", ADD, {"Idempotency-Key": "slow"})
    assert shared.submit("extra.aiohttp_saw", ["quick", "slow"]).result() == [False, True]
    assert (quick[0], slow[0]) == (201, 201)
    assert shared.http("POST", "/v1/jobs", ADD, {"Idempotency-Key": "quick"}) == quick
    assert wire.ask(request_for(ADD, "slow")) == slow


@pytest.mark.parametrize(
    ("job", "status", "code"),
    [
        (b'{"task": ', 400, "invalid"),
        ({"task": "jobs.add"}, 400, "invalid"),
        ({**ADD, "queue": "nowhere"}, 400, "unknown_queue"),
        ({**ADD, "after": [10**15]}, 400, "unknown_dependency"),
    ],
)
def test_a_refusal_is_the_routes_own_and_the_connection_goes_on(wire, job, status, code):
    assert wire.ask(request_for(ADD))[0] == 201
    got, body = wire.ask(request_for(job))
    assert (got, body["error"]["code"]) == (status, code)
    assert wire.ask(request_for(ADD))[0] == 201


def test_a_duplicate_is_answered_with_the_job_that_exists(wire):
    (created, first), (found, second) = (
        wire.ask(request_for({**ADD, "unique": "one"})) for _ in range(2)
    )
    assert (created, found, second["id"]) == (201, 200, first["id"])


def test_requests_cut_anywhere_or_sent_together_are_each_stored_once_in_order(shared):
    chance, ids = random.Random(1), []
    for _ in range(40):
        requests = [request_for(ADD) for _ in range(3)]
        stream = b"".join(requests)
        places = [len(requests[0]), len(requests[0]) * 2, *chance.sample(range(len(stream)), 2)]
        cuts = sorted(chance.sample(places, chance.randint(0, 4)))
        with closing(Wire(shared)) as wire:
            for start, end in zip([0, *cuts], [*cuts, None], strict=True):
                wire.send(stream[start:end])
                shared.http("GET", "/healthz")  # By then the daemon has read that piece.
            ids += [wire.answer()[1]["id"] for _ in requests]
    assert ids == list(range(ids[0], ids[0] + 120))


def test_only_a_head_that_is_exactly_the_clients_is_taken():
    request = request_for(ADD, "key")
    assert shortcut._HEAD.match(request)
    for old, new in [
        (b"/v1/jobs", b"/v1/jobs?known=1"),
        (b"HTTP/1.1", b"HTTP/1.0"),
        (b"key", b"key\r\nTransfer-Encoding: chunked"),
        (b"key", b"k" * 256),
        (b"\r\n\r\n", b"\r\nConnection: close\r\n\r\n"),
        (b"Length: ", b"Length: -"),
    ]:
        assert not shortcut._HEAD.match(request.replace(old, new))


def test_any_head_that_is_taken_means_the_same_to_a_full_parser():
    chance, taken = random.Random(0), 0
    whole = request_for(b"", "0123456789" * 8)
    pieces = [b"", b"0", b"7", b":", b",", b" ", b"\t", b"\r", b"\n", b"\r\n", b"\0", b"\xe9"]
    for _ in range(3000):
        if head := shortcut._HEAD.match(mutated(chance, whole, pieces)):
            parser, body = h11.Connection(h11.SERVER), b"x" * int(head[2])
            parser.receive_data(head[0] + body)
            request, *_ = iter(parser.next_event, h11.EndOfMessage())
            assert (request.target, parser.trailing_data[0]) == (b"/v1/jobs", b"")
            assert [value for _, value in request.headers] == [b"qdaemon", head[1], head[2]]
            taken += 1
    assert taken > 100


def test_any_damaged_job_gets_the_answer_that_the_route_gives(shared):
    def timeless(answer):
        return {key: answer.get(key) for key in ("task", "args", "queue", "state", "error")}

    chance, statuses = random.Random(0), set()
    pieces = [*(bytes([each]) for each in b'{}[]",:\\ 019-e.\0\xff'), b"", b"null", b"[" * 2000]
    for _ in range(150):
        body = mutated(chance, json.dumps(ADD).encode(), pieces)
        with closing(Wire(shared)) as wire:
            status, quick = wire.ask(request_for(body))
        expected, slow = shared.http("POST", "/v1/jobs", body)
        assert (status, timeless(quick)) == (expected, timeless(slow)), body
        statuses.add(status)
    assert statuses == {201, 400}


def test_producers_lose_and_double_nothing_when_the_daemon_ends(daemon, ending):
    daemon.start()
    ids, going_on = [], [True]

    def produce():
        while going_on:
            ids.append(daemon.submit("add", 1, 2, delay="1d").id)

    with ThreadPoolExecutor(8) as producers:
        running = [producers.submit(produce) for _ in range(8)]
        try:
            wait_for(lambda: len(ids) > 50)
            daemon.restart(ending)
            before = len(ids)
            wait_for(lambda: len(ids) > before + 50)
        finally:
            going_on.clear()
    assert [each.exception() for each in running] == [None] * 8
    assert len(set(ids)) == len(ids) == daemon.status()["jobs"]["queued"]
    assert daemon.stop(signal.SIGTERM) == 0
