"""What the torture excuses and what it does not, on evidence that is made up."""

import random
import signal
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from tests.harness import wait_for
from tests.torture import checks
from tests.torture.evidence import Evidence, Job
from tests.torture.faults.disk import PowerFaults
from tests.torture.producers import Producers
from tests.torture.sender import Sent
from tests.torture.supervisor import Life
from tests.torture.timing import Timing


def failed_checks(life, *, came_to_rest, jobs=(), sent=()):
    """Of a run with one daemon that left no report, and jobs that are all unfinished."""
    evidence = Evidence.__new__(Evidence)
    vars(evidence).update(
        {name: {} for name in ("acknowledged", "runs", "records", "roots", "cancelled_at")},
        timing=Timing(),
        came_to_rest=came_to_rest,
        lives={life.pid: life},
        jobs=jobs,
        sent=dict(sent),
        reports=[],
        damage=[],
        tallies=[len(jobs), 0, 0, 0],
    )
    return {violation.check for violation in checks.violations(evidence)}


def ended_by(number):
    life = Life(pid=2, host="a", ready=True)
    life.got(number, 100, "the test")
    life.status = -number
    return life


def test_a_daemon_that_is_aborted_for_its_stacks_is_not_blamed_for_that():
    assert not failed_checks(ended_by(signal.SIGABRT), came_to_rest=True)


def test_a_daemon_that_outlasts_that_abort_is_still_to_be_killed():
    assert not ended_by(signal.SIGABRT).killed


def test_a_daemon_that_aborts_by_itself_is_blamed():
    life = Life(pid=2, host="a", ready=True, status=-signal.SIGABRT)
    assert failed_checks(life, came_to_rest=True) == {"exit_status", "reported"}


@pytest.mark.parametrize(
    ("came_to_rest", "failed"),
    [(False, set()), (True, {"kept", "contained", "delivered", "reported"})],
)
def test_what_is_left_undone_counts_only_once_the_jobs_have_come_to_rest(came_to_rest, failed):
    jobs = [
        Job(id, name, None, "queued", 0, 0, 0, None, None, None, None)
        for id, name in enumerate(["flow-0", "exits-0"])
    ]
    sent = {("flow-0", "early"): Sent("value", late=False)}
    life = ended_by(signal.SIGKILL)
    assert failed_checks(life, came_to_rest=came_to_rest, jobs=jobs, sent=sent) == failed


def test_only_an_upgrades_new_process_may_exit_1_before_it_is_ready():
    life = Life(pid=2, host="a", status=1)
    assert failed_checks(life, came_to_rest=True) == {"exit_status"}
    life.is_successor = True
    assert not failed_checks(life, came_to_rest=True)


def test_any_exception_from_the_client_is_a_violation():
    client = Mock(**{"submit_many.side_effect": KeyError("ids")})
    host = SimpleNamespace(name="a", connect=lambda **how: client)
    producers = Producers([host], "command.sh", set(), Timing(), seed=1)
    producers.stop()
    wait_for(lambda: producers.stopped)
    assert any("KeyError('ids')" in each.detail for each in producers.violations)


def test_the_size_of_the_journal_does_not_change_the_faults_that_a_seed_gives():
    def next_draw_after_cuts(pages):
        store = Mock(write_some_pages=lambda chance: chance.choices([True, False], k=pages))
        chance = random.Random(1)
        faults = PowerFaults(Mock(hosts={"a": None}), store, {}, chance)
        for _ in range(10):
            faults.cut()
        return chance.random()

    assert next_draw_after_cuts(pages=100) == next_draw_after_cuts(pages=200)
