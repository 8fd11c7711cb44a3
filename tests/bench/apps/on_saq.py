import asyncio
import os

import uvloop
from async_work import COROUTINES
from redis.asyncio import Redis
from saq.queue.redis import RedisQueue
from work import STORE


def with_context(job):
    async def run(context, args=()):
        await job(*args)

    return run


class Unswept(RedisQueue):
    async def sweep(self, *args):
        """As one process starts, its sweep can abort a job that the other has only just taken."""
        return []


asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
queue = Unswept(Redis.from_url(STORE, max_connections=10_000, socket_timeout=None))
settings = {
    "queue": queue,
    "functions": [(name, with_context(job)) for name, job in COROUTINES.items()],
    "concurrency": int(os.environ["BENCH_AT_ONCE"]),
}
producer = asyncio.Runner()
LEAST_WORK = {"timeout": 0, "ttl": -1}  # No timer for each job, and no record of its end.


def submit(job, *args):
    producer.run(queue.enqueue(job, args=args, **LEAST_WORK))


def submit_many(job, count):
    async def send():
        for _ in range(count):
            await queue.enqueue(job, **LEAST_WORK)

    producer.run(send())
