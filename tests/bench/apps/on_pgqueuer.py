import asyncio
import functools
import json
import sys
from contextlib import asynccontextmanager

import asyncpg
import pgqueuer
import uvloop
from pgqueuer.db import AsyncpgDriver
from pgqueuer.queries import Queries
from work import JOBS, STORE


async def run(job):
    JOBS[job.entrypoint](*json.loads(job.payload))


@asynccontextmanager
async def main():
    queuer = pgqueuer.PgQueuer(AsyncpgDriver(await asyncpg.connect(STORE)))
    for name in JOBS:
        queuer.entrypoint(name)(run)
    yield queuer


@functools.cache
def connect():
    loop = asyncio.new_event_loop()
    return loop, Queries(AsyncpgDriver(loop.run_until_complete(asyncpg.connect(STORE))))


def submit(job, *args):
    loop, queries = connect()
    loop.run_until_complete(queries.enqueue(job, json.dumps(args).encode()))


def submit_many(job, count):
    loop, queries = connect()
    loop.run_until_complete(queries.enqueue([job] * count, [b"[]"] * count, [0] * count))


if __name__ == "__main__":
    options = {"batch_size": int(sys.argv[1])} if sys.argv[1:] else {}
    uvloop.run(pgqueuer.run(main, **options))
