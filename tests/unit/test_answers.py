"""The client reads an answer however it arrives, and names one that is not the daemon's."""

import random
import socket
from urllib.parse import urlsplit

import pytest

from qdaemon.api.http.responses import created
from qdaemon.client.connection import Connection
from qdaemon.client.transport import Request
from qdaemon.client.url_connection import UrlConnection
from qdaemon.model.errors import Refused
from tests.random_input import mutated


class Peer(socket.socket):
    """Gives one piece for each read, and then hangs up."""

    def __init__(self, pieces):
        super().__init__(socket.AF_UNIX)
        self.pieces = iter(pieces)

    def sendall(self, *_):
        pass

    def recv(self, _):
        return next(self.pieces, b"")


@pytest.fixture(params=["socket", "url"])
def read(request):
    def read(*pieces):
        with Peer(pieces) as peer:
            if request.param == "socket":
                connection = Connection(peer)
            else:
                connection = UrlConnection(peer, urlsplit("http://jobs.example"), "")
            return connection.exchange(Request("GET", "/v1/status"), None)

    return read


def cut(rng, whole):
    places = sorted(rng.sample(range(1, len(whole)), rng.randint(0, 6)))
    return [whole[start:end] for start, end in zip([0, *places], [*places, None], strict=True)]


def test_an_answer_is_the_same_wherever_it_is_cut(read):
    rng, pieces = random.Random(0), [b"{}", b"\r\n\r\n", b"\r\nContent-Length: 1\r\n", b"\xff"]
    for _ in range(300):
        body = b"".join(rng.choices(pieces, k=rng.randint(0, 4)))
        assert read(*cut(rng, created(body))) == (201, body)


def test_an_answer_that_is_cut_short_is_never_taken_for_a_whole_one(read):
    whole = created(b'{"id":12}')
    for end in range(len(whole)):
        with pytest.raises(ConnectionResetError):
            read(whole[:end])


def test_a_damaged_answer_is_read_or_is_refused(read):
    rng, outcomes = random.Random(0), set()
    pieces = [b"", b"\r\n", b"\r\n\r\n", b"-", b"0", b"9" * 5000, b"_", b" ", b"x", b"\0", b"\xff"]
    for _ in range(1500):
        answer = mutated(rng, created(b'{"id":12}'), pieces)
        try:
            status, body = read(*cut(rng, answer))
        except Refused as error:
            outcomes.add(error.code)
        except ConnectionResetError:
            outcomes.add("unfinished")
        else:
            assert 100 <= status <= 999 and body in answer, answer
            outcomes.add("read")
    assert outcomes == {"read", "bad_answer", "unfinished"}


@pytest.mark.parametrize(
    "pieces",
    [
        [b"-ERR unknown command\r\n\r\n"],
        [b"\x15\x03\x01\x00\x02\x02\x46"],
        [b"HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n"],
        [b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nOK\r\n0\r\n\r\n"],
        [b"HTTP/1.1 200 OK\r\n", *[b"x" * 65536] * 100],
    ],
)
def test_another_programs_answer_is_refused_without_waiting_for_more(read, pieces):
    with pytest.raises(Refused) as refusal:
        read(*pieces)
    assert refusal.value.code == "bad_answer"
