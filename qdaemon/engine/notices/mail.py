"""Sends a notice by SMTP. `sendmail` would need the rights that the units' sandbox takes away."""

import smtplib
import socket
import ssl
from contextlib import closing, suppress
from email import charset, header, message, policy, utils

from qdaemon.engine.notices import wording
from qdaemon.model.notice import Contents
from qdaemon.settings.notify import password_of, tls_of
from qdaemon.settings.schema import Notify

# The newer policies decode what looks like an encoded word, and that could hold a line break.
_AS_WRITTEN = policy.compat32.clone(linesep="\r\n")
_UTF_8 = charset.Charset("utf-8")
_UTF_8.body_encoding = charset.QP


def send(notice: Contents, notify: Notify, tls: ssl.SSLContext, patience: float) -> None:
    password, how = password_of(notify), tls_of(notify)
    sender = notify.mail_from or f"qdaemon@{socket.getfqdn()}"
    if how == "tls":
        server: smtplib.SMTP = smtplib.SMTP_SSL(*notify.smtp, timeout=patience, context=tls)
    else:
        server = smtplib.SMTP(*notify.smtp, timeout=patience)
    with closing(server):
        if how == "starttls":
            server.starttls(context=tls)
        if notify.smtp_user and password:
            server.login(notify.smtp_user, password)
        server.sendmail(sender, [notice["to"]], _message(notice, sender))
        with suppress(OSError):  # It has taken the mail, so another try would send it twice.
            server.quit()


def describe(notice: Contents, notify: Notify) -> str:
    return f"mail {notice['to']} through {notify.smtp[0]}, port {notify.smtp[1]}"


def explain(error: Exception) -> str:
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        error = smtplib.SMTPResponseException(*next(iter(error.recipients.values())))
    if isinstance(error, smtplib.SMTPResponseException):
        words = error.smtp_error
        text = words.decode(errors="replace") if isinstance(words, bytes) else words
        return f"the server answered {error.smtp_code} {text}"
    return getattr(error, "strerror", None) or str(error)


def _message(notice: Contents, sender: str) -> bytes:
    subject = wording.subject(notice)
    if not subject.isascii() or "=?" in subject:
        subject = header.Header(subject, _UTF_8, header_name="Subject").encode()
    mail = message.Message(_AS_WRITTEN)
    mail["From"] = sender
    mail["To"] = notice["to"]
    mail["Subject"] = subject
    mail["Date"] = utils.formatdate(localtime=True)
    mail["Message-ID"] = f"<{notice['id']}@{sender.rpartition('@')[2]}>"
    mail["Auto-Submitted"] = "auto-generated"  # So that no out-of-office reply comes back.
    mail.set_payload(wording.body(notice), _UTF_8)
    return mail.as_bytes()
