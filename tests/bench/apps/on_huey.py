import os

from huey import SqliteHuey
from work import JOBS, STORE, TUNED

unsynced = {"fsync": False} if "BENCH_UNSYNCED" in os.environ else {}
huey = SqliteHuey(filename=STORE, results=not TUNED, **unsynced)
tasks = {name: huey.task()(job) for name, job in JOBS.items()}


def submit(job, *args):
    tasks[job](*args)
