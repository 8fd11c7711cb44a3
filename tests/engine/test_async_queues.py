"""An async queue's loop and sidelines, with the test in the dispatcher's place."""

import asyncio
import contextvars
import json
import os
import signal
import threading
import time
from functools import partial, wraps

import pytest

import qdaemon
from qdaemon.engine import isolation, output, sideline
from qdaemon.engine.runners import loop_watch
from qdaemon.journal import SharedState
from qdaemon.model.job import AD_HOC
from qdaemon.runtime import hooks
from qdaemon.runtime.job import current_run
from qdaemon.settings.schema import Queue
from tests.engine import rig, tasks
from tests.engine.rig import DrivenPool, claim
from tests.harness import PATIENCE, wait_for

ASYNC = Queue(workers=10_000, isolation="async")


@pytest.fixture
def pool(tmp_path):
    tasks.released.clear()
    with DrivenPool(rig.catalog(tmp_path, default=ASYNC)) as pool:
        yield pool
        tasks.released.set()
        pool.signal_children(signal.SIGKILL)
    tasks.functions.clear()


@pytest.fixture(autouse=True)
def _own_hooks():
    """Other tests' modules may have registered some."""
    before = hooks.job_hooks[:], hooks.worker_hooks[:]
    hooks.job_hooks[:], hooks.worker_hooks[:] = [], []
    yield
    hooks.job_hooks[:], hooks.worker_hooks[:] = before


def job(function, **options):
    tasks.functions[name := str(id(function))] = function
    return claim("calls", name, **options)


def start(pool, function, **options):
    """Return the claim once its function has begun."""
    began = threading.Event()

    async def begin():
        began.set()
        return await function()

    pool.hand_out([made := job(begin, **options)])
    assert began.wait(PATIENCE)
    return made


def with_short_timeout(pool, function):
    """Its ending. A job whose timeout passes before the loop gets to it is given back unstarted."""
    endings = (pool.run(job(function, timeout=0.01)).ending for _ in range(100))
    return next(ending for ending in endings if ending.kind != "returned")


def result(outcome):
    assert outcome.state == "succeeded", outcome.ending.problem
    return json.loads(outcome.ending.result or "null")


async def forever():
    await asyncio.Event().wait()


async def the_loop():
    return id(asyncio.get_running_loop())


async def blocks_the_loop():
    tasks.released.wait(PATIENCE)


async def awaits(function, in_a_subtask):
    await (asyncio.create_task(function()) if in_a_subtask else function())


def test_ten_thousand_jobs_run_at_once_on_one_loop(pool):
    full = asyncio.Barrier(10_000)

    async def meet():
        await full.wait()
        return [qdaemon.current_job().id, threading.get_ident()]

    assert pool.free() == {"default": 10_000}
    pool.hand_out([job(meet, timeout=3600) for _ in range(10_000)])
    outcomes = pool.outcomes(10_000)
    assert all(result(each)[0] == each.claim.id for each in outcomes)
    assert len({result(each)[1] for each in outcomes}) == 1
    assert pool.free() == {"default": 10_000}
    assert len(pool.alarms._heap) < 100


def test_a_timeout_or_a_cancel_reaches_only_its_own_job(pool):
    bystander, cancelled = start(pool, forever), start(pool, forever)
    assert with_short_timeout(pool, forever).problem.code == "timeout"
    pool.follow(SharedState(cancelled=[cancelled.id]))
    assert [(each.claim, each.state) for each in pool.outcomes(1)] == [(cancelled, "cancelled")]
    assert list(pool.held) == [bystander.id]


def test_a_job_that_swallows_its_cancel_gets_another_and_has_not_succeeded(pool):
    async def stubborn():
        for _ in range(2):
            try:
                await forever()
            except asyncio.CancelledError:
                continue

    assert with_short_timeout(pool, stubborn).problem.code == "timeout"


