"""What `qdaemon check` says of `[notify]`, and its trial notice."""

import os
from collections.abc import Iterator

from qdaemon.cli.supervisors.model import Finding
from qdaemon.model.errors import Misconfigured
from qdaemon.model.notice import WEBHOOK, Contents
from qdaemon.model.values import Invalid
from qdaemon.settings import notify
from qdaemon.settings.schema import Settings

_CREDENTIALS = "/run/credentials/"


def recipients(settings: Settings) -> list[str]:
    of_schedules = (to for each in settings.schedules.values() for to in each.mail_to or ())
    addresses = list(dict.fromkeys([*settings.notify.mail_to, *of_schedules]))
    return [*addresses, WEBHOOK] if settings.notify.has_webhook else addresses


def findings(settings: Settings) -> Iterator[Finding]:
    """Those that need no server."""
    secrets = {"smtp_password_file": notify.password_of, "webhook_file": notify.webhook_of}
    for key, read in secrets.items():
        path = getattr(settings.notify, key)
        # systemd puts a credential there only for the unit, and only while that runs.
        if path and (os.access(path, os.R_OK) or not path.startswith(_CREDENTIALS)):
            try:
                read(settings.notify)
            except (Invalid, Misconfigured) as error:
                fix = "put it right, or no notice can be sent"
                yield Finding("error", "notify", f"notify.{key}", str(error), fix)


def trial(settings: Settings) -> Iterator[Finding]:
    """Send each recipient a notice, from this process."""
    from qdaemon.engine.notices import Undelivered, deliver

    if not settings.sends_notices:
        fix = "set mail_to or webhook under [notify]"
        yield Finding("error", "notify", "notify", "there is nobody to send a notice to", fix)
    for to in recipients(settings):
        notice = Contents(to=to, id=os.urandom(16).hex(), jobs=0, groups=[])
        if settings.path:
            notice["settings"] = os.path.abspath(settings.path)
        try:
            deliver(notice, settings.notify)
        except Undelivered as error:
            yield Finding("error", "notify", "notify", str(error), "correct [notify] or the server")
