"""How other threads have the dispatcher write for them. Any may post; only it takes."""

from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Protocol, TypeVar

from qdaemon.journal import Journal

T = TypeVar("T")


class Reply(Protocol):
    """The part of a future that the dispatcher uses. Neither call may wait."""

    def set_result(self, result: Any, /) -> None: ...

    def set_exception(self, error: BaseException, /) -> None: ...


class Request(NamedTuple):
    work: Callable[[Journal], Any]
    insist: bool
    sync: bool
    answer: Reply


class Mailbox:
    def __init__(self) -> None:
        self._posted: SimpleQueue[Request | None] = SimpleQueue()

    def call(
        self, work: Callable[[Journal], T], *, insist: bool = False, sync: bool = True
    ) -> Future[T]:
        """Run `work`, which must be one bounded step, and answer once that is synced to disk.

        If the journal is unwritable the answer is JournalUnavailable; or, with `insist`, the work
        is tried again until it has been committed. Work that only reads needs no `sync`.
        """
        answer: Future[T] = Future()
        answer.set_running_or_notify_cancel()
        self._posted.put(Request(work, insist, sync, answer))
        return answer

    def post(self, work: Callable[[Journal], object], answer: Reply) -> None:
        """As `call`, for a caller in too much of a hurry for a future's locks."""
        self._posted.put(Request(work, False, True, answer))

    def wake(self) -> None:
        self._posted.put(None)

    def take(self, timeout: float = 0.0) -> list[Request]:
        """All that has been posted. If nothing has, wait for a request or a wake-up."""
        posted = self._posted
        try:
            taken = [posted.get(timeout=timeout)] if timeout > 0 else []
        except Empty:
            return []
        while not posted.empty():
            taken.append(posted.get())
        return [*filter(None, taken)]
