from redis import Redis
from rq import Queue, Retry
from work import CAREFUL, JOBS, STORE, TUNED

queue = Queue(connection=Redis.from_url(STORE))
options = {"retry": Retry(max=1)} if CAREFUL else {"result_ttl": 0} if TUNED else {}


def submit(job, *args):
    queue.enqueue(JOBS[job], *args, **options)
