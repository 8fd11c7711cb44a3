"""Tasks for the tests that drive a pool or a runner directly."""

import asyncio
import os
import subprocess
import threading
import time

import qdaemon

released = threading.Event()
functions = {}


@qdaemon.task(name="noop")
def noop():
    pass


@qdaemon.task(name="whereabouts")
def whereabouts():
    return [os.getpid(), threading.get_ident()]


@qdaemon.task(name="blocks")
def blocks():
    released.wait(30)


@qdaemon.task(name="sleeps")
def sleeps():
    qdaemon.current_job().sleep(30)


@qdaemon.task(name="awaits")
async def awaits():
    await asyncio.sleep(30)


@qdaemon.task(name="reports")
def reports():
    job = qdaemon.current_job()
    job.progress(1, 2)
    job.checkpoint({"at": 1})


@qdaemon.task(name="raises")
def raises():
    raise ValueError("boom")


@qdaemon.task(name="exits")
def exits():
    os._exit(3)


@qdaemon.task(name="executes")
def executes(source):
    """Returns whatever the source leaves in `result`."""
    names = {"qdaemon": qdaemon, "os": os, "result": None}
    exec(source, names)
    return names["result"]


@qdaemon.task(name="calls")
async def calls(name):
    """Awaits a function that the test has put in `functions`."""
    return await functions[name]()


kept = []


@qdaemon.task(name="keeps")
def keeps(megabytes, seconds=0):
    kept.append(b"x" * megabytes * 2**20)
    time.sleep(seconds)
    return os.getpid()


@qdaemon.task(name="starts")
def starts(argv):
    """Leaves it running, once it has written a line."""
    kept.append(subprocess.Popen(argv, stdout=subprocess.PIPE))
    kept[-1].stdout.readline()
    return os.getpid()


@qdaemon.task(name="runs")
def runs(argv):
    subprocess.run(argv)


@qdaemon.task(name="capped", memory_limit="50MB")
def capped():
    pass
