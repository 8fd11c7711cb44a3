"""The filters that pick jobs, as a request gives them."""

import re
import time
from datetime import datetime
from typing import Any

from qdaemon.api.call import number
from qdaemon.api.caller import Caller
from qdaemon.journal.search.filters import Action, Filter
from qdaemon.model import values
from qdaemon.model.job import AD_HOC, STATES
from qdaemon.model.notice import NOTICE, NOTICE_QUEUE
from qdaemon.model.values import Invalid

_MOST_WORDS = 10
_LAST_ID = 2**63 - 1


def _time(value: object) -> float:
    """A moment, or a duration that means so long ago."""
    try:
        # A bare number could as well be meant as a year, or as seconds since 1970.
        if isinstance(value, str) and re.fullmatch(r"[^:]*[a-zA-Z]\s*", value):
            return time.time() - values.duration(value)
        if isinstance(value, str):  # In a query, a "+" that was not escaped arrives as a space.
            value = re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", value[:100])
        return datetime.fromisoformat(values.moment(value)).timestamp()
    except Invalid:
        example = '"2030-01-31T09:00:00+01:00", or a duration ago, such as "15m"'
        raise values.expected(f"a time with its offset, such as {example}", value) from None


def _words(value: object) -> str:
    if not 0 < len((text := values.label(value)).split()) <= _MOST_WORDS:
        raise values.expected(f"1 to {_MOST_WORDS} words", value)
    return text


IN_BODY: dict[str, values.Parser[Any]] = {
    "state": values.one_of(*STATES),
    "queue": lambda queue: NOTICE_QUEUE if queue == NOTICE_QUEUE else values.name(queue),
    "task": lambda task: task if task in (AD_HOC, NOTICE) else values.name(task),
    "key": values.label,
    "tag": values.label,
    "parent": values.integer(1, _LAST_ID),
    "schedule": values.label,
    "since": _time,
    "until": _time,
    "error": values.label,
    "q": _words,
}
IN_QUERY = IN_BODY | {"parent": number(1, _LAST_ID)}


def for_caller(caller: Caller, given: dict[str, Any], action: Action | None = None) -> Filter:
    """Of the jobs that the caller may see, and may do this to."""
    barred = AD_HOC if action == "retry" and not caller.may_submit_commands else None
    return Filter(owner=caller.only_owner, except_task=barred, action=action, **given)