def test_a_stop_lets_jobs_finish_wakes_sleepers_and_cancels_the_rest_at_the_cut_off(pool):
    async def finishes():
        while not qdaemon.current_job().stopping:
            await asyncio.sleep(0.001)

    async def fails_to_clean_up():
        try:
            await forever()
        finally:
            raise OSError("on the way out")

    start(pool, finishes)
    start(pool, lambda: qdaemon.current_job().sleep("1h"))
    start(pool, fails_to_clean_up)
    pool.drain()
    assert {each.ending.kind for each in pool.outcomes(2)} == {"succeeded", "yielded"}
    assert not pool.drained
    pool.signal_children(signal.SIGTERM)
    assert pool.outcomes(1)[0].ending.kind == "interrupted"


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt, asyncio.CancelledError])
@pytest.mark.parametrize("in_a_subtask", [False, True])
def test_what_would_end_a_script_fails_only_its_job(pool, error, in_a_subtask):
    async def raises():
        raise error

    bystander = start(pool, forever)
    ending = pool.run(job(partial(awaits, raises, in_a_subtask))).ending
    assert (ending.kind, error.__name__ in ending.problem.message) == ("failed", True)
    assert result(pool.run(job(the_loop)))
    assert list(pool.held) == [bystander.id]


def test_a_loop_that_is_stopped_goes_on(pool, caplog):
    async def stops():
        asyncio.get_running_loop().stop()
        await asyncio.sleep(0.001)
        return await the_loop()

    assert result(pool.run(job(stops))) == result(pool.run(job(the_loop)))
    assert "stopped the event loop of default" in caplog.text


def test_no_job_is_lost_if_one_cancels_every_task(pool):
    async def cancels_all():
        tasks.released.wait(PATIENCE)
        await asyncio.sleep(0)  # The next job now has a task, which has not begun.
        await asyncio.sleep(0)
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()

    start(pool, forever)
    start(pool, cancels_all)
    pool.hand_out([job(forever)])
    wait_for(lambda: len(pool.running()) == 3)
    tasks.released.set()
    wait_for(lambda: pool.has_outcomes)
    pool.drain()
    pool.signal_children(signal.SIGTERM)
    assert {"succeeded", "failed"} <= {each.ending.kind for each in pool.outcomes(3)}


def test_a_task_that_is_left_behind_is_no_job_and_lasts_until_the_loop_closes(pool):
    seen, left = [], []

    async def background():
        try:
            await forever()
        finally:
            seen.append(current_run())

    async def leaves():
        left.append(asyncio.create_task(background()))

    for function in leaves, the_loop:
        result(pool.run(job(function)))
    assert seen == []
    pool.drain()
    wait_for(lambda: pool.drained)
    assert seen == [None]


@pytest.mark.parametrize("in_a_subtask", [False, True])
def test_a_job_that_blocks_the_loop_is_named_and_becomes_an_obstacle(
    pool, caplog, monkeypatch, in_a_subtask
):
    async def blocks_the_loop():
        # Only now, or the watch could name the job while load holds it up on its way here.
        monkeypatch.setattr(loop_watch, "_LOOK_EVERY", 0.001)
        tasks.released.wait(PATIENCE)

    start(pool, forever)
    monkeypatch.setattr(loop_watch, "_LOG_EVERY", 0)
    culprit = start(pool, partial(awaits, blocks_the_loop, in_a_subtask))
    obstacle = f"job {culprit.id} calls is blocking the event loop of the queue default"
    wait_for(lambda: pool.obstacle() == obstacle)
    named = [each for each in caplog.records if getattr(each, "qdaemon_claim", None) is culprit]
    assert "in blocks_the_loop" in named[-1].qdaemon_detail
    tasks.released.set()
    wait_for(lambda: not pool.obstacle())


def test_jobs_behind_one_that_blocks_the_loop_go_back_at_a_stop(pool):
    start(pool, blocks_the_loop)
    pool.hand_out([job(the_loop, rerun=False)])
    wait_for(lambda: len(pool.running()) == 2)
    pool.drain()
    assert pool.outcomes(1)[0].ending.kind == "returned"


def test_a_job_that_has_finished_is_recorded_though_the_next_blocks_the_loop(pool):
    go = asyncio.Event()

    async def then(function):
        await go.wait()
        await function()

    async def set_off():
        go.set()
        await forever()

    quick = start(pool, lambda: then(the_loop))
    start(pool, lambda: then(blocks_the_loop))
    start(pool, set_off)
    assert pool.outcomes(1)[0].claim is quick
    assert len(pool.held) == 2


class SlowNotebook(rig.Notebook):
    """As a journal that takes until `released` to sync."""

    def checkpoint(self, run, saved):
        super().checkpoint(run, saved)
        return tasks.released.wait(PATIENCE)

    def ask(self, run, question):
        return {"answer": self.checkpoint(run, question[0])}


