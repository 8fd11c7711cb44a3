"""Two nodes on PostgreSQL, one of which acts while the other's transaction is open."""

import json
from contextlib import closing, suppress

import pytest

from qdaemon.journal import Batch, Submission, Vacancy, placement, steps
from qdaemon.model.errors import Contended
from qdaemon.model.job import Ending
from qdaemon.model.options import Options
from qdaemon.model.retry_policy import decide
from qdaemon.settings.schema import Retention
from tests.journal.node import Site, new_job
from tests.journal.parent import Parent


@pytest.fixture
def nodes(tmp_path, database_url):
    with closing(Site(tmp_path, database_url)) as site:
        yield site.join(), site.join(t=Options(), new=Options())


@pytest.fixture
def hosts(tmp_path_factory, database_url):
    one, other = (Site(tmp_path_factory.mktemp("host"), database_url) for _ in range(2))
    with closing(one), closing(other):
        yield one.join(), other.join()


def end_untold(node, claim, kind="succeeded"):
    with node.writing() as journal:
        journal.settle([decide(claim, Ending(kind), node.site.now, 0)])


def test_job_that_is_being_adopted_hears_of_its_parents_success(nodes):
    teller, adopter = nodes
    parent = teller.submit()
    child = teller.submit("new", after=[parent])
    end_untold(teller, *teller.claim())
    with adopter.writing() as journal:
        placement.adopt(journal.db, journal.tasks)
        teller.do("advance")
    assert adopter.claimed_ids() == [child]


@pytest.mark.parametrize("seen", [0, 1])
def test_host_looks_again_for_a_job_that_another_had_locked_and_then_left(hosts, seen):
    busy, idle = hosts
    taken, left, *others = (busy.submit(rerun=False) for _ in range(2 + seen))
    idle.catch_up()
    with busy.writing() as its:
        assert [claim.id for claim in its.claim([Vacancy("default", 1, ahead=1)])] == [taken]
        with idle.writing() as journal:
            assert [claim.id for claim in journal.claim([Vacancy("default", 4)])] == others
            assert 0 < journal.next_due() < 0.1
    with idle.writing() as journal:
        assert [claim.id for claim in journal.claim([Vacancy("default", 4)])] == [left]
        assert journal.next_due() is None


def test_job_that_is_being_retried_hears_of_its_parents_success(nodes):
    teller, retrier = nodes
    child = teller.submit(after=[teller.submit()])
    teller.do("cancel", [child])
    end_untold(teller, *teller.claim())
    with retrier.writing() as journal:
        journal.retry([child])
        teller.do("advance")
    assert teller.claimed_ids() == [child]


def test_edge_of_a_job_that_is_being_retried_is_not_pruned(nodes):
    pruner, retrier = nodes
    child = pruner.submit(after=[pruner.submit()])
    pruner.do("cancel", [child])
    end_untold(pruner, *pruner.claim())
    pruner.site.now += 1
    with retrier.writing() as journal:
        journal.retry([child])
        with pytest.raises(Contended):
            pruner.do("prune", Retention(succeeded=0))
    assert pruner.claimed_ids() == [child]


def test_node_does_not_wait_for_a_batch_that_another_is_unpacking(nodes):
    first, second = nodes
    batch = Batch(Submission([new_job()] * 2, 0))
    with first.writing() as journal:
        batch.add_part(journal.db, journal.tasks, batch.open(journal.db, journal.node.id), 9)
    with first.writing() as journal:
        journal.advance()
        second.do("advance")
        assert second.do("next_due") > 0
    assert len(second.claim()) == 2


def test_childs_end_waits_for_a_parent_that_is_parking_and_then_wakes_it(nodes):
    first, second = nodes
    parent = Parent(first)
    parent.spawn(1)
    (child,) = second.claim()
    assert parent.wait("join") is None
    with first.writing() as journal:
        journal.settle([decide(parent.claim, Ending("parked"), first.site.now, 0)])
        with pytest.raises(Contended):
            second.end(child)
    second.end(child)
    assert parent.runs_again()


