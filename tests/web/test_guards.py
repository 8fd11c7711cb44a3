"""Text stays text, and only those who have signed in, from our own page, read or change a thing."""

import http.client
import re
import time
from urllib.parse import urlencode

import pytest

from qdaemon.web import actions, sessions, site
from tests.network import TOKENS, token_table
from tests.web.shop import MARKUP, fill_with_markup, open_shop
from tests.web.visitor import Visitor

pytestmark = pytest.mark.xdist_group("guards")

# Every screen and action, and which of submitter, viewer and operator are not refused it.
ALLOWED = {
    **dict.fromkeys(["/", "/jobs", "/schedules"], "svo"),
    **dict.fromkeys(["/jobs/999", "/jobs/999/log", "/jobs/999/json"], "svo"),
    **dict.fromkeys(["/failures", "/deploys"], "vo"),
    **dict.fromkeys(["/jobs/cancel", "/cancel", "/cancel-all", "/send"], "so"),
    **dict.fromkeys(["/trigger", "/enable", "/disable"], "so"),
    **dict.fromkeys(["/jobs/retry", "/retry", "/retry-all", "/pause", "/resume"], "o"),
}


@pytest.fixture(scope="module")
def port(new_shared_daemon):
    port = open_shop(new_shared_daemon())
    port.jobs = fill_with_markup(port.daemon)
    return port


@pytest.fixture
def operator(port):
    return Visitor.signed_in(port, "operator")


@pytest.fixture(scope="module")
def every_page(port):
    operator = Visitor.signed_in(port, "operator")
    echoes = [
        operator.get(f"/jobs{path}?{urlencode({name: MARKUP})}")
        for name in ("find", "q", "task", "queue", "error", "since", "schedule", "state", "before")
        for path in ("", "/retry")
    ]
    notice = operator.post("/pause", {"queue": MARKUP, "back": MARKUP})
    sign_in = Visitor(port.connect).post("/sign-in", {"token": MARKUP, "back": MARKUP})
    return [*operator.crawl(), *echoes, notice, sign_in]


def fingerprint(daemon):
    """It changes with anything that an action does."""
    ask = daemon.client.request
    return (
        [(job["state"], job["finished_at"]) for job in ask("GET", "/v1/jobs")["jobs"]],
        [queue["paused"] for queue in daemon.status()["queues"].values()],
        [schedule["enabled"] for schedule in ask("GET", "/v1/schedules")["schedules"]],
    )


def every_action(port):
    form = {"queue": "default", "schedule": "rare", "name": MARKUP, "before": 999}
    for path in actions.BY_PATH:
        yield path, form | {"job": port.jobs["failed" if path == "/retry" else "workflow"].id}


def test_markup_adds_nothing_to_any_page(every_page):
    for page in every_page:
        assert page.status < 500, page.target
        for tag, attributes in page.elements:
            assert not {"style", "onerror"} & attributes.keys(), page.target
            assert tag != "style"
            if tag in ("script", "img"):
                assert "/static/" in attributes.get("src", ""), page.target
        if not page.elements:
            assert page.headers.get_content_type() in ("text/plain", "application/json")


def test_markup_is_shown_as_it_was_written(port, operator):
    def count(target):
        return operator.get(target).text.count(MARKUP.lstrip("'\""))

    shown = {kind: count(f"/jobs/{job.id}") for kind, job in port.jobs.items()}
    assert shown["succeeded"] == 5  # A tag, an argument, the result, the key and a header.
    assert shown["failed"] > 8 and all(shown.values())
    assert count("/jobs") and count("/failures") and count("/schedules")


def test_no_task_can_have_markup_in_its_name(port):
    assert port.daemon.http("POST", "/v1/jobs?known=false", {"task": "<b>x</b>"})[0] == 400


def test_every_answer_has_a_strict_policy(every_page, operator):
    for page in [*every_page, operator.get("/static/page.js"), operator.get("/nothing")]:
        policy = dict(
            rule.split(None, 1) for rule in page.headers["Content-Security-Policy"].split(";")
        )
        assert policy["default-src"] == policy["frame-ancestors"] == policy["base-uri"] == "'none'"
        assert set(policy.values()) == {"'none'", "'self'"}
        assert page.headers["X-Content-Type-Options"] == "nosniff"
        assert "Access-Control-Allow-Origin" not in page.headers


def test_a_wrong_method_is_told_the_right_ones(operator):
    page = operator.ask("DELETE", "/jobs")
    assert (page.status, page.headers["Allow"]) == (405, "GET, HEAD, POST")


def test_every_address_on_a_page_is_relative(every_page):
    for page in every_page:
        for _, attributes in page.elements:
            for name in attributes.keys() & {"href", "src", "action"}:
                assert attributes[name].startswith(("./", "../", "#")), page.target


def test_the_table_of_roles_has_every_screen_and_action():
    for pattern in [*site._SCREENS, *actions.BY_PATH]:
        assert any(re.fullmatch(pattern, path) for path in ALLOWED), pattern


