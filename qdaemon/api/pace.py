"""Keeps long work on the HTTP thread from holding up short requests. Owned by that thread."""

import asyncio
import gc
import time

_REST = 1.0  # As a share of the step before it. With less, one turn may wait for several steps.
# A step builds a tree of up to half a million lists and drops it. To search that for cycles takes
# three times as long as to parse it, and then sets off a search of the application's whole heap.
_OBJECTS_BEFORE_COLLECTING = 1_500_000


class Pace:
    """Lets all long work take one step at a time, with a rest after each.

    One turn of the loop between steps would not do: a request needs a dozen, and the dispatcher
    needs the GIL after every statement.
    """

    def __init__(self) -> None:
        self._line = asyncio.Lock()
        self._between_steps = asyncio.Event()
        self._between_steps.set()
        self._stepper: asyncio.Task[object] | None = None
        self._rest_until = 0.0

    async def make_way(self) -> None:
        """Return when the caller may take its next step, which lasts until it next awaits."""
        async with self._line:
            await self._between_steps.wait()
            if (rest := self._rest_until - time.monotonic()) > 0:
                await asyncio.sleep(rest)
            self._between_steps.clear()
            self._stepper, self._usual_threshold = asyncio.current_task(), gc.get_threshold()[0]
            if self._usual_threshold:
                gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)
            self._go_on()

    async def rest(self) -> None:
        """Break a step in two. No other begins meanwhile, so only one tree is ever held."""
        if self._stepper is asyncio.current_task():
            self._ending.cancel()
            try:
                await asyncio.sleep((time.monotonic() - self._began) * _REST)
            finally:
                self._go_on()

    def _go_on(self) -> None:
        self._began = time.monotonic()
        self._ending = asyncio.get_running_loop().call_soon(self._end_step)

    def _end_step(self) -> None:
        if gc.get_threshold()[0] == _OBJECTS_BEFORE_COLLECTING:  # Unless a task has set its own.
            gc.set_threshold(self._usual_threshold)
        now = time.monotonic()
        self._stepper, self._rest_until = None, now + (now - self._began) * _REST
        self._between_steps.set()
