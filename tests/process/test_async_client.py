"""The client's calls for coroutines."""

import asyncio
import gc
import inspect
import os
import signal
import threading
import time

import psycopg
import pytest

import qdaemon
from qdaemon import testing
from qdaemon.client import crowd
from qdaemon.client.http import HttpTransport
from qdaemon.client.unix import SocketAddress
from tests import jobs
from tests.harness import wait_for

CROWD = 300


@pytest.fixture(scope="module")
def shared(new_shared_daemon):
    flow = "@qdaemon.task\ndef flow(): return qdaemon.current_job().receive('go')"
    return new_shared_daemon().add_module(flow).start()


def sockets():
    """How many this process has open."""
    with os.scandir("/proc/self/fd") as descriptors:
        return sum(os.readlink(each).startswith("socket:") for each in descriptors)


def sockets_in_use():
    gc.collect()  # Earlier tests' clients would otherwise close theirs at any moment.
    return sockets()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


async def held_jobs(client, count):
    """Jobs that all run once their gate, which is returned first, is sent its event."""
    gate = await client.asubmit("extra.flow")
    calls = [{"task": "jobs.echo", "args": [n], "after": [gate.id]} for n in range(count)]
    return gate, await client.asubmit_many(calls)


@pytest.mark.parametrize("kind", [qdaemon.Client, qdaemon.Handle, qdaemon.Task])
def test_every_call_that_waits_has_a_twin_with_its_parameters(kind):
    public = {name: its for name, its in vars(kind).items() if name[0] != "_" and callable(its)}
    plain = {name for name in public if not inspect.iscoroutinefunction(public[name])}
    for name in plain - {"handle", "options", "prepare"}:
        twin = public["await_" if name == "wait" else f"a{name}"]
        assert inspect.iscoroutinefunction(twin)
        assert inspect.signature(twin) == inspect.signature(public[name])


def test_each_call_does_what_its_twin_does(shared):
    client = shared.client
    add = jobs.add.options(client=client)
    add.name = "jobs.add"

    async def use():
        assert await (await add.asubmit(1, b=2)).aresult(30) == 3
        handles = await client.asubmit_many(add.prepare(n, n) for n in range(3))
        assert await client.aresults(handles, 30) == [0, 2, 4]
        large = "é" * 400_000  # More than a socket's buffer, each way.
        assert await (await client.asubmit("jobs.echo", [large])).aresult(30) == large
        assert (await (await client.asubmit_command(["true"])).await_(30))["state"] == "succeeded"

        late = await add.options(delay="1h").asubmit(1, 2)
        assert await late.ainfo() == await client.arequest("GET", f"/v1/jobs/{late.id}")
        with pytest.raises(TimeoutError, match="still queued"):
            await late.aresult(0.05)
        await late.acancel()
        with pytest.raises(qdaemon.JobFailed, match="cancelled"):
            await late.aresult(30)
        with pytest.raises(qdaemon.Refused, match="no queue 'nope'"):
            await add.options(queue="nope").asubmit(1, 2)

    asyncio.run(use())


def test_connections_serve_one_loop_after_another_and_plain_calls_too(shared):
    client = qdaemon.Client(shared.socket)
    job = client.submit("jobs.add", [1, 2])
    job.wait(30)
    before = sockets_in_use()
    for _ in range(3):
        assert asyncio.run(job.aresult(30)) == job.result(30) == 3
    assert sockets() <= before


@pytest.mark.parametrize("has_results_route", [True, False])
def test_a_crowd_waits_on_few_connections_and_no_threads(shared, monkeypatch, has_results_route):
    if not has_results_route:  # As the first release.
        asend = HttpTransport.asend

        async def as_released(self, request):
            return await asend(self, request._replace(target=request.target.replace("res", "x")))

        monkeypatch.setattr(HttpTransport, "asend", as_released)
    client = qdaemon.Client(shared.socket)

    async def use():
        before, threads = sockets_in_use(), set(threading.enumerate())
        gate, handles = await held_jobs(client, CROWD)
        results = asyncio.gather(*(handle.aresult(60) for handle in handles))
        await until(lambda: sockets() >= before + crowd.MOST_LONG_POLLS)
        others = await asyncio.gather(*(client.asubmit("jobs.echo", [n]) for n in range(CROWD)))
        assert await others[-1].aresult(30) == CROWD - 1
        await gate.asend("go")
        assert await results == list(range(CROWD))
        assert sockets() <= before + 96
        assert set(threading.enumerate()) <= threads

    asyncio.run(use())


