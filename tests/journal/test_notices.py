"""Failures are counted as they are recorded, and gathered into a few notices."""

import json

import pytest

from qdaemon.engine.maintenance.notices import Notifier
from qdaemon.journal import unreported
from qdaemon.model.job import Ending, NewJob, Problem
from qdaemon.model.notice import NOTICE, NOTICE_OPTIONS, NOTICE_QUEUE
from qdaemon.model.options import Options
from qdaemon.model.retry_policy import decide
from qdaemon.settings import file
from tests.journal.node import Site, new_job

DELAY, INTERVAL = 10, 900
TO_OPS = 'notify.mail_to = "ops@example.org"\n'


class Host:
    def __init__(self, site, text=TO_OPS):
        self.site, settings = site, file.parse(text, None)
        self.node = site.join(t=Options(), **({NOTICE: NOTICE_OPTIONS} if text else {}))
        self._notifier = Notifier(settings, owner=0)

    def fail(self, count=1, cause="Boom", schedule=None, **options):
        """`cause` may have {} for the job's id."""
        jobs = [NewJob("t", "[[],{}]", options, schedule)] * count
        for at in range(0, count, 1000):
            self.node.submit_all(jobs[at : at + 1000])
            outcomes = []
            for claim in self.node.claim(1000):
                problem = Problem("exception", f"{cause.format(claim.id)}: job {claim.id}")
                outcomes.append(decide(claim, Ending("failed", None, problem), self.site.now, 0))
                outcomes[-1].output = f"{'x' * 4000}the end"
            self.node.do("settle", outcomes)

    def turn(self, refreshed=False):
        with self.node.writing() as journal:
            return self._notifier.submit_due(journal, refreshed=refreshed)

    def notices_after(self, seconds, refreshed=False):
        self.site.now += seconds
        while not self.turn(refreshed):
            pass
        self.claims = self.node.claim(queue=NOTICE_QUEUE)
        return [json.loads(claim.payload)[1] for claim in self.claims]


@pytest.fixture
def host(site):
    return Host(site)


def counts(notices):
    return [notice["jobs"] for notice in notices]


def test_the_first_failure_is_told_soon_and_later_ones_once_in_an_interval(host):
    host.fail(2)
    assert host.turn() == DELAY
    (notice,) = host.notices_after(DELAY)
    (group,) = notice["groups"]
    assert (notice["to"], group["task"], group["jobs"]) == ("ops@example.org", "t", 2)
    assert (group["error"], group["output"][-8:]) == (f"Boom: job {group['job']}", "xthe end")
    for _ in range(3):
        assert host.notices_after(INTERVAL / 4) == []
        host.fail()
    assert counts(host.notices_after(INTERVAL / 4)) == [3]
    assert host.notices_after(10 * INTERVAL) == []
    host.fail()
    assert counts(host.notices_after(DELAY)) == [1]


def test_ten_thousand_failures_make_one_notice(host):
    host.fail(10_000)
    assert counts(host.notices_after(DELAY)) == [10_000]


def test_failures_that_are_all_different_are_gathered_in_steps(host):
    host.fail(2500, cause="Error{}")
    notices = host.notices_after(DELAY)
    assert counts(notices) == [1000, 1000, 500]
    assert {sum("output" in each for each in its["groups"]) for its in notices} == {10}
    assert max(len(claim.payload) for claim in host.claims) < 50_000


def test_every_cause_counts_but_not_a_retry_or_a_cancel(site, host):
    node = host.node
    node.do("cancel", [node.submit()])
    host.fail(retries=1, backoff=10**6)
    node.submit(after=[node.submit(rerun=False)])
    node.claim()
    node.submit(expires=1)
    node.die()
    site.now += 2
    (notice,) = Host(site).notices_after(DELAY)
    causes = {group["cause"] for group in notice["groups"]}
    assert causes == {"unknown_outcome", "dependency_failed", "expired"}


def test_what_is_counted_outlasts_a_crash_and_a_full_backlog(site, host):
    host.fail()
    host.node.die()
    host = Host(site, f"{TO_OPS}limits.backlog = 1")
    host.node.submit_all([new_job(delay=10**6)] * 2)
    assert counts(host.notices_after(DELAY)) == [1]


def test_a_notice_that_fails_for_good_makes_no_notice(host):
    host.fail()
    host.notices_after(DELAY)
    host.node.end(*host.claims, "gave_up")
    assert host.notices_after(10 * INTERVAL, refreshed=True) == []


def test_a_schedule_may_have_its_own_recipients_or_none(site):
    own = {f"s{n}": f'"u{n}@example.org"' for n in range(7)} | {"silent": "[]"}
    text = "".join(
        f'schedules.{name} = {{ cron = "@daily", task = "t", mail_to = {to} }}\n'
        for name, to in own.items()
    )
    host = Host(site, f'{TO_OPS}notify.webhook = "http://127.0.0.1/"\n{text}')
    for schedule in (*own, "stored@1", "other@1", None):
        host.fail(schedule=schedule)
    told = {}
    for notice in host.notices_after(DELAY):
        told.setdefault(notice["to"], []).extend(each["schedule"] for each in notice["groups"])
    assert set(told.pop("webhook")) == {*own, None}
    assert told == {"ops@example.org": [None]} | {f"u{n}@example.org": [f"s{n}"] for n in range(7)}


def test_a_clock_that_is_set_back_holds_no_notice_up(host):
    host.fail()
    host.notices_after(DELAY)
    host.site.now += 1
    host.fail()
    host.turn()
    assert counts(host.notices_after(-86400)) == [1]
    host.site.now += 1
    host.fail()
    assert host.notices_after(DELAY) == []


def test_nothing_is_counted_while_nobody_is_to_be_told(site, host):
    host.node.die()
    (host := Host(site, "")).fail()
    with host.node.writing() as journal:
        assert unreported.owed(journal.db) == []


def test_hosts_share_one_notice_also_one_that_sends_none(database_url, tmp_path):
    sites = [Site(tmp_path / name, database_url) for name in "abc"]
    for name, site in zip("abc", sites, strict=True):
        (tmp_path / name).mkdir()
        site.now = sites[0].now
    hosts = [Host(sites[0]), Host(sites[1]), Host(sites[2], "")]
    try:
        for host in hosts:
            host.fail(5)
        sites[0].now += DELAY
        with hosts[1].node.writing() as journal:  # It is counting one more as the notice falls due.
            unreported.add(journal.db, [1])
            assert hosts[0].turn()
        (notice,) = hosts[0].notices_after(0)
        assert [group["jobs"] for group in notice["groups"]] == [16]
        sites[1].now += DELAY - 1  # Its turn began before that notice, and ends after it.
        hosts[1].fail()
        assert hosts[1].notices_after(2) == []
        hosts[1].fail()
        assert hosts[1].notices_after(DELAY) == []
        assert counts(hosts[0].notices_after(INTERVAL, refreshed=True)) == [2]
    finally:
        for site in sites:
            site.close()
