"""No transaction grows with the backlog, the width or depth of a graph, or the size of payloads.

Each shape sets something up, yields, and then does the work that is measured. Steps are made small,
so that small shapes take many.
"""

import json
import math
import random
from contextlib import closing

import pytest

from qdaemon.journal import Batch, Submission, Vacancy, steps
from qdaemon.model.job import Ending, NewJob
from qdaemon.model.options import Options
from qdaemon.model.retry_policy import decide
from qdaemon.settings.schema import Retention
from tests.journal.costs import Costs
from tests.journal.node import Site, new_job
from tests.journal.parent import Parent

ROWS = 10
SMALL, LARGE = 40, 120
SHAPES = []


def shape(function):
    SHAPES.append(function)
    return function


def text(size):
    return json.dumps(random.Random(size).randbytes(size // 2).hex())  # It will not compress.


def count(node, state):
    return sum(its[state] for its in node.ask("counts").values())


def in_steps(node, action, jobs):
    while jobs:
        jobs = node.do(action, jobs).rest


def settle_all(node, claims, ending=None):
    ending, now = ending or Ending("succeeded"), node.site.now
    outcomes = [decide(claim, ending, now, claim.id / 10**6) for claim in claims]
    while outcomes:
        step = node.journal.one_step_of(outcomes)
        node.do("settle", step)
        del outcomes[: len(step)]


def prune_all(node):
    node.site.now += 1
    while node.do("prune", Retention(0, 0))[1]:
        pass


def store_batch(node, jobs):
    batch = Batch(Submission(jobs, 0))
    with node.writing() as journal:
        start = batch.open(journal.db, journal.node.id)
    while start is not None:
        with node.writing() as journal:
            start = batch.add_part(journal.db, journal.tasks, start, 10**6)
    node.catch_up()


def fan_out(node, n):
    parent = node.submit()
    (claim,) = node.claim()
    return claim, node.submit_all([new_job(after=[parent])] * n).ids


@shape
def releasing_dependents(node, n):
    claim, dependents = fan_out(node, n)
    yield
    node.submit(after=[claim.id], delay=9)
    node.end(claim)
    assert node.claimed_ids(n) == dependents


@shape
def failing_and_retrying_dependents(node, n):
    claim, dependents = fan_out(node, n)
    yield
    node.end(claim, "failed")
    node.submit(after=[claim.id])
    assert count(node, "failed") == n + 2
    in_steps(node, "retry", [claim.id, *dependents])
    assert count(node, "queued") == n + 1


@shape
def two_stages(node, n):
    parents = node.submit_all([new_job()] * 12).ids
    claims = node.claim()
    yield
    store_batch(node, [new_job(after=parents)] * n)
    settle_all(node, claims)
    settle_all(node, node.claim(n))
    assert count(node, "succeeded") == n + 12
    prune_all(node)
    assert count(node, "succeeded") == 0


@shape
def failing_a_chain(node, n):
    last = node.submit()
    (claim,) = node.claim()
    for _ in range(n):
        last = node.submit(after=[last])
    yield
    node.end(claim, "failed")
    assert node.job(last, "state") == "failed"
    prune_all(node)
    assert count(node, "failed") == 0


@shape
def passing_by_results_that_are_needed(node, n):
    parents = node.submit_all([new_job()] * n).ids
    node.submit_all([new_job(after=[parent], delay=99) for parent in parents])
    settle_all(node, node.claim(n))
    yield
    prune_all(node)
    assert count(node, "succeeded") == n


@shape
def large_values(node, n):
    """Here it is the size that grows, and not the number."""
    value = text(n * 128)
    jobs = [NewJob("t", f"[[{value}],{{}}]", {})] * 40
    yield
    store_batch(node, jobs)
    claims = node.claim(20)
    assert {claim.payload for claim in claims} == {jobs[0].payload}
    settle_all(node, claims, Ending("succeeded", value))
    in_steps(node, "cancel", [claim.id + 20 for claim in claims])
    prune_all(node)
    assert node.ask("counts") == {}


@shape
def distinct_keys(node, n):
    yield
    store_batch(node, [new_job(concurrency=1, key=f"{i // 2}", unique=f"{i}") for i in range(n)])
    for _ in range(2):
        claims = node.claim(n)
        assert len(claims) == n // 2
        settle_all(node, claims)


@shape
def raising_rates(node, n):
    node.submit_all([new_job(rate="1/h", key=f"{i // 2}") for i in range(2 * n)])
    settle_all(node, node.claim(2 * n))
    yield
    node.do("offer", node.journal.tasks)
    assert node.claim(n) == []


@shape
def adding_a_rate_to_a_backlog(node, n):
    node.submit_all([new_job()] * n)
    yield
    for _ in range(2):
        node.do("offer", {"t": Options(rate="1/h")})
        node.claim(n)
    node.site.now += 3600
    assert (len(node.claim(n)), count(node, "running")) == (1, 2)


@shape
def waking_and_expiring(node, n):
    node.submit_all([new_job(expires=5)] * n + [new_job(delay=5)] * n)
    yield
    node.site.now += 5
    node.do("claim", [Vacancy("default", 1)])
    assert (len(node.claim(2 * n)), count(node, "cancelled")) == (n, n)


@shape
def losing_and_gaining_a_task(node, n):
    node.submit_all([new_job()] * n)
    yield
    node.do("offer", {})
    assert node.claim(n) == []
    node.do("offer", {"t": Options(queue="other")})
    node.do("refresh")
    assert len(node.claim(n, queue="other")) == n


@shape
def recovering_a_dead_nodes_jobs(node, n):
    node.submit_all([new_job()] * n)
    node.claim(n)
    successor = node.site.join()
    node.die()
    yield successor
    while (shared := successor.do("refresh")).recovering:
        pass
    assert [report.jobs["interrupted"] for report in shared.recovered] == [n]
    assert count(successor, "queued") == n


@shape
def moving_waits_with_the_clock(node, n):
    node.submit_all([new_job(delay=5)] * n)
    yield
    with node.writing() as journal:
        journal.db.run("UPDATE clock SET shift = -10")
    assert len(node.claim(n)) == n


@shape
def passing_by_other_hosts_jobs(node, n):
    node.submit_all([new_job(priority=i % 2) for i in range(n)])
    node.do("offer", {"ours": Options()})
    ours = node.submit("ours")
    node.journal._claimer.foreign.tasks = frozenset({"t"})
    yield
    assert node.claimed_ids(1) == [ours]


@shape
def cancelling_retrying_and_joining_children(node, n):
    parent = Parent(node)
    children = parent.spawn(n)
    parent.park("join")
    yield
    node.do("cancel", [parent.id])
    assert count(node, "cancelled") == n + 1
    node.do("retry", [parent.id])
    assert parent.runs_again()
    parent.park("join")
    settle_all(node, node.claim(n), Ending("succeeded", text(5000)))
    assert parent.runs_again()
    while children:
        del children[: len(parent.do("ends_of", children))]


@shape
def recalling_and_pruning_records(node, n):
    parent = Parent(node)
    for number in range(n):
        parent.do("step", parent.claim, f"{number}", text(3000), 0)
    yield
    recalled = [("", "")]
    while page := parent.do("recall", parent.id, recalled[-1][:2]):
        recalled += page
    assert len(recalled) == n + 1
    node.end(parent.claim)
    prune_all(node)
    node.catch_up()
    assert parent.do("recall", parent.id, ("", "")) == []


@shape
def waking_parked_jobs(node, n):
    node.submit_all([new_job()] * n)
    for claim in node.claim(n):
        Parent(node, claim).park("delay", seconds=5)
    yield
    node.site.now += 5
    assert len(node.claim(n)) == n


@shape
def bringing_back_dependents(node, n):
    claim, _ = fan_out(node, n)
    node.end(claim, "failed")
    yield
    node.do("retry", [claim.id], True)
    assert count(node, "queued") == n + 1


def letting_in_the_inbox(node, n):
    parent = node.submit()
    options = [json.dumps({"after": [parent], "unique": f"{i}"}) for i in range(n)]
    with node.writing() as journal:
        journal.db.run("SELECT submit(0, ?, ?, ?)", ["t"] * n, ["[[],{}]"] * n, options)
    yield
    node.submit()
    node.do("refresh")
    assert node.job(parent + n, "waiting") == "after"


def a_days_work_beside_a_backlog(node, n):
    kinds = [{}, {"delay": 999}, {"concurrency": 1}, {"rate": "1/h", "key": "r"}, {"task": "new"}]
    kinds += [{"expires": 999}, {"after": [1]}, {"queue": "other"}]
    node.submit(delay=999)
    node.submit_all([new_job(queue="done")] * n)
    settle_all(node, node.claim(n, queue="done"))
    node.submit_all([new_job(**kind) for kind in kinds] * n)
    yield
    ids = [node.submit(unique=f"{at}", **kind) for at, kind in enumerate(kinds)]
    assert len(set(ids)) == len(kinds)
    ways = ["succeeded", "failed", "yielded", "succeeded"]
    for claim, way in zip(node.claim(4), ways, strict=True):
        node.end(claim, way)
    node.do("cancel", ids)
    node.do("retry", ids)
    node.do("refresh")
    node.do("offer", node.journal.tasks)
    node.do("prune", Retention())


def idle_queues(node, n):
    vacancies = [Vacancy(f"idle{i}", 4) for i in range(n)] + [Vacancy("default", 4)]
    job = node.submit()
    yield
    assert [claim.id for claim in node.do("claim", vacancies)] == [job]


@pytest.fixture
def costs(tmp_path, monkeypatch, request):
    """Each transaction's cost, for a shape at the two sizes."""

    def measure(shape, kind, rows=ROWS):
        monkeypatch.setattr(steps, "ROWS", rows)
        monkeypatch.setattr(steps, "SECONDS", math.inf)
        cluster = request.getfixturevalue("postgres") if kind == "postgres" else None
        for n in (SMALL, LARGE):
            (home := tmp_path / f"{rows}-{n}").mkdir()
            url = cluster.scratch_database() if cluster else None
            with closing(Site(home, url)) as site:
                work = shape(node := site.join(), n)
                measured = Costs(next(work) or node)
                assert list(work) == []
            yield measured

    return measure


on_both = pytest.mark.parametrize("kind", ["sqlite", "postgres"])


def assert_bounded(small, large):
    assert max(large) <= 1.5 * max(small), "a transaction has grown"
    assert sum(large) <= 1.25 * LARGE / SMALL * sum(small), (
        "the work has grown faster than its size"
    )


@on_both
@pytest.mark.parametrize("shape", SHAPES)
def test_work_goes_in_steps_that_do_not_grow(costs, shape, kind):
    assert_bounded(*costs(shape, kind))


def test_the_inbox_is_let_in_in_steps(costs):
    assert_bounded(*costs(letting_in_the_inbox, "postgres"))


@pytest.mark.parametrize("shape", [*SHAPES, letting_in_the_inbox])
def test_without_the_bound_each_of_those_does_grow(costs, shape):
    kind = "postgres" if shape is letting_in_the_inbox else "sqlite"
    with pytest.raises(AssertionError, match="a transaction has grown"):
        assert_bounded(*costs(shape, kind, rows=10**6))


@on_both
@pytest.mark.parametrize("shape", [a_days_work_beside_a_backlog, idle_queues])
def test_routine_work_costs_the_same_whatever_else_there_is(costs, shape, kind):
    small, large = costs(shape, kind)
    assert sum(large) <= 1.1 * sum(small)
