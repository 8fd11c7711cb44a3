"""Notices from a real daemon."""

import json
import signal
import socket

from tests.harness import free_port, wait_for
from tests.receivers import MailServer, Webhook


def notices(daemon):
    return daemon.client.request("GET", "/v1/jobs?task=(notice)&queue=(notices)")["jobs"]


def test_a_notice_goes_out_past_busy_and_paused_queues_and_keeps_secrets(daemon):
    daemon.add_module("""
        @qdaemon.task(redact=["password"], queue="other")
        def sign_in(password):
            print("trying", password)
            raise ValueError(f"{password} is wrong")
    """)
    with MailServer() as server, Webhook() as hook:
        daemon.configure(f"""
            queues = {{ default.workers = 1, other.workers = 1 }}
            [notify]
            mail_to = "ops@example.org"
            mail_from = "qdaemon@example.org"
            smtp = "{server.address}"
            webhook = "{hook.url}"
            delay = 0
        """).start()
        daemon.submit("hold", "busy")
        daemon.wait_for_ledger("start busy")
        daemon.client.request("POST", "/v1/queues/default/pause")
        daemon.submit("extra.sign_in", "hunter2")
        wait_for(lambda: [each["state"] for each in notices(daemon)] == ["succeeded"] * 2)
        (mail,), (post,) = server.mails, hook.posts
        assert mail["Subject"].endswith("extra.sign_in failed: ValueError: [redacted] is wrong")
        assert "in sign_in" in mail.text and "    trying [redacted]\n" in mail.text
        assert f"--config {daemon.home / 'qdaemon.toml'}" in mail.text
        assert post["groups"][0]["output"] == "trying [redacted]\n"
        assert "hunter2" not in mail.text + json.dumps(post)

        assert daemon.http("POST", "/v1/jobs", {"task": "(notice)"})[0] == 400
        assert daemon.http("POST", "/v1/queues/(notices)/pause")[0] != 200
        checked = daemon.cli("check", "--notify")
        assert checked.returncode == 0, checked.stdout + checked.stderr
        assert server.mails[1]["Subject"].endswith("a trial notice") and len(hook.posts) == 2
        assert [each["settings"] for each in hook.posts] == [str(daemon.config)] * 2
        assert "A trial notice was sent to ops@example.org, webhook." in checked.stdout


def test_a_notice_outlasts_a_silent_server_a_stop_a_kill_and_a_refusal(daemon):
    settings = f"""
        state_dir = "state"
        socket = "qdaemon.sock"
        commands.dump.argv = ["sh", "-c", "echo disk full; exit 3"]
        [notify]
        mail_to = "root"
        mail_from = "qdaemon@example.org"
        smtp = "127.0.0.1:{(port := free_port())}"
        delay = 0
    """
    daemon.config.write_text(settings)  # Commands only.
    with socket.create_server(("127.0.0.1", port)) as silent:
        silent.settimeout(30)
        daemon.start().client.submit("dump")
        for ending in (signal.SIGTERM, signal.SIGKILL):
            with silent.accept()[0]:
                daemon.stop(ending)
            if ending == signal.SIGTERM:
                daemon.start()
    with MailServer(port=port) as server:
        server.refusal = "451 try later"
        daemon.start()
        assert [each["outcome"] for each in daemon.shutdowns()] == ["crash", "clean"]
        (notice,) = wait_for(lambda: [each for each in notices(daemon) if each["failures"]])
        assert notice["waiting"]["code"] == "retry"
        assert notice["error"]["message"].endswith("the server answered 451 try later")
        server.refusal = None
        daemon.client.request("POST", f"/v1/jobs/{notice['id']}/retry")
        daemon.wait_until_idle()
    (mail,) = server.mails
    assert mail["Subject"].endswith("dump failed: exited with status 3: disk full")
    assert (mail.recipients, len(notices(daemon))) == (["root@localhost"], 1)
