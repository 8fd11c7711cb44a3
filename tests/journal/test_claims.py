import json
from contextlib import suppress
from functools import partial

import pytest

from qdaemon.journal import Vacancy, nodes
from qdaemon.model.errors import Contended
from qdaemon.model.options import Options
from qdaemon.model.report import Report
from tests.journal.node import new_job


def test_higher_priority_first_then_oldest(node):
    low, first, high, second = (node.submit(priority=p) for p in (-1, 0, 5, 0))
    assert node.claimed_ids() == [high, first, second, low]


def test_tasks_options_are_looked_up_at_the_claim(site, node):
    node.submit()
    node.submit(retries=1)
    node.die()
    claims = site.join(t=Options(retries=9)).claim()
    assert [claim.options.retries for claim in claims] == [9, 1]


def test_job_that_may_start_only_once_is_never_claimed_ahead(node):
    plain, ahead, once = node.submit(), node.submit(), node.submit(rerun=False)
    assert node.claimed_ids(1, ahead=10) == [plain, ahead]
    assert node.claimed_ids(1, ahead=10) == [once]


def test_job_under_a_rate_is_never_claimed_ahead_and_one_under_a_concurrency_is(node):
    jobs = [node.submit(key=key, concurrency=1) for key in "abc"]
    paced = node.submit(rate="1/h")
    assert node.claimed_ids(1, ahead=10) == jobs
    assert node.claimed_ids(1, ahead=10) == [paced]


def test_job_that_a_limit_lets_in_keeps_its_place_before_later_ones(node):
    limited = [node.submit(concurrency=3) for _ in range(4)]
    later = [node.submit() for _ in range(3)]
    assert node.claimed_ids(5) == limited[:3] + later[:2]


@pytest.mark.parametrize("options", [{"concurrency": 1}, {"rate": "1/h"}, {"rerun": False}])
def test_jobs_with_keys_of_their_own_are_claimed_in_a_few_statements(node, monkeypatch, options):
    jobs = node.submit_all([new_job(key=f"k{n}", **options) for n in range(200)]).ids
    statements = []
    monkeypatch.setattr(node.journal.db.meter, "count_statement", statements.append)
    with node.writing() as journal:
        assert [claim.id for claim in journal.claim([Vacancy("default", 200)])] == jobs
    assert len(statements) <= 6


def test_few_rows_are_fetched_for_jobs_that_cannot_be_claimed_ahead(node, monkeypatch):
    node.submit_all([new_job(rerun=False)] * 200)
    node.claim(4, ahead=500)
    rows = []
    monkeypatch.setattr(node.journal.db.meter, "count_statement", rows.append)
    assert len(node.claim(4, ahead=500)) == 4
    assert max(rows) <= 20


def test_claim_given_back_counts_nothing(node):
    id = node.submit()
    node.end(*node.claim(), "returned")
    counts = node.job(id, "state", "attempts", "failures", "interruptions", "crashes", "started_at")
    assert counts == ("queued", 0, 0, 0, 0, None)


def test_stale_claim_changes_nothing(node):
    id = node.submit()
    (stale,) = node.claim()
    node.end(stale, "interrupted")
    (current,) = node.claim()
    for kind in ("succeeded", "failed", "returned"):
        node.end(stale, kind)
    assert node.do("checkpoint", stale, "1") is False
    assert node.job(id, "state", "saved", "failures") == ("running", None, 0)
    assert node.do("checkpoint", current, "2") is True


def test_delay_retry_and_expiry_follow_the_clock(site, node):
    id = node.submit(delay=10, retries=1, expires=100)
    assert (node.claim(), node.do("next_due")) == ([], 10)
    site.now += 10
    node.end(*node.claim(), "failed", retry_in=200)
    assert node.job(id, "state", "waiting", "failures") == ("queued", "retry", 1)
    site.now += 100
    assert node.claim() == []
    assert node.job(id, "state") == "cancelled"
    assert json.loads(node.job(id, "error"))["code"] == "expired"


def test_cancel_of_a_running_job_outlasts_its_node(site, node):
    id = node.submit()
    node.claim()
    assert node.do("cancel", [id]).changed == [id]
    assert node.do("refresh").cancelled == [id]
    node.die()
    assert site.join().job(id, "state") == "cancelled"


