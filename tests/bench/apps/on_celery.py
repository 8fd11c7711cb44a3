from celery import Celery
from work import CAREFUL, JOBS, STORE

app = Celery(broker=STORE)
if CAREFUL:
    app.conf.update(task_acks_late=True, task_reject_on_worker_lost=True)
tasks = {name: app.task(job) for name, job in JOBS.items()}


def submit(job, *args):
    tasks[job].delay(*args)
