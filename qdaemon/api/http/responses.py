"""Answers as HTTP responses."""

import functools
import time
from email.utils import formatdate
from typing import Any

from aiohttp import HttpVersion11, web

from qdaemon.api.call import Answer

_CREATED = (
    b"HTTP/1.1 201 Created\r\nDate: %s\r\n"
    b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
)


def response_of(answer: Answer) -> web.Response:
    headers = {"Content-Type": answer.content_type, **answer.headers}
    return web.Response(body=answer.body, status=answer.status, headers=headers)


def send_at_once(answer: Answer, request: web.BaseRequest) -> web.StreamResponse | None:
    """Write the usual answer to a submission, and return None for any other.

    For aiohttp to build it takes a tenth of all that a submission costs this thread.
    """
    transport = request.transport
    usual = answer.status == 201 and request.version == HttpVersion11 and request.keep_alive
    if not (usual and transport) or transport.get_write_buffer_size() or len(answer.body) > 16384:
        return None
    transport.write(created(answer.body))
    return _SENT


def created(body: bytes) -> bytes:
    return _CREATED % (_date(int(time.time())), len(body), body)


@functools.lru_cache(maxsize=1)
def _date(second: int) -> bytes:
    return formatdate(second, usegmt=True).encode()


class _Sent(web.StreamResponse):
    """Leaves aiohttp nothing to do but wait for the connection's next request."""

    @property
    def keep_alive(self) -> bool:
        return True

    async def prepare(self, request: web.BaseRequest) -> Any:
        pass

    async def write_eof(self, data: bytes = b"") -> None:
        pass


_SENT = _Sent()
