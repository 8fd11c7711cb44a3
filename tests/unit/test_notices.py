"""`[notify]`, and a notice's way to a real mail server and a real webhook."""

import base64
import re
import socket

import pytest

from qdaemon.cli import notices
from qdaemon.engine.notices import Undelivered, deliver
from qdaemon.model.errors import Misconfigured
from qdaemon.settings import file
from qdaemon.settings.notify import tls_of
from tests.harness import ROOT, free_port
from tests.receivers import MailServer, Webhook, server_context
from tests.tls import Authority

OURS = {"From", "To", "Subject", "Date", "Message-ID", "Auto-Submitted"}
OURS |= {"MIME-Version", "Content-Type", "Content-Transfer-Encoding"}


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    Authority(directory := tmp_path_factory.mktemp("pki")).issue()
    return directory


def settings(text=""):
    return file.parse(f'[notify]\nmail_from = "qdaemon@example.org"\n{text}', None)


def group(**given):
    times = {"first_at": 1.9e9, "last_at": 1.9e9 + 60}
    return {"task": "dump", "schedule": None, "cause": "c", "jobs": 1, "job": 7, **times, **given}


def send(text, *groups, to="ops@example.org", others=0):
    jobs = others + sum(each["jobs"] for each in groups)
    deliver({"to": to, "id": "abc", "jobs": jobs, "groups": [*groups]}, settings(text).notify)


def mail_about(*groups, **how):
    with MailServer() as server:
        send(f'smtp = "{server.address}"', *groups, **how)
    (mail,) = server.mails
    return mail


def test_a_mail_has_the_task_the_error_and_the_output():
    mail = mail_about(group(schedule="nightly", jobs=1200, error="disk full", output="a\tb\né\n"))
    assert mail["Subject"].endswith(": nightly failed 1,200 times: disk full")
    assert (mail.recipients, mail["Message-ID"]) == (["ops@example.org"], "<abc@example.org>")
    assert mail.text.startswith("dump, run by the schedule nightly, failed 1,200 times since 2030")
    assert "job 7" in mail.text
    assert "Error:\n    disk full\nThe end of its output:\n    a       b\n    é\n" in mail.text

    mail = mail_about(*(group(task=name) for name in "abcd"), others=5)
    assert mail["Subject"].endswith(": 9 jobs failed: a, b, c and others")
    assert "And 5 more jobs." in mail.text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\r\nBcc: other@example.org\r\n.\r\nb", r"a\r\nBcc: other@example.org\r\n.\r\nb"),
        ("=?utf-8?q?a=0D=0ABcc:_other@example.org?=", None),
        ("größer als 5 € " * 4 + "!", None),
        ("\x1b[2J\0\u2028\ud800", r"\x1b[2J\x00\u2028\ud800"),
        ("x" * 100, None),
    ],
)
def test_a_jobs_text_stays_text(text, shown):
    mail = mail_about(group(error=text, output=f"{text}\n{'y' * 1500}"))
    assert set(mail.keys()) == OURS
    assert mail["Subject"].endswith(f"dump failed: {shown or text}")
    assert mail.text.replace("\n", "").isprintable()
    assert mail.text.endswith("runs it again.\n")


@pytest.mark.filterwarnings("ignore:Requiring AUTH")
@pytest.mark.parametrize("how", ["starttls", "tls"])
def test_tls_and_login(pki, tmp_path, how):
    context, password = server_context(pki), tmp_path / "password"
    options = {"tls_context": context, "require_starttls": True}
    if how == "tls":
        options = {"ssl_context": context, "auth_require_tls": False}
    with MailServer("open sesame ", **options) as server:
        text = f'smtp = "{server.address}"\nsmtp_tls = "{how}"\nsmtp_user = "me"\n'
        text += f'smtp_password_file = "{password}"\n'
        trusting = f'{text}ca_file = "{pki}/ca.pem"'
        for saved, given, complaint in [
            (None, trusting, "No such file"),
            ("sésame", trusting, "in ASCII"),
            ("not sesame", trusting, "the server answered 535"),
            ("open sesame ", text, "certificate verify failed"),
        ]:
            if saved:
                password.write_text(saved)
            with pytest.raises(Undelivered, match=complaint) as refusal:
                send(given, group())
            assert "same" not in str(refusal.value)
        password.write_bytes("\ufeffopen sesame \r\n".encode())
        send(trusting, group())
    assert len(server.mails) == 1


