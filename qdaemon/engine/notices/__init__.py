"""Delivers a notice: `wording` writes it, and `mail` or `webhook` sends it."""

import http.client
import ssl

from qdaemon.engine.notices import mail, webhook
from qdaemon.model.errors import Misconfigured
from qdaemon.model.notice import WEBHOOK, Contents
from qdaemon.model.text import printable
from qdaemon.model.values import Invalid
from qdaemon.settings.schema import Notify

_PATIENCE = 30.0  # Seconds, for each of the server's answers.


class Undelivered(Exception):
    """Its message has neither the password nor the webhook's URL."""


def deliver(notice: Contents, notify: Notify) -> None:
    way = webhook if notice["to"] == WEBHOOK else mail
    try:
        way.send(notice, notify, _tls_context(notify), _PATIENCE)
    except (OSError, http.client.HTTPException, Invalid, Misconfigured) as error:
        why = printable(way.explain(error), 500)
        raise Undelivered(f"cannot {way.describe(notice, notify)}: {why}") from None


def _tls_context(notify: Notify) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=notify.ca_file)
    except OSError as error:
        raise Misconfigured(f"{notify.ca_file}: {error.strerror}") from None
