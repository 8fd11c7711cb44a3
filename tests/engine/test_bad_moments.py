"""A drain, a reload, a cancel or a failed turn that comes while jobs are held."""

import json

import pytest

from qdaemon.engine import isolation
from qdaemon.engine.dispatcher import Dispatcher
from qdaemon.journal import Journal, SharedState, Submission, open_database
from qdaemon.model.errors import Contended, JournalUnavailable
from qdaemon.model.job import NewJob
from qdaemon.settings.schema import Queue, Settings
from tests.engine import rig, tasks
from tests.engine.rig import DrivenPool, claim
from tests.harness import wait_for


@pytest.fixture
def dispatcher(tmp_path):
    """It has two workers, and each runs a job until the test is over."""
    tasks.released.clear()
    journal = Journal(open_database(Settings(str(tmp_path), "unused"), in_use=False), str(tmp_path))
    dispatcher = Dispatcher(journal, rig.catalog(tmp_path, default=Queue(workers=2)), lambda: None)
    dispatcher.pool.open = True
    jobs = Submission([NewJob("blocks", "[[],{}]", {})] * 2, 0)
    dispatcher.call(lambda journal: journal.submit(jobs, 10))
    wait_for(lambda: [dispatcher.take_turn(), len(dispatcher.pool.running()) == 2][1])
    yield dispatcher
    tasks.released.set()
    dispatcher.pool.drain()
    wait_for(lambda: dispatcher.pool.drained)
    journal.close()


def test_dispatcher_sleeps_through_a_drain(dispatcher):
    dispatcher.pool.drain()
    wait_for(lambda: dispatcher.take_turn() > 0.1, "a long sleep")
    assert len(dispatcher.pool.running()) == 2


def test_dispatcher_sleeps_while_a_worker_that_a_reload_sent_home_is_busy(dispatcher, tmp_path):
    dispatcher.pool.configure(rig.catalog(tmp_path, default=Queue(workers=1)))
    wait_for(lambda: dispatcher.take_turn() > 0.1, "a long sleep")
    assert len(dispatcher.pool.running()) == 2


@pytest.mark.parametrize("fault", [Contended, JournalUnavailable])
def test_progress_outlasts_a_failed_turn_and_hides_no_later_report(dispatcher, monkeypatch, fault):
    quiet, talkative = dispatcher.pool.running()

    def fail(journal):
        talkative.recorder.progress(talkative, 2.0, None)
        raise fault("not now")

    def done(run):
        with dispatcher.journal.reader.view() as view:
            return json.loads(view.job(run.id)["progress"] or "{}").get("done")

    for run in quiet, talkative:
        run.recorder.progress(run, 1.0, None)
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "next_due", fail)
        dispatcher.take_turn()
    wait_for(lambda: [dispatcher.take_turn(), done(talkative)][1])
    assert (done(quiet), done(talkative)) == (1, 2)


@pytest.fixture
def full_sideline(tmp_path):
    """The pool of an async queue, whose threads all run a job until those are released."""
    tasks.released.clear()
    with DrivenPool(rig.catalog(tmp_path, default=Queue(workers=100, isolation="async"))) as pool:
        try:
            pool.hand_out([claim("blocks") for _ in range(isolation.MOST_ON_THREADS)])
            wait_for(lambda: len(pool.running()) == isolation.MOST_ON_THREADS)
            yield pool
        finally:
            tasks.released.set()
            pool.follow(SharedState(cancelled=list(pool.held)))


@pytest.mark.parametrize("is_passed_on", [True, False])
def test_cancel_does_not_wait_for_a_thread_of_an_async_queue(full_sideline, is_passed_on):
    pool, kept, cancelled = full_sideline, claim("noop"), claim("noop")
    cancelled.cancelled = not is_passed_on  # The cancel beats the queue's worker to it.
    pool.hand_out([kept, cancelled, last := claim("awaits")])
    wait_for(lambda: last in [run.claim for run in pool.running()])
    pool.follow(SharedState(cancelled=[cancelled.id, last.id]))
    endings = {each.claim: each.ending.kind for each in pool.outcomes(2)}
    assert (endings.keys(), endings[cancelled]) == ({cancelled, last}, "returned")
    tasks.released.set()
    assert kept in [each.claim for each in pool.outcomes(isolation.MOST_ON_THREADS + 1)]


@pytest.mark.parametrize("halt", ["pause", "quiet"])
def test_a_halted_async_queue_gives_back_the_jobs_that_wait_for_a_thread(full_sideline, halt):
    pool = full_sideline
    pool.hand_out([waiting := claim("noop"), last := claim("awaits")])
    wait_for(lambda: last in [run.claim for run in pool.running()])
    if halt == "pause":
        pool.follow(SharedState(paused={"default"}))
    else:
        pool.open = False
        pool.wake()
    (outcome,) = pool.outcomes(1)
    assert (outcome.claim, outcome.ending.kind) == (waiting, "returned")
