"""No token sees or finds a redacted value, on any screen or by any route."""

import json
from urllib.parse import urlencode

import pytest

from qdaemon.api.routes import ROUTES
from tests.harness import PATIENCE, wait_for
from tests.network import TOKENS, Port
from tests.web.visitor import Visitor

pytestmark = pytest.mark.xdist_group("secrets")

SECRET = "hunter2-acted"  # It ends as the mask does, but for the bracket.

SETTINGS = f"""
[queues.default]
workers = 4
[queues.loop]
isolation = "async"
[commands.mount]
argv = ["sh", "-c", "echo $0; exit 1", "{{password}}"]
params = {{ password = "[a-z0-9-]+" }}
redact = ["password"]
[schedules.declared]
cron = "0 0 29 2 *"
task = "vault.log_in"
args = ["u", "{SECRET}"]
"""

TASKS = """
@qdaemon.task(redact=["password"])
def log_in(user, password):
    print("trying", password)
    raise PermissionError(f"{password!r} is wrong")

@qdaemon.task(redact=["password"], queue="loop")
async def log_in_later(user, password):
    print("trying", password)
    raise PermissionError(f"{password!r} is wrong")

@qdaemon.task(redact=["password"])
def stay(password):
    print("keeping", password, flush=True)
    note("staying")
    await_gate("never")

@qdaemon.task(redact=["password"])
def delegate(password):
    job = qdaemon.current_job()
    job.spawn("children", [log_in.prepare("u", password)])
    job.join("children")
"""


@pytest.fixture(scope="module")
def port(new_shared_daemon):
    """The submitter has passed the secret in every way that there is."""
    port = Port(daemon := new_shared_daemon(), SETTINGS)
    daemon.add_module(TASKS, "vault").start()
    client = port.client("submitter")
    ending = [
        client.submit("vault.log_in", ["u", SECRET]),
        client.submit("vault.log_in_later", ["u"], {"password": SECRET}),
        client.submit("vault.delegate", [SECRET]),
        client.submit("mount", kwargs={"password": SECRET}),
        client.submit("jobs.fail", [SECRET], redact=["message"]),
    ]
    for value in ("first", SECRET):
        port.waiting = client.submit("vault.stay", [value], unique="once", debounce="1h")
    client.submit("vault.stay", [SECRET])
    for name, job in {
        "stored": {"task": "vault.log_in", "kwargs": {"user": "u", "password": SECRET}},
        "added": {"task": "jobs.fail", "args": [SECRET], "redact": ["message"]},
    }.items():
        client.request("PUT", f"/v1/schedules/{name}", {"cron": "0 0 29 2 *", **job})
    port.schedules = [
        each["id"] for each in daemon.client.request("GET", "/v1/schedules")["schedules"]
    ]
    for id in port.schedules:
        ran = daemon.client.request("POST", f"/v1/schedules/{id}/trigger")["job"]
        ending.append(daemon.client.handle(ran))
    assert {job.wait(PATIENCE)["state"] for job in ending} == {"failed"}
    wait_for(lambda: "staying" in daemon.ledger)
    port.ids = [job["id"] for job in daemon.client.request("GET", "/v1/jobs")["jobs"]]
    return port


def reads(port):
    for route in ROUTES:
        if route.method == "GET":
            ids, names = port.ids, port.schedules
            yield from {route.path.format(id=id, name=name) for id in ids for name in names}


def test_an_admin_sees_it_in_each_jobs_and_schedules_arguments(port):
    paths = [f"/v1/jobs/{id}" for id in port.ids] + [f"/v1/schedules/{n}" for n in port.schedules]
    for path in paths:
        shown = port.daemon.client.request("GET", path)
        assert SECRET in [*shown["args"], *shown["kwargs"].values()], path


@pytest.mark.parametrize("role", TOKENS)
def test_no_route_shows_it(port, role):
    answers = {path: port.ask(role, "GET", path)[1] for path in reads(port)}
    answers["results"] = port.ask(role, "POST", "/v1/jobs/results", {"ids": port.ids})[1]
    assert [path for path, answer in answers.items() if SECRET in json.dumps(answer)] == []
    assert answers[f"/v1/jobs/{port.waiting.id}"]["args"] == ["[redacted]"]


def test_no_screen_shows_it(port):
    operator = Visitor.signed_in(port, "operator")
    pages = operator.crawl()
    assert {f"/jobs/{id}" for id in port.ids} <= {page.target for page in pages}
    assert [page.target for page in pages if SECRET in page.source or page.status != 200] == []
    assert SECRET not in port.daemon.log


@pytest.mark.parametrize("words", [SECRET, "hunter", "acted"])
def test_no_search_tells_of_it(port, words):
    which = {"q": words, "state": "queued"} if words == "acted" else {"q": words}
    query = urlencode(which)
    assert port.ask("operator", "GET", f"/v1/jobs?{query}")[1]["jobs"] == []
    assert port.ask("operator", "GET", f"/v1/jobs/count?{query}")[1]["count"] == 0
    for verb in ("cancel", "retry"):
        answer = port.ask("operator", "POST", f"/v1/jobs/{verb}", which | {"dry_run": True})
        assert answer[1]["count"] == 0
    assert "No job matches" in Visitor.signed_in(port, "viewer").get(f"/jobs?{query}").text
