"""Posts a notice as JSON."""

import base64
import socket
import ssl
from datetime import UTC, datetime
from typing import Any
from urllib import request
from urllib.error import HTTPError, URLError
from urllib.parse import unquote_to_bytes, urlsplit

from qdaemon import __version__
from qdaemon.engine.notices import wording
from qdaemon.model.encoding import dumps
from qdaemon.model.notice import Contents, Group
from qdaemon.settings.access import is_loopback
from qdaemon.settings.notify import webhook_of
from qdaemon.settings.schema import Notify

# Chat services show `text`, and would take these for a link or a call to everyone.
_INERT_IN_CHAT = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@\u200b"})


class _NoRedirects(request.HTTPRedirectHandler):
    """To follow one is to send a GET with no notice in it, and to take its answer for success."""

    def redirect_request(self, *details: object) -> None:
        return None


def send(notice: Contents, notify: Notify, tls: ssl.SSLContext, patience: float) -> None:
    url = urlsplit(webhook_of(notify))
    headers = {"Content-Type": "application/json", "User-Agent": f"qdaemon/{__version__}"}
    login, _, address = url.netloc.rpartition("@")
    if login:
        headers["Authorization"] = f"Basic {base64.b64encode(unquote_to_bytes(login)).decode()}"
    proxies = request.ProxyHandler({} if is_loopback(url.hostname or "") else None)
    opener = request.build_opener(proxies, request.HTTPSHandler(context=tls), _NoRedirects)
    post = request.Request(url._replace(netloc=address).geturl(), _json(notice), headers)
    try:
        opener.open(post, timeout=patience).close()
    except HTTPError as refusal:
        refusal.close()
        raise


def describe(notice: Contents, notify: Notify) -> str:
    return "call the webhook"


def explain(error: Exception) -> str:
    if isinstance(error, HTTPError):
        return f"it answered {error.code} {error.reason}"
    cause = error.reason if isinstance(error, URLError) else error
    return getattr(cause, "strerror", None) or str(cause)


def _json(notice: Contents) -> bytes:
    shown = {
        "id": notice["id"],
        "host": socket.gethostname(),
        "settings": notice.get("settings"),
        "text": wording.subject(notice).translate(_INERT_IN_CHAT),
        "jobs": notice["jobs"],
        "groups": list(map(_shown, notice["groups"])),
    }
    return dumps(shown).encode()


def _shown(group: Group) -> dict[str, Any]:
    times = {"first_at": _timestamp(group["first_at"]), "last_at": _timestamp(group["last_at"])}
    return {"error": None, "traceback": None, "output": None, **group, **times}


def _timestamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
