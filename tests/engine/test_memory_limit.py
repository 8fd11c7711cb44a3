"""`memory_limit` and `recycle_above`, on real processes."""

import json
import shlex
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from qdaemon.engine import output
from qdaemon.engine.runners.choice import runner_for
from qdaemon.engine.runners.command import CommandRunner
from qdaemon.engine.runners.process import ProcessRunner
from qdaemon.engine.runners.runner import Origin
from qdaemon.model import values
from qdaemon.model.job import AD_HOC
from qdaemon.settings.schema import Queue
from tests.engine import rig
from tests.engine.rig import claim
from tests.harness import is_alive, wait_for

MB = 2**20


def holder(megabytes, then="time.sleep(60)"):
    code = f"import os, time; a = b'x' * {megabytes * MB}; print(os.getpid(), flush=True); {then}"
    return [sys.executable, "-IS", "-c", code]


@pytest.fixture
def catalog(tmp_path):
    return rig.catalog(
        tmp_path,
        default=Queue(isolation="process"),
        recycled=Queue(isolation="process", recycle_above=60 * MB),
        threads=Queue(),
        loop=Queue(isolation="async"),
    )


@pytest.fixture
def command(catalog):
    runner = CommandRunner(Origin.note())
    return lambda argv, **options: rig.run_with(runner, catalog, claim(AD_HOC, *argv, **options))


@pytest.fixture
def job(catalog):
    with closing(ProcessRunner(Origin.note())) as runner:
        yield lambda *call, **options: rig.run_with(runner, catalog, claim(*call, **options))


def pid_of(outcome):
    assert outcome.state == "succeeded", outcome.ending
    return json.loads(outcome.ending.result)


@pytest.mark.parametrize(
    "script",
    ["exec {0}", "{1} & {1} & wait", "trap '' TERM; (setsid env -i {0} &); sleep 60"],
    ids=["itself", "two children together", "a detached orphan"],
)
def test_a_command_past_its_limit_is_killed_with_all_that_it_started(command, tmp_path, script):
    script = script.format(shlex.join(holder(60)), shlex.join(holder(30)))

    outcome = command(["sh", "-c", f"echo $$; {script}"], memory_limit=50 * MB)

    assert (outcome.state, outcome.ending.problem.code) == ("failed", "memory")
    assert outcome.ending.problem.message.endswith("MB, past its memory_limit of 50 MB")
    pids = output.read(str(tmp_path), outcome.claim.id, 1, 0, 100).split()
    assert pids and not any(is_alive(int(pid)) for pid in pids)


def test_forks_that_share_their_memory_stay_within_the_limit(command):
    forks = holder(30, then="os.fork(); os.fork(); time.sleep(0.4)")
    assert command(forks, memory_limit=50 * MB).state == "succeeded"


def test_it_is_a_failure_like_any_other_so_retries_apply(command):
    outcome = command(holder(60), memory_limit=50 * MB, retries=1)
    assert (outcome.state, outcome.ending.kind) == ("queued", "failed")


@pytest.mark.parametrize("call", [("keeps", 80, 60), ("runs", holder(60))], ids=["own", "child's"])
def test_a_python_job_past_its_limit_fails_and_the_next_has_a_new_interpreter(job, call):
    first = pid_of(job("keeps", 0))

    outcome = job(*call, memory_limit=60 * MB, rerun=False)

    assert (outcome.state, outcome.ending.problem.code) == ("failed", "memory")
    assert not is_alive(first)
    assert pid_of(job("keeps", 0)) != first


def test_a_job_is_not_blamed_for_what_earlier_jobs_left(job):
    first = pid_of(job("keeps", 45))
    assert pid_of(job("keeps", 55, 0.4, memory_limit=100 * MB)) == first
    assert pid_of(job("keeps", 0, memory_limit=100 * MB)) != first


def test_a_limit_ends_with_its_run(job):
    first = pid_of(job("keeps", 0, memory_limit=50 * MB))
    assert pid_of(job("keeps", 60, 0.4)) == first


@pytest.mark.parametrize("call", [("keeps", 60), ("starts", holder(60))], ids=["own", "child's"])
def test_an_interpreter_that_has_grown_is_replaced_after_its_job_has_succeeded(job, call):
    small, large, new = (
        pid_of(job(*each, queue="recycled")) for each in [("keeps", 1), call, ("keeps", 1)]
    )
    assert small == large != new
    assert not is_alive(large)


@pytest.mark.parametrize("queue", ["threads", "loop"])
def test_a_task_with_a_limit_gets_an_interpreter_on_any_queue(catalog, queue):
    assert runner_for(claim("capped", queue=queue), catalog) is ProcessRunner


def test_nothing_wakes_once_the_last_limited_run_has_ended(command):
    command(["true"], memory_limit=50 * MB)
    (thread,) = (each for each in threading.enumerate() if each.name == "memory")
    status = Path(f"/proc/self/task/{thread.native_id}/status")

    def sleeps_through_another_job():
        before = status.read_text().partition("voluntary_ctxt_switches")[2]
        command(["sleep", "0.3"])
        return status.read_text().partition("voluntary_ctxt_switches")[2] == before

    wait_for(sleeps_through_another_job)


@pytest.mark.parametrize(
    "spelled", ["1536MB", "1536 mb", "1536M", "1536Mi", " 1.5GiB ", "1.5g", 1536 * MB, "1610612736"]
)
def test_a_size_may_be_spelled_as_systemd_docker_or_kubernetes_do(spelled):
    assert values.size(spelled) == 1536 * MB


@pytest.mark.parametrize("wrong", [512, "512", "1,5GB", "50%", "-1GB", "MB", 1.5, True, "9" * 99])
def test_a_size_without_its_unit_or_out_of_range_is_refused(wrong):
    with pytest.raises(values.Invalid, match='a size such as "300MB"'):
        values.size(wrong)
