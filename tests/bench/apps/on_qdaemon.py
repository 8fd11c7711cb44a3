import hashlib
import itertools
import threading
import time

from async_work import COROUTINES
from work import JOBS, mark, noop

import qdaemon

tasks = {name: qdaemon.task(name=name)(job) for name, job in (JOBS | COROUTINES).items()}
client = qdaemon.Client()
barriers = {}
keys = map(str, itertools.count())
qdaemon.task(name="keyed", concurrency=1)(noop)
qdaemon.task(name="once", rerun=False)(noop)


@qdaemon.task(name="compute")
def compute():
    total = 0
    for number in range(200_000):
        total += number % 7
    return total


@qdaemon.task(name="echo")
def echo(value):
    return value


@qdaemon.task(name="length")
def length(value):
    return len(value)


@qdaemon.task(name="fail")
def fail():
    raise qdaemon.Fail("as planned")


@qdaemon.task(name="refuse")
def refuse(order):
    raise ConnectionError(f"the bank did not answer about {order}")


@qdaemon.task(name="spin")
def spin(threads):
    """For ever, once that many have started."""
    barrier = threading.Barrier(threads, action=lambda: mark("spinning"))
    barriers.setdefault(threads, barrier).wait()
    time.sleep(0.2)  # They leave the barrier one by one, and the first would hold up the rest.
    while True:
        pass


@qdaemon.task(name="steps")
def steps(count):
    job = qdaemon.current_job()
    return [job.step(f"step {number}", int, number) for number in range(count)]


@qdaemon.task(name="children")
def children(count):
    job = qdaemon.current_job()
    job.spawn("all", (echo.prepare(number) for number in range(count)))
    return job.join("all")


@qdaemon.task(name="parked")
def parked(timeout):
    return qdaemon.current_job().receive("go", timeout)


@qdaemon.task(name="noise")
def noise(seed, size):
    return hashlib.shake_128(b"%d" % seed).hexdigest(size // 2)


@qdaemon.task(name="family")
def family(count, size, queues):
    """Its children take the queues in turn. Return how many gave the right result."""
    job = qdaemon.current_job()
    calls = (noise.prepare(n, size) | {"queue": queues[n % len(queues)]} for n in range(count))
    job.spawn("all", calls)
    return sum(result == noise(n, size) for n, result in enumerate(job.join("all")))


def submit(job, *args):
    tasks[job].submit(*args)


def submit_many(job, count, **options):
    what = {"command": ["true"]} if job == "true" else {"task": job}
    jobs = [what | options] * count
    client.submit_many([its | {"key": next(keys)} for its in jobs] if job == "keyed" else jobs)
