"""Several hosts on one PostgreSQL: what holds across them while all is well."""

import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import qdaemon
from tests.harness import wait_for
from tests.hosts import marks

NO_WORKERS = "[queues.default]\nworkers = 0\n"
BRIEF = """
    import os, time

    @qdaemon.task
    def brief(name):
        note(f"start {name}")
        time.sleep(0.01)
        note(f"end {name}")
        return os.getpid()
"""


def assert_nothing_went_wrong(hosts):
    for host in hosts:
        assert "cannot write the journal" not in host.log
        assert "Traceback" not in host.log


def test_three_hosts_restarted_in_turn_under_load_run_every_job_once(fleet):
    hosts = fleet.start(3, module=BRIEF)
    submitted = 0

    def restart_each():
        for host in hosts:
            host.restart()

    with ThreadPoolExecutor() as pool:
        rolling = pool.submit(restart_each)
        while not rolling.done():
            wait_for(lambda sent=submitted: len(fleet.ledger) > 2 * sent - 200, "room")
            batch = marks(range(submitted, submitted + 20), "extra.brief")
            hosts[submitted % 3].client.submit_many(batch)
            submitted += 20
        rolling.result()

    hosts[0].wait_until_idle()
    once_each = {f"{at} {n}": 1 for at in ("start", "end") for n in range(submitted)}
    assert Counter(fleet.ledger) == once_each
    status = hosts[1].status()
    assert status["jobs"]["succeeded"] == submitted
    assert {node["pid"]: node["local"] for node in status["nodes"]} == {
        host.pid: host is hosts[1] for host in hosts
    }
    for host in hosts:
        assert [report["outcome"] for report in host.shutdowns()] == ["clean"]
        assert host.metrics()['qdaemon_shutdowns_total{outcome="clean"}'] == 1
    assert_nothing_went_wrong(hosts)


def test_limits_keys_and_dependencies_hold_while_hosts_race(fleet):
    hosts = fleet.start(3, module=BRIEF)

    def submit_through(at):
        host, joins = hosts[at], []
        same = {"task": "jobs.mark", "args": ["resent"]}
        resent = host.http("POST", "/v1/jobs", same, {"Idempotency-Key": "k"})[1]["id"]
        unique = [host.submit("echo", unique=f"u{n}", delay="1h").id for n in range(10)]
        for n in range(15):
            name = f"{at}-{n}"
            parents = [
                host.submit("extra.brief", f"{key}:{name}", key=key, concurrency=1).id
                for key in ("ab" if n % 2 else "ba")
            ]
            joins.append(host.submit("mark", name, after=parents))
        return resent, unique, joins

    with ThreadPoolExecutor() as pool:
        resent, unique, joins = zip(*pool.map(submit_through, range(3)), strict=True)
    for join in (job for jobs in joins for job in jobs):
        join.result(30)
    hosts[0].client.handle(resent[0]).result(30)

    assert len(set(resent)) == 1
    assert unique[0] == unique[1] == unique[2]
    ledger = fleet.ledger
    assert set(Counter(ledger).values()) == {1}
    for key in "ab":
        assert [line.split()[0] for line in ledger if f" {key}:" in line] == ["start", "end"] * 45
        for name in (f"{at}-{n}" for at in range(3) for n in range(15)):
            assert ledger.index(f"end {key}:{name}") < ledger.index(f"ran {name}")
    counted = {state: n for state, n in hosts[2].status()["jobs"].items() if n}
    assert counted == dict(fleet.sql("SELECT state, count(*) FROM qdaemon.jobs GROUP BY state"))
    assert_nothing_went_wrong(hosts)


def test_rate_limit_is_shared(fleet):
    hosts = fleet.start(2)
    first, second = (host.submit("echo", rate="1/h", key="k") for host in hosts)
    first.result(30)
    wait_for(lambda: (second.info()["waiting"] or {}).get("code") == "rate", "the limit to apply")


def test_pause_and_cancel_reach_the_host_that_does_the_work(fleet):
    front = fleet.add(NO_WORKERS).start()
    worker = fleet.add().start()
    running = front.submit("nap", "a")
    fleet.wait_for_ledger("start a")

    front.client.request("POST", "/v1/queues/default/pause")
    held_back = worker.submit("mark", "b")
    running.cancel()
    assert running.wait(30)["state"] == "cancelled"
    assert held_back.info()["waiting"]["code"] == "paused"

    front.client.request("POST", "/v1/queues/default/resume")
    assert held_back.result(30) == worker.pid


def test_idle_host_is_told_of_work_and_does_not_poll_for_it(fleet):
    front = fleet.add(NO_WORKERS).start()
    fleet.add().start()
    for _ in range(8):
        front.submit("echo").result(30)
    waits = sorted(wait for (wait,) in fleet.sql("SELECT started_at - due_at FROM qdaemon.jobs"))
    assert waits[4] < 1  # Unprompted, a dispatcher looks every 5 s.


def test_host_takes_only_the_tasks_that_it_has(fleet):
    old = fleet.add().start()
    early = old.submit("extra.brief", "early")
    assert early.info()["waiting"]["code"] == "task"

    new = fleet.add(module=BRIEF).start()
    later = [host.submit("extra.brief", n) for n in range(10) for host in (old, new)]
    assert {job.result(30) for job in [early, *later]} == {new.pid}


def test_each_tick_of_a_schedule_fires_on_one_host(fleet):
    schedule = '[schedules.rare]\ncron = "0 0 29 2 *"\ntask = "jobs.echo"\noverlap = true\n'
    hosts = fleet.start(2, schedule)
    # A tick that is overdue for both, and a reload that has each look at it.
    fleet.sql("UPDATE qdaemon.schedules SET last_tick = last_tick - 2 * 1461 * 86400")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda host: host.client.request("POST", "/v1/reload"), hosts))
    for host in hosts:
        host.submit("add", 1, 2).result(30)
    assert fleet.sql("SELECT count(*) FROM qdaemon.jobs WHERE schedule = 'rare'") == [(1,)]


def test_output_stays_on_its_host_until_any_host_prunes_the_job(fleet):
    front = fleet.add(NO_WORKERS).start()
    worker = fleet.add('[retention]\nfailed = "1s"').start()
    waited = front.cli("submit", "--wait", "--", "echo", "hello")
    assert (waited.returncode, waited.stdout) == (0, "")
    assert "its output is there" in waited.stderr
    assert worker.http("GET", "/v1/jobs/1/output") == (200, "hello\n")
    status, body = front.http("GET", "/v1/jobs/1/output")
    assert (status, body["error"]["code"]) == (409, "other_host")

    front.configure(front._toml + "[retention]\nsucceeded = 0").send(signal.SIGHUP)
    wait_for(lambda: not any((worker.state_dir / "output").iterdir()), "the output to go")


def test_upgrade_leaves_the_old_process_its_job_and_its_lease(fleet):
    (host,) = fleet.start(1)
    job = host.submit("hold", "a")
    fleet.wait_for_ledger("start a")
    old, new = host.pid, host.upgrade()
    assert host.submit("mark", "b").result(30) == new
    fleet.open_gate()
    assert job.result(30) == old


def test_backup_is_left_to_pg_dump(fleet):
    (host,) = fleet.start(1)
    with pytest.raises(qdaemon.Refused, match="pg_dump --schema qdaemon"):
        host.client.request("POST", "/v1/backup", {"path": str(host.home / "copy")})
