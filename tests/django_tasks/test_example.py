"""docs/examples/webhooks, under gunicorn."""

import hmac
import json
import os
import re
import subprocess
import sys
from http.server import BaseHTTPRequestHandler

import psycopg
import pytest

from tests.examples import edit, install, mock_server, python, web_server
from tests.harness import free_port, wait_for
from tests.postgres import PASSWORD

TEAPOT = {"item": "teapot", "price": "19.90"}


class Subscribers(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        signed = self.headers["X-Signature"] == hmac.new(b"s3cret", body, "sha256").hexdigest()
        status = self.server.first_answers.pop(self.path, 200) if signed else 401
        if status == 200:
            event = json.loads(body)
            self.server.received.append((self.path, event["order"], event["price"]))
        self.send_response(status)
        self.send_header("Retry-After", "0")
        self.end_headers()


@pytest.fixture
def subscribers():
    with mock_server(Subscribers) as server:
        server.first_answers, server.received = {"/down": 503, "/busy": 429, "/gone": 410}, []
        yield server


@pytest.fixture
def shop(new_daemon, postgres, database_url):
    install(shop := new_daemon(), "webhooks")
    name = database_url.rpartition("/")[2]
    edit(shop.config, "///shop", f"///{name}")
    edit(shop.home / "shop/settings.py", '"NAME": "shop"', f'"NAME": "{name}"')
    # A tick in mid-test would take one of the job ids that the tests and the README count on.
    edit(shop.home / "shop/tasks.py", '"0 3 * * *"', '"0 3 29 2 *"')
    shop.env |= {"PGHOST": "127.0.0.1", "PGPORT": str(postgres.port), "no_proxy": "127.0.0.1"}
    shop.env |= {"PGUSER": "qdaemon", "PGPASSWORD": PASSWORD}
    return shop


def test_order_is_taken_while_the_daemon_is_stopped_and_then_delivered(
    shop, subscribers, database_url
):
    python(shop, "manage.py", "migrate", "--run-syncdb")
    with psycopg.connect(database_url) as db:
        for name in ("ok", "down", "busy", "gone"):
            sql = "INSERT INTO shop_subscriber (url, secret) VALUES (%s, 's3cret')"
            db.execute(sql, [f"{subscribers.url}/{name}"])
    with web_server(shop, "gunicorn --bind fd://{fd} shop.wsgi", HOME=str(shop.home)) as site:
        shop.start().stop()
        placed = site.post("/orders", data=TEAPOT).raise_for_status().json()
        shop.start()
        ok, down, busy, gone, receipt = map(shop.client.handle, range(1, 6))
        receipt.wait(30)
        assert site.get(placed["receipt"]).json()["text"] == "One teapot, at 19.90"
        assert site.get(f"/receipts/{ok.id}").status_code == 404

    assert gone.wait(30)["error"]["message"].endswith("the subscriber answered 410")
    wait_for(lambda: down.info()["failures"])
    shop.http("POST", f"/v1/jobs/{down.id}/retry")  # Sooner than its backoff.
    assert [job.wait(30)["failures"] for job in (ok, down, busy)] == [0, 1, 0]
    expected = [(path, placed["order"], "19.90") for path in ("/busy", "/down", "/ok")]
    assert sorted(subscribers.received) == expected

    with psycopg.connect(database_url) as db:
        db.execute("UPDATE shop_order SET placed_at = placed_at - interval '91 days'")
    nightly = shop.client.request("POST", "/v1/schedules/shop.tasks.forget_old_orders/trigger")
    assert shop.client.handle(nightly["job"]).result(30) == 1


def test_the_readme_can_be_pasted(shop, subscribers):
    (script,) = re.findall(r"```sh\n(.*?)```", (shop.home / "README.md").read_text(), re.DOTALL)
    script = script.partition("createdb shop\n")[2].partition("python manage.py test")[0]
    edit(shop.home / "shop/settings.py", '"2s"', '"30s"')
    address = f"127.0.0.1:{free_port()}"
    ours = {"127.0.0.1:8000": address, "127.0.0.1:9000": subscribers.url.removeprefix("http://")}
    script = re.sub(r"127\.0\.0\.1:\d+", lambda found: ours[found[0]], script)
    env = shop.env | {"HOME": str(shop.home), "GUNICORN_CMD_ARGS": f"--bind {address}"}
    env["PATH"] = f"{os.path.dirname(sys.executable)}:{env['PATH']}"
    argv = ["bash", "-ec", f"trap 'kill $(jobs -p); wait' EXIT\n{script}"]
    done = subprocess.run(argv, cwd=shop.home, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert "Server Error" not in done.stdout
    assert '{"status": "SUCCESSFUL", "text": "One teapot, at 19.90"}' in done.stdout


def test_its_own_tests_pass(shop):
    assert "Ran 2 tests" in python(shop, "manage.py", "test", "shop")