@pytest.mark.parametrize(
    "call", [lambda job: job.checkpoint(1), lambda job: job.step("one", the_loop)]
)
def test_waiting_for_the_journal_does_not_block_the_loop(pool, call):
    pool._recorder = notebook = SlowNotebook()
    start(pool, lambda: call(qdaemon.current_job()))
    wait_for(lambda: notebook.entries)
    assert pool.run(other := job(the_loop)).claim is other
    tasks.released.set()
    assert pool.outcomes(1)[0].state == "succeeded"


def test_checkpoints_that_are_not_awaited_are_written_before_the_run_ends(pool):
    pool._recorder = notebook = SlowNotebook()

    async def saves():
        for row in range(1000):
            qdaemon.current_job().checkpoint(row)

    start(pool, saves)
    assert pool.run(other := job(the_loop)).claim is other
    tasks.released.set()
    assert pool.outcomes(1)[0].state == "succeeded"
    assert (notebook.entries[-1], len(notebook.entries) <= 2) == ("999", True)


@pytest.mark.parametrize("times", [1, 10**9])
def test_a_sleep_that_is_not_awaited_fails_the_job_and_says_so(pool, times):
    async def sleeps():
        for _ in range(times):
            qdaemon.current_job().sleep(1)

    outcome = pool.run(job(sleeps, retries=3))
    assert outcome.state == "failed"
    assert "await job.sleep" in outcome.ending.problem.message


def test_a_task_for_an_async_queue_also_runs_on_a_thread(tmp_path):
    async def saves():
        await qdaemon.current_job().sleep(0)
        await qdaemon.current_job().checkpoint(7)
        return qdaemon.current_job().saved

    with DrivenPool(rig.catalog(tmp_path)) as pool:
        assert result(pool.run(job(saves))) == 7


def test_slow_plain_steps_hold_up_no_checkpoint_or_lookup(pool):
    pool._recorder.ask = lambda run, question: {"answer": None}

    async def steps():
        await qdaemon.current_job().step("slow", tasks.released.wait, PATIENCE)

    async def goes_on():
        await qdaemon.current_job().checkpoint(1)
        await asyncio.to_thread(int)

    pool.hand_out([job(steps) for _ in range(70)])
    assert pool.run(other := job(goes_on)).claim is other


def test_a_step_on_a_thread_outlasts_a_timeout_without_blocking_the_loop(pool):
    pool._recorder.ask = lambda run, question: {"answer": None}
    stepping = threading.Event()

    def slow():
        stepping.set()
        tasks.released.wait(PATIENCE)

    first = start(pool, lambda: qdaemon.current_job().step("slow", slow))
    assert stepping.wait(PATIENCE)
    for _ in range(3):
        pool._runs[first].end_early("timeout")
        pool.signal_children(signal.SIGTERM)
        assert pool.run(other := job(the_loop)).claim is other
    tasks.released.set()
    assert pool.outcomes(1)[0].ending.problem.code == "timeout"


def test_a_jobs_log_holds_no_descriptor(pool, tmp_path):
    async def writes():
        for line in b"one\n", b"two\n":
            current_run().transcript().write(line)
        return [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]

    outcome = pool.run(job(writes))
    assert output.path(str(tmp_path), outcome.claim.id, 1) not in result(outcome)
    assert output.read(str(tmp_path), outcome.claim.id, 1, 0, 100) == b"one\ntwo\n"


# Hooks


def test_worker_hooks_are_entered_once_and_each_job_has_its_own_context(pool):
    events, variable, full = [], contextvars.ContextVar("variable"), asyncio.Barrier(20)

    @qdaemon.around_worker
    async def connect():
        await asyncio.sleep(0.001)
        variable.set(["worker"])
        events.append("entered")
        yield
        events.append("left")

    @qdaemon.around_job
    def plain(job):
        variable.set([*variable.get(), job.id])
        yield

    @qdaemon.around_job
    async def awaiting(job):
        await full.wait()
        yield

    async def look():
        return variable.get()

    pool.hand_out([job(look) for _ in range(20)])
    assert all(result(each) == ["worker", each.claim.id] for each in pool.outcomes(20))
    pool.drain()
    wait_for(lambda: pool.drained)
    assert events == ["entered", "left"]


