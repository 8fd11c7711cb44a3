"""Gathers failures into notices. Runs on the dispatcher, inside its transaction.

Until a job has failed, a turn asks the journal nothing.
"""

import json
import math
import os
import sys
from collections import defaultdict
from typing import Any, cast

from qdaemon.journal import Journal, Submission, unreported
from qdaemon.journal.database import Database, Record
from qdaemon.model.encoding import dumps
from qdaemon.model.job import NewJob
from qdaemon.model.notice import NOTICE, WEBHOOK, Contents, Group
from qdaemon.settings.schema import Settings

_WHILE_ANOTHER_HOST_IS_AT_IT = 0.05
_MOST_AUDIENCES = 5  # In one step. An audience is all the recipients that a failure has.
_MOST_LISTED, _MOST_IN_FULL = 100, 10  # Groups in one notice.
_LONGEST_ERROR, _LONGEST_TAIL = 1000, 2000

Texts = dict[int, tuple[str | None, str | None]]


class Notifier:
    def __init__(self, settings: Settings, owner: int) -> None:
        """The notices belong to `owner`."""
        self._settings = settings
        self._owner = owner
        self._is_on = settings.sends_notices
        self.forget()

    def forget(self) -> None:
        """After a rollback, only the journal knows what has been gathered."""
        self._look_at = -math.inf

    def submit_due(self, journal: Journal, *, refreshed: bool = False) -> float:
        """Submit one step of the notices that are due. Return the seconds until the next.

        Other processes' failures are seen at a refresh.
        """
        if not self._is_on:
            return math.inf
        db, notify = journal.db, self._settings.notify
        is_set_back = notify.delay + notify.interval < self._look_at - db.now < math.inf
        if refreshed or db.has_unreported or db.now >= self._look_at or is_set_back:
            db.has_unreported = False
            self._look_at = unreported.due_at(db, notify.delay, notify.interval)
        if db.now < self._look_at:
            return self._look_at - db.now
        if db.try_lock("notifiers") and self._gather(journal):
            return 0.0
        return _WHILE_ANOTHER_HOST_IS_AT_IT

    def _gather(self, journal: Journal) -> bool:
        db, notify = journal.db, self._settings.notify
        if unreported.due_at(db, notify.delay, notify.interval) > db.now:
            return False  # Another host got there just before we had the lock.
        audiences = defaultdict[tuple[str, ...], list[Record]](list)
        for row in unreported.owed(db):
            audience = self._audience_of(row["schedule"])
            if audience in audiences or len(audiences) < _MOST_AUDIENCES:
                audiences[audience].append(row)
        if not audiences:
            return False
        jobs = [NewJob(NOTICE, dumps([[], each]), {}) for each in _notices(db, audiences)]
        if jobs:  # A full backlog is a reason to be told, so its limit does not apply.
            journal.submit(Submission(jobs, self._owner), sys.maxsize)
        unreported.remove(db, [row["id"] for rows in audiences.values() for row in rows])
        return True

    def _audience_of(self, schedule: str) -> tuple[str, ...]:
        notify, its = self._settings.notify, self._settings.schedules.get(schedule)
        addresses = notify.mail_to if its is None or its.mail_to is None else its.mail_to
        return (*addresses, WEBHOOK) if notify.has_webhook else addresses


def _notices(db: Database, audiences: dict[tuple[str, ...], list[Record]]) -> list[Contents]:
    """One for each recipient, so that one who cannot be reached costs the others nothing."""
    by_recipient = defaultdict[str, list[Record]](list)
    for audience, rows in audiences.items():
        for recipient in audience:
            by_recipient[recipient] += rows
    kinds = {recipient: _by_kind(rows) for recipient, rows in by_recipient.items()}
    in_full = {rows[-1]["id"] for its in kinds.values() for rows in its[:_MOST_IN_FULL]}
    texts = unreported.texts(db, sorted(in_full)) if in_full else {}
    return [
        Contents(
            to=recipient,
            id=os.urandom(16).hex(),
            jobs=sum(row["jobs"] for row in by_recipient[recipient]),
            groups=[
                _group(rows, texts if at < _MOST_IN_FULL else {})
                for at, rows in enumerate(its[:_MOST_LISTED])
            ],
        )
        for recipient, its in kinds.items()
    ]


def _by_kind(rows: list[Record]) -> list[list[Record]]:
    """Each host has a row for a kind. The kind that began first comes first."""
    kinds = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row["first_at"], row["job"])):
        kinds[row["task"], row["schedule"], row["cause"]].append(row)
    return [sorted(its, key=lambda row: row["last_at"]) for its in kinds.values()]


def _group(rows: list[Record], texts: Texts) -> Group:
    last = rows[-1]
    group: dict[str, Any] = {key: last[key] for key in ("task", "cause", "last_at", "job")}
    group["schedule"] = last["schedule"] or None
    group["jobs"] = sum(row["jobs"] for row in rows)
    group["first_at"] = min(row["first_at"] for row in rows)
    error, output = (text and json.loads(text) for text in texts.get(last["id"], (None, None)))
    if error:
        group["error"] = error["message"][:_LONGEST_ERROR]
        if error.get("traceback"):
            group["traceback"] = _tail(error["traceback"])
    if output:
        group["output"] = _tail(output)
    return cast(Group, group)


def _tail(text: str) -> str:
    return text if len(text) <= _LONGEST_TAIL else f"...{text[-_LONGEST_TAIL:]}"
