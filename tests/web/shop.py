"""A daemon with something to show on every screen, and markup wherever text can go."""

from tests.harness import wait_for, waiting_for
from tests.network import Port

MARKUP = """'"></pre></title><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}&amp;"""

SETTINGS = """
[queues.default]
workers = 8
[schedules.rare]
cron = "0 0 29 2 *"
task = "jobs.echo"
"""

TASKS = """
import os
from jobs import HOME, fail


class CardDeclined(Exception):
    pass


@qdaemon.task
def charge(order, customer):
    print("charging order", order)
    if not os.path.exists(f"{HOME}/gate-{order}"):
        raise CardDeclined("the bank said no")
    return "paid"


@qdaemon.task
def shout(text, *more, **named):
    print(text)
    raise type(text, (Exception,), {})(text)


@qdaemon.task
def count_runs():
    print("run", qdaemon.current_job().attempt)
    raise ValueError


@qdaemon.task
def approve(name):
    job = qdaemon.current_job()
    job.step(f"measure {name}", len, name)
    job.spawn("children", [fail.prepare(name), ask.prepare(name)])
    return job.receive(name)


@qdaemon.task
def ask(name):
    return qdaemon.current_job().receive(name)


@qdaemon.task
def report(text, gate):
    job = qdaemon.current_job()
    job.progress(1, 4)
    job.checkpoint(text)
    print(text)
    await_gate(gate)
    print("past the gate")
    await_gate(gate + "-again")
"""


def open_shop(daemon, settings=SETTINGS, **how):
    port = Port(daemon, settings, **how)
    daemon.add_module(TASKS, "shop").start()
    return port


def fill_with_markup(daemon):
    """Returns a job of each kind."""
    client, labels = daemon.client, {"tags": [MARKUP], "key": MARKUP, "headers": {"x": MARKUP}}
    jobs = {
        "succeeded": daemon.submit("echo", MARKUP, **labels),
        "failed": client.submit("shop.shout", [MARKUP], {MARKUP: MARKUP}, **labels),
        "command": client.submit_command([MARKUP]),
        "workflow": daemon.submit("shop.approve", MARKUP),
        "running": daemon.submit("shop.report", MARKUP, "never"),
    }
    jobs["queued"] = daemon.submit("echo", after=[jobs["workflow"].id], unique=MARKUP)
    schedule = {"cron": "0 0 29 2 *", "task": "jobs.fail", "args": [MARKUP]}
    client.request("PUT", "/v1/schedules/loud", schedule)
    scheduled = client.handle(client.request("POST", "/v1/schedules/loud/trigger")["job"])
    for job in (jobs["succeeded"], jobs["failed"], jobs["command"], scheduled):
        job.wait(30)
    wait_for(lambda: waiting_for(jobs["workflow"]) == "event")
    wait_for(lambda: daemon.status()["jobs"]["running"] == 1 and jobs["running"].info()["saved"])
    wait_for(lambda: daemon.status()["jobs"]["failed"] == 4)
    return jobs
