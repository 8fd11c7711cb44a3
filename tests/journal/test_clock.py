"""Waits, when the database's clock is set. The journal is told of no jump; it has to notice."""

from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from qdaemon.journal import clock
from tests.journal.node import new_job

HOUR = 3600


@pytest.fixture
def time(site, monkeypatch):
    class Time:
        uptime = 0.0

        def passes(self, seconds):
            self.uptime += seconds
            site.now += seconds

        def is_set(self, by):
            site.now += by

        def join(self):
            node = site.join()
            db = node.journal.db
            real = db.transaction

            @contextmanager
            def transaction(sync):
                with real(sync=sync):
                    db.now = site.now
                    yield

            db.transaction = transaction
            node.journal._clock = clock.Clock(db)
            node.catch_up()
            return node

    time = Time()
    monkeypatch.setattr(clock, "_uptime", lambda: time.uptime)
    return time


@pytest.fixture(params=[-HOUR, HOUR])
def jump(request, site):
    """With several hosts, a jump forward cannot be told from a pause of one host."""
    return -5 if site.settings.database and request.param > 0 else request.param


def test_delay_retry_and_rate_keep_their_length(time, jump):
    node = time.join()
    retried = node.submit(retries=1)
    node.end(*node.claim(), "failed", retry_in=60)
    delayed = node.submit(delay=60)
    first, rated = node.submit_all([new_job(rate="1/m")] * 2).ids
    assert node.claimed_ids() == [first]
    time.passes(30)
    time.is_set(jump)
    assert (node.claim(), node.do("next_due")) == ([], 30)
    time.passes(30)
    # The gate's own gap may start over, but never grows.
    claimed = node.claimed_ids()
    assert claimed[:2] == [retried, delayed]
    time.passes(0 if rated in claimed else 60)
    assert rated in claimed + node.claimed_ids()


def test_expiry_keeps_its_length(time, jump):
    node = time.join()
    job = node.submit(expires=60, queue="idle")
    time.is_set(jump)
    for seconds, state in [(59, "queued"), (1, "cancelled")]:
        time.passes(seconds)
        node.catch_up()
        assert node.job(job, "state") == state


def test_start_time_follows_the_clock(site, time):
    node = time.join()
    job = node.submit(start_at=datetime.fromtimestamp(site.now + 60, UTC).isoformat())
    time.is_set(-HOUR)
    time.passes(HOUR)
    assert node.claim() == []
    time.passes(60)
    assert node.claimed_ids() == [job]


def test_jump_counts_once_however_many_see_it_and_whatever_is_rolled_back(time):
    nodes = [time.join(), time.join()]
    nodes[0].submit(delay=60)
    time.is_set(-HOUR)
    with pytest.raises(InterruptedError), nodes[0].writing():
        raise InterruptedError
    for node in [*nodes, time.join()]:
        node.catch_up()
        node.submit(delay=60)
        assert node.do("next_due") == 60
    time.passes(60)
    assert len(nodes[1].claim()) == 4


def test_wait_that_begins_just_after_a_jump_is_not_moved(time):
    node = time.join()
    time.is_set(-HOUR)
    node.submit(delay=60)
    node.catch_up()
    assert node.do("next_due") == 60


@pytest.mark.parametrize("site", ["postgres"], indirect=True)
def test_jump_that_another_node_records_during_a_turn_counts_once(time):
    slow, other = time.join(), time.join()
    slow.submit(delay=60)
    with slow.writing() as journal:
        time.is_set(-HOUR)
        other.catch_up()
        journal.next_due()
    slow.catch_up()
    assert slow.do("next_due") == 60
