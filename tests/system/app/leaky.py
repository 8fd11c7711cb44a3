"""Apart from tasks.py, which the first release must be able to import."""

import time

import qdaemon


@qdaemon.task(memory_limit="100MB")
def leak():
    """Bounded, so that a limit which fails does not take the host with it."""
    kept = []
    for _ in range(40):
        kept.append(b"x" * 5 * 2**20)
        time.sleep(0.02)
    time.sleep(30)
