"""Reads `[notify]`. No message here repeats a password, or a webhook's URL, which may hold one."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from qdaemon.model import values
from qdaemon.model.values import Invalid
from qdaemon.settings.access import is_loopback
from qdaemon.settings.schema import Notify
from qdaemon.settings.socket import read_text

MOST_ADDRESSES = 20

_WORD = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_ADDRESS = re.compile(rf"{_WORD}(?:\.{_WORD})*(@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*)?")
_SERVER = re.compile(r"(?:\[([\da-fA-F:.]+)\]|((?:[\w-]{1,63}\.)*[\w-]{1,63})):(\d{1,5})", re.ASCII)
_TLS_PORT = 465


def parsers(location: values.Parser[str]) -> dict[str, values.Parser[Any]]:
    return {
        "mail_to": addresses,
        "mail_from": address,
        "smtp": _server,
        "smtp_tls": values.one_of("starttls", "tls", "none"),
        "smtp_user": values.label,
        "smtp_password_file": location,
        "webhook": _url,
        "webhook_file": location,
        "ca_file": location,
        "delay": values.duration,
        "interval": values.positive_duration,
    }


def table(**given: Any) -> Notify:
    notify = Notify(**given)
    for key, other in (("smtp_user", "smtp_password_file"), ("smtp_password_file", "smtp_user")):
        if other in given and key not in given:
            raise Invalid(f"this key is required with {other}", key)
    if not (notify.smtp_user or "").isascii():
        raise Invalid("only ASCII can be sent", "smtp_user")
    if notify.smtp_user and tls_of(notify) == "none" and not is_loopback(notify.smtp[0]):
        raise Invalid("the password would cross the network in the clear", "smtp_tls")
    if notify.webhook and notify.webhook_file:
        raise Invalid("remove either this, or webhook", "webhook_file")
    return notify


def address(value: object) -> str:
    """A bare name is a user of the mail server's own machine, as in a crontab."""
    text = values.string(value).strip()
    if len(text) > 254 or not (found := _ADDRESS.fullmatch(text)):
        raise values.expected('a plain mail address such as "ops@example.org"', value)
    return text if found[1] else f"{text}@localhost"


def addresses(value: object) -> tuple[str, ...]:
    """A list, or one string with commas."""
    if isinstance(value, str):
        value = [each for each in value.split(",") if each.strip()]
    return tuple(dict.fromkeys(values.list_of(address, most=MOST_ADDRESSES)(value)))


def _server(value: object) -> tuple[str, int]:
    found = isinstance(value, str) and _SERVER.fullmatch(value)
    if not found or not 0 < int(found[3]) < 65536:
        raise Invalid('expected a host and port such as "smtp.example.org:587"')
    return found[1] or found[2], int(found[3])


def _url(value: object) -> str:
    if isinstance(value, str) and re.fullmatch(r"(?i)https?://[!-~]+", text := value.strip()):
        with suppress(ValueError):
            parts = urlsplit(text)
            if parts.hostname and parts.hostname.encode("idna") and parts.port != 0:
                return text
    raise Invalid('expected a URL that starts with "https://" or "http://", in ASCII and no spaces')


def tls_of(notify: Notify) -> str:
    host, port = notify.smtp
    if notify.smtp_tls:
        return notify.smtp_tls
    return "tls" if port == _TLS_PORT else "none" if is_loopback(host) else "starttls"


def password_of(notify: Notify) -> str | None:
    """Secrets are read for each notice, so a new one needs no reload. Raises Misconfigured."""
    if not (path := notify.smtp_password_file):
        return None
    password = read_text(path).strip("\n")
    if not (password and password.isascii() and password.isprintable()):
        raise Invalid(f"{path}: expected the password alone, on one line and in ASCII")
    return password


def webhook_of(notify: Notify) -> str:
    if notify.webhook_file:
        try:
            return _url(read_text(notify.webhook_file))
        except Invalid as error:
            raise Invalid(f"{notify.webhook_file}: {error}") from None
    if not notify.webhook:
        raise Invalid("the settings no longer have one")
    return notify.webhook
