"""What the metrics say of tasks, the backlog, children and upgrades."""

import pytest

import qdaemon
from tests.harness import wait_for


def runs(task, outcome, schedule=""):
    return f'qdaemon_task_runs_total{{outcome="{outcome}",schedule="{schedule}",task="{task}"}}'


def test_runs_are_counted_by_task_and_only_under_names_that_the_daemon_knows(daemon):
    daemon.configure("""
        queues.idle.workers = 0
        commands.bad.argv = ["false"]
        schedules.yearly = { cron = "@yearly", task = "bad" }
    """).start()
    assert daemon.metrics()[runs("bad", "failed", "yearly")] == 0
    client = daemon.client
    client.submit_many([{"task": "jobs.echo"}] * 300 + [{"task": "jobs.echo"}, {"task": "bad"}] * 2)
    client.schedule("clients-own", {"task": "bad"}, cron="@yearly")
    client.trigger("clients-own")
    client.trigger("yearly")
    daemon.wait_until_idle()
    client.submit("clients.own")
    for delay in (0, 0, 3600):
        daemon.submit("echo", queue="idle", delay=delay)

    metrics = daemon.metrics()
    assert metrics[runs("jobs.echo", "succeeded")] == 302
    assert (metrics[runs("bad", "failed")], metrics[runs("bad", "failed", "yearly")]) == (3, 1)
    assert metrics['qdaemon_task_duration_seconds_count{task="bad"}'] == 4
    assert metrics['qdaemon_job_duration_seconds_count{queue="default"}'] == 306
    assert metrics['qdaemon_schedule_status{schedule="yearly",status="failing"}'] == 1
    assert not [name for name in metrics if "clients" in name]
    assert metrics['qdaemon_jobs_due{queue="default"}'] == 0
    assert metrics['qdaemon_jobs_due{queue="idle"}'] == 2

    before = metrics["qdaemon_children_memory_bytes"]
    hog = "import time; held = b'x' * 50_000_000; time.sleep(60)"
    client.request("POST", "/v1/jobs", {"command": ["python3", "-c", hog]})
    wait_for(lambda: daemon.metrics()["qdaemon_children_memory_bytes"] - before > 45e6, pause=0.1)


def test_jobs_that_expire_or_fail_without_a_run_are_counted(daemon):
    def unrun(task, reason):
        name = f'qdaemon_task_unrun_jobs_total{{reason="{reason}",schedule="",task="jobs.{task}"}}'
        return daemon.metrics()[name]

    daemon.configure("queues.idle.workers = 0").start()
    assert unrun("echo", "expired") == unrun("echo", "failed") == 0
    parent = daemon.submit("fail", delay=3600)
    daemon.submit("echo", after=[parent.id])
    parent.cancel()
    daemon.submit("echo", after=[daemon.submit("fail").id])
    daemon.submit("echo", after=[parent.id])
    daemon.submit("echo", queue="idle", expires=0.01)
    daemon.client.submit("clients.own", queue="idle", expires=0.01)
    daemon.wait_until_idle()
    wait_for(lambda: (unrun("echo", "expired"), unrun("echo", "failed")) == (1, 3))
    assert unrun("fail", "expired") == unrun("fail", "failed") == 0
    assert not [name for name in daemon.metrics() if "clients" in name]


def test_a_schedule_that_may_overlap_overruns_while_its_job_hangs(daemon):
    daemon.configure("""
        [schedules]
        hung = { cron = "* * * * * *", task = "jobs.hold", args = ["a"], overlap = true }
        slow = { cron = "0 0 29 2 *", task = "jobs.hold", args = ["b"], overlap = true }
    """).start()
    daemon.client.trigger("slow")
    wait_for(lambda: daemon.metrics()['qdaemon_schedule_overrun_seconds{schedule="hung"}'])
    assert daemon.metrics()['qdaemon_schedule_overrun_seconds{schedule="slow"}'] == 0


def test_an_upgrade_that_fails_and_a_job_that_fails_in_a_lingering_process(daemon):
    source = """
        @qdaemon.task
        def late():
            note("start late")
            await_gate("go")
            raise ValueError
    """
    daemon.add_module(source).start().submit("extra.late")
    daemon.wait_for_ledger("start late")
    daemon.add_module("not python")
    with pytest.raises(qdaemon.Refused):
        daemon.upgrade()
    assert daemon.metrics()["qdaemon_upgrade_failures_total"] == 1

    daemon.add_module(source).upgrade()
    metrics = daemon.metrics()
    assert metrics["qdaemon_upgrade_failures_total"] == 0
    assert metrics["qdaemon_lingering_processes"] == 1
    assert metrics[
        f'qdaemon_release_info{{release="{daemon.home}",version="{qdaemon.__version__}"}}'
    ]
    daemon.open_gate()
    wait_for(lambda: not daemon.metrics()["qdaemon_lingering_processes"])
    wait_for(lambda: daemon.metrics()[runs("extra.late", "failed")])
    assert daemon.metrics()['qdaemon_jobs_finished_total{outcome="failed",queue="default"}'] == 1
