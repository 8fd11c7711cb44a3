"""A start while PostgreSQL is away. Exiting would only be restarted in a loop, so it waits."""

import asyncio
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from aiohttp import web

from qdaemon.api.call import Answer, json_answer, text_answer
from qdaemon.api.caller import Caller
from qdaemon.api.daemon import stop_answer
from qdaemon.api.http.acceptor import Acceptor, Network
from qdaemon.api.http.bodies import expects_continue
from qdaemon.api.http.connections import Caps, Connection
from qdaemon.api.http.responses import response_of
from qdaemon.api.routes import STOP_PATH, error_answer
from qdaemon.api.status import partial_status
from qdaemon.daemon.listeners import Listener
from qdaemon.journal import Journal
from qdaemon.model.errors import CannotStart, JournalUnavailable
from qdaemon.system import signals
from qdaemon.system.log import own_logger
from qdaemon.system.systemd import Systemd

log = own_logger(__name__)

_RETRY_AFTER = 0.5
_TRUE = ("true", "1")
_EXTEND_START = "EXTEND_TIMEOUT_USEC=60000000"


class _Stopped(CannotStart):
    status = 0


def wait_for(
    join: Callable[[], Journal],
    listeners: list[Listener],
    network: Network | None,
    systemd: Systemd,
) -> Journal:
    """Call `join` until it works, and answer 503 meanwhile."""
    try:
        return join()
    except JournalUnavailable as error:
        log.warning("waiting for the database: %s", error)
        return asyncio.run(_Wait(str(error)).run(join, listeners, network, systemd))


class _Wait:
    def __init__(self, cause: str) -> None:
        self._cause = cause
        self._began = time.time()

    async def run(
        self,
        join: Callable[[], Journal],
        listeners: list[Listener],
        network: Network | None,
        systemd: Systemd,
    ) -> Journal:
        acceptor = Acceptor(self._respond, self._respond, Caps.of_this_process())
        acceptor.listen_on([listener.socket for listener in listeners], network)
        try:
            return await self._keep_trying(join, systemd)
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(acceptor.close(_RETRY_AFTER / 2), _RETRY_AFTER)
            for connection in acceptor.open:
                connection.transport.abort()

    async def _keep_trying(self, join: Callable[[], Journal], systemd: Systemd) -> Journal:
        while not signals.stop_is_pending():
            systemd.notify(_EXTEND_START, status=f"waiting for the database: {self._cause}")
            await asyncio.sleep(_RETRY_AFTER)
            try:
                return await asyncio.to_thread(join)
            except JournalUnavailable as error:
                self._cause = str(error)
        raise _Stopped("stopped while waiting for the database; no job had been taken")

    async def _respond(
        self, request: web.BaseRequest, connection: Connection, crowded: bool
    ) -> web.Response:
        if not expects_continue(request):  # Such a client wants the answer before it sends a body.
            connection.enter("receiving")
            await request.release()
        response = response_of(self._answer(request, connection.caller))
        response.force_close()
        await response.prepare(request)
        await response.write_eof()
        return response

    def _answer(self, request: web.BaseRequest, caller: Caller) -> Answer:
        if request.path == "/healthz":  # A restart would not help.
            return text_answer("ok")
        route, may_be_partial = (request.method, request.path), request.query.get("partial")
        if route == ("GET", "/v1/status") and may_be_partial in _TRUE and caller.may("oversee"):
            return partial_status("starting", self._began, self._cause)
        if route == ("POST", STOP_PATH) and caller.may("admin"):
            os.kill(os.getpid(), signal.SIGTERM)  # Still pending if the database answers just now.
            return json_answer(stop_answer(0, None))
        return error_answer("journal_unavailable", "waiting for the database")
