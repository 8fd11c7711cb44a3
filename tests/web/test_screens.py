"""What each screen shows and each button does, read from the HTML."""

import os
import re
from typing import get_args
from urllib.parse import urlencode

import pytest

from qdaemon.model.waiting import Reason
from qdaemon.web.screens.overview import WAITS_FOR
from tests.harness import wait_for, waiting_for
from tests.web.shop import open_shop
from tests.web.visitor import Visitor

pytestmark = pytest.mark.xdist_group("screens")


@pytest.fixture(scope="module")
def port(new_shared_daemon):
    return open_shop(new_shared_daemon())


@pytest.fixture
def daemon(port):
    return port.daemon


@pytest.fixture
def operator(port):
    return Visitor.signed_in(port, "operator")


def failed(daemon, order, customer="nobody", **options):
    job = daemon.submit("shop.charge", order, customer, **options)
    job.wait(30)
    return job


def listed(page):
    return [int(id) for link in page.links for id in re.findall(r"^/jobs/(\d+)$", link)]


def test_a_new_daemon_loads_the_page_when_asked_and_says_what_would_fill_it(new_daemon):
    port = open_shop(daemon := new_daemon(), settings="")
    daemon.add_module(
        "import sys\n@qdaemon.task\ndef modules(): return list(sys.modules)"
    ).restart()
    assert port.ask("viewer", "GET", "/v1/status")[0] == 200
    viewer = Visitor.signed_in(port, "viewer")
    for path, words in {
        "/": "No jobs yet",
        "/jobs": "No jobs yet",
        "/jobs?q=anything": "No job matches",
        "/failures": "No job has failed",
        "/schedules": "No schedules",
        "/deploys": "No job is running here",
    }.items():
        assert words in viewer.get(path).text

    def loaded():
        return {"jinja2", "qdaemon.web"} & set(daemon.submit("extra.modules").result(30))

    assert len(loaded()) == 2
    daemon.restart()
    assert port.ask("viewer", "GET", "/v1/status")[0] == 200
    assert not loaded()
    assert "clean" in viewer.get("/deploys").text  # The session has outlasted the restart.


def test_the_overview_has_words_for_every_reason_to_wait():
    assert WAITS_FOR.keys() >= set(get_args(Reason))


def test_a_queue_is_paused_and_resumed_and_says_why_its_jobs_wait(daemon, operator):
    page = operator.press(operator.get("/?span=1h"), "/pause")
    assert "The queue default is paused" in page.text and page.target.startswith("/?span=1h")
    job = daemon.submit("add", 1, 2)
    page = operator.get("/")
    assert "1 waiting for the queue to be resumed" in page.text
    (line,) = [its["d"] for _, its in page.elements if its.get("class") == "stroke"]
    assert not line.endswith(" 100")  # The chart of the backlog ends at the figure beside it.
    assert "The queue default is paused" not in page.text
    assert "starts jobs again" in operator.press(page, "/resume").text
    assert job.result(30) == 3


def test_the_search_box_takes_an_id_a_tag_or_text(daemon, operator):
    tagged, other = failed(daemon, 1, tags=["order:1"]), failed(daemon, 2, "Zoë of order:2")

    def find(words):
        page = operator.get(f"/jobs?{urlencode({'find': words, 'state': 'failed'})}")
        return page.target.removeprefix("/jobs"), listed(page)

    assert find(f"#{other.id}")[0] == f"/{other.id}"
    assert find(str(other.id))[1][0] == other.id
    assert find(" order:1 ") == ("?state=failed&tag=order%3A1", [tagged.id])
    assert find("order:2") == ("?state=failed&q=order%3A2", [other.id])
    assert find("Zoë")[1] == [other.id]


def test_a_long_list_goes_on_over_pages_with_its_filters(daemon, operator):
    later = {"task": "jobs.echo", "tags": ["many"], "delay": "1h"}
    ids = daemon.client.request("POST", "/v1/jobs/batch", {"jobs": [later] * 60})["ids"]
    first = operator.get("/jobs?tag=many")
    second = operator.get(next(link for link in first.links if "before=" in link))
    assert listed(first) + listed(second) == ids[::-1]


