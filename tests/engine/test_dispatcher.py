"""The dispatcher over a real journal and pool, with the test taking its turns."""

import json
import logging
import math
import time
from decimal import Decimal
from unittest.mock import Mock

import pytest

from qdaemon.engine.dispatcher import Dispatcher
from qdaemon.journal import Journal, Submission, claims, open_database, steps
from qdaemon.model.errors import JournalUnavailable, Refused
from qdaemon.model.job import Ending, NewJob, Outcome
from qdaemon.settings.schema import Queue, Settings
from tests.engine import rig
from tests.harness import wait_for


class Driven(Dispatcher):
    def turn_until(self, condition):
        return wait_for(lambda: [self.take_turn(), condition()][1], pause=0)

    def do(self, work):
        answer = self.call_and_refresh(work)
        self.turn_until(answer.done)
        return answer.result()

    def submit(self, count=1, **options):
        jobs = [NewJob("noop", "[[],{}]", options)] * count
        return self.do(lambda journal: journal.submit(Submission(jobs, 0), 10**6)).ids

    def job(self, id):
        with self.journal.reader.view() as view:
            return view.job(id)

    def ends(self, ids):
        self.turn_until(lambda: all(self.job(id)["finished_at"] for id in ids))
        return [json.loads(self.job(id)["error"] or "{}").get("code") for id in ids]

    def have_ended(self, ids, ending):
        """As if workers had run these jobs, of a queue that has none."""
        now = time.time()
        held = self.do(lambda journal: [journal.claim_now(id) for id in ids])
        self._outcomes += [Outcome(each, ending(each.id), "succeeded", now, 0.0) for each in held]


@pytest.fixture(params=["sqlite", "postgres"])
def dispatcher(request, tmp_path):
    url = request.getfixturevalue("database_url") if request.param == "postgres" else None
    db = open_database(Settings(str(tmp_path), "unused", database=url), in_use=False)
    catalog = rig.catalog(tmp_path, default=Queue(workers=2), idle=Queue(workers=0))
    dispatcher = Driven(Journal(db, str(tmp_path)), catalog, lambda: None)
    dispatcher.pool.open = True
    yield dispatcher
    dispatcher.pool.drain()
    wait_for(lambda: dispatcher.pool.drained)
    dispatcher.journal.close()


def test_job_is_claimed_run_and_recorded_and_then_it_sleeps(dispatcher):
    assert dispatcher.ends(dispatcher.submit(3)) == [None] * 3
    dispatcher.turn_until(lambda: dispatcher.take_turn() > 0.1)


def test_it_still_sleeps_when_every_statement_is_slow(dispatcher, monkeypatch):
    monkeypatch.setattr(steps, "SECONDS", 0)
    assert dispatcher.ends(dispatcher.submit(3, concurrency=1)) == [None] * 3
    dispatcher.turn_until(lambda: dispatcher.take_turn() > 0.1)


def test_requests_share_a_turn_up_to_an_allowance_and_keep_their_order(dispatcher, monkeypatch):
    monkeypatch.setattr(steps, "SECONDS", math.inf)
    dispatcher.take_turn()
    batch = Submission([NewJob("noop", "[[],{}]", {"queue": "idle"})] * 500, 0)
    answers = [dispatcher.call(lambda journal: journal.submit(batch, 10**6)) for _ in range(20)]
    assert dispatcher.take_turn() <= 0
    assert 1 < sum(answer.done() for answer in answers) < 10
    dispatcher.turn_until(answers[-1].done)
    assert [answer.result().ids[0] for answer in answers] == list(range(1, 10_000, 500))


def test_large_results_take_several_turns_and_a_flush_waits_for_the_last(dispatcher):
    ids, result = dispatcher.submit(8, queue="idle"), json.dumps("x" * 1_000_000)
    dispatcher.have_ended(ids, lambda id: Ending("succeeded", result))
    flushed = dispatcher.flush()
    dispatcher.take_turn()
    assert [dispatcher.job(id)["state"] for id in ids].count("succeeded") == 2
    dispatcher.turn_until(flushed.done)
    assert dispatcher.job(ids[-1])["result"] == result


def test_refusal_and_a_faulty_request_affect_no_other(dispatcher):
    def refuse(journal):
        raise Refused("no", "no")

    def break_down(journal):
        journal.set_paused("default", True)
        raise KeyError("a bug")

    works = [lambda journal: 1, refuse, break_down, lambda journal: 4]
    first, refused, broken, last = map(dispatcher.call, works)
    dispatcher.turn_until(last.done)
    assert (first.result(), refused.exception().code, last.result()) == (1, "no", 4)
    assert isinstance(broken.exception(), KeyError)
    assert dispatcher.writable
    assert dispatcher.ends(dispatcher.submit()) == [None]


