"""The transport to a running daemon. It keeps connections, and sends requests again."""

import json
import time
from collections.abc import Callable, Hashable

from qdaemon.client.addresses import Address
from qdaemon.client.connection import Connection
from qdaemon.client.patience import SHORTEST_TRY, Patience
from qdaemon.client.transport import ONE_JOB, Request, Transport
from qdaemon.model.errors import Refused, Unreachable

_Idle = list[tuple[Address, Connection]]  # Pop and append need no lock to fork.


class HttpTransport(Transport):
    """While the daemon is away or answers 503, a request is sent again while `Patience` lasts."""

    def __init__(
        self,
        find: Callable[[], Address],
        retry_for: float | None,
        give_up_after: float | None = None,
    ) -> None:
        self.find = find
        self.give_up_after = give_up_after
        self.retry_for = retry_for
        # The daemon is quicker on a connection that has carried nothing but single submissions.
        self._idle: _Idle = []
        self._idle_for_submissions: _Idle = []

    @property
    def destination(self) -> Hashable:
        return self.find()

    @property
    def longest_poll(self) -> float:
        return self.find().longest_poll

    def send(self, request: Request) -> bytes:
        patience = Patience(request, self.retry_for, self.give_up_after)
        while True:
            address = self.find()
            try:
                status, answer = self._exchange(address, request, patience)
            except OSError as error:
                failure: Refused | Unreachable = _unreachable(address, error)
            else:
                if status < 400:
                    return answer
                failure = _passing_refusal(status, answer)
            time.sleep(patience.pause_after(failure))

    async def asend(self, request: Request) -> bytes:
        import asyncio

        from qdaemon.client.crowd import Crowd

        patience = Patience(request, self.retry_for, self.give_up_after)
        crowd = Crowd.at(self.destination)
        while True:
            address = self.find()
            try:
                async with asyncio.timeout(patience.timeout), crowd.connections:
                    status, answer = await self._aexchange(address, request)
            except OSError as error:
                failure: Refused | Unreachable = _unreachable(address, error)
            else:
                if status < 400:
                    crowd.note_answer()
                    return answer
                failure = _passing_refusal(status, answer)
            await crowd.pause(patience.pause_after(failure), patience.last_try_at)

    def _exchange(
        self, address: Address, request: Request, patience: Patience
    ) -> tuple[int, bytes]:
        idle = self._idle_for(request)
        while True:
            timeout, kept = patience.timeout, _kept_connection(idle, address)
            connection, timeout = (kept, timeout) if kept else _connect(address, timeout)
            try:
                answer = connection.exchange(request, timeout)
            except BaseException as error:
                connection.close()
                # One that was closed while idle says nothing of the daemon.
                if not (kept and connection.was_closed(error)):
                    raise
            else:
                idle.append((address, connection))
                return answer

    async def _aexchange(self, address: Address, request: Request) -> tuple[int, bytes]:
        idle = self._idle  # With two lists, a crowd would keep twice its share of connections.
        while True:
            kept = _kept_connection(idle, address)
            connection = kept or await address.aconnect()
            try:
                answer = await connection.aexchange(request)
            except BaseException as error:
                connection.close()  # If we were cancelled, this ends the daemon's wait too.
                if not (kept and connection.was_closed(error)):
                    raise
            else:
                idle.append((address, connection))
                return answer

    def _idle_for(self, request: Request) -> _Idle:
        is_submission = request.idempotency_key and request.target == ONE_JOB
        return self._idle_for_submissions if is_submission else self._idle


def _kept_connection(idle: _Idle, address: Address) -> Connection | None:
    while True:
        try:
            kept_address, connection = idle.pop()
        except IndexError:
            return None
        if kept_address == address and connection.reusable:
            return connection


def _connect(address: Address, timeout: float | None) -> tuple[Connection, float | None]:
    """With the time that is then left."""
    began = time.monotonic()
    connection = address.connect(timeout)
    return connection, timeout and max(timeout - (time.monotonic() - began), SHORTEST_TRY)


def _unreachable(address: Address, error: OSError) -> Unreachable:
    why = "timed out" if isinstance(error, TimeoutError) else error.strerror or str(error)
    return Unreachable("unreachable", f"no daemon answers at {address}: {why}")


def _passing_refusal(status: int, answer: bytes) -> Refused:
    """Returns a refusal that may not last, and raises any other."""
    try:
        error = json.loads(answer)["error"]
        refusal = Refused(error["code"], error["message"])
    except (ValueError, LookupError, TypeError):
        message = f"the socket answered HTTP {status}, but not as qdaemon does"
        refusal = Refused("bad_answer", message)
    if status != 503:
        raise refusal
    return refusal