def test_all_matches_are_cancelled_after_a_preview_and_later_ones_are_not(daemon, operator):
    jobs = [daemon.submit("echo", delay="1h", tags=[tag]) for tag in ("sale", "sale", "other")]
    link = next(link for link in operator.get("/jobs?tag=sale").links if "/cancel" in link)
    assert "Cancel 2 jobs?" in (preview := operator.get(link)).text
    jobs.append(daemon.submit("echo", delay="1h", tags=["sale"]))
    assert "Cancelled 2 jobs." in operator.press(preview, "/cancel-all").text
    assert [job.info()["state"] for job in jobs] == ["cancelled"] * 2 + ["queued"] * 2


def test_failures_are_grouped_and_a_group_is_retried(daemon, operator):
    jobs = [daemon.submit("shop.shout", text) for text in ("Late", "Late", "Lost")]
    for job in jobs:
        job.wait(30)
    page = operator.get("/failures")
    assert re.search(r"2 \S*Late in shop.shout", page.text)
    assert re.search(r"1 \S*Lost in shop.shout", page.text)
    preview = operator.get(next(link for link in page.links if re.search("retry.*Late", link)))
    assert "Queued 2 jobs again." in operator.press(preview, "/retry-all").text
    for job in jobs:
        job.wait(30)
    assert [len(job.info()["history"]) for job in jobs] == [2, 2, 1]
    assert "Run 2 failed" in operator.get(f"/jobs/{jobs[0].id}").text


def test_no_token_is_offered_a_command_to_run_and_no_preview_counts_one(port, daemon, operator):
    (command := daemon.client.submit_command(["false"], tags=["mixed"])).wait(30)
    failed(daemon, 4, tags=["mixed"])
    preview = operator.get("/jobs/retry?tag=mixed")
    assert "Retry 1 job?" in preview.text and command.id not in listed(preview)
    dry_run = {"tag": "mixed", "dry_run": True}
    assert port.ask("operator", "POST", "/v1/jobs/retry", dry_run)[1]["count"] == 1
    everything = daemon.client.request("GET", "/v1/jobs/count?for=retry")
    allowed = port.ask("operator", "GET", "/v1/jobs/count?for=retry")[1]
    assert allowed == everything | {"count": everything["count"] - 1}
    assert not [link for link in operator.get("/failures").links if re.search("retry.*%28", link)]

    daemon.client.request("PUT", "/v1/schedules/sweep", {"cron": "0 0 29 2 *", "command": ["true"]})
    offered = [to for to, its in operator.get("/schedules").actions if "sweep" in its["schedule"]]
    daemon.client.request("DELETE", "/v1/schedules/sweep")
    assert offered == ["/disable"]


def test_each_run_has_its_log(daemon, operator):
    job = daemon.submit("shop.count_runs", retries=1, backoff=0.01)
    job.wait(30)
    links = [link for link in operator.get(f"/jobs/{job.id}").links if "/log" in link]
    assert {operator.get(link).source for link in links} == {"run 1\n", "run 2\n"}
    assert operator.get(f"/jobs/{job.id}/log?run=x").status == 400


def test_the_reason_links_to_the_job_that_it_names(daemon, operator):
    first = daemon.submit("shop.report", "first", "successor", unique="doc", debounce=0.01)
    wait_for(lambda: first.info()["saved"])
    second = daemon.submit("shop.report", "second", "successor", unique="doc", debounce=0.01)
    assert listed(operator.get(f"/jobs/{second.id}")) == [first.id]
    second.cancel()
    for gate in ("successor", "successor-again"):
        daemon.open_gate(gate)
    first.wait(30)


def test_arguments_are_shown_under_their_names(daemon, operator):
    job = daemon.client.submit("shop.shout", ["a", "b", [1, 2]], {"loud": True}, delay="1h")
    page = operator.get(f"/jobs/{job.id}")
    assert 'text "a" 2 "b" 3 [1, 2] loud true' in page.text
    assert "is queued to run now" in operator.press(page, "/retry").text
    assert job.wait(30)["state"] == "failed"


def test_large_values_and_logs_are_cut_short_and_can_be_read_whole(daemon, operator):
    script = "seq 100000; : " + "x" * 100_000
    (job := daemon.client.submit_command(["sh", "-c", script])).wait(30)
    page = operator.get(f"/jobs/{job.id}")
    assert len(page.source) < 70_000
    assert "The job's JSON has the rest" in page.text and "99999 100000" in page.text
    assert len(operator.get(f"/jobs/{job.id}/log").source.split()) == 100_000
    assert script in operator.get(f"/jobs/{job.id}/json").source


