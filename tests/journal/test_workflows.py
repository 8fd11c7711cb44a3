"""Records, parking, and what a parent's fate means for its children."""

import json

import pytest

from qdaemon.journal import Batch, Submission, steps
from qdaemon.journal.records import Stale
from qdaemon.journal.relatives import Relatives
from qdaemon.model.errors import Refused
from qdaemon.settings.schema import Retention
from tests.journal.node import new_job
from tests.journal.parent import Parent


@pytest.fixture
def parent(node):
    return Parent(node)


def states(node, jobs):
    return [node.job(job, "state") for job in jobs]


def prune(node):
    node.site.now += 1
    while node.do("prune", Retention(0, 0))[1]:
        pass
    node.catch_up()


def test_parent_wakes_once_all_children_have_ended_in_any_way(site, node, parent):
    ids = parent.spawn(2) + parent.spawn(0, "none")
    cancelled, expired = parent.spawn(2, "other", expires=5, queue="idle")
    assert parent.wait("join", "none") == "met"
    parent.park("join")
    first, second = node.claim()
    node.end(first, result="1")
    assert not parent.runs_again()
    node.end(second, "failed")
    assert parent.runs_again()
    assert [row[:2] for row in parent.do("ends_of", ids)] == [
        (first.id, "succeeded"),
        (second.id, "failed"),
    ]

    parent.park("join", "other")
    node.do("cancel", [cancelled])
    site.now += 5
    assert parent.runs_again()
    assert (parent.wait("join", "other"), states(node, [expired])) == ("met", ["cancelled"])
    counts = node.job(parent.id, "failures", "interruptions", "crashes")
    assert counts == (0, 0, 0)


@pytest.mark.parametrize("kind", ["join", "receive"])
def test_what_comes_while_it_is_parking_wakes_it(node, parent, kind):
    parent.spawn(1)
    assert parent.wait(kind) is None
    node.end(*node.claim()) if kind == "join" else parent.do("send", parent.id, "s", "1")
    node.end(parent.claim, "parked")
    assert parent.runs_again()
    assert not parent.runs_again()
    assert parent.wait(kind) == "met"


def test_parked_job_holds_no_concurrency_slot_and_does_not_expire(site, node):
    first = Parent(node, concurrency=1, expires=5)
    second = node.submit(queue="parents", concurrency=1)
    first.park("delay", seconds=60)
    (claim,) = node.claim(queue="parents")
    assert (claim.id, node.do("next_due")) == (second, 60)
    site.now += 60
    assert not first.runs_again()
    node.end(claim)
    assert first.runs_again()
    assert first.wait("delay", seconds=999) == "met"


def test_timeout_is_recorded_and_a_late_event_does_not_change_it(site, parent):
    parent.park("receive", seconds=60)
    site.now += 61
    assert parent.do("send", parent.id, "s", "1") is False
    assert parent.runs_again()
    assert [parent.wait("receive", seconds=999) for _ in range(2)] == ["timed_out"] * 2


def test_event_that_came_in_time_counts_however_late_the_job_runs(site, parent):
    parent.park("receive", seconds=60)
    assert parent.do("send", parent.id, "s", "7") is True
    site.now += 999
    assert parent.runs_again()
    assert parent.do("wait", parent.claim, "s", "receive", 60, None) == ("met", "7")


def test_event_may_be_sent_again_but_not_changed_or_sent_to_an_ended_job(node, parent):
    parent.do("send", parent.id, "e", '{"a":1,"b":2}')
    node.end(parent.claim)
    parent.do("send", parent.id, "e", '{"b":2,"a":1}')
    for job, name, code in [
        (1, "e", "event_conflict"),
        (1, "f", "wrong_state"),
        (9, "e", "not_found"),
    ]:
        with pytest.raises(Refused) as refusal:
            parent.do("send", job, name, "true")
        assert refusal.value.code == code


def test_stale_claim_writes_nothing(node, parent):
    node.end(parent.claim, "interrupted")
    for write in (lambda: parent.spawn(1), lambda: parent.wait("receive")):
        with pytest.raises(Stale):
            write()
    with pytest.raises(Stale):
        parent.do("step", parent.claim, "s", "1", 0)
    assert (parent.do("recall", parent.id, ("", "")), node.claim()) == ([], [])


def test_run_that_dies_after_its_wait_began_is_not_parked(site, node, parent):
    assert parent.wait("receive") is None
    node.die()
    assert site.join().claimed_ids(queue="parents") == [parent.id]


@pytest.mark.parametrize("how", ["cancel", "gave_up"])
def test_parents_end_cancels_descendants_even_below_one_that_succeeded(node, parent, how):
    parent.spawn(2)
    done, running = node.claim()
    grandchildren = Parent(node, done).spawn(2, delay=99)
    node.end(done)
    if how == "cancel":
        parent.park("join")
        node.do("cancel", [parent.id])
    else:
        node.end(parent.claim, how)
    assert states(node, [done.id, *grandchildren]) == ["succeeded", "cancelled", "cancelled"]
    assert node.do("refresh").cancelled == [running.id]