def test_history_keeps_the_last_hundred_runs(node):
    id = node.submit()
    for _ in range(103):
        node.end(*node.claim(), "yielded")
    assert [run["attempt"] for run in node.job(id, "history")] == list(range(4, 104))


def test_living_nodes_jobs_are_reserved_and_a_dead_ones_recovered(site, node):
    again, once = node.submit_all([new_job(), new_job(rerun=False)]).ids
    node.do("checkpoint", node.claim()[0], "42")

    successor = site.join()
    assert successor.first_refresh.reserved == {"default": 2}
    assert successor.claim() == []

    node.die()
    (report,) = successor.do("refresh").recovered
    assert (report.outcome, report.jobs["interrupted"]) == ("crash", 2)
    assert [(claim.id, claim.saved, claim.crashes) for claim in successor.claim()] == [
        (again, "42", 1)
    ]
    assert successor.job(once, "state") == "failed"
    assert json.loads(successor.job(once, "error"))["code"] == "unknown_outcome"


def test_a_recovery_that_is_rolled_back_is_done_again_at_once(site, node):
    id = node.submit()
    node.claim()
    successor = site.join()
    node.die()
    with pytest.raises(TimeoutError), successor.writing() as journal:
        assert journal.refresh().recovered
        raise TimeoutError

    assert successor.do("refresh").recovered
    assert [claim.id for claim in successor.claim()] == [id]


@pytest.mark.parametrize("site", ["postgres"], indirect=True)
def test_a_job_that_ends_during_its_nodes_recovery_is_reported_as_it_is_stored(
    site, node, monkeypatch
):
    id = node.submit()
    (claim,) = node.claim()
    other = site.join()

    def decide_after_a_late_outcome(*run, decide=nodes.decide):
        with suppress(Contended):
            node.end(claim, "succeeded")
        return decide(*run)

    monkeypatch.setattr(other.journal.node, "_is_alive", lambda node: False)
    monkeypatch.setattr(nodes, "decide", decide_after_a_late_outcome)
    (report,) = other.do("refresh").recovered
    assert report.jobs["interrupted"] == other.job(id, "crashes")


def dies_as_it_is_looked_at(monkeypatch, other, last_commit):
    """Its last commit lands after `other` has read the nodes. Return the reports of its death."""
    monkeypatch.setattr(other.journal.node, "_is_alive", lambda node: last_commit() and False)
    return other.do("refresh").recovered


@pytest.mark.parametrize("site", ["postgres"], indirect=True)
def test_a_stop_that_is_noted_just_before_the_recovery_makes_it_no_crash(site, node, monkeypatch):
    id = node.submit()
    node.claim()
    note_stop = partial(node.do, "set_state", "stopping", "SIGTERM")
    (report,) = dies_as_it_is_looked_at(monkeypatch, other := site.join(), note_stop)
    assert (report.outcome, report.cause) == ("killed", "SIGTERM")
    assert other.job(id, "crashes", "interruptions") == (0, 1)


@pytest.mark.parametrize("site", ["postgres"], indirect=True)
def test_a_report_that_is_left_just_before_the_recovery_is_the_only_one(site, node, monkeypatch):
    node.do("set_state", "stopping", "SIGTERM")
    leave = partial(node.do, "leave", Report("clean", "SIGTERM", 1, 0))
    assert dies_as_it_is_looked_at(monkeypatch, site.join(), leave) == []


def test_lock_files_of_dead_nodes_do_not_pile_up(site, node, tmp_path):
    for _ in range(5):
        node.die()
        node = site.join()
    assert len(list(tmp_path.glob("nodes/*"))) == 2


def test_death_during_or_after_a_stop_is_an_interruption(site, node):
    id = node.submit()
    node.claim()
    node.do("set_state", "stopping", "SIGTERM")
    node.die()

    node = site.join()
    node.claim()
    node.do("leave", Report("deadline", "SIGTERM", 1, site.now))
    node.die()

    node = site.join()
    assert node.job(id, "state", "interruptions", "crashes", "failures") == ("queued", 2, 0, 0)
    assert [report.outcome for report in node.ask("shutdowns", 9)] == ["deadline", "killed"]


def test_longest_wait_looks_at_every_priority(site, node):
    node.submit(priority=-5)
    site.now += 60
    node.submit_all([new_job(priority=1)] * 150)
    node.submit(delay=5)
    assert node.ask("longest_wait", "default") == 60
