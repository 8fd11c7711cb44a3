"""Jobs that kill their daemon just as it has vouched for something, so that no sync can follow."""

import os
import secrets
import signal
import time

from ledger import begin

import qdaemon


@qdaemon.task
def wait_for(name, path):
    """Holds its worker, so that the next job is claimed in a turn that no submission syncs."""
    note = begin(name)
    while not os.path.exists(path):
        time.sleep(0.01)
    note("end")


@qdaemon.task(rerun=False, on_failure="tasks.handler")
def start(name, pid):
    note = begin(name)
    _kill(pid)
    note("end")


@qdaemon.task
def checkpoint(name, pid):
    job, note = qdaemon.current_job(), begin(name)
    for step in range(job.saved or 0, 2):
        note(step)
        job.checkpoint(step + 1)
        note(f"saved:{step}:")
        _kill(pid)
    note("end")


@qdaemon.task
def step(name, pid):
    note = begin(name)

    def work():
        note(f"did:only:{(token := secrets.token_hex(4))}")
        return token

    note(f"got:only:{qdaemon.current_job().step('only', work)}")
    _kill(pid)
    note("end")


def _kill(pid):
    if os.getpid() == pid:
        os.kill(pid, signal.SIGKILL)