def test_retry_queues_the_children_that_did_not_succeed_before_the_parent(
    node, parent, monkeypatch
):
    monkeypatch.setattr(steps, "SECONDS", 0)
    ids = parent.spawn(4)
    good, bad, stopping = node.claim(3)
    node.end(good)
    node.end(bad, "failed")
    node.end(parent.claim, "gave_up")
    with node.writing() as journal:
        journal.retry([parent.id])
    assert node.job(parent.id, "waiting") == "children"
    assert parent.runs_again()
    node.end(stopping, "cancelled")
    assert states(node, ids) == ["succeeded", "queued", "queued", "queued"]
    parent.park("join")
    for claim in node.claim():
        assert not parent.runs_again()
        node.end(claim)
    assert parent.runs_again()


def test_children_are_kept_until_their_parent_has_succeeded_and_records_go_with_it(node, parent):
    parent.do("step", parent.claim, "a", json.dumps("x" * 5000), 0)
    (child,) = parent.spawn(1)
    node.end(*node.claim())
    prune(node)
    assert states(node, [child]) == ["succeeded"]
    node.end(parent.claim)
    prune(node)
    assert (node.ask("counts"), parent.do("recall", parent.id, ("", ""))) == ({}, [])


def test_children_unpacked_after_their_parent_was_cancelled_are_cancelled(
    node, parent, monkeypatch
):
    monkeypatch.setattr(node.journal.db.meter, "rows", 3)
    batch = Batch(Submission([new_job(delay=9)] * 10, 0))
    with node.writing() as journal:
        start = batch.open(journal.db, journal.node.id)
        while start is not None:
            start = batch.add_part(
                *(journal.db, journal.tasks, start, 99),
                lambda: journal.records.begin_spawn(parent.claim, "s", 10),
            )
        journal.cancel([parent.id])
    node.end(parent.claim, "cancelled")
    assert states(node, parent.do("spawned", parent.id, "s").ids) == ["cancelled"] * 10


def test_retry_can_bring_back_the_dependents_that_failed_because_of_it(node):
    top, other = node.submit_all([new_job()] * 2).ids
    left, right, given_up = node.submit_all([new_job(after=[top])] * 3).ids
    bottom, doomed = node.submit(after=[left, right]), node.submit(after=[left, other])
    node.do("cancel", [given_up])
    for claim in node.claim():
        node.end(claim, "failed")
    node.do("retry", [top], True)
    assert states(node, [left, right, bottom]) == ["queued"] * 3
    assert states(node, [given_up, doomed]) == ["cancelled", "failed"]


@pytest.mark.parametrize("child_succeeds", [False, True])
def test_retry_undoes_a_cancel_below_a_child_that_is_not_retried(node, parent, child_succeeds):
    parent.spawn(1)
    child = Parent(node, *node.claim())
    failed, cancelled = child.spawn(2)
    node.end(*node.claim(1), "failed")
    if child_succeeds:
        node.end(child.claim)
    parent.park("receive")
    node.do("cancel", [parent.id])
    assert states(node, [failed, cancelled]) == ["failed", "cancelled"]
    node.do("retry", [parent.id])
    assert states(node, [failed, cancelled]) == ["failed", "queued"]


@pytest.mark.parametrize("ending", ["cancelled", "returned", "interrupted", "crashed"])
@pytest.mark.parametrize("child_succeeds", [False, True])
def test_retry_undoes_the_cancel_of_a_grandchild_that_was_running(
    node, parent, child_succeeds, ending
):
    parent.spawn(1)
    (child,) = node.claim()
    ids = Parent(node, child).spawn(2)
    with_the_parent, on_request = node.claim()
    if child_succeeds:
        node.end(child)
    node.do("cancel", [on_request.id])
    node.end(parent.claim, "gave_up")
    node.end(with_the_parent, ending)
    node.end(on_request, ending)
    assert states(node, ids) == ["cancelled", "cancelled"]
    node.do("retry", [parent.id])
    assert states(node, ids) == ["queued", "cancelled"]


def test_parks_do_not_lengthen_the_backoff_of_a_retry(site, node, parent):
    for name in "abcde":
        parent.park("delay", name, seconds=1)
        site.now += 1
        assert parent.runs_again()
    node.end(parent.claim, "deferred")
    assert node.do("next_due") <= 5 * 1.25


def test_job_that_is_being_cancelled_spawns_nothing(node, parent):
    node.do("cancel", [parent.id])
    with pytest.raises(Stale):
        parent.spawn(1)
    assert node.claim() == []


@pytest.mark.parametrize("is_being_restored", [False, True])
def test_join_does_not_see_children_that_were_cancelled_from_above(node, is_being_restored):
    parent = Parent(node)
    parent.spawn(1)
    child = Parent(node, *node.claim())
    child.spawn(1)
    node.end(parent.claim, "gave_up")
    if is_being_restored:
        with node.writing() as journal:
            journal.retry([parent.id])
            Relatives(journal.db).follow_up()
    with pytest.raises(Stale):
        child.wait("join")
    node.do("retry", [parent.id])
    assert child.wait("join") is None