def test_outcomes_that_cannot_be_stored_fail_their_own_jobs(dispatcher):
    ids = dispatcher.submit(40, queue="idle")
    dependent = dispatcher.submit(after=[ids[7]])
    dispatcher.have_ended(ids, lambda id: Ending("succeeded", "1"))
    dispatcher._outcomes[7].duration = Decimal(1)
    dispatcher._outcomes[30].ending = Ending("succeeded", Decimal(1))
    codes = dispatcher.ends(ids + dependent)
    assert {at: code for at, code in enumerate(codes) if code} == {
        7: "internal",
        30: "internal",
        40: "dependency_failed",
    }
    assert dispatcher.writable


@pytest.mark.parametrize("waiting", [None, "task"])
@pytest.mark.parametrize("options", ["{not json", '{"rate": "fast"}'])
def test_stored_job_that_cannot_be_read_fails_alone(dispatcher, options, waiting):
    dispatcher.pool.open = False
    ids = dispatcher.submit(20)
    sql = "UPDATE jobs SET options = ?, waiting = ? WHERE id = ?"
    dispatcher.do(lambda journal: journal.db.run(sql, options, waiting, ids[11]))
    dispatcher.pool.open = True
    assert dispatcher.ends(ids) == [None] * 11 + ["internal"] + [None] * 8
    assert dispatcher.do(lambda journal: journal.retry([ids[11]])).changed
    assert dispatcher.ends([ids[11]]) == ["internal"]


def test_bug_that_no_job_explains_is_not_hidden(dispatcher, monkeypatch):
    monkeypatch.setattr(Journal, "next_due", lambda journal: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        dispatcher.turn_until(lambda: dispatcher.call(str).done())  # Requests keep coming.


def test_bug_in_a_chore_fails_no_job_that_it_has_not_reached(dispatcher, monkeypatch):
    ids = dispatcher.submit(3, queue="idle")
    monkeypatch.setitem(dispatcher.journal._chores._chores, "adopt", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        dispatcher.call_and_refresh(str)
        dispatcher.turn_until(lambda: False)
    assert [dispatcher.job(id)["state"] for id in ids] == ["queued"] * 3


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (JournalUnavailable("disk"), "disk"),
        (MemoryError(), "out of memory"),
        (OSError(24, "Too many open files"), "open files"),
    ],
)
def test_outage_says_why_and_keeps_outcomes(dispatcher, monkeypatch, caplog, fault, said):
    def fail(journal):
        raise fault

    ids = dispatcher.submit(queue="idle")
    dispatcher.have_ended(ids, lambda id: Ending("succeeded"))
    with monkeypatch.context() as patch, caplog.at_level(logging.ERROR):
        patch.setattr(Journal, "next_due", fail)
        plain, insisting = dispatcher.call(str), dispatcher.call(str, insist=True)
        assert [dispatcher.take_turn() > 0 for _ in range(5)] == [True] * 5
    (record,) = caplog.records
    assert said in record.getMessage()
    assert isinstance(plain.exception(), JournalUnavailable)
    assert not (dispatcher.writable or insisting.done())
    assert dispatcher.ends(ids) == [None]
    assert dispatcher.writable and insisting.done()


def test_bug_that_every_job_meets_does_not_fail_the_whole_backlog(dispatcher, monkeypatch):
    dispatcher.pool.open = False
    ids = dispatcher.submit(30, retries=1)
    monkeypatch.setattr(claims, "in_force", lambda *options: 1 / 0)
    dispatcher.pool.open = True
    with pytest.raises(ZeroDivisionError):
        dispatcher.ends(ids)
    assert dispatcher.job(ids[-1])["state"] == "queued"


def test_while_chores_are_behind_every_other_answer_goes_before_them(dispatcher, monkeypatch):
    monkeypatch.setattr(steps, "SECONDS", 0)  # One step a turn.
    (parent,) = dispatcher.submit(queue="idle")
    for _ in range(5):
        dispatcher.submit(steps.ROWS, queue="idle", after=[parent])
    dispatcher.do(lambda journal: journal.cancel([parent]))
    advance = Mock(wraps=dispatcher.journal.advance)
    monkeypatch.setattr(dispatcher.journal, "advance", advance)
    dispatcher.turn_until(lambda: advance.called)

    def answers_after_chores():
        advance.reset_mock()
        answer = dispatcher.call(lambda journal: None)
        dispatcher.take_turn()
        assert answer.done()
        return advance.called

    assert [answers_after_chores() for _ in range(4)] == [False, True, False, True]
