"""The `rate` of a whole queue."""

from collections import Counter

import pytest

from qdaemon.journal import Vacancy
from tests.journal.node import new_job


def paced(node, rate):
    node.do("set_queue_rates", {"default": rate})
    return node


def test_nodes_share_the_rate_and_know_when_to_look_again(site):
    one, other = (paced(site.join(), "1/s") for _ in range(2))
    jobs = one.submit_all([new_job()] * 3).ids
    elsewhere = one.submit(queue="other")
    assert one.claimed_ids(ahead=10) == jobs[:1]
    site.now += 0.25
    assert other.claim() == []
    assert other.do("next_due") == 0.75
    assert other.claimed_ids(queue="other") == [elsewhere]
    site.now += 100
    assert other.claimed_ids() == jobs[1:2], "idle time is not saved up"


def test_two_for_each_customer_and_four_a_second_in_all(site, node):
    paced(node, "4/s")
    node.submit_all([new_job(key=key, concurrency=2) for key in "abc" for _ in range(5)])
    started = []
    for _ in range(16):
        started.append([claim.gate for claim in node.claim()])
        site.now += 0.125
    assert list(map(len, started)) == [1, 0] * 6 + [0] * 4, "one that must wait uses no start"
    assert Counter(gate for gates in started for gate in gates) == {f"key:{k}": 2 for k in "abc"}


def test_a_high_rate_starts_several_at_once(site, node):
    paced(node, "1000/s").submit_all([new_job()] * 100)
    assert len(node.claim(5)) == 5
    assert node.do("next_due") == pytest.approx(0.005, abs=1e-5)
    site.now += 1
    assert len(node.claim()) == 20


def test_a_new_rate_applies_at_once(site, node):
    paced(node, "1/d").submit_all([new_job()] * 5)
    assert len(node.claim()) == 1
    assert paced(node, "1/s").claim() == []
    site.now += 1
    assert len(node.claim()) == 1
    node.do("set_queue_rates", {})
    assert len(node.claim()) == 3


def test_start_that_is_rolled_back_does_not_count(node):
    job = paced(node, "1/d").submit()
    with pytest.raises(InterruptedError), node.writing() as journal:
        assert journal.claim([Vacancy("default", 1)])
        raise InterruptedError
    assert node.claimed_ids() == [job]
