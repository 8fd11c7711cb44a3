"""Requests that are still open when the drain ends get a true answer before the exit."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from tests.harness import UnixHTTP, wait_for
from tests.process.locks import journal_locked
from tests.process.releases import deploy, use_releases

UNHURRIED = "[shutdown]\nflush_timeout = 120"


def test_waiting_client_hears_of_the_job_that_ends_the_drain(daemon):
    def is_past_the_drain():
        with suppress(OSError):
            return daemon.http("GET", "/v1/status")[1]["state"] == "flushing"
        return True

    daemon.configure(UNHURRIED).start()
    job = daemon.submit("hold", "a")
    daemon.wait_for_ledger("start a")
    with closing(UnixHTTP(daemon.socket)) as waiting:
        waiting.request("GET", f"/v1/jobs/{job.id}?wait=60")
        daemon.send(signal.SIGTERM)
        daemon.wait_for_node("stopping")
        with journal_locked(daemon):  # As a slow commit would.
            daemon.open_gate()
            wait_for(is_past_the_drain)
        assert json.load(waiting.getresponse())["state"] == "succeeded"
    assert daemon.wait() == 0


def test_upgrade_is_answered_when_an_idle_daemon_is_stopped(daemon):
    use_releases(daemon, UNHURRIED).start()
    deploy(daemon, "two", "note('importing'); await_gate('import')")
    with ThreadPoolExecutor() as threads:
        upgrade = threads.submit(daemon.http, "POST", "/v1/upgrade")
        daemon.wait_for_ledger("importing")
        daemon.send(signal.SIGTERM)
        status, answer = upgrade.result()
    assert (status, answer["error"]["message"]) == (409, "the daemon is stopping")
    assert daemon.wait() == 0
