"""PostgreSQL goes away, and comes back."""

import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import wait_for
from tests.hosts import SHORT_LEASE, is_ready, marks
from tests.postgres import PASSWORD


@pytest.fixture(autouse=True)
def _server_is_left_running(postgres):
    yield
    postgres.start()


def test_restart_and_kill_of_the_server_under_load_lose_and_repeat_nothing(fleet, postgres):
    hosts = fleet.start(2, lease=60)
    submitted = 0

    def under_load():
        before = len(fleet.ledger)
        wait_for(lambda: len(fleet.ledger) > before + 300, "jobs to run")

    def upset_the_server():
        for upset in (postgres.stop, postgres.kill):
            under_load()
            upset()
            postgres.start()
        under_load()

    with ThreadPoolExecutor() as pool:
        upsets = pool.submit(upset_the_server)
        while not upsets.done():
            hosts[submitted // 25 % 2].client.submit_many(marks(range(submitted, submitted + 25)))
            submitted += 25
        upsets.result()

    hosts[0].wait_until_idle()
    assert Counter(fleet.ledger) == {f"ran {n}": 1 for n in range(submitted)}
    assert hosts[1].status()["jobs"]["succeeded"] == submitted


def test_outage_longer_than_the_lease_costs_no_restart_and_no_outcome(fleet, postgres):
    hosts = [fleet.add(lease=SHORT_LEASE).start(env={"WATCHDOG_USEC": "1200000"}) for _ in "ab"]
    job = hosts[0].submit("hold", "a")
    fleet.wait_for_ledger("start a")
    with ThreadPoolExecutor() as pool:  # The server's last checkpoint may outlast the lease.
        stopped = pool.submit(postgres.stop)
        hosts[0].wait_for_log("cannot write the journal")
        fleet.open_gate()
        stopped.result()
    lease_ends = time.monotonic() + SHORT_LEASE

    answers = [hosts[0].http("POST", "/v1/jobs", {"task": "jobs.echo"})]
    answers += [hosts[0].http("GET", path) for path in ("/v1/status", "/readyz", "/healthz")]
    assert [status for status, _ in answers] == [503, 503, 503, 200]
    assert hosts[0].metrics()["qdaemon_journal_writable"] == 0
    wait_for(lambda: time.monotonic() > lease_ends, "the leases to end")
    pings = len(hosts[0].heard("WATCHDOG=1"))
    wait_for(lambda: len(hosts[0].heard("WATCHDOG=1")) > pings + 1, "the watchdog to be fed")

    postgres.start()
    assert (job.wait(30)["state"], job.info()["crashes"]) == ("succeeded", 0)
    assert fleet.ledger == ["start a", "end a"]
    wait_for(lambda: all(map(is_ready, hosts)), "both hosts")
    assert hosts[1].submit("add", 1, 2).result(30) == 3
    assert PASSWORD not in f"{answers}{hosts[0].log}{hosts[0].status()}{hosts[0].heard('')}"


def test_stop_ends_on_time_while_the_server_does_not_answer(fleet, cable):
    toml = "[shutdown]\ndeadline = 0.5\nflush_timeout = 0.5"
    host = fleet.add(toml, url=cable.carrying(fleet.url)).start()
    host.submit("hold", "a")
    fleet.wait_for_ledger("start a")
    cable.cut()
    began = time.monotonic()
    assert host.stop() == 74
    assert time.monotonic() - began < 3


@pytest.mark.parametrize("outage", ["refusing", "silent"])
def test_status_and_stop_work_without_the_server(fleet, cable, outage):
    toml = "[shutdown]\ndeadline = 2\nflush_timeout = 0.5"
    host = fleet.add(toml, lease=60, url=cable.carrying(fleet.url)).start()
    job = host.submit("hold", "a")
    fleet.wait_for_ledger("start a")
    cable.close() if outage == "refusing" else cable.cut()
    host.wait_for_log("cannot write the journal")

    shown = host.cli("status")
    assert shown.returncode == 0, shown.stderr
    assert f"running, pid {host.pid}" in shown.stdout
    assert "The journal cannot be read" in shown.stdout
    assert f"{job.id}  jobs.hold" in shown.stdout
    stopped = host.cli("stop")
    assert (stopped.returncode, host.wait()) == (74, 74)
    assert stopped.stdout == f"Stopped the daemon at {host.socket}.\n"
    assert f"Waiting for 1 job: {job.id} jobs.hold" in stopped.stderr


def test_claim_whose_answer_was_lost_is_given_back_uncounted(fleet, cable):
    host = fleet.add(url=cable.carrying(fleet.url)).start()
    cable.lose_answer_to_commit_of("SET state = 'running'")
    job = host.submit("mark", "once", rerun=False)
    info = job.wait(30)
    assert cable.sprung.is_set()
    assert [run["outcome"] for run in info["history"]] == ["succeeded"]
    assert fleet.ledger == ["ran once"]
    assert sum(host.status()["jobs"].values()) == 1


def test_start_whose_answer_was_lost_tries_again_as_a_new_node(fleet, cable):
    cable.lose_answer_to_commit_of("INSERT INTO nodes (host")
    host = fleet.add(url=cable.carrying(fleet.url)).start()
    assert cable.sprung.is_set()
    assert fleet.sql("SELECT id FROM qdaemon.nodes") == [(2,)]
    assert host.stop() == 0


def test_start_waits_for_the_server_and_answers_meanwhile(fleet, postgres):
    postgres.stop()
    waiting, signalled, told = hosts = [fleet.add().launch() for _ in range(3)]
    for host in hosts:
        wait_for(lambda h=host: h.heard("STATUS=waiting for the database"), "the wait")
    assert waiting.heard("EXTEND_TIMEOUT_USEC=")
    assert waiting.http("POST", "/v1/jobs", {"task": "jobs.echo"})[0] == 503
    withheld = {"Expect": "100-continue", "Content-Length": "2"}
    assert waiting.http("POST", "/v1/jobs", headers=withheld)[0] == 503
    assert [waiting.http("GET", path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
    assert "Connection refused" in waiting.cli("status").stdout
    assert signalled.stop(signal.SIGTERM) == 0
    assert (told.cli("stop").stdout, told.wait()) == (f"Stopped the daemon at {told.socket}.\n", 0)
    checked = waiting.cli("check")
    assert (checked.returncode, "Connection refused" in checked.stdout) == (1, True)

    postgres.start()
    assert waiting.submit("add", 1, 2).result(30) == 3
