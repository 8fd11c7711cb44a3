"""The application that the installed service runs."""

import ctypes
import gc
import getpass
import os
import sys
import threading
import time

import qdaemon

GATES = "/run/gates"
LEDGER = "/var/log/qdaemon/ledger"


@qdaemon.task
def note(name):
    """Write to the ledger who ran this, and when."""
    with open(LEDGER, "a") as ledger:
        ledger.write(f"{name} {qdaemon.__version__} {time.time()}\n")


@qdaemon.task
def hold(gate):
    """Run until the test opens the gate, whatever the daemon asks."""
    while not os.path.exists(f"{GATES}/{gate}"):
        time.sleep(0.02)
    note(gate)


@qdaemon.task
def hold_until_stop(name):
    while not qdaemon.current_job().stopping:
        time.sleep(0.02)
    note(name)


@qdaemon.task
def spin(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


@qdaemon.task
def identity():
    return {"user": getpass.getuser(), "prefix": sys.prefix, "version": qdaemon.__version__}


@qdaemon.task
def segfault():
    ctypes.string_at(0)


@qdaemon.task(rerun=False)
def wedge_dispatcher():
    from qdaemon.engine.dispatcher import Dispatcher

    def block_for_ever(*_):
        threading.Event().wait()

    (dispatcher,) = (each for each in gc.get_objects() if type(each) is Dispatcher)
    dispatcher.call(block_for_ever)