@pytest.mark.parametrize("role", [None, *TOKENS])
def test_each_screen_and_action_is_for_the_roles_in_the_table(port, role):
    visitor = Visitor.signed_in(port, role) if role else Visitor(port.connect)
    absent = urlencode(dict.fromkeys(["job", "queue", "schedule", "name", "tag", "before"], 999))
    for path, roles in ALLOWED.items():
        if path in actions.BY_PATH:
            status = visitor.ask("POST", path, absent).status
        else:
            status = visitor.ask("GET", f"{path}?tag=999").status
        expected = (401,) if not role else (200, 303, 404) if role[0] in roles else (403,)
        assert status in expected, path


def test_a_viewer_is_offered_nothing_and_refused_everything(port, every_page):
    offered = {path for page in every_page for path, _ in page.actions}
    assert offered == actions.BY_PATH.keys() - {"/resume", "/enable"}

    viewer, before = Visitor.signed_in(port, "viewer"), fingerprint(port.daemon)
    for page in viewer.crawl():
        assert (page.status, page.actions) == (200, []), page.target
    for path, form in every_action(port):
        assert viewer.post(path, form).status == 403, path
    assert fingerprint(port.daemon) == before


def test_a_stranger_gets_only_the_sign_in_form(port, every_page):
    stranger, before = Visitor(port.connect), fingerprint(port.daemon)
    pages = [stranger.get(page.target) for page in every_page]
    pages += [stranger.post(path, form) for path, form in every_action(port)]
    assert {page.status for page in pages} == {401}
    assert len({page.text for page in pages}) == 1
    assert fingerprint(port.daemon) == before


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
        {"Host": "other.example"},
        {"Host": "other.example", "Origin": "http://other.example"},
    ],
    ids=str,
)
def test_another_origin_or_a_strange_host_reads_and_changes_nothing(port, operator, headers):
    before, job = fingerprint(port.daemon), port.jobs["failed"].id
    pages = [operator.get(path, headers) for path in ("/", "/jobs", f"/jobs/{job}/json")]
    pages += [operator.post(path, form, headers) for path, form in every_action(port)]
    for page in pages:
        assert page.status in (401, 403) and "shop." not in page.source
    assert fingerprint(port.daemon) == before


def test_a_link_from_another_site_opens_a_screen_but_its_form_does_nothing(operator):
    headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert operator.get("/jobs", headers).status == 200
    assert operator.post("/pause", {"queue": "default"}, headers).status == 403
    assert operator.get("/pause?queue=default", headers).status == 404


def test_cookies_are_out_of_reach_and_do_not_open_the_api(port):
    visitor, form = Visitor(port.connect), urlencode({"token": TOKENS["operator"]})
    answers = [
        visitor.ask("POST", "/sign-in", form),
        visitor.ask("POST", "/resume", "queue=default"),
        visitor.ask("POST", "/sign-in", form, {"X-Forwarded-Proto": "https"}),
    ]
    flags = [set(answer.headers["Set-Cookie"].split("; ")) for answer in answers]
    assert all({"HttpOnly", "SameSite=Lax"} <= each for each in flags)
    assert ["Secure" in each for each in flags] == [False, False, True]
    for spelled in (TOKENS["operator"], TOKENS["operator"].encode().hex()):
        assert spelled not in str(visitor.cookies) + port.daemon.log
    assert visitor.get("/v1/jobs").status == 401
    port.daemon.wait_for_log("token operator: POST /v1/queues/default/resume")
    assert visitor.post("/sign-out", {}).status == visitor.get("/jobs").status == 401


@pytest.mark.parametrize(
    "back", ["//other.example", "https://other.example", "../x", "\\\\x", "a\r\nb"]
)
def test_a_form_leads_back_only_to_one_of_the_screens(port, back):
    form = urlencode({"token": TOKENS["viewer"], "back": back})
    assert Visitor(port.connect).ask("POST", "/sign-in", form).headers["Location"] == "./"


def test_a_form_that_is_too_large_is_refused(port):
    page = Visitor(port.connect).ask("POST", "/sign-in", None, {"Content-Length": "1000000"})
    assert page.status == http.client.BAD_REQUEST and "limit" in page.text


def test_revoking_a_token_ends_its_sessions(port, operator):
    port.configure(token_table("operator", "operator", "renewed"))
    port.daemon.client.request("POST", "/v1/reload")
    status = operator.get("/jobs").status
    port.configure()
    port.daemon.client.request("POST", "/v1/reload")
    assert status == 401


def test_a_session_is_good_only_unchanged_in_time_and_for_its_host(monkeypatch):
    hashes = [
        "0" * 64,
        sha256 := "3c469e9d6c5875d37a43f353d4f88e61fcf812c66eee3457465a40b0da4153e0",
    ]
    session = sessions.seal("token", sha256, "ours")
    assert sessions.unseal(session, hashes, "ours") == "token"
    assert sessions.unseal(session, hashes, "theirs") is None
    for changed in (
        "9" + session,
        session[:-2],
        "",
        "1.2.zz",
        sessions.seal(sha256, sha256, "ours"),
    ):
        assert sessions.unseal(changed, hashes, "ours") is None
    later = time.time() + sessions.LIFETIME + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert sessions.unseal(session, hashes, "ours") is None
