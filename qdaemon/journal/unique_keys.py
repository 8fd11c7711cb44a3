"""The option `unique`: one queued or running job of a task for each key."""

from collections.abc import Collection, Sequence

from qdaemon.journal import debounce, dependencies
from qdaemon.journal.database import RULES, Database
from qdaemon.journal.debounce import Latest
from qdaemon.model.options import Options

Name = tuple[str, str]  # A task, and a key.


def holders(db: Database, names: Collection[Name]) -> dict[Name, int]:
    """The jobs that have these keys. No other host can take the rest during this transaction."""
    if not names:
        return {}
    db.lock(RULES)
    found = db.bulk(
        """SELECT task, name, (SELECT id FROM jobs WHERE task = given.task
                               AND unique_key = given.name AND finished_at IS NULL
                               ORDER BY follows IS NULL DESC LIMIT 1)
           FROM given""",
        "task text, name text",
        list(names),
    )
    held = {(task, key): job for task, key, job in found if job}
    if held and db.value("SELECT parent FROM untold LIMIT 1"):
        # One whose parent has failed will never run, so a new job must not be taken for it.
        step = dependencies.within_one_step(db, sorted(held.values()))
        doomed = set(dependencies.fail_doomed(db, step))
        return {name: job for name, job in held.items() if job not in doomed}
    return held


class Line:
    """The last job in line for each key, as new jobs are added."""

    def __init__(self, db: Database, coming: Sequence[tuple[str, Options]]) -> None:
        """Looks up the keys of all the jobs that are `coming`."""
        self._last: dict[Name, Latest] = {}
        self._joined: dict[Name, Latest] = {}  # Since the last `keep`.
        if not coming:
            return
        keyed = [((task, its.unique), its.debounce) for task, its in coming if its.unique]
        debounced = {name for name, seconds in keyed if seconds}
        held = holders(db, {name for name, _ in keyed})
        last = {name: Latest(job) for name, job in held.items() if name not in debounced}
        self._last = last | debounce.latest(db, debounced & held.keys())

    def join(self, job: int, task: str, options: Options) -> tuple[int | None, int | None]:
        """Return the job that stands for this one, or else the one that it must follow, if any."""
        if options.unique is None:
            return None, None
        last = self._joined.get(name := (task, options.unique)) or self._last.get(name)
        if last and not (options.debounce and last.has_begun):
            return last.id, None
        self._joined[name] = Latest(job)
        return None, last.id if last else None

    def keep(self) -> None:
        self._last |= self._joined
        self._joined.clear()

    def forget(self) -> None:
        """Those that have joined since the last `keep` were refused."""
        self._joined.clear()
