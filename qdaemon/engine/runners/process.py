"""Runs a Python job in a child interpreter, which it keeps for the jobs that follow."""

import math
import signal
import sys
from contextlib import suppress

from qdaemon.engine.run import Run
from qdaemon.engine.runners.interpreter import GARBLED, Interpreter, Recipe
from qdaemon.engine.runners.memory_limit import MemoryLimit
from qdaemon.engine.runners.runner import Runner
from qdaemon.engine.shortage import Shortage, raise_if_shortage
from qdaemon.model.job import Ending, Problem
from qdaemon.runtime import logs
from qdaemon.runtime.app_logging import Notice
from qdaemon.runtime.endings import TRACEBACK_LIMIT, storable
from qdaemon.settings.schema import Queue
from qdaemon.system.children import describe_exit

_IMPORT_TIMEOUT = 60.0  # Seconds that a new interpreter has, on top of its first job's timeout.


class ProcessRunner(Runner):
    _interpreter: Interpreter | None = None

    def start(self, run: Run) -> None:
        # A timeout costs the interpreter, so if imports counted, no job might ever get to run.
        run.start_timeout(extra=_IMPORT_TIMEOUT)
        limit = MemoryLimit(run)
        leftovers = self._make_room(limit.bytes) if limit.bytes else 0
        try:
            interpreter = self._interpreter_for(run.catalog.recipes[run.queue])
        except Exception as error:
            raise_if_shortage(error)
            run.end(Ending("failed", problem=Problem("cannot_start", storable(str(error)))))
            return
        interpreter.child.begin_run()
        run.attach(interpreter.child)
        ending = notice = None
        told = False
        try:
            with limit.on(interpreter.child, besides=leftovers):
                ending = _perform(run, interpreter)
            ending = limit.explain(ending)
            if interpreter.takes_notices and (notice := run.foresee_failure(ending)):
                run.told_elsewhere = True
                if told := interpreter.usable and not run.signalled:  # It has the exception.
                    interpreter.tell(notice)
        finally:
            if not (ending and ending.kind == "succeeded") and _leaves_something(run, interpreter):
                # Before the outcome, so that nothing of this run is left beside the next.
                self._interpreter = None
                interpreter.close(grace=run.catalog.settings.shutdown.kill_grace)
            run.detach()
            if run.signalled:
                self.close()
        run.end(ending)
        if notice and not told:
            self._tell_for_the_dead(notice, interpreter.recipe)
        elif told and self._interpreter:
            interpreter.await_told()

        if self._interpreter and _is_spent(interpreter, run.catalog.settings.queues[run.queue]):
            self.close()  # After the outcome, since its hooks may be slow.

    def close(self) -> None:
        interpreter, self._interpreter = self._interpreter, None
        if interpreter:
            interpreter.close()

    def _make_room(self, limit: int) -> int:
        """Return the bytes that earlier jobs have left, which the next must not be blamed for."""
        leftovers = self._interpreter.growth() if self._interpreter else 0
        if leftovers <= limit / 2:
            return leftovers
        self.close()
        return 0

    def _tell_for_the_dead(self, notice: Notice, recipe: Recipe) -> None:
        """If only an interpreter has the application's handlers, start the next one early."""
        if recipe.python != sys.executable or not all(map(sys.modules.get, recipe.modules)):
            with suppress(OSError, RuntimeError):
                successor = self._interpreter_for(recipe)
                if "error" not in successor.greet() and successor.takes_notices:
                    successor.tell(notice)
                    successor.await_told()
                    return
        logs.tell(notice, may_wait=True)

    def _interpreter_for(self, recipe: Recipe) -> Interpreter:
        if (kept := self._interpreter) and kept.alive and kept.recipe == recipe:
            return kept
        self.close()
        self._interpreter = Interpreter(recipe, tapped=True)
        return self._interpreter


def _is_spent(interpreter: Interpreter, queue: Queue) -> bool:
    if queue.isolation == "thread" or interpreter.runs >= (queue.recycle_after or math.inf):
        return True
    most = queue.recycle_above
    return most is not None and interpreter.child.memory(most) > most


def _leaves_something(run: Run, interpreter: Interpreter) -> bool:
    """Its processes go with the interpreter, which may rely on one of them, such as a pool."""
    return run.signalled or not interpreter.usable or interpreter.child.has_new_descendants()


def _perform(run: Run, interpreter: Interpreter) -> Ending:
    if not interpreter.greeted and "error" in (answer := interpreter.greet()):
        if answer.get("shortage"):
            raise Shortage(answer["error"])
        message = storable(f"{interpreter.recipe.python}: {answer['error']}")
        traceback = storable(str(answer.get("traceback", "")), TRACEBACK_LIMIT)
        ending = Ending("failed", problem=Problem("cannot_start", message, traceback or None))
    else:
        run.start_timeout()
        try:
            return interpreter.run(run, run.transcript(), run.catalog.settings.log.level)
        except ConnectionError:
            fate = describe_exit(interpreter.await_exit())
        except (ValueError, RecursionError):
            fate = GARBLED
            interpreter.child.wait(0)
        ending = Ending("crashed", problem=Problem("crashed", f"its interpreter {fate}"))
    # A supervisor that signals the whole service reaches the interpreter before we do.
    terminated = interpreter.child.exit_status() == -signal.SIGTERM
    if run.signalled or (run.reason == "shutdown" and terminated):
        return Ending("interrupted")
    return ending