def test_mail_is_not_sent_in_the_clear_when_starttls_is_not_offered():
    with MailServer() as server, pytest.raises(Undelivered, match="STARTTLS"):
        send(f'smtp = "{server.address}"\nsmtp_tls = "starttls"', group())
    assert not server.mails


def test_a_webhook_gets_what_the_manual_shows(pki, tmp_path):
    with Webhook(server_context(pki)) as hook:
        (tmp_path / "url").write_text(hook.url.replace("//", "//me:p%40ss@") + "\n")
        text = f'webhook_file = "{tmp_path}/url"\nca_file = "{pki}/ca.pem"'
        send(text, group(error="<!channel> @all"), to="webhook")
    (post,) = hook.posts
    assert post["text"].endswith("dump failed: &lt;!channel&gt; @\u200ball")
    assert (post["host"], post["groups"][0]["error"]) == (socket.gethostname(), "<!channel> @all")
    assert hook.headers["Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    shown = re.search(r"```json\n(.*?)```", (ROOT / "docs/notices.md").read_text(), re.DOTALL)
    assert set(re.findall(r'"(\w+)":', shown[1])) == {*post, *post["groups"][0]}


@pytest.mark.parametrize("status", [302, 404, 500])
def test_only_success_counts_at_a_webhook_and_its_url_is_never_shown(status):
    with Webhook() as hook, pytest.raises(Undelivered, match=f"answered {status}") as refusal:
        hook.status = status
        send(f'webhook = "{hook.url}"', group(), to="webhook")
    assert "secret" not in str(refusal.value)


def test_a_trial_goes_to_everyone_and_names_who_was_not_reached():
    with MailServer() as server:
        text = f"""smtp = "{server.address}"
            mail_to = "a@example.org, root"
            webhook = "http://127.0.0.1:{free_port()}/"
            [schedules]
            s = {{ cron = "@daily", task = "t", mail_to = ["b@example.org", "root"] }}"""
        (finding,) = notices.trial(settings(text))
    assert finding.problem == "cannot call the webhook: Connection refused"
    assert [mail["To"] for mail in server.mails] == [
        "a@example.org",
        "root@localhost",
        "b@example.org",
    ]
    assert "nobody" in next(notices.trial(settings())).problem


def test_check_reads_the_secrets_but_for_a_credential_that_only_the_unit_has(tmp_path):
    (finding,) = notices.findings(settings(f'webhook_file = "{tmp_path}/none"'))
    assert (finding.where, finding.level) == ("notify.webhook_file", "error")
    assert not list(notices.findings(settings('webhook_file = "/run/credentials/none.service/a"')))


@pytest.mark.parametrize(
    ("address", "tls"),
    [("localhost:25", "none"), ("mail.example:587", "starttls"), ("mail.example:465", "tls")],
)
def test_mail_to_another_machine_is_encrypted_by_default(address, tls):
    assert tls_of(settings(f'smtp = "{address}"').notify) == tls


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('mail_to = "Ops <ops@example.org>"', "mail_to: expected a plain mail address"),
        ('mail_to = "a@example.org\\nBcc: b@example.org"', "mail_to: expected a plain"),
        (f"mail_to = {[f'u{n}' for n in range(21)]}", "at most 20"),
        ('smtp = "mail.example"', 'smtp: expected a host and port such as "'),
        ('smtp = ":25"', "smtp: expected a host"),
        ('smtp = "a..b:25"', "smtp: expected a host"),
        ('smtp = "smtp://me:secret@mail.example:25"', "smtp: expected a host"),
        ('smtp_user = "me"', "smtp_password_file: this key is required"),
        ('smtp_password = "secret"', "did you mean 'smtp_password_file'"),
        (
            'smtp = "a.example:25"\nsmtp_tls = "none"\nsmtp_user = "a"\nsmtp_password_file = "p"',
            "in the clear",
        ),
        ('webhook = "file:///secret"', "webhook: expected a URL"),
        ('webhook = "https://a.example:port/secret"', "webhook: expected a URL"),
        ('webhook = "https://a.example/secret path"', "webhook: expected a URL"),
        ('webhook = "https://a.example"\nwebhook_file = "a"', "remove either"),
        ("interval = 0", "above zero"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is(text, complaint):
    with pytest.raises(Misconfigured, match=re.escape(complaint)) as refusal:
        settings(text)
    assert "secret" not in str(refusal.value)