def test_a_workflow_is_a_tree_and_takes_an_event(daemon, operator):
    job = daemon.submit("shop.approve", "sign")
    wait_for(lambda: waiting_for(job) == "event")
    tree = r"sign took .* 1 of 2 ended.* jobs.fail #\d+ failed.* shop.ask #\d+ queued receive"
    wait_for(lambda: re.search(tree, operator.get(f"/jobs/{job.id}").text), "the whole tree")
    page = operator.get(f"/jobs/{job.id}")
    assert "Nothing was done: value:" in operator.press(page, "/send", name="sign", value="{").text
    assert "Sent “sign”" in operator.press(page, "/send", name="sign", value='{"by": 7}').text
    wait_for(lambda: "receive sign waited" in operator.get(f"/jobs/{job.id}").text)


def test_a_schedule_is_run_now_and_disabled(operator):
    page = operator.get("/schedules")
    assert "none yet" in page.text
    assert re.search(r"Submitted job \d+ for rare", operator.press(page, "/trigger").text)
    wait_for(lambda: "succeeded" in operator.get("/schedules").text)
    assert len(listed(operator.get("/jobs?schedule=rare"))) == 1
    assert "rare is disabled" in (page := operator.press(page, "/disable")).text
    assert "rare is enabled" in operator.press(page, "/enable").text


def test_schedules_of_one_name_are_told_apart_by_their_owners(port, daemon, operator):
    clients = [daemon.client, port.client("submitter")]
    for client in clients:
        client.request("PUT", "/v1/schedules/digest", {"cron": "0 0 29 2 *", "task": "jobs.echo"})
    text = operator.get("/schedules").text
    for client in clients:
        client.request("DELETE", "/v1/schedules/digest")
    assert "digest of the token submitter" in text and f"digest of uid {os.geteuid()}" in text


def test_an_action_that_comes_too_late_says_so(daemon, operator):
    job = daemon.submit("echo", delay="1h")
    page = operator.get(f"/jobs/{job.id}")
    operator.press(page, "/retry")
    job.result(30)
    assert f"job {job.id} has already succeeded" in operator.press(page, "/cancel").text


@pytest.mark.parametrize(
    ("target", "status", "words"),
    [
        ("/jobs/999999", 404, "There is no job 999999"),
        ("/jobs/" + "9" * 30, 404, "There is no such page"),
        ("/static/../render.py", 404, "There is no such page"),
        ("/jobs?state=asleep", 400, "state: expected"),
        ("/jobs?since=yesterday", 400, "since: expected"),
        ("/jobs?before=x", 400, "before: expected"),
        ("/jobs?find=%00%ff", 400, "q: "),
        ("/jobs?find=" + "x" * 5000, 400, "q: "),
        ("/jobs/retry", 400, "Choose at least one filter"),
        ("/jobs/cancel?parent=x", 400, "parent: expected"),
        ("/?span=year", 200, "Last 10 minutes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistyped_address_is_explained(operator, target, status, words):
    page = operator.get(target)
    assert page.status == status and words.lower() in page.text.lower()


def test_a_submitter_sees_only_its_own_jobs(port):
    roots = failed(port.daemon, 3)
    own = port.ask("submitter", "POST", "/v1/jobs", {"task": "jobs.echo", "delay": "1h"})[1]["id"]
    submitter = Visitor.signed_in(port, "submitter")
    pages = submitter.crawl()
    assert {page.status for page in pages} == {200}
    assert {id for page in pages for id in listed(page)} == {own}
    assert submitter.get(f"/jobs/{roots.id}").status == 404
    assert submitter.get("/deploys").status == submitter.get("/failures").status == 403


def test_deploys_names_the_jobs_that_keep_an_old_release_alive(daemon, operator):
    job = daemon.submit("hold", "old", "release")
    daemon.wait_for_ledger("start old")
    assert "starts over, losing" in operator.get("/deploys").text
    old = daemon.pid
    daemon.upgrade()
    keeps = rf"Old releases .* pid {old} .* jobs.hold #{job.id} running for"
    wait_for(lambda: re.search(keeps, operator.get("/deploys").text), "the old release")
    daemon.open_gate("release")
    wait_for(lambda: re.search("No old release.*Past stops upgrade", operator.get("/deploys").text))