def test_host_looks_again_when_the_jobs_that_it_could_lock_may_not_start(hosts):
    busy, idle = hosts
    busy.submit(concurrency=1, queue="other")
    busy.claim(queue="other")
    held_back = busy.submit(concurrency=1)
    locked = busy.submit()
    with busy.writing() as its:
        its.submit(Submission([new_job(after=[locked])], 0), 9)
        with idle.writing() as journal:
            assert journal.claim([Vacancy("default", 1, ahead=3)]) == []
            assert journal.next_due() == steps.WHILE_ANOTHER_HOST_IS_AT_IT
    assert (idle.claimed_ids(), idle.job(held_back, "waiting")) == ([locked], "limit")


def test_host_that_has_no_free_slot_stops_looking_again(hosts):
    busy, idle = hosts
    busy.submit()
    with busy.writing() as its:
        its.claim([Vacancy("default", 1)])
        with idle.writing() as journal:
            assert journal.claim([Vacancy("default", 1)]) == []
            assert journal.next_due() == steps.WHILE_ANOTHER_HOST_IS_AT_IT
    with idle.writing() as journal:
        journal.claim([])
        assert journal.next_due() is None


def test_successor_that_is_being_released_hears_of_its_parents_success(nodes):
    teller, releaser = nodes
    teller.submit(unique="k", debounce=1)
    parent = teller.submit(queue="other")
    teller.site.now += 1
    (previous,) = releaser.claim()
    successor = teller.submit(unique="k", debounce=1, after=[parent])
    teller.site.now += 1
    end_untold(teller, *teller.claim(queue="other"))
    with teller.writing() as journal:
        journal.advance()
        with suppress(Contended):
            end_untold(releaser, previous)
    releaser.end(previous)
    assert teller.claimed_ids() == [successor]


def into_inbox(node, payload="[[],{}]", **options):
    with node.writing() as journal:
        sql = "SELECT unnest(submit(0, '{t}', ARRAY[?], ARRAY[?]))"
        return journal.db.value(sql, payload, json.dumps(options))


@pytest.mark.parametrize("waiting", ["task", "inbox"])
def test_node_comes_back_to_a_new_job_that_another_had_locked(nodes, waiting):
    locker, other = nodes
    job = locker.submit("new") if waiting == "task" else into_inbox(locker)
    other.site.now += 3600  # The inbox goes by the server's clock.
    with locker.writing() as its:
        its.submit(Submission([new_job(after=[job])], 0), 9)
        other.do("refresh")
        assert other.do("next_due") == steps.WHILE_ANOTHER_HOST_IS_AT_IT
    assert other.claimed_ids() == [job]


def test_last_arguments_in_the_inbox_win_though_an_earlier_job_was_locked(nodes):
    locker, other = nodes
    first, _ = (into_inbox(locker, f"[[{n}],{{}}]", unique="k", debounce=1) for n in (1, 2))
    with locker.writing() as its:
        its.submit(Submission([new_job(after=[first], queue="other")], 0), 9)
        other.do("refresh")
    other.do("refresh")
    other.site.now += 3600
    assert [claim.payload for claim in other.claim()] == ["[[2],{}]"]


@pytest.mark.parametrize("limited", ["task", "queue"])
def test_turn_that_began_before_anothers_start_does_not_bring_the_next_one_forward(nodes, limited):
    first, late = nodes
    site, options = first.site, {"rate": "1/s"} if limited == "task" else {}
    for node in nodes if limited == "queue" else ():
        node.do("set_queue_rates", {"default": "1/s"})
    first.submit_all([new_job(**options)] * 2)
    with late.writing() as journal:
        site.now += 0.25
        assert len(first.claim(1)) == 1
        assert journal.claim([Vacancy("default", 1)]) == []
    site.now += 0.875
    assert late.claim() == []
    site.now += 0.125
    assert len(late.claim()) == 1


def test_childs_state_goes_with_its_result_though_it_is_retried_meanwhile(nodes, monkeypatch):
    first, second = nodes
    parent = Parent(first)
    (child,) = parent.spawn(1)
    second.end(*second.claim(), "failed")

    def succeed_first(*args, real=steps.first):
        monkeypatch.setattr(steps, "first", real)
        second.do("retry", [child])
        second.end(*second.claim(), result="7")
        return real(*args)

    monkeypatch.setattr(steps, "first", succeed_first)
    assert parent.do("ends_of", [child]) == [(child, "succeeded", "7", "t")]
