"""Async queues in a real daemon. `tests/engine/test_async_queues.py` has the finer points."""

import json
import signal

import pytest

from tests.harness import wait_for

pytestmark = pytest.mark.every_python

SETTINGS = """
    [shutdown]
    deadline = "{deadline}"
    [queues.default]
    isolation = "async"
    workers = 5000
"""
TASKS = """
    import asyncio, gc, logging, os, random, sys, threading, time
    from jobs import HOME

    opened = None

    async def gate():
        global opened
        opened = opened or asyncio.ensure_future(asyncio.to_thread(await_gate, "go"))
        await asyncio.shield(opened)

    @qdaemon.around_worker
    async def connect():
        yield
        note("hook left")

    @qdaemon.task
    async def waits(number):
        qdaemon.current_job().progress(number, 10_000)
        await gate()
        return number

    @qdaemon.task
    async def saves():
        job = qdaemon.current_job()
        if job.saved is None:
            await job.checkpoint("half")
            note("saved")
            await job.sleep("1h")
        return job.saved

    @qdaemon.task
    async def blocks():
        time.sleep(600)

    @qdaemon.task
    async def speaks(word):
        print(word)
        await asyncio.sleep(0.01)
        logging.getLogger("shop").info("%s again", word)
        return word

    @qdaemon.task
    async def flow():
        job = qdaemon.current_job()
        words = await job.step("list", str.split, "a b")
        await job.spawn("all", [speaks.prepare(word) for word in words])
        return await job.join("all")

    @qdaemon.task
    async def litters():
        def litter(*_):
            cycle = [threading.local()]
            cycle.append(cycle)

        gc.callbacks.append(litter)
        gc.set_threshold(1, 10**6)
        for _ in range(50):  # For several of the watch's looks.
            await asyncio.sleep(0.01)
        gc.callbacks.remove(litter)
        note("done")

    @qdaemon.task
    async def recurses_over_litter():
        def let_go_of_the_gil(*_):  # As a finalizer that closes a file does.
            if sys._getframe(1).f_code.co_name == "walk_stack":  # At the worst moment.
                time.sleep(0.001)

        def down(depth):
            return down(depth - 1) if depth else time.sleep(0.0001)

        async def await_down(depth):
            return await await_down(depth - 1) if depth else time.sleep(0.0001)

        gc.callbacks.append(let_go_of_the_gil)
        gc.set_threshold(5, 10**6)
        depths, until = random.Random(0), time.monotonic() + 2
        while time.monotonic() < until:  # For several of the watch's looks.
            await await_down(depths.randrange(5, 40))
            down(depths.randrange(5, 40))
            await asyncio.sleep(0)
        gc.callbacks.remove(let_go_of_the_gil)
        note("done")

    @qdaemon.task
    async def breaks_the_loop():
        await gate()
        os.close(asyncio.get_running_loop()._selector.fileno())
        await asyncio.sleep(600)
"""


def configured(daemon, deadline="25s", head=""):
    return daemon.configure(head + SETTINGS.format(deadline=deadline)).add_module(TASKS)


def busy(daemon):
    return daemon.metrics()['qdaemon_workers{queue="default",state="busy"}']


def test_workflows_logs_checks_and_an_upgrade(daemon):
    configured(daemon).start()
    flow = daemon.submit("extra.flow")
    assert flow.result(30) == ["a", "b"]
    printed, logged = daemon.cli("logs", flow.id + 2).stdout.splitlines()
    assert (printed, logged.endswith("INFO    b again")) == ("b", True)

    findings = json.loads(daemon.cli("check", "--json").stdout)["findings"]
    plain = {each["where"] for each in findings if each["code"] == "plain_function"}
    assert ("jobs.add" in plain, "extra.flow" in plain) == (True, False)

    old = [daemon.submit("extra.waits", 1), daemon.submit("hold", "plain")]
    wait_for(lambda: busy(daemon) == 2)
    assert [job["kind"] for job in daemon.status()["running"]] == ["async", "thread"]
    daemon.upgrade()
    assert daemon.submit("extra.speaks", "new").result(30) == "new"
    daemon.open_gate()
    assert [len(job.wait(30)["history"]) for job in old] == [1, 1]
    assert daemon.process.wait(30) == 0
    assert "hook left" in daemon.ledger


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_stop_and_a_kill_with_many_running_lose_nothing(daemon, database, request):
    url = request.getfixturevalue("database_url") if database == "postgres" else None
    configured(daemon, "1s", f'    database = "{url}"' if url else "").start()
    jobs = daemon.client.submit_many({"task": "extra.waits", "args": [n]} for n in range(1100))
    saving = daemon.submit("extra.saves")
    daemon.wait_for_ledger("saved")
    wait_for(lambda: jobs[-1].info()["progress"])
    assert "and 1,081 more" in daemon.cli("status").stdout

    daemon.restart()
    (report,) = daemon.shutdowns()
    assert report["jobs"] == {"finished": 0, "yielded": 1, "interrupted": 1100}
    assert saving.result(30) == "half"
    wait_for(lambda: busy(daemon) == 1100)
    daemon.restart(signal.SIGKILL).open_gate()
    assert daemon.client.results(jobs, 30) == list(range(1100))
    assert [jobs[-1].info()[count] for count in ("failures", "interruptions", "crashes")] == [
        0,
        1,
        1,
    ]


def test_a_job_that_blocks_the_loop_is_named_and_does_not_delay_the_stop(daemon):
    configured(daemon, "0.3s").start()
    culprit = daemon.submit("extra.blocks")
    daemon.wait_for_log(f"job {culprit.id} extra.blocks: is blocking the event loop")
    assert ", in blocks" in daemon.log
    assert daemon.stop() == 0
    assert "stopped: deadline" in daemon.log


@pytest.mark.parametrize("task", ["litters", "recurses_over_litter"])
def test_collecting_garbage_while_the_loop_is_watched_neither_freezes_nor_crashes(daemon, task):
    job = configured(daemon).start().submit(f"extra.{task}")
    wait_for(lambda: daemon.process.poll() is not None or "done" in daemon.ledger)
    assert daemon.process.poll() is None
    job.result(20)


def test_the_daemon_exits_if_a_loop_dies(daemon):
    configured(daemon).start().submit("extra.breaks_the_loop")
    daemon.open_gate()
    assert daemon.wait() == 70
    assert "the default-loop thread has died" in daemon.log
