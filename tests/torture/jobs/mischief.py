"""The jobs that misbehave. `kinds.py` says what must become of each."""

import asyncio
import ctypes
import os
import signal
import sys
import threading
import time

from ledger import IN_DAEMON, begin

import qdaemon

_worker = threading.local()


@qdaemon.task(retries=1, backoff=0.05)
def raises(name, _):
    begin(name)
    print("x" * 500)
    raise ValueError(name)


@qdaemon.task
def exits(name, _):
    begin(name)
    sys.exit(0)


@qdaemon.task
def garbles(name, _):
    begin(name)
    return object()


@qdaemon.task(queue="loop")
async def cancels(name, _):
    begin(name)
    raise asyncio.CancelledError


@qdaemon.task(queue="loop")
async def blocks(name, _):
    note = begin(name)
    time.sleep(0.4)
    note("end")


@qdaemon.task(queue="isolated", timeout=0.2)
def hangs(name, _):
    note = begin(name)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while True:
        time.sleep(0.05)
        note("beat")


@qdaemon.task(queue="isolated", max_crashes=2)
def dies(name, _):
    begin(name)
    signal.raise_signal(signal.SIGKILL)


@qdaemon.task
def topples(name, _):
    """Its first run takes its worker with it."""
    note = begin(name)
    if qdaemon.current_job().attempt == 1:
        _worker.is_doomed = True
    else:
        note("end")


@qdaemon.task
def strikes(name, target):
    """Once the file `go` exists, raises SystemExit in one of a daemon's own threads."""
    note = begin(name)
    while os.getpid() == target["pid"]:
        if os.path.exists(target["go"]):
            for thread in threading.enumerate():
                if thread.name == target["thread"]:
                    ident, error = ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit)
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, error)
            # It is lost if it lands in a finalizer. Another too soon would cut the log short.
            time.sleep(5)
        time.sleep(0.05)
    note("end")


if IN_DAEMON:
    from qdaemon.runtime.execution import Executor

    def _run_or_die(self, run, original=Executor.run):
        """Nothing that a task raises gets past the executor, so this raises outside it."""
        ending = original(self, run)
        if vars(_worker).pop("is_doomed", False):
            raise GeneratorExit
        return ending

    Executor.run = _run_or_die
