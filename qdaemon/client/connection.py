"""One HTTP/1.1 connection to the daemon's socket. `url_connection.py` builds on it for TCP.

`http.client` takes longer to import than a submission takes to run, and longer to parse an
answer than the daemon takes to sync it. The daemon's answers always carry a Content-Length.
"""

import os
import re
import socket
from functools import partial

from qdaemon.client.transport import Request
from qdaemon.model.errors import Refused

_CHUNK = 65536
_HEAD = re.compile(rb"http/1\.[01] ([1-9]\d\d) .*?\r\ncontent-length: ?(\d{1,15})\r", re.DOTALL)
_NOT_OURS = "the socket answered, but not as qdaemon does; check its path"


class Connection:
    """Used by one caller at a time, and only in the process that opened it.

    Between exchanges it belongs to no thread and to no event loop.
    """

    _flags: int = socket.MSG_NOSIGNAL

    def __init__(self, connected: socket.socket) -> None:
        self.pid = os.getpid()
        self._socket = connected

    def exchange(self, request: Request, timeout: float | None) -> tuple[int, bytes]:
        """Send one request; return the answer's status and body."""
        if timeout != self._socket.gettimeout():
            self._socket.settimeout(timeout)
        self._socket.sendall(self._encode(request), self._flags)
        received = bytearray()
        while not (answer := self._take(received, self._socket.recv(_CHUNK))):
            pass
        return answer

    async def aexchange(self, request: Request) -> tuple[int, bytes]:
        from qdaemon.client.readiness import when_ready

        if self._socket.getblocking():
            self._socket.setblocking(False)
        unsent = memoryview(self._encode(request))
        while unsent:
            send = partial(self._socket.send, unsent, self._flags)
            unsent = unsent[await when_ready(self._socket, send, writing=True) :]
        received, receive = bytearray(), partial(self._socket.recv, _CHUNK)
        while not (answer := self._take(received, await when_ready(self._socket, receive))):
            pass
        return answer

    @property
    def reusable(self) -> bool:
        return self.pid == os.getpid() and self._socket.fileno() >= 0

    def was_closed(self, error: BaseException) -> bool:
        """Whether that error of an exchange means that the other end had hung up."""
        return isinstance(error, ConnectionError)

    def close(self) -> None:
        self._socket.close()

    __del__ = close

    def _encode(self, request: Request) -> bytes:
        method, target, body, key, *_ = request
        headers = f"Host: qdaemon\r\nIdempotency-Key: {key}" if key else "Host: qdaemon"
        head = f"{method} {target} HTTP/1.1\r\n{headers}\r\nContent-Length: {len(body)}\r\n\r\n"
        return head.encode() + body

    def _take(self, received: bytearray, chunk: bytes) -> tuple[int, bytes] | None:
        """Add `chunk` to what has come, and return the answer if that is now whole."""
        if not chunk:
            raise ConnectionResetError("the daemon closed the connection")
        received += chunk
        if (end_of_head := received.find(b"\r\n\r\n")) < 0:
            if len(received) < _CHUNK and b"HTTP/1.".startswith(received[:7]):
                return None
            raise Refused("bad_answer", _NOT_OURS)
        start = end_of_head + 4
        if not (head := _HEAD.match(text := received[:start].lower())):
            raise Refused("bad_answer", _NOT_OURS)
        if len(received) < start + int(head[2]):
            return None
        if b"\r\nconnection: close" in text:
            self.close()
        return int(head[1]), bytes(received[start:])
