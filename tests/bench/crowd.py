"""Many connections, each with one submission in flight. Light, since it shares the cores."""

import os
import select
import socket
import time
from contextlib import ExitStack

_BODY = b'{"task":"noop","args":[],"kwargs":{}}'
_REQUEST = (
    b"POST /v1/jobs HTTP/1.1\r\nHost: qdaemon\r\nIdempotency-Key: %x%s\r\n"
    b"Content-Length: %d\r\n\r\n%s"
)


def _request():
    """As `Client` writes it."""
    return _REQUEST % (time.time_ns(), os.urandom(8).hex().encode(), len(_BODY), _BODY)


def submissions_per_second(path, connections, seconds):
    with ExitStack() as stack:
        answered = stack.enter_context(select.epoll())
        sockets = {}
        for _ in range(connections):
            connection = stack.enter_context(socket.socket(socket.AF_UNIX))
            connection.connect(str(path))
            sockets[connection.fileno()] = connection
            answered.register(connection, select.EPOLLIN)
        began, count = time.monotonic(), 0
        for connection in sockets.values():
            connection.sendall(_request())
        while (elapsed := time.monotonic() - began) < seconds:
            for descriptor, _ in answered.poll(seconds):
                connection = sockets[descriptor]
                answer = connection.recv(65536)
                while not answer.endswith(b"}\n"):
                    answer += connection.recv(65536)
                assert answer.startswith(b"HTTP/1.1 201"), answer
                count += 1
                connection.sendall(_request())
        return count / elapsed
