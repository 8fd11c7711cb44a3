"""The kinds of job: how to make one, and what must become of it. A name starts with its kind."""

from typing import NamedTuple

WEIGHTS = {
    "thread": 44,
    "async": 12,
    "process": 9,
    "command": 6,
    "steps": 6,
    "once": 11,
    "single": 3,
    "pair": 4,
    "keyed": 4,
    "bounce": 2,
    "flow": 1,
    "revived": 0.7,
    "dropped": 0.4,
    "raises": 1,
    "exits": 0.5,
    "garbles": 0.5,
    "cancels": 0.5,
    "blocks": 0.3,
    "hangs": 0.3,
    "dies": 0.3,
}
FLOWS = ("flow", "revived", "dropped")  # The last two are cancelled, and one is then retried.
CONCURRENCY = {"single": 1, "pair": 2, "keyed": 1}
CROWDS = ("once", "keyed", "pair")  # These also come in batches, to be claimed together.


class Fate(NamedTuple):
    state: str
    error: str
    failures: int = 0
    own_crashes: int = 0


# The kinds that are not meant to succeed. The last three are submitted by faults.
FATES = {
    "raises": Fate("failed", "exception", failures=2),
    "exits": Fate("failed", "exception", failures=1),
    "cancels": Fate("failed", "exception", failures=1),
    "garbles": Fate("failed", "bad_result", failures=1),
    "hangs": Fate("failed", "timeout", failures=1),
    "dies": Fate("failed", "crashed", own_crashes=2),
    "damaged": Fate("failed", "internal"),
    "keystone": Fate("cancelled", "cancelled"),
    "buried": Fate("failed", "dependency_failed"),
}
HAVE_HANDLERS = ("once", "raises", "exits", "cancels", "garbles", "hangs", "dies")

_CHILDREN = [0, 1, 2, 3, 3, 25]  # The last is stored in parts.
_DEEPEST = 2
_KEYS = 5


def kind_of(name):
    return name.partition("-")[0]


def key_of(name):
    """What its limit or its debounce counts by. Each producer debounces a key of its own."""
    start, _, number = name.rpartition("-")
    if kind_of(name) == "keyed":
        return f"keyed-{int(number) % _KEYS}"
    return start if kind_of(name) == "bounce" else kind_of(name)


def job_for(name, chance, script):
    """As the API takes it. The name is always the last argument but one."""
    kind = kind_of(name)
    outlasts_a_stop = chance.random() < {"thread": 0.01, "command": 0.4}.get(kind, 0.05)
    beats = chance.randint(15, 50) if outlasts_a_stop else chance.choice([0, 0, 0, 1, 2, 5])
    queue = chance.choice(["default", "default", "default", "loop", "loop", "isolated"])
    queue = {"thread": "default", "async": "loop", "process": "isolated"}.get(kind, queue)
    module = "tasks.async_" if queue == "loop" else "tasks."
    job = {"task": f"{module}work", "args": [name, beats], "queue": queue}
    if kind == "command":
        job = {"command": ["bash", script, name, str(beats)], "queue": "commands"}
    elif kind == "steps":
        job |= {"task": f"{module}steps", "args": [name, chance.randint(3, 30)]}
    elif kind in FLOWS:
        job |= {"task": "flows.flow", "args": [name, _plan(name, chance, script)]}
    elif kind == "once":
        job |= {"rerun": False}
    elif kind in CONCURRENCY:
        job |= {"key": key_of(name), "concurrency": CONCURRENCY[kind]}
        if kind != "keyed":  # Most of those take no time, so that they may be claimed ahead.
            job |= {"args": [name, min(beats + 2, 20)]}
    elif kind == "bounce":
        job |= {"task": "tasks.work", "unique": key_of(name), "debounce": 0.15}
        job |= {"args": [name, chance.choice([0, 2, 6])]}
    elif kind in ("raises", "exits", "garbles"):
        job |= {"task": f"mischief.{kind}"}
    elif kind in ("cancels", "blocks", "hangs", "dies"):  # These name their own queues.
        job = {"task": f"mischief.{kind}", "args": [name, None]}
    return job | ({"on_failure": "tasks.handler"} if kind in HAVE_HANDLERS else {})


def _plan(name, chance, script):
    """A child's name ends in its parent's, a dot and its position."""
    path = name.partition("-")[2]
    kinds = chance.choices(["thread", "async", "process"], [5, 2, 1], k=chance.choice(_CHILDREN))
    if path.count(".") < _DEEPEST:
        kinds += ["flow"] * chance.choice([0, 0, 1, 2])
    children = [job_for(f"{kind}-{path}.{n}", chance, script) for n, kind in enumerate(kinds)]
    if kind_of(name) == "dropped":  # Nothing but its parent's cancel will end this one.
        children.append({"task": "tasks.work", "args": [f"thread-{path}.late", 0], "delay": "1w"})
    return {
        "children": children,
        "rest": chance.choice([0, 0, 0.2]),
        "result_bytes": chance.choice([0, 0, 3000]),  # Too many for the job's own row.
    }
