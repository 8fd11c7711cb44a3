"""Takes submissions to the dispatcher, never more than a step at once. For the HTTP thread.

Those that arrive during one commit share the next. One that is too large for a step goes in parts.
"""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple, Protocol, TypeVar

from qdaemon.api.daemon import Daemon
from qdaemon.journal import Batch, Journal, Receipt, Submission, steps
from qdaemon.model.errors import JournalUnavailable, Refused

T = TypeVar("T")

# Turns of the loop in which a client can get its answer and be heard again. A crowd that waits so
# long shares one commit, during which this thread rests instead of contending for the GIL.
_TURNS_TO_COME_BACK = 6
_ASK_FOR_RECEIPT_EVERY = 0.01

_weight = attrgetter("weight")


class Recipient(Protocol):
    """The part of a future that a submission's answer needs."""

    def cancelled(self) -> bool: ...

    def set_result(self, receipt: Receipt, /) -> None: ...

    def set_exception(self, error: BaseException, /) -> None: ...


class _Waiting(NamedTuple):
    submission: Submission
    weight: int
    answer: Recipient


_Stored = list[Receipt | Refused] | BaseException


class _Group:
    """Brings the dispatcher's reply back to the loop."""

    def __init__(
        self, members: list[_Waiting], then: Callable[[list[_Waiting], _Stored], None]
    ) -> None:
        self._loop, self._members, self._then = asyncio.get_running_loop(), members, then

    def set_result(self, stored: _Stored) -> None:
        self._loop.call_soon_threadsafe(self._then, self._members, stored)

    set_exception = set_result


class GroupCommit:
    """The dispatcher has one group at a time, so a crowd costs two thread hops, not two each."""

    def __init__(self, daemon: Daemon) -> None:
        self.batches: set[asyncio.Task[Receipt]] = set()  # Those that are being stored in parts.
        self._daemon = daemon
        self._waiting: list[_Waiting] = []
        self._sending = False
        self._one_batch = asyncio.Lock()  # Or a small submission would wait for a part of each.

    def store(self, submission: Submission) -> asyncio.Future[Receipt]:
        if len(submission.jobs) > 1 and submission.weight > steps.ROWS:
            self.batches.add(storing := asyncio.create_task(self._store_in_parts(submission)))
            storing.add_done_callback(self.batches.discard)
            return storing
        answer: asyncio.Future[Receipt] = asyncio.get_running_loop().create_future()
        self.add(submission, answer)
        return answer

    def add(self, submission: Submission, answer: Recipient) -> None:
        """For a single job, or no more than a step."""
        self._waiting.append(_Waiting(submission, submission.weight, answer))
        if not self._sending:
            self._send_next_group()

    @property
    def _backlog(self) -> int:
        return self._daemon.catalog.settings.limits.backlog

    def _send_after(self, turns: int) -> None:
        if turns:
            asyncio.get_running_loop().call_soon(self._send_after, turns - 1)
        elif self._waiting:
            self._send_next_group()
        else:
            self._sending = False

    def _send_next_group(self) -> None:
        group, self._waiting, self._sending = self._waiting, [], True
        if sum(map(_weight, group)) > steps.ROWS:
            # The oldest, so that none starves, and the lightest, so that they need not queue.
            oldest, *others = group
            group = [oldest, *steps.first(sorted(others, key=_weight), _weight, steps.ROWS)]
            taken = {each.answer for each in group}
            self._waiting = [each for each in others if each.answer not in taken]
        self._send(group, self._on_group_stored)

    def _send(self, group: list[_Waiting], then: Callable[[list[_Waiting], _Stored], None]) -> None:
        submissions, backlog = [each.submission for each in group], self._backlog
        self._daemon.dispatcher.post(
            lambda journal: journal.submit_group(submissions, backlog), _Group(group, then)
        )

    def _on_group_stored(self, group: list[_Waiting], stored: _Stored) -> None:
        if self._waiting or len(group) > 1:
            self._send_after(_TURNS_TO_COME_BACK)
        else:
            self._sending = False
        self._answer(group, stored)

    def _answer(self, group: list[_Waiting], stored: _Stored) -> None:
        results: Sequence[Receipt | BaseException]
        if isinstance(stored, list):
            results = stored
        elif isinstance(stored, JournalUnavailable):
            results = [JournalUnavailable(str(stored)) for _ in group]
        elif len(group) == 1:
            results = [stored]
        else:  # One of them is at fault, and only that one is to be refused.
            for each in group:
                self._send([each], self._answer)
            return
        for each, result in zip(group, results, strict=True):
            if each.answer.cancelled():  # Its client has gone.
                continue
            if isinstance(result, BaseException):
                each.answer.set_exception(result)
            else:
                each.answer.set_result(result)

    async def _store_in_parts(self, submission: Submission) -> Receipt:
        batch = Batch(submission)
        async with self._one_batch:
            try:
                start = await self._call(lambda journal: batch.open(journal.db, journal.node.id))
                while start is not None:
                    start = await self._call(partial(self._add_part, batch, start))
            except BaseException:
                self._daemon.dispatcher.call(lambda journal: batch.abandon(journal.db), insist=True)
                raise
        # It is accepted, and will be stored whatever happens, so an outage must not refuse it now.
        while not (receipt := await self._call(lambda its: batch.receipt(its.db), insist=True)):
            await asyncio.sleep(_ASK_FOR_RECEIPT_EVERY)
        return receipt

    def _add_part(self, batch: Batch, start: int, journal: Journal) -> int | None:
        return batch.add_part(journal.db, journal.tasks, start, self._backlog)

    async def _call(self, work: Callable[[Journal], T], *, insist: bool = False) -> T:
        return await asyncio.wrap_future(self._daemon.dispatcher.call(work, insist=insist))