def test_cancelled_waits_leave_nothing_behind(shared):
    client = qdaemon.Client(shared.socket)

    async def use():
        before = sockets_in_use()
        gate, handles = await held_jobs(client, 50)
        waits = [asyncio.create_task(handle.aresult()) for handle in handles]
        await until(lambda: sockets() > before + crowd.MOST_LONG_POLLS)
        for wait in waits:
            wait.cancel()
        await asyncio.wait(waits)
        assert asyncio.all_tasks() == {asyncio.current_task()}
        assert sockets() <= before + 1
        await gate.asend("go")
        assert await client.aresults(handles, 30) == list(range(50))

    asyncio.run(use())


def test_a_crowd_rides_out_a_crash_without_storming_the_socket(daemon, monkeypatch):
    tries, connect = [], SocketAddress.connect
    monkeypatch.setattr(
        SocketAddress, "connect", lambda *args: tries.append(time.monotonic()) or connect(*args)
    )

    async def use():
        naps = [await daemon.client.asubmit("jobs.nap", [n]) for n in range(40)]
        results = asyncio.gather(*(nap.aresult(60) for nap in naps))
        await asyncio.to_thread(daemon.kill)
        tries.clear()
        calls = (daemon.client.asubmit("jobs.echo", delay="1h") for _ in range(1000))
        submitted = asyncio.gather(*calls)
        await until(lambda: len(tries) > 1500)
        assert 500 / (tries[1500] - tries[1000]) < 2000
        daemon.open_gate()
        await asyncio.to_thread(daemon.start)
        assert len({handle.id for handle in await submitted}) == 1000
        assert len(await results) == 40

    daemon.start()
    asyncio.run(use())
    assert daemon.status()["jobs"]["queued"] == 1000


def test_the_loop_turns_while_the_daemon_is_frozen_or_absent(shared, daemon, monkeypatch):
    monkeypatch.setattr("qdaemon.client.patience._LAST_ANSWER", 0.1)
    job, absent = shared.submit("echo", delay="1h"), qdaemon.Client(daemon.socket, retry_for=0.1)

    async def turns_during(call):
        task, turns = asyncio.create_task(call), 0
        while not task.done():
            turns += 1
            await asyncio.sleep(0)
        return turns, task.exception()

    turns, error = asyncio.run(turns_during(absent.asubmit("jobs.echo")))
    assert turns > 3 and isinstance(error, qdaemon.Unreachable)
    shared.send(signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, shared.pid, os.WSTOPPED | os.WNOWAIT)
        turns, error = asyncio.run(turns_during(job.aresult(0.1)))
    finally:
        shared.send(signal.SIGCONT)
    assert turns > 3 and isinstance(error, TimeoutError) and "timed out" in str(error)


def test_jobs_are_part_of_the_transaction_on_either_kind_of_connection(fleet):
    host = fleet.add().start()

    async def use():
        async with await psycopg.AsyncConnection.connect(fleet.url) as connection:
            client = qdaemon.Client(host.socket, connection=connection)
            await client.asubmit("jobs.mark", ["rolled back"])
            await connection.rollback()
            kept = await client.asubmit("jobs.mark", ["async"])
            with pytest.raises(TypeError, match="use asubmit"):
                client.submit("jobs.mark", ["blocking"])
        await kept.aresult(30)
        with psycopg.connect(fleet.url) as connection:
            client = qdaemon.Client(host.socket, connection=connection)
            await client.asubmit("jobs.mark", ["rolled back"])
            connection.rollback()
            await client.asubmit_many([{"task": "jobs.mark", "args": ["plain"]}])

    asyncio.run(use())
    wait_for(lambda: host.ledger == ["ran async", "ran plain"])


def test_testing_keeps_the_order_and_lets_a_job_use_the_tests_loop():
    @qdaemon.task
    def on_the_loop(n):
        return asyncio.run_coroutine_threadsafe(asyncio.sleep(0, n), loops[0]).result(30)

    async def use():
        loops[:] = [asyncio.get_running_loop()]
        handles = await asyncio.gather(*map(on_the_loop.asubmit, range(40)))
        return await asyncio.gather(*(handle.aresult(30) for handle in handles))

    loops = []
    for block in (testing.capture, testing.inline):
        with block() as submitted:
            assert asyncio.run(use()) == list(range(40))
        assert [job.args for job in submitted] == [[n] for n in range(40)]