def test_a_job_hook_sees_a_timeout_cleans_up_in_peace_and_cannot_hide_it(pool):
    seen = []

    @qdaemon.around_job
    async def swallows(job):
        try:
            yield
        except BaseException as error:
            pool.signal_children(signal.SIGKILL)
            await asyncio.sleep(0.001)
            seen.append(type(error))

    assert with_short_timeout(pool, forever).problem.code == "timeout"
    assert seen == [qdaemon.Interrupted]


def test_worker_hooks_start_again_after_they_fail_or_end_early(pool):
    holders = []

    @qdaemon.around_worker
    async def connect():
        holders.append(asyncio.current_task())
        if len(holders) == 1:
            raise ConnectionError("not yet")
        yield

    async def breaks_it():
        holders[-1].cancel()
        await asyncio.wait([holders[-1]])

    assert pool.run(job(the_loop)).ending.problem.message == "ConnectionError: not yet"
    for function in breaks_it, the_loop, the_loop:
        result(pool.run(job(function)))
    assert len(holders) == 3


def test_a_worker_hook_that_hangs_yields_to_a_timeout_and_to_the_stop(pool):
    @qdaemon.around_worker
    async def connect():
        await forever()
        yield

    assert with_short_timeout(pool, the_loop).problem.code == "timeout"


# Jobs that need a thread


def test_plain_functions_commands_and_suspects_run_beside_the_loop(pool):
    pool.hand_out([claim("blocks")])
    assert result(pool.run(job(the_loop)))
    assert pool.run(claim(AD_HOC, "true")).state == "succeeded"
    assert result(pool.run(claim("whereabouts")))[0] == os.getpid()
    assert result(pool.run(claim("whereabouts", crashes=2)))[0] != os.getpid()
    assert pool.run(claim("awaits", crashes=2, timeout=0.01)).ending.problem.code == "timeout"


def test_only_so_many_get_a_thread_and_those_that_wait_go_back_at_a_stop(pool):
    most = isolation.MOST_ON_THREADS
    pool.hand_out([claim("blocks") for _ in range(most + 5)])
    assert result(pool.run(job(the_loop)))
    wait_for(lambda: len(pool.running()) == most)
    pool.drain()
    assert [each.ending.kind for each in pool.outcomes(5)] == ["returned"] * 5
    assert not pool.drained


def test_an_idle_thread_leaves_and_another_comes(pool, monkeypatch):
    monkeypatch.setattr(sideline, "_LEAVE_AFTER", 0)
    for _ in range(2):
        _, thread = result(pool.run(claim("whereabouts")))
        wait_for(lambda: thread not in [each.ident for each in threading.enumerate()])  # noqa: B023


def test_what_counts_as_an_async_task(monkeypatch):
    class Object:
        async def __call__(self): ...

    wrapper = wraps(forever)(lambda: forever())
    for function, expected in [
        *((each, "async") for each in (forever, wrapper, Object(), partial(forever))),
        (lambda: time.sleep(1), "thread"),
    ]:
        monkeypatch.setitem(isolation.registry, "it", qdaemon.Task(function, "it", {}))
        assert isolation.isolation_of("it", "async") == expected


# Reloads


def test_a_reload_moves_a_queue_onto_a_loop_and_off_it_while_its_jobs_run(tmp_path):
    tasks.released.clear()
    on_threads = rig.catalog(tmp_path, default=Queue(workers=2))
    with DrivenPool(on_threads) as pool:
        pool.hand_out([claim("blocks"), claim("blocks")])
        wait_for(lambda: len(pool.running()) == 2)
        pool.configure(rig.catalog(tmp_path, default=Queue(workers=5, isolation="async")))
        assert pool.free() == {"default": 3}
        start(pool, forever)
        loop = result(pool.run(job(the_loop)))

        pool.configure(rig.catalog(tmp_path, default=Queue(workers=9, isolation="async")))
        assert (pool.free(), result(pool.run(job(the_loop)))) == ({"default": 6}, loop)

        pool.configure(on_threads)
        tasks.released.set()
        pool.outcomes(2)
        assert result(pool.run(job(the_loop))) != loop
        pool.signal_children(signal.SIGTERM)
        pool.outcomes(1)
        wait_for(lambda: "default-loop" not in [each.name for each in threading.enumerate()])
